// What the layers' kernels and their weights share: how a slab is fetched, scaled and rounded.
#pragma once

#include "cudamatrix/cuda/gemm/layer.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"
#include "cudamatrix/cuda/ptx/cluster.cuh"

#if __CUDA_ARCH__ >= 800
#define CMX_AMPERE_ASM(...) asm volatile(__VA_ARGS__)
#else
#define CMX_AMPERE_ASM(...) __trap()  // no layer is launched
#endif

namespace cmx {

// An instruction takes 16 terms.
constexpr int kStepTerms = 16, kSteps = kCmxTileK / kStepTerms;

// Tells the compiler, which then keeps it in a register that the lanes share.
__device__ inline int warp_uniform(int n) { return __shfl_sync(~0U, n, 0); }

// Starts to copy `bytes`, which may be fewer than none or more than kSize, and pads with zeros.
template <int kSize>
__device__ void cp_async([[maybe_unused]] void *to, [[maybe_unused]] const void *from, int bytes) {
  bytes = max(0, min(bytes, kSize));
  if constexpr (kSize == 16) {
    CMX_AMPERE_ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                   "l"(from), "r"(bytes)
                   : "memory");
  } else {
    CMX_AMPERE_ASM("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)),
                   "l"(from), "r"(bytes)
                   : "memory");
  }
}

// A piece is 16 x 8 sums, of which each lane has 2 x 2.
using Piece = float[4];

template <bool kBFloat16 = false>
__device__ void multiply([[maybe_unused]] Piece &sums, [[maybe_unused]] const unsigned (&x)[4],
                         [[maybe_unused]] uint2 w) {
#define MMA(type)                                                             \
  CMX_AMPERE_ASM("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
                 ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
                 : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(w.x), "r"(w.y))
  if constexpr (kBFloat16) {
    MMA("bf16");
  } else {
    MMA("f16");
  }
#undef MMA
}

// A lane's first row, and which of that row's four lanes it is.
struct Lane {
  int row, quarter;

  // For plain floats, neighbours share their rows or their terms, which halves the cost of a read.
  __device__ Lane(cmx_method method, unsigned n) {
    row = method == kCmxInFloat ? (n >> 1 & 1) | (n >> 2 & 6) : n % kWarp / 4;
    quarter = method == kCmxInFloat ? (n & 1) | (n >> 1 & 2) : n % 4;
  }
};

// ---- Scales. Each is named by the exponent field of the peak that it brings to [2^14, 2^15). ----

constexpr int kMinExponent = 15, kUnscaledExponent = 141;

__device__ inline int exponent_of(float peak) {
  return max(__float_as_int(peak) >> 23, kMinExponent);
}

__device__ inline float power_of_two(int n) { return __int_as_float((127 + n) << 23); }
__device__ inline float scale_for(int e) { return power_of_two(kUnscaledExponent - e); }
__device__ inline float unscale_for(int e) { return power_of_two(e - kUnscaledExponent); }

// ---- A scaled value is high + low / kLowScale. That keeps low clear of half's subnormals. ----

constexpr float kLowScale = 2048;

__device__ inline unsigned low_halves(float a, float b, unsigned high) {
  const float2 held = __half22float2(bit_cast<__half2>(high));
  return halves((a - held.x) * kLowScale, (b - held.y) * kLowScale);
}

// Bytes 2 * pair and the next of four int8 weights. The last bits of 1024 in half count ones.
__device__ inline unsigned widened(unsigned bytes, int pair) {
  const auto shifted = bit_cast<__half2>(__byte_perm(bytes, 0x64, pair == 0 ? 0x4140 : 0x4342));
  return bit_cast<unsigned>(__hsub2(shifted, __float2half2_rn(1024 + kCmxInt8Offset)));
}

// ---- A warp's 16 rows of a slab of x. Four lanes share two rows, with 16 terms of each. ----

// The left operand of the instructions.
struct Fragments {
  unsigned at[kSteps][4];
};

struct Slab {
  Pack<float> at[2][kSteps];

  template <class Load>
  __device__ void fill(Load load) {
#pragma unroll
    for (int i = 0; i < 2 * kSteps; i++) at[i / kSteps][i % kSteps] = load(i / kSteps, i % kSteps);
  }

  __device__ float peak(int row) const {
    float peak = 0;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++) peak = fmaxf(peak, fabsf(at[row][i / 4].at[i % 4]));
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
    return fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));
  }

  __device__ void scale(int row, int exponent) {
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++) at[row][i / 4].at[i % 4] *= scale_for(exponent);
  }

  // Scales each row by its own peak, and gives what undoes that.
  __device__ void normalise(float (&unscales)[2]) {
#pragma unroll
    for (int row = 0; row < 2; row++) {
      const int e = exponent_of(peak(row));
      scale(row, e);
      unscales[row] = unscale_for(e);
    }
  }

  template <class Round>
  __device__ Fragments rounded(Round round) const {
    Fragments result;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++) {
      const float *pair = at[i % 2][i / 4].at + i % 4 / 2 * 2;
      result.at[i / 4][i % 4] = round(pair[0], pair[1]);
    }
    return result;
  }

  __device__ Fragments high() const {
    return rounded([](float a, float b) { return halves(a, b); });
  }
  __device__ Fragments low() const {
    return rounded([](float a, float b) { return low_halves(a, b, halves(a, b)); });
  }
  __device__ Fragments in_bfloat16() const {
    return rounded([](float a, float b) { return bfloat16s(a, b); });
  }
};

// ---- Where in x a convolution's term is. The row may be outside. ----

struct Term {
  int row, col;
};

__device__ inline Term term_at(const cmx_layer &layer, int group, int row, unsigned term) {
  const int tap = term / unsigned(layer.channels);
  return {row * layer.taps.stride + tap * layer.taps.dilation - layer.taps.pad,
          (group - tap) * layer.channels + int(term)};
}

// ---- One weight, slowly ----

template <class R>
__device__ R weight_at(const cmx_gpu_weights &w, cmx_method method, int64_t row, int64_t term) {
  const char *at = w.data + row * w.row_bytes + term * w.term_bytes;
  const auto half_at = [](const char *p) { return R(float(*reinterpret_cast<const __half *>(p))); };
  switch (method) {
    case kCmxInSplit:
      return w.scales[row] * (half_at(at) + half_at(at + w.plane_bytes) / kLowScale);
    case kCmxInHalf: return w.scales[row] * half_at(at);
    case kCmxInBFloat16: return float(*reinterpret_cast<const __nv_bfloat16 *>(at));
    case kCmxInInt8: return w.scales[row] * R(uint8_t(*at) - kCmxInt8Offset);
    default: return *reinterpret_cast<const float *>(at);
  }
}

}  // namespace cmx
