// Hopper's ways to synchronise a pipeline: mbarriers, fences, and distributed shared memory. A
// cluster lies along the grid's y axis, so a block's rank in it is blockIdx.y.
#pragma once

#include "cudamatrix/cuda/ptx/cluster.cuh"

namespace cmx {

// True in one lane of a whole warp, which is always the same. The compiler then knows that TMA's
// operands are uniform.
__device__ inline bool elect_one() {
  unsigned is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(is_elected));
  return is_elected;
}

// A phase of the barrier completes once all the arrivals and bytes that it expects have come.
struct Mbarrier {
  uint64_t state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // One arrival, once the whole warp has come here.
  __device__ void arrive_for_warp() {
    __syncwarp();
    if (threadIdx.x % 32 == 0) arrive();
  }

  __device__ void arrive_expect_tx(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  // Arrives at the same barrier in another block. That makes no writes visible there.
  __device__ void arrive_remote(unsigned rank) {
    asm volatile(
        "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(mapa(rank, shared_address(this)))
        : "memory");
  }

  // Phase -1 is complete from the start.
  __device__ void wait(unsigned phase) {
    asm volatile(
        "{ .reg .pred complete;\n"
        "again: mbarrier.try_wait.parity.shared.b64 complete, [%0], %1;\n"
        "@!complete bra again; }" ::"r"(shared_address(this)),
        "r"(phase % 2)
        : "memory");
  }
};

__device__ inline void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// wgmma and TMA reach shared memory through the async proxy. This fence orders a thread's ordinary
// loads and stores before their accesses.
__device__ inline void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Other blocks of the cluster can read, after an acquire, what was written to shared memory before
// a release. Older toolkits have only a fence over all of the memory.
#if CUDART_VERSION >= 12080
#define CMX_CLUSTER_FENCE(kind) asm volatile("fence." kind ".cluster;" ::: "memory")
#else
#define CMX_CLUSTER_FENCE(kind) asm volatile("fence.acq_rel.cluster;" ::: "memory")
#endif
__device__ inline void fence_release_cluster() {
  CMX_CLUSTER_FENCE("release.sync_restrict::shared::cta");
}
__device__ inline void fence_acquire_cluster() {
  CMX_CLUSTER_FENCE("acquire.sync_restrict::shared::cluster");
}

// Waits for every thread of the cluster that has not exited, with no fence.
__device__ inline void cluster_sync() {
  if (gridDim.y == 1) return;
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  cluster_await_blocks();
}

// These two reach the place in another block's shared memory that `local` is in this block's.
__device__ inline float4 load_remote(unsigned rank, const float4 *local) {
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(mapa(rank, shared_address(local)))
               : "memory");
  return v;
}

// The other block sees the bits once it sees anything that this thread does later.
__device__ inline void atomic_or_remote(unsigned rank, unsigned *local, unsigned bits) {
  asm volatile("red.relaxed.cluster.shared::cluster.or.b32 [%0], %1; fence.acq_rel.cluster;" ::"r"(
                   mapa(rank, shared_address(local))),
               "r"(bits)
               : "memory");
}

}  // namespace cmx
