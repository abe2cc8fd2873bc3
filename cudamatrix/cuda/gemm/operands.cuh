// Where the elements of a fused GEMM's operands lie in global memory.
#pragma once

#include "cudamatrix/cuda/gemm/fragments.cuh"

namespace cmx {

// Where a lane stands in a warp's fragment: its first row, and its place among that row's 4 lanes.
struct Lane {
  int row, quarter;

  // In FP32 the order is free. Neighbouring lanes then share either their rows or their K, which
  // halves the cost of a read from shared memory.
  __device__ Lane(cmx_gemm_method method, unsigned n) {
    row = method == kCmxFp32 ? (n >> 1 & 1) | (n >> 2 & 6) : n % kWarp / 4;
    quarter = method == kCmxFp32 ? (n & 1) | (n >> 1 & 2) : n % 4;
  }
};

// A convolution is an implicit GEMM. This is the element of the input that (row, k) of its im2col
// matrix stands for. The row may be in the padding, outside the input.
struct InputElement {
  int row, col;
};

__device__ inline InputElement im2col(const cmx_fused_gemm &gemm, int group, int row, unsigned k) {
  const int tap = k / unsigned(gemm.channels);
  return {row * gemm.taps.stride + tap * gemm.taps.dilation - gemm.taps.pad,
          (group - tap) * gemm.channels + int(k)};
}

// One element of B, for code that is in no hurry.
template <class R>
__device__ R element_of_b(const cmx_operand_b &b, cmx_gemm_method method, int64_t n, int64_t k) {
  const char *at = b.data + n * b.n_stride + k * b.k_stride;
  const auto half_at = [](const char *p) { return R(float(*reinterpret_cast<const __half *>(p))); };
  switch (method) {
    case kCmxFp16x3: return b.scales[n] * (half_at(at) + half_at(at + b.plane_stride) / kLowScale);
    case kCmxFp16: return b.scales[n] * half_at(at);
    case kCmxBf16: return float(*reinterpret_cast<const __nv_bfloat16 *>(at));
    case kCmxInt8: return b.scales[n] * R(uint8_t(*at) - kCmxInt8Offset);
    default: return *reinterpret_cast<const float *>(at);
  }
}

}  // namespace cmx
