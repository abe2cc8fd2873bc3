// The rotation that precedes int8 quantisation on the host, as in QuaRot. A row of x and a row of
// the weights are multiplied by the same orthogonal matrix. That keeps their dot product, and
// spreads an outlier over many elements, so that it no longer sets the scale of the others.
//
// A row is padded with zeros to a multiple of kMinRotation, and cut into blocks: of kMaxRotation
// while they fit, and then of ever smaller powers of two. Each block is multiplied by fixed signs,
// and then by a normalised Hadamard matrix.
#pragma once

#include "base/task/weights.h"
#include "matrix/simd/dot.h"

enum { kMinRotation = 16, kMaxRotation = 256 };

CMX_INLINE bool is_rotated(const cmx_view *weights) {
  return cmx_view_is_prepacked(weights) && weights->dtype == kCuInt8;
}

CMX_INLINE int64_t rotated_length(int64_t length) { return cmx_round_up(length, kMinRotation); }

// Writes the rotated_length(length) elements of gain * the rotation of `from`, which may be `to`.
// Returns their largest absolute value, or NaN if one is NaN. Meanwhile it prefetches the row that
// starts `ahead` elements after `from`.
real CMX_SIMD(rotate)(real *to, const real *from, int64_t length, real gain, int64_t ahead);

// The inverse, in place, for one row or for kCmxPanel interleaved ones. `length` is a rotated
// length.
void CMX_SIMD(unrotate)(real *values, int64_t length, int rows);

#if CMX_REAL_BITS == 32
// The maximum of two absolute values, compared as integers. NaN then wins, and the latency is one
// cycle.
CMX_INLINE vec max_abs(vec a, vec b) {
#if VECTOR_BITS > 128
  return (vec)X86_INTEGER(max_epi32, a, b);
#else
  return vec_select((vec_bits)((vec_int)a > (vec_int)b), a, b);
#endif
}

CMX_INLINE real largest_lane(vec absmax) {
  UNROLLED for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    absmax = max_abs(absmax, vec_swap(absmax, distance));
  }
  return absmax[0];
}

// Returns the integers nearest to x * factor. Adding this constant leaves them in the low bits.
CMX_INLINE vec_bits round_product(vec x, vec factor) {
  const vec rounder = vec_splat(0x1.8p23F);
  return (vec_bits)vec_multiply_add(x, factor, rounder) - (vec_bits)rounder;
}
#endif

// A rotation can overflow, or lose bits to underflow. Given the result of one with a gain of 1,
// this returns a gain that avoids both.
CMX_INLINE real gain_for(real absmax) {
  return absmax < 0x1p-90F ? 0x1p64F : absmax <= 0x1p120F ? 1 : 0x1p-8F;
}
