// The arithmetic of layer norm and RMS norm, for one row. A kernel makes three passes over the row:
// for the mean, for the variance and for the result. After each of the first two it sums over its
// threads. In a gradient, g is the output's gradient times the scale.
#pragma once

#include "base/task/moments.h"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {

template <class Number>
struct LayerNormSettings {
  Number epsilon, count, inverse_count;  // the number of columns, and its reciprocal
  bool centres;

  __host__ __device__ explicit LayerNormSettings(const cmx_layer_norm_task &task)
      : epsilon(Number(task.epsilon)),
        count(Number(task.x.cols)),
        inverse_count(1 / count),
        centres(task.centres) {}
};

template <class Number, bool kBackward>
struct LayerNormRow {
  Sums<Number, 1 + kBackward> plain;    // of x, and of g
  Sums<Number, 2 + kBackward> shifted;  // of d = x - mean, of d * d, and of d * g
  Number mean, residual;                // the second is the rounding error of the first
  Number inverse;                       // of the standard deviation
  Number mean_g = 0, mean_g_times_y = 0;

  __device__ void add_to_mean(Number x, [[maybe_unused]] Number g) {
    plain.at[0] += x;
    if constexpr (kBackward) plain.at[1] += g;
  }

  __device__ void find_mean(const LayerNormSettings<Number> &s) {
    if (!s.centres) plain = {};
    mean = fma(plain.at[0], s.inverse_count, Number(0));  // rounded before it is subtracted
  }

  __device__ void add_to_variance(Number d, [[maybe_unused]] Number g) {
    shifted.at[0] += d, shifted.at[1] += d * d;
    if constexpr (kBackward) shifted.at[2] += d * g;
  }

  // Returns false if the row needs cmx_layer_norm_in_double.
  __device__ bool find_variance(const LayerNormSettings<Number> &s) {
    // One Newton step makes this quotient exact for a constant row, whose variance is then zero.
    const Number estimate = shifted.at[0] * s.inverse_count;
    residual =
        s.centres ? fma(fma(-estimate, s.count, shifted.at[0]), s.inverse_count, estimate) : 0;
    const Number variance = (shifted.at[1] - residual * shifted.at[0]) * s.inverse_count,
                 denominator = variance + s.epsilon;
    inverse = rsqrt(denominator);
    if constexpr (kBackward) {
      mean_g = plain.at[1] * s.inverse_count;
      mean_g_times_y = (shifted.at[2] * s.inverse_count - residual * mean_g) * inverse;
    }
    return CMX_MOMENTS_ARE_GOOD(denominator, variance, residual, mean_g_times_y);
  }

  __device__ Number normalised(Number x) const { return (x - mean - residual) * inverse; }

  __device__ Number gradient(Number x, Number g) const {
    return inverse * (g - mean_g - mean_g_times_y * normalised(x));
  }
};

}  // namespace cmx
