// How floats become the 16-bit fragments that the tensor cores multiply.
//
// Half has a small range. So each row of a K-tile of A, and each row of prepacked weights, is first
// scaled by a power of two that brings its largest absolute value, its peak, into [2^14, 2^15).
#pragma once

#include "cudamatrix/cuda/gemm/fused-gemm.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"
#include "cudamatrix/cuda/ptx/mma.cuh"

namespace cmx {

// The MMA instructions along one K-tile.
constexpr int kKSteps = kCmxTileK / kMmaK;

// ---- Scales. Each is named by the biased exponent of the peak that it suits. ----

constexpr int kMinExponent = 15, kUnscaledExponent = 141;

__device__ inline int exponent_of(float peak) {
  return max(__float_as_int(peak) >> 23, kMinExponent);
}

__device__ inline float power_of_two(int n) { return __int_as_float((127 + n) << 23); }
__device__ inline float scale_for(int e) { return power_of_two(kUnscaledExponent - e); }
__device__ inline float unscale_for(int e) { return power_of_two(e - kUnscaledExponent); }

// ---- FP16x3: a scaled value is high + low / kLowScale, so that low is seldom subnormal. ----

constexpr float kLowScale = 2048;

__device__ inline unsigned low_halves(float a, float b) {
  const float2 high = __half22float2(bit_cast<__half2>(halves(a, b)));
  return halves((a - high.x) * kLowScale, (b - high.y) * kLowScale);
}

// ---- int8 ----

// Converts the first or second pair of four int8 weights. It puts each byte in the last bits of the
// half 1024, where they count ones, and then subtracts.
__device__ inline unsigned int8_to_halves(unsigned bytes, int pair) {
  const auto shifted = bit_cast<__half2>(__byte_perm(bytes, 0x64, pair == 0 ? 0x4140 : 0x4342));
  return bit_cast<unsigned>(__hsub2(shifted, __float2half2_rn(1024 + kCmxInt8Offset)));
}

// ---- A warp's 16 rows of a K-tile of A ----

// A lane's fragments of operand A, one for each K-step.
struct Fragments {
  unsigned at[kKSteps][4];
};

// The same elements in float. Four lanes share two rows, and each has four elements of each K-step.
struct FloatFragments {
  Pack<float> at[2][kKSteps];

  template <class Load>
  __device__ void fill(Load load) {
#pragma unroll
    for (int i = 0; i < 2 * kKSteps; i++)
      at[i / kKSteps][i % kKSteps] = load(i / kKSteps, i % kKSteps);
  }

  __device__ float peak(int row) const {
    float peak = 0;
#pragma unroll
    for (int i = 0; i < 4 * kKSteps; i++) peak = fmaxf(peak, fabsf(at[row][i / 4].at[i % 4]));
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
    return fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));
  }

  __device__ void scale(int row, int exponent) {
#pragma unroll
    for (int i = 0; i < 4 * kKSteps; i++) at[row][i / 4].at[i % 4] *= scale_for(exponent);
  }

  // Scales each row by its own peak, and gives the factors that undo that.
  template <int kRows = 2>
  __device__ void normalise(float (&unscales)[2]) {
#pragma unroll
    for (int row = 0; row < kRows; row++) {
      const int e = exponent_of(peak(row));
      scale(row, e);
      unscales[row] = unscale_for(e);
    }
  }

  // kRound makes one register from two floats.
  template <unsigned kRound(float, float)>
  __device__ Fragments rounded() const {
    Fragments result;
#pragma unroll
    for (int i = 0; i < 4 * kKSteps; i++) {
      const float *pair = at[i % 2][i / 4].at + i % 4 / 2 * 2;
      result.at[i / 4][i % 4] = kRound(pair[0], pair[1]);
    }
    return result;
  }
};

// Sets `sums` to the product of a K-tile of A and an N-step of B, whose fragments come from
// b(plane, step). Only FP16x3 uses `low`. Tensor cores truncate as they add, so each K-tile is
// summed from zero, and the caller adds it to the totals in FP32.
template <cmx_gemm_method kMethod, class FragmentOfB>
__device__ void multiply_k_tile(Accumulator &sums, const Fragments &high, const Fragments &low,
                                FragmentOfB b) {
  Accumulator corrections = {};
  for (float &sum : sums) sum = 0;
#pragma unroll
  for (int step = 0; step < kKSteps; step++) {
    const uint2 high_b = b(0, step);
    mma_m16n8k16<kMethod == kCmxBf16>(sums, high.at[step], high_b);
    if (kMethod != kCmxFp16x3) continue;
    mma_m16n8k16(corrections, low.at[step], high_b);
    mma_m16n8k16(corrections, high.at[step], b(1, step));
  }
  for (int i = 0; i < 4 && kMethod == kCmxFp16x3; i++) sums[i] += corrections[i] * (1 / kLowScale);
}

}  // namespace cmx
