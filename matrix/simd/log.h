// A branch-free log.
#pragma once

#include "matrix/simd/exp.h"

enum { kLogTerms = CMX_REAL_BITS == 32 ? 4 : 10 };

// x = 2^n (1 + f), where 1 + f is within a factor of sqrt(2) of 1.
typedef struct {
  vec n, f;
} log_parts;

CMX_INLINE log_parts split_log(vec x) {
  const real whole = (real)((real_bits)1 << kFractionBits);
  const vec_bits subnormal = (vec_bits)(x < REAL_MIN), start = (vec_bits)vec_splat((real)M_SQRT1_2);
  const vec_bits bits =
      (vec_bits)vec_select(subnormal, x * whole, x) + ((vec_bits)vec_splat(1) - start);
  const vec f = (vec)((bits & (((real_bits)1 << kFractionBits) - 1)) + start) - 1;
  // The exponent field, placed in the low bits of `whole`, needs no conversion from an integer.
  const vec n = (vec)(bits >> kFractionBits | (vec_bits)vec_splat(whole)) -
                vec_select(subnormal, vec_splat(whole + kExponentBias + kFractionBits),
                           vec_splat(whole + kExponentBias));
  return (log_parts){n, f};
}

// With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2 s + s^3 * atanh_series(s^2).
CMX_INLINE vec atanh_series(vec square) {
  vec odd = vec_splat(0), even = odd;  // two dependency chains halve the latency
  UNROLLED for (int k = kLogTerms; k > 0; k -= 2) {
    even = k == kLogTerms ? vec_splat((real)(2.0 / (2 * k + 1)))
                          : even * (square * square) + (real)(2.0 / (2 * k + 1));
    odd = k == kLogTerms ? vec_splat((real)(2.0 / (2 * k - 1)))
                         : odd * (square * square) + (real)(2.0 / (2 * k - 1));
  }
  return even * square + odd;
}

// Accurate to 2 ulp. The sum is arranged so that rounding s affects only a small correction.
CMX_INLINE vec vec_log(vec x) {
  const log_parts parts = split_log(x);
  const vec n = parts.n, f = parts.f, s = f / (2 + f), square = s * s,
            series = atanh_series(square);
  const vec result = n * kLn2High + (f - (s * (f - series * square) - n * kLn2Low));
  const vec special =
      vec_select((vec_bits)(x == 0), vec_splat(-INFINITY), (vec)((vec_bits)x | (vec_bits)(x < 0)));
  return vec_select((vec_bits)((x > 0) & (x < INFINITY)), result, special);
}

// log(1 + x) for x from 0 to 1. The second term makes up for the rounding of the sum.
CMX_INLINE vec vec_log1p(vec x) {
  const vec sum = 1 + x;
  return vec_log(sum) + (x - (sum - 1)) / sum;
}
