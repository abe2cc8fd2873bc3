// Hopper's instructions for a pipeline: barriers that count bytes, the copy engine, and wgmma.
#pragma once

#include <cuda.h>

#include "cudamatrix/cuda/gemm/slab.cuh"

namespace cmx {

constexpr int kWarpgroupWarps = 4,
              kWarpgroupThreads = 128;  // the warps that issue a wgmma together

__device__ inline float4 read_in_peer(unsigned peer, const float4 *own) {
  float4 v;
  asm volatile("ld.shared::cluster.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "r"(in_peer(peer, shared_address(own)))
               : "memory");
  return v;
}

// The peer sees the bits once it sees anything that this thread does later.
__device__ inline void set_bits_in_peer(unsigned peer, unsigned *own, unsigned bits) {
  asm volatile("red.relaxed.cluster.shared::cluster.or.b32 [%0], %1; fence.acq_rel.cluster;" ::"r"(
                   in_peer(peer, shared_address(own))),
               "r"(bits)
               : "memory");
}

// ---- Moving registers between warpgroups ----

template <int kRegisters>
__device__ void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// One of these must come between any two of those.
__device__ inline void warpgroup_sync() {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.x / kWarpgroupThreads), "n"(kWarpgroupThreads)
               : "memory");
}

// ---- mbarrier ----

// Its phases end one after another, each when all that it expects has arrived.
struct Barrier {
  uint64_t state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  // It makes no writes visible to the peer, and so needs no fence.
  __device__ void arrive_in_peer(unsigned peer) {
    asm volatile(
        "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_peer(peer, shared_address(this)))
        : "memory");
  }

  // Phase -1 has ended from the start.
  __device__ void await(unsigned phase) {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(shared_address(this)),
        "r"(phase % 2)
        : "memory");
  }
};

__device__ inline void arrive_for_warp(Barrier &barrier) {
  __syncwarp();
  if (threadIdx.x % kWarp == 0) barrier.arrive();
}

// Writes to shared memory that precede the first can be read by peers after the second. Older
// toolkits have only a fence over all of the memory.
#if CUDART_VERSION >= 12080
#define CMX_CLUSTER_FENCE(kind) asm volatile("fence." kind ".cluster;" ::: "memory")
#else
#define CMX_CLUSTER_FENCE(kind) asm volatile("fence.acq_rel.cluster;" ::: "memory")
#endif
__device__ inline void release_to_peers() {
  CMX_CLUSTER_FENCE("release.sync_restrict::shared::cta");
}
__device__ inline void acquire_from_peers() {
  CMX_CLUSTER_FENCE("acquire.sync_restrict::shared::cluster");
}

__device__ inline void show_barriers_to_peers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Waits for every thread of the cluster that has not ended, with no fence.
__device__ inline void cluster_sync() {
  if (gridDim.y == 1) return;
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  cluster_await_blocks();
}

// ---- The copy engine. A box has rows of 128 bytes, whose packs are permuted by the row. ----

constexpr int kBoxRowBytes = 128;

__device__ inline int place_in_box(int row, int byte) {
  return row * kBoxRowBytes + (byte ^ row % 8 * 16);
}

__device__ inline void prefetch_tensor_map(const CUtensorMap &map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// The column is counted within the group.
struct Corner {
  int row, col, group = 0;
};

__device__ inline void tma_load(void *to, const CUtensorMap &map, Corner at, Barrier &full) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(to)),
      "l"(&map), "r"(at.col), "r"(at.group), "r"(at.row), "r"(shared_address(&full))
      : "memory");
}

// ---- wgmma: 64 rows in registers times N rows of a box, over 16 terms ----
// With kByRows it is 16 rows of the box that are the terms, and its 64 columns that are N.

// Names a box to the instruction: its groups of eight rows are 1024 bytes apart, and permuted.
struct Box {
  uint32_t start;

  __device__ explicit Box(const void *data)
      : start(warp_uniform((shared_address(data) & 0x3ffff) >> 4 | 1 << 16)) {}

  __device__ Box from_row(unsigned row) const {
    Box rest = *this;
    rest.start += row * (kBoxRowBytes / 16);
    return rest;
  }

  __device__ uint64_t at(int row, int step) const {
    return bit_cast<uint64_t>(uint2{start + (row * kBoxRowBytes + step * 32) / 16, 64 | 1 << 30});
  }
};

