// BF16x6: float products on the tensor cores, with no scale shared between values.
//
// A float is exactly the sum of three bfloat16s, which are kept in three planes. Six of the nine
// products of planes matter. The other three come to less than 2^-25 of the term.
#pragma once

#include "cudamatrix/cuda/gemm/fused-gemm.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"

namespace cmx {

constexpr int kFloatPlanes = 3, kFloatProducts = 6;

// After this scale the last bit of any float, even a subnormal, is within bfloat16's range. A value
// of 2^112 or more overflows instead, and the caller's fallback sees a result that is not finite.
constexpr float kSubnormalLift = 0x1p16F, kProductUnlift = 1 / (kSubnormalLift * kSubnormalLift);

// Two floats as a pair of bfloat16s for each plane, the most significant first.
struct SplitPair {
  unsigned planes[kFloatPlanes];

  __device__ SplitPair(float a, float b) {
#pragma unroll
    for (unsigned &pair : planes) {
      pair = bfloat16s(a, b);
      a -= __uint_as_float(pair << 16), b -= __uint_as_float(pair & 0xffff0000);
    }
  }
};

// The planes of a matrix are stored as the image that wgmma reads, so that TMA loads whole cache
// lines. For each 32 of K there are three planes in turn, each with 64 bytes for every row, in
// the 64-byte swizzle. This is where the element at (row, k) of the first plane lies.
__device__ inline char *in_planes(const cmx_operand_b &planes, int64_t row, int64_t k) {
  return planes.data + uint64_t(k) / kCmxPlaneK * planes.k_stride + row * planes.n_stride +
         (unsigned(k) % kCmxPlaneK * 2 ^ unsigned(row) / 2 % 4 * 16);
}

// A lane's fragment of operand A in each plane.
struct SplitFragment {
  unsigned planes[kFloatPlanes][4];

  __device__ void set(int i, float a, float b) {
    const SplitPair pair(a * kSubnormalLift, b * kSubnormalLift);
    for (int p = 0; p < kFloatPlanes; p++) planes[p][i] = pair.planes[p];
  }
};

struct PlanePair {
  int a, b;
};

// The smallest products come first, because tensor cores truncate as they add.
__device__ constexpr PlanePair planes_of_product(int n) {
  return n < 3 ? PlanePair{n, 2 - n} : n < 5 ? PlanePair{n - 3, 4 - n} : PlanePair{0, 0};
}

}  // namespace cmx
