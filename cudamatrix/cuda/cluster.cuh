// One exchange of messages among the blocks of a Hopper cluster, through their shared memory.
//
// Each block counts the bytes that reach it. A cluster-wide barrier would be simpler, but it comes
// with a fence over all of the GPU's memory, which wide rows cannot afford.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
#define CMX_CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define CMX_CLUSTER_ASM(...) __trap()  // no cluster is launched
#endif

namespace cmx {

constexpr bool kToolkitHasClusters = CUDART_VERSION >= 12010;

__device__ inline uint32_t shared_address(const void *p) {
  return uint32_t(__cvta_generic_to_shared(p));
}

__device__ inline uint32_t byte_counter() {
  __shared__ uint64_t counter;
  return shared_address(&counter);
}

// Every thread calls this first. One of each block is the leader.
__device__ inline void cluster_open(bool leader, [[maybe_unused]] uint32_t bytes_expected) {
  if (leader) {
    CMX_CLUSTER_ASM(
        "mbarrier.init.shared.b64 [%0], 1;\n"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\n"
        "fence.mbarrier_init.release.cluster;" ::"r"(byte_counter()),
        "r"(bytes_expected)
        : "memory");
  }
  __syncwarp();
  CMX_CLUSTER_ASM("barrier.cluster.arrive.relaxed;");
}

// Nothing may be sent before every block has opened.
__device__ inline void cluster_await_blocks() {
  CMX_CLUSTER_ASM("barrier.cluster.wait;" ::: "memory");
}

// Writes `message` to the place in a peer's shared memory that `to` is in this block's.
template <class V>
__device__ void cluster_send([[maybe_unused]] unsigned peer, [[maybe_unused]] V *to,
                             const V &message) {
  uint32_t words[sizeof(V) / 4];
  memcpy(words, &message, sizeof words);
#pragma unroll
  for (unsigned i = 0; i < sizeof(V) / 4; i++) {
    CMX_CLUSTER_ASM(
        "{ .reg .u32 place, counter;\n"
        "mapa.shared::cluster.u32 place, %0, %3;\n"
        "mapa.shared::cluster.u32 counter, %1, %3;\n"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [place], %2, [counter]; }" ::"r"(
            shared_address(to) + 4 * i),
        "r"(byte_counter()), "r"(words[i]), "r"(peer)
        : "memory");
  }
}

__device__ inline void cluster_await_messages() {
  for (uint32_t arrived = 0; !arrived;) {
    CMX_CLUSTER_ASM(
        "{ .reg .pred done;\n"
        "mbarrier.try_wait.parity.acquire.cluster.shared.b64 done, [%1], 0;\n"
        "selp.u32 %0, 1, 0, done; }"
        : "=r"(arrived)
        : "r"(byte_counter())
        : "memory");
  }
}

}  // namespace cmx