#define CMX_NAMES_24 \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23"
#define CMX_NAMES_28 CMX_NAMES_24 ",%24,%25,%26,%27"
#define CMX_NAMES_32 CMX_NAMES_28 ",%28,%29,%30,%31"
#define CMX_NAMES_40 CMX_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define CMX_NAMES_64                                     \
  CMX_NAMES_40                                           \
  ",%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52" \
  ",%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define CMX_FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define CMX_EIGHT(i) CMX_FOUR(i), CMX_FOUR(i + 4)
#define CMX_SUMS_24 CMX_EIGHT(0), CMX_EIGHT(8), CMX_EIGHT(16)
#define CMX_SUMS_28 CMX_SUMS_24, CMX_FOUR(24)
#define CMX_SUMS_32 CMX_SUMS_28, CMX_FOUR(28)
#define CMX_SUMS_40 CMX_SUMS_32, CMX_EIGHT(32)
#define CMX_SUMS_64 CMX_SUMS_40, CMX_EIGHT(40), CMX_EIGHT(48), CMX_EIGHT(56)
#define CMX_WGMMA(n, count, type, rest, last)                                         \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type        \
               " {" CMX_NAMES_##count "}, " rest ", 1, 1, %" last ";"                 \
               : CMX_SUMS_##count                                                     \
               : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "l"(w), "n"(int(kAdds)), \
                 "n"(int(kByRows)))
#define CMX_DEFINE_MULTIPLY(n, count, rest, last)                                 \
  template <bool kAdds = true, bool kBFloat16 = false, bool kByRows = false>      \
  __device__ void wgmma(float(&sums)[count], const unsigned(&x)[4], uint64_t w) { \
    if constexpr (kBFloat16) {                                                    \
      CMX_WGMMA(n, count, "bf16", rest, last);                                    \
    } else {                                                                      \
      CMX_WGMMA(n, count, "f16", rest, last);                                     \
    }                                                                             \
  }
CMX_DEFINE_MULTIPLY(48, 24, "{%24,%25,%26,%27}, %28, %29", "30")
CMX_DEFINE_MULTIPLY(56, 28, "{%28,%29,%30,%31}, %32, %33", "34")
CMX_DEFINE_MULTIPLY(64, 32, "{%32,%33,%34,%35}, %36, %37", "38")
CMX_DEFINE_MULTIPLY(80, 40, "{%40,%41,%42,%43}, %44, %45", "46")
CMX_DEFINE_MULTIPLY(128, 64, "{%64,%65,%66,%67}, %68, %69", "70")

// Here the 64 rows are a box's too.
#define CMX_WGMMA_OF_BOXES(n, count, type, rest)                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" CMX_NAMES_##count "}, " rest ", 1, 1, 0, 0;"               \
               : CMX_SUMS_##count                                              \
               : "l"(x), "l"(w), "n"(int(kAdds)))
#define CMX_DEFINE_MULTIPLY_OF_BOXES(n, count, rest)                   \
  template <bool kAdds, bool kBFloat16>                                \
  __device__ void wgmma(float(&sums)[count], uint64_t x, uint64_t w) { \
    if constexpr (kBFloat16) {                                         \
      CMX_WGMMA_OF_BOXES(n, count, "bf16", rest);                      \
    } else {                                                           \
      CMX_WGMMA_OF_BOXES(n, count, "f16", rest);                       \
    }                                                                  \
  }
CMX_DEFINE_MULTIPLY_OF_BOXES(64, 32, "%32, %33, %34")
CMX_DEFINE_MULTIPLY_OF_BOXES(80, 40, "%40, %41, %42")
CMX_DEFINE_MULTIPLY_OF_BOXES(128, 64, "%64, %65, %66")

// For making one instruction depend on another, where ptxas would otherwise rearrange them.
__device__ inline unsigned hidden_zero() { return gridDim.z - 1; }

// Keeps the compiler from moving the use of these registers past a fence or a wait.
template <int N>
__device__ void pin(float (&sums)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

// wgmma and TMA reach shared memory through the async proxy. This orders a thread's ordinary loads
// and stores before their accesses.
__device__ inline void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A batch of multiplies stands between these two.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for the batch that writes `sums`, which kLater batches have followed.
template <int kLater, int N>
__device__ void wgmma_wait(float (&sums)[N]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
  pin(sums);
}

}  // namespace cmx
