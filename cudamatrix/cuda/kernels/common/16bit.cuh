// Support for half and bfloat16, which kernels convert to and from float as they load and store.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {

// The type in which a kernel computes on elements that are stored as T.
template <class T>
using Widened = std::conditional_t<sizeof(T) == 2, float, T>;

// Calls `body` with a float, a double, a half or a bfloat16.
template <class Body>
cudaError_t with_floating(CuDtype t, Body body) {
  return t == kCuHalf       ? body(__half{})
         : t == kCuBFloat16 ? body(__nv_bfloat16{})
                            : with_real(t, body);
}

// The same without double.
template <class Body>
cudaError_t with_activations(CuDtype t, Body body) {
  return t == kCuHalf ? body(__half{}) : t == kCuBFloat16 ? body(__nv_bfloat16{}) : body(float{});
}

// with_floating if the kernel supports the 16-bit types, and with_real if not.
template <bool kTakes16Bit, class Body>
cudaError_t with_stored(CuDtype t, Body body) {
  if constexpr (kTakes16Bit) {
    return with_floating(t, body);
  } else {
    return with_real(t, body);
  }
}

// ---- For a kernel that holds raw bits, and chooses between the two types at run time ----

// These two round a pair of floats to 16 bits, and pack them into one register.
__device__ inline unsigned halves(float a, float b) {
  return bit_cast<unsigned>(__floats2half2_rn(a, b));
}

__device__ inline unsigned bfloat16s(float a, float b) {
  return bit_cast<unsigned>(__floats2bfloat162_rn(a, b));
}

template <int N>
__device__ Pack<float, N> in_float(Pack<uint16_t, N> bits, CuDtype type) {
  return type == kCuHalf ? converted<float>(bit_cast<Pack<__half, N>>(bits))
                         : converted<float>(bit_cast<Pack<__nv_bfloat16, N>>(bits));
}

template <int N>
__device__ Pack<uint16_t, N> narrowed(Pack<float, N> wide, CuDtype type) {
  Pack<unsigned, N / 2> pairs;
  if (type == kCuHalf) {
#pragma unroll
    for (int i = 0; i < N / 2; i++) pairs.at[i] = halves(wide.at[2 * i], wide.at[2 * i + 1]);
  } else {
#pragma unroll
    for (int i = 0; i < N / 2; i++) pairs.at[i] = bfloat16s(wide.at[2 * i], wide.at[2 * i + 1]);
  }
  return bit_cast<Pack<uint16_t, N>>(pairs);
}

// A half or bfloat16 operand. An input may also be float, or absent.
struct Operand16 {
  static constexpr int N = kPackSize<uint16_t>;
  using Loaded = Pack<uint16_t>;
  using Floats = Pack<float, N>;
  Operand<uint16_t> bits;
  CuDtype dtype;

  Operand16() = default;
  explicit Operand16(const cmx_view &v) : bits(v), dtype(v.dtype) {
    if (dtype == kCuFloat) bits.aligned = Operand<float>(v).aligned;
  }

  // A load is split in two, so that several loads can be in flight before the first is converted.
  __device__ Loaded start_load(Spot s) const { return dtype != kCuFloat ? bits.load(s) : Loaded{}; }

  __device__ Floats finish_load(Loaded loaded, Spot s, float absent) const {
    if (dtype != kCuFloat) return in_float(loaded, dtype);
    if (bits.data == nullptr) return pack_of<float, N>(absent);
    const float *at =
        reinterpret_cast<const float *>(bits.data) + s.row * bits.row_step + s.col * bits.col_step;
    const Pack<float> parts[] = {load_pack<N / 2>(at, bits.col_step, bits.aligned, s.count, 0.F),
                                 load_pack<N / 2>(at + N / 2 * bits.col_step, bits.col_step,
                                                  bits.aligned, s.count - N / 2, 0.F)};
    return bit_cast<Floats>(parts);
  }

  __device__ void store(Spot s, const Floats &values) const {
    bits.store(s, narrowed(values, dtype));
  }
};

// One element of a float, half or bfloat16 array.
__device__ inline float float_at(const void *data, int64_t i, CuDtype type) {
  if (type == kCuFloat) return static_cast<const float *>(data)[i];
  return in_float(Pack<uint16_t, 1>{static_cast<const uint16_t *>(data)[i]}, type).at[0];
}

}  // namespace cmx
