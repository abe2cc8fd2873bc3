// Powers, as exp(y log x). The product would magnify the logarithm's rounding error, so both are
// carried in twice the working precision. The result is within 1 ulp, and is exact if it can be.
#include "matrix/simd/number.h"

#if defined(__FMA__) || defined(__aarch64__)
enum { kHasFma = true };
#else
enum { kHasFma = false };
#endif

// The unrounded sum of two numbers.
typedef struct {
  vec high, low;
} wide;

// Exact unless b is the larger.
CMX_INLINE wide sum_of(vec a, vec b) {
  const vec high = a + b;
  return (wide){high, (a - high) + b};
}

// Adding 0 keeps the compiler from fusing the rounded product into a later sum.
CMX_INLINE wide product_of(vec a, vec b) {
  const vec high = vec_multiply_add(a, b, vec_splat(0));
  return (wide){high, vec_multiply_add(a, b, -high)};
}

CMX_INLINE wide wide_log(vec x) {
  const log_parts parts = split_log(x);
  const wide divisor = sum_of(vec_splat(2), parts.f);
  const vec inverse = 1 / divisor.high, s = product_of(parts.f, inverse).high, square = s * s;
  const vec s_error = (vec_multiply_add(-s, divisor.high, parts.f) - s * divisor.low) * inverse;
  const wide leading = sum_of(parts.n * kLn2High, 2 * s);
  const vec corrections = leading.low + parts.n * kLn2Low + 2 * s_error * (1 + square);
  return sum_of(leading.high, vec_multiply_add(s * square, atanh_series(square), corrections));
}

CMX_INLINE vec exp_of_wide(wide z) {
  const exp_parts e = split_exp(z.high);
  const wide r = sum_of(z.high - e.n * kLn2High, z.low - e.n * kLn2Low);
  const wide leading = sum_of(vec_splat(2), 2 * r.high);
  const vec rest = vec_multiply_add(r.high * r.high, exp_series(r.high, 2, kExpDegree + 1),
                                    leading.low + r.low * leading.high);
  return (leading.high + rest) * e.power;
}

// Returns a bit for each lane that it computes. The others have a large exponent, an extreme
// result, or a special case other than a zero base with a positive exponent.
CMX_INLINE unsigned pow_in_range(vec *powers, vec x, vec y) {
  const real max_exponent = 16, max_log = (real)((kExponentBias - 3) * M_LN2);
  const wide log_x = wide_log(vec_abs(x)), z = product_of(y, log_x.high);
  const vec size = exp_of_wide((wide){z.high, z.low + y * log_x.low});

  // Adding this leaves the nearest integer in the low bits.
  const real rounder = (real)(1.5 * (double)((real_bits)1 << kFractionBits));
  const vec rounded = y + rounder;
  const vec_bits is_whole = (vec_bits)(rounded - rounder == y),
                 is_zero = (vec_bits)((x == 0) & (y > 0));
  const vec_bits sign = (vec_bits)x & is_whole & (vec_bits)rounded << (CMX_REAL_BITS - 1);
  *powers = (vec)(((vec_bits)size & ~is_zero) | sign);

  const vec_bits has_log =
      ((vec_bits)(x > 0) | ((vec_bits)(x < 0) & is_whole)) & (vec_bits)(vec_abs(x) < INFINITY);
  const vec_bits fits = has_log & (vec_bits)(vec_abs(z.high) < max_log);
  return vec_lanes_set((fits | is_zero) & (vec_bits)(vec_abs(y) <= max_exponent));
}

#define LIBM_POW(x, y) _Generic(x, float : powf, default : pow)(x, y)
#define POWER_IN_LANE(lane, unused) LIBM_POW(x[lane], y[lane])

// libm takes the other lanes, or all of them if there are no FMA instructions.
vec CMX_SIMD(pow)(vec x, vec y) {
  if (!kHasFma) return (vec){EACH_LANE(POWER_IN_LANE, 0)};
  vec powers;
  unsigned left = ~pow_in_range(&powers, x, y) & ((1U << kLanes) - 1);
  if (left == 0) return powers;
  real bases[kLanes], exponents[kLanes], results[kLanes];
  vec_store(bases, kLanes, x), vec_store(exponents, kLanes, y), vec_store(results, kLanes, powers);
  for (; left != 0; left &= left - 1) {
    const int lane = __builtin_ctz(left);
    results[lane] = LIBM_POW(bases[lane], exponents[lane]);
  }
  return vec_load(results, kLanes, 0);
}
