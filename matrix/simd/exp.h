// Branch-free exp and tanh. Compilers vectorise libm's versions only under -ffast-math.
#pragma once

#include "matrix/simd/vec.h"

#if CMX_REAL_BITS == 32
enum { kFractionBits = 23, kExponentBias = 127, kExpDegree = 7 };
static const real kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;
#else
enum { kFractionBits = 52, kExponentBias = 1023, kExpDegree = 13 };
static const real kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
#endif

// Returns twice the sum of r^(k - first) / k!, for k from `first` to `last`.
CMX_INLINE vec exp_series(vec r, int first, int last) {
  static const double kFactorials[] = {1,       1,        2,         6,          24,
                                       120,     720,      5040,      40320,      362880,
                                       3628800, 39916800, 479001600, 6227020800, 87178291200};
  vec series = vec_splat((real)(2 / kFactorials[last]));
  UNROLLED for (int k = last - 1; k >= first; k--) series = series * r + (real)(2 / kFactorials[k]);
  return series;
}

// With x = n ln 2 + r, exp(x) = power * (2 + r * series), where power = 2^(n - 1). Using n - 1
// keeps the power finite for the largest n, and gives it the bits of 0 for the smallest n.
typedef struct {
  vec n, power, r, series;
} exp_parts;

CMX_INLINE exp_parts split_exp(vec x) {
  // Adding this rounds to an integer and leaves the exponent field of the power in the low bits.
  const real rounder = (real)(1.5 * (double)((real_bits)1 << kFractionBits) + kExponentBias - 1);
  const vec rounded = x * (real)M_LOG2E + rounder;
  const vec n = rounded - rounder;
  const vec r = x - n * kLn2High - n * kLn2Low;  // the first product is exact
  return (exp_parts){n, (vec)((vec_bits)rounded << kFractionBits), r, exp_series(r, 1, kExpDegree)};
}

// Accurate to 2 ulp, except that results below 2^(2 - bias) may be 0. exp(0) is 1, and NaN
// propagates.
CMX_INLINE vec vec_exp(vec x) {
  x = vec_max(vec_splat((real)((1 - kExponentBias) * M_LN2)), x);
  x = vec_min(vec_splat((real)((kExponentBias + 1.25) * M_LN2)), x);
  const exp_parts e = split_exp(x);
  return (e.series * e.r + 2) * e.power;
}

// Accurate to 3 ulp. It works from t = exp(2 |x|) - 1, computed without cancellation near 0.
CMX_INLINE vec vec_tanh(vec x) {
  const real saturated = 20;
  const vec magnitude = vec_abs(x);
  const exp_parts e = split_exp(2 * vec_min(vec_splat(saturated), magnitude));
  const vec t = e.power * (e.r * e.series) + (2 * e.power - 1);
  return (vec)((vec_bits)(t / (t + 2)) | ((vec_bits)x ^ (vec_bits)magnitude));
}
