// Hopper's warpgroup instructions: wgmma, and setmaxnreg. They need the target sm_90a.
#pragma once

#include "cudamatrix/cuda/ptx/mma.cuh"
#include "cudamatrix/cuda/ptx/tma.cuh"

namespace cmx {

constexpr int kWarpgroupWarps = 4, kWarpgroupThreads = 128, kWgmmaM = 64;

// ---- Moving registers between warpgroups ----

template <int kRegisters>
__device__ void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// PTX requires a barrier between any two setmaxnreg instructions of a warpgroup.
__device__ inline void warpgroup_sync() {
  named_barrier_sync(1 + threadIdx.x / kWarpgroupThreads, kWarpgroupThreads);
}

// ---- wgmma ----

// Makes the matrix descriptors of a tile in shared memory whose rows have 64 or 128 bytes, and
// the swizzle of that size.
template <int kRowBytes>
struct SwizzledTile {
  uint32_t start;

  __device__ explicit SwizzledTile(const void *tile)
      : start(warp_uniform((shared_address(tile) & 0x3ffff) >> 4 | 1 << 16)) {}

  __device__ SwizzledTile from_row(unsigned row) const {
    SwizzledTile rest = *this;
    rest.start += row * (kRowBytes / 16);
    return rest;
  }

  // The upper word holds the distance between groups of eight rows, and the swizzle mode.
  __device__ uint64_t at(int row, int k_step) const {
    constexpr unsigned kLayout = 8 * kRowBytes / 16 | (kRowBytes == 128 ? 1U : 2U) << 30;
    return uint64_t(kLayout) << 32 | (start + (row * kRowBytes + k_step * 2 * kMmaK) / 16);
  }
};

using TileDescriptor = SwizzledTile<kSwizzleBytes>;

// The accumulator's registers are the first operands of the asm statement, so the numbers of the
// other operands depend on N.
#define CMX_NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define CMX_NAMES_24 CMX_NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define CMX_NAMES_28 CMX_NAMES_24 ",%24,%25,%26,%27"
#define CMX_NAMES_32 CMX_NAMES_28 ",%28,%29,%30,%31"
#define CMX_NAMES_40 CMX_NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define CMX_NAMES_48 CMX_NAMES_40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define CMX_NAMES_64 CMX_NAMES_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define CMX_NAMES_80 CMX_NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define CMX_FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define CMX_EIGHT(i) CMX_FOUR(i), CMX_FOUR(i + 4)
#define CMX_REGISTERS_16 CMX_EIGHT(0), CMX_EIGHT(8)
#define CMX_REGISTERS_24 CMX_REGISTERS_16, CMX_EIGHT(16)
#define CMX_REGISTERS_28 CMX_REGISTERS_24, CMX_FOUR(24)
#define CMX_REGISTERS_32 CMX_REGISTERS_28, CMX_FOUR(28)
#define CMX_REGISTERS_40 CMX_REGISTERS_32, CMX_EIGHT(32)
#define CMX_REGISTERS_48 CMX_REGISTERS_40, CMX_EIGHT(40)
#define CMX_REGISTERS_64 CMX_REGISTERS_48, CMX_EIGHT(48), CMX_EIGHT(56)
#define CMX_REGISTERS_80 CMX_REGISTERS_64, CMX_EIGHT(64), CMX_EIGHT(72)
#define CMX_WGMMA_IN(type, n, count, text, ...)                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" CMX_NAMES_##count "}, " text ";"                           \
               : CMX_REGISTERS_##count                                         \
               : __VA_ARGS__, "l"(b), "n"(int(kAccumulates)), "n"(int(kTransposesB)))
#define CMX_DEFINE_WGMMA(n, count, A, text, ...)                                         \
  template <bool kAccumulates = true, bool kBFloat16 = false, bool kTransposesB = false> \
  __device__ void wgmma(float(&d)[count], A a, uint64_t b) {                             \
    if constexpr (kBFloat16) {                                                           \
      CMX_WGMMA_IN("bf16", n, count, text, __VA_ARGS__);                                 \
    } else {                                                                             \
      CMX_WGMMA_IN("f16", n, count, text, __VA_ARGS__);                                  \
    }                                                                                    \
  }
#define CMX_DEFINE_BOTH(n, count, p1, p2, p3, p4, p5, p6)                                       \
  CMX_DEFINE_WGMMA(n, count, const unsigned *,                                                  \
                   "{%" #count ",%" #p1 ",%" #p2 ",%" #p3 "}, %" #p4 ", %" #p5 ", 1, 1, %" #p6, \
                   "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))                                  \
  CMX_DEFINE_WGMMA(n, count, uint64_t, "%" #count ", %" #p1 ", %" #p2 ", 1, 1, 0, %" #p3, "l"(a))

// wgmma(d, a, b) starts d += a * b, or d = a * b, for M = 64, K = 16 and the N that d holds. A is a
// fragment of four registers, or a descriptor. B's tile has a row for each of the N columns of d,
// or with kTransposesB a row for each of the K.
CMX_DEFINE_BOTH(32, 16, 17, 18, 19, 20, 21, 22)
CMX_DEFINE_BOTH(48, 24, 25, 26, 27, 28, 29, 30)
CMX_DEFINE_BOTH(56, 28, 29, 30, 31, 32, 33, 34)
CMX_DEFINE_BOTH(64, 32, 33, 34, 35, 36, 37, 38)
CMX_DEFINE_BOTH(80, 40, 41, 42, 43, 44, 45, 46)
CMX_DEFINE_BOTH(96, 48, 49, 50, 51, 52, 53, 54)
CMX_DEFINE_BOTH(128, 64, 65, 66, 67, 68, 69, 70)
CMX_DEFINE_BOTH(160, 80, 81, 82, 83, 84, 85, 86)

// Keeps the compiler from moving any use of an accumulator past a wgmma fence or wait.
template <int N>
__device__ void fence_registers(float (&d)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) asm volatile("" : "+f"(d[i])::"memory");
}

// The same for a fragment of operand A.
__device__ inline void fence_registers(unsigned (&a)[4]) {
  asm volatile("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]));
}

// A group of wgmma instructions stands between these two.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the latest kPending groups.
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// The same, before d is read.
template <int kPending, int N>
__device__ void wgmma_wait(float (&d)[N]) {
  wgmma_wait<kPending>();
  fence_registers(d);
}

}  // namespace cmx
