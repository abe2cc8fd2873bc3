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
constexpr int kPortableCluster = 8;  // the most blocks that a kernel may have without asking

__device__ inline uint32_t shared_address(const void *p) {
  return uint32_t(__cvta_generic_to_shared(p));
}

__device__ inline uint32_t byte_counter() {
  __shared__ uint64_t counter;
  return shared_address(&counter);
}

// Every thread calls this first. One of each block is the leader.
__device__ inline void cluster_open(bool leader) {
  if (leader) {
    CMX_CLUSTER_ASM("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
                        byte_counter())
                    : "memory");
  }
  __syncwarp();
  CMX_CLUSTER_ASM("barrier.cluster.arrive.relaxed;");
}

// The leader says this once, even after some have come.
__device__ inline void cluster_expect([[maybe_unused]] uint32_t bytes) {
  CMX_CLUSTER_ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(byte_counter()),
                  "r"(bytes)
                  : "memory");
}

// Nothing may be sent before every block has opened.
__device__ inline void cluster_await_blocks() {
  CMX_CLUSTER_ASM("barrier.cluster.wait;" ::: "memory");
}

// A block's own object, as it lies in a peer.
__device__ inline uint32_t in_peer([[maybe_unused]] unsigned peer, uint32_t address) {
  CMX_CLUSTER_ASM("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(peer));
  return address;
}

// Writes `message` to the place in a peer's shared memory that `to` is in this block's.
template <class V>
__device__ void cluster_send(unsigned peer, V *to, const V &message) {
  [[maybe_unused]] const uint32_t place = in_peer(peer, shared_address(to)),
                                  counter = in_peer(peer, byte_counter());
  uint32_t words[sizeof(V) / 4];
  memcpy(words, &message, sizeof words);
#define CMX_SEND "st.async.shared::cluster.mbarrier::complete_tx::bytes"
  if constexpr (sizeof(V) == 16 && alignof(V) == 16) {
    CMX_CLUSTER_ASM(CMX_SEND ".v4.u32 [%0], {%2,%3,%4,%5}, [%1];" ::"r"(place), "r"(counter),
                    "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                    : "memory");
  } else {
#pragma unroll
    for (unsigned i = 0; i < sizeof(V) / 4; i++) {
      CMX_CLUSTER_ASM(CMX_SEND ".u32 [%0], %2, [%1];" ::"r"(place + 4 * i), "r"(counter),
                      "r"(words[i])
                      : "memory");
    }
  }
#undef CMX_SEND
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
