// One exchange of messages among the blocks of a thread block cluster, through distributed shared
// memory.
//
// Each block has an mbarrier that counts the bytes that reach it. cluster.sync() would be simpler,
// but it includes a fence over all of the GPU's memory, which the softmax of wide rows cannot
// afford.
#pragma once

#include "cudamatrix/cuda/ptx/common.cuh"

#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
#define CMX_CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define CMX_CLUSTER_ASM(...) __trap()  // no cluster is launched
#endif

namespace cmx {

constexpr bool kToolkitHasClusters = CUDART_VERSION >= 12010;
constexpr int kPortableCluster = 8;  // the largest cluster size that needs no opt-in

__device__ inline uint32_t message_barrier() {
  __shared__ uint64_t barrier;
  return shared_address(&barrier);
}

// Every thread calls this first. One thread of each block is its leader.
__device__ inline void cluster_open(bool leader) {
  if (leader) {
    CMX_CLUSTER_ASM("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
                        message_barrier())
                    : "memory");
  }
  __syncwarp();
  CMX_CLUSTER_ASM("barrier.cluster.arrive.relaxed;");
}

// The leader says once how many bytes its block will receive. Some may have arrived already.
__device__ inline void cluster_expect([[maybe_unused]] uint32_t bytes) {
  CMX_CLUSTER_ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(message_barrier()),
                  "r"(bytes)
                  : "memory");
}

// Nothing may be sent until every block has initialised its mbarrier.
__device__ inline void cluster_await_blocks() {
  CMX_CLUSTER_ASM("barrier.cluster.wait;" ::: "memory");
}

// The address in another block of the cluster that corresponds to a local one.
__device__ inline uint32_t mapa([[maybe_unused]] unsigned rank, uint32_t address) {
  CMX_CLUSTER_ASM("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Writes `message` to the place in another block's shared memory that `to` is in this block's. That
// block's copy of `counter`, an mbarrier, counts the bytes.
template <class V>
__device__ void cluster_send(unsigned rank, V *to, const V &message,
                             uint32_t counter = message_barrier()) {
  [[maybe_unused]] const uint32_t place = mapa(rank, shared_address(to)),
                                  barrier = mapa(rank, counter);
  uint32_t words[sizeof(V) / 4];
  memcpy(words, &message, sizeof words);
#define CMX_SEND "st.async.shared::cluster.mbarrier::complete_tx::bytes"
  if constexpr (sizeof(V) == 16 && alignof(V) == 16) {
    CMX_CLUSTER_ASM(CMX_SEND ".v4.u32 [%0], {%2,%3,%4,%5}, [%1];" ::"r"(place), "r"(barrier),
                    "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                    : "memory");
  } else {
#pragma unroll
    for (unsigned i = 0; i < sizeof(V) / 4; i++) {
      CMX_CLUSTER_ASM(CMX_SEND ".u32 [%0], %2, [%1];" ::"r"(place + 4 * i), "r"(barrier),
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
        : "r"(message_barrier())
        : "memory");
  }
}

}  // namespace cmx
