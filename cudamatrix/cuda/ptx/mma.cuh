// The instructions of a tensor-core pipeline from Ampere on: cp.async, ldmatrix and mma.sync.
#pragma once

#include "cudamatrix/cuda/ptx/common.cuh"

namespace cmx {

// Starts to copy kSize bytes from global to shared memory. Only the first `valid` are read, and the
// rest become zeros. `valid` may be negative, or more than kSize.
template <int kSize>
__device__ void cp_async([[maybe_unused]] void *to, [[maybe_unused]] const void *from, int valid) {
  valid = max(0, min(valid, kSize));
  if constexpr (kSize == 16) {
    CMX_SM80_ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(valid)
                 : "memory");
  } else {
    CMX_SM80_ASM("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(valid)
                 : "memory");
  }
}

// Commits the copies started so far as a group, and waits until at most kPending groups are left.
template <int kPending = 0>
__device__ void cp_async_wait() {
  CMX_SM80_ASM("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements. Each lane gives the address of one row.
template <bool kTransposes>
__device__ uint4 ldmatrix_x4([[maybe_unused]] const uint16_t *row) {
  uint4 r = {};
#define CMX_LDMATRIX(how)                                                             \
  CMX_SM80_ASM("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)                           \
               : "r"(shared_address(row))                                             \
               : "memory")
  if constexpr (kTransposes) {
    CMX_LDMATRIX(".trans");
  } else {
    CMX_LDMATRIX("");
  }
  return r;
}

// The inverse of ldmatrix_x4, from Hopper on.
__device__ inline void stmatrix_x4(uint16_t *row, uint4 r) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
      "r"(r.x), "r"(r.y), "r"(r.z), "r"(r.w)
      : "memory");
}

// The K of one 16-bit MMA instruction, whether mma.sync or wgmma.
constexpr int kMmaK = 16;

// A lane's share of a 16 x 8 accumulator: two neighbouring columns in each of two rows, 8 apart.
using Accumulator = float[4];

// c += a * b, in half or bfloat16.
template <bool kBFloat16 = false>
__device__ void mma_m16n8k16([[maybe_unused]] Accumulator &c,
                             [[maybe_unused]] const unsigned (&a)[4], [[maybe_unused]] uint2 b) {
#define CMX_MMA(type)                                                       \
  CMX_SM80_ASM("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y))
  if constexpr (kBFloat16) {
    CMX_MMA("bf16");
  } else {
    CMX_MMA("f16");
  }
}

// The same in double. Ampere has only half of this instruction's height.
__device__ inline void mma_m16n8k4([[maybe_unused]] double (&c)[4], [[maybe_unused]] double upper_a,
                                   [[maybe_unused]] double lower_a, [[maybe_unused]] double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
      : "d"(upper_a), "d"(lower_a), "d"(b));
#else
  for (int half = 0; half < 2; half++) {
    CMX_SM80_ASM("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(c[2 * half]), "+d"(c[2 * half + 1])
                 : "d"(half == 0 ? upper_a : lower_a), "d"(b));
  }
#endif
}

}  // namespace cmx
