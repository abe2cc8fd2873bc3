// The fast Walsh-Hadamard transform. Every instruction set adds in the same order, and so gives the
// same bits.
#include "matrix/simd/gemm/hadamard.h"

#if CMX_REAL_BITS == 32
enum { kHeldVectors = kVectorRegisters / 2 };

// The Rudin-Shapiro sequence, whose own transform is flat. Without it, the mean of a row would
// become an outlier.
#define SIGN_AT(i) (real)(1 - 2 * __builtin_parity((i) & (i) >> 1))
#define SIGN_OF_LANE(lane, first) SIGN_AT((lane) + (first))
#define SIGN_IN_PAIR(lane, distance) (real)((lane) & (distance) ? -1 : 1)

CMX_INLINE vec signs_from(unsigned first) { return (vec){EACH_LANE(SIGN_OF_LANE, first)}; }

// Each stage goes through all the vectors, which hides its latency.
CMX_INLINE void transform_lanes(vec *v, int count) {
  UNROLLED for (int stage = 0; stage < __builtin_ctz(kLanes); stage++) {
    const vec signs = {EACH_LANE(SIGN_IN_PAIR, 1 << stage)};
    UNROLLED for (int i = 0; i < count; i++) {
      v[i] = vec_multiply_add(v[i], signs, vec_swap(v[i], 1 << stage));
    }
  }
}

CMX_INLINE void transform_vectors(vec *v, int count) {
  UNROLLED for (int stage = 0; stage < __builtin_ctz(count); stage++) {
    UNROLLED for (int i = 0; i < count; i++) {
      if (i >> stage & 1) continue;
      const vec a = v[i], b = v[i + (1 << stage)];
      v[i] = a + b, v[i + (1 << stage)] = a - b;
    }
  }
}

// A block that does not fit in the registers takes a second pass, for its longest butterflies.
// Returns the largest absolute value in each lane.
CMX_INLINE vec transform_block(real *to, const real *from, int size, real gain, int64_t ahead) {
  const int held = (int)cmx_min(size / kLanes, kHeldVectors), runs = size / kLanes / held;
  const real factor = gain * (real)(1 / sqrt(size));
  vec v[kHeldVectors], absmax = {0};
  UNROLLED for (int64_t run = 0; run < runs; run++) {
    UNROLLED for (int i = 0; i < held; i++) {
      const int64_t at = (run * held + i) * kLanes;
      if (at % 16 == 0) __builtin_prefetch(from + at + ahead);
      v[i] = factor * signs_from((unsigned)at) * vec_load(from + at, kLanes, 0);
    }
    transform_lanes(v, held);
    transform_vectors(v, held);
    UNROLLED for (int i = 0; i < held; i++) {
      vec_store(to + (run * held + i) * kLanes, kLanes, v[i]);
      if (runs == 1) absmax = max_abs(absmax, vec_abs(v[i]));
    }
  }
  for (int64_t at = 0; runs > 1 && at < (int64_t)held * kLanes; at += kLanes) {
    UNROLLED for (int64_t run = 0; run < runs; run++) v[run] =
        vec_load(to + run * held * kLanes + at, kLanes, 0);
    transform_vectors(v, runs);
    UNROLLED for (int64_t run = 0; run < runs; run++) {
      vec_store(to + run * held * kLanes + at, kLanes, v[run]);
      absmax = max_abs(absmax, vec_abs(v[run]));
    }
  }
  return absmax;
}

CMX_INLINE int64_t block_size(int64_t left) {
  return left >= kMaxRotation ? kMaxRotation : INT64_C(1) << (31 - __builtin_clz((unsigned)left));
}

real CMX_SIMD(rotate)(real *to, const real *from, int64_t length, real gain, int64_t ahead) {
  const int64_t padded = rotated_length(length);
  vec absmax = {0};
  for (int64_t at = 0, size = 0; at < padded; at += size) {
    size = block_size(padded - at);
    const real *block = from + at;
    if (at + size > length) {
      for (int64_t i = at; i < padded; i += kLanes)
        vec_store(to + i, kLanes, vec_load(from + i, cmx_clamp(length - i, 0, kLanes), 0));
      block = to + at;
    }
#define CASE(n) \
  case n: absmax = max_abs(absmax, transform_block(to + at, block, n, gain, ahead)); break;
    switch (size) { CASE(16) CASE(32) CASE(64) CASE(128) CASE(256) default : break; }
  }
  return largest_lane(absmax);
}

// Returns the signs of the vector that starts at element i of a block. Up to their sign, the
// vectors of the sequence alternate between two patterns.
CMX_INLINE vec signs_at(unsigned i, int rows) {
  if (rows > 1) return vec_splat(SIGN_AT(i / kCmxPanel));
  return SIGN_AT(i) * (i & kLanes ? signs_from(kLanes) : signs_from(0));
}

static void unrotate_block(real *block, int64_t size, int rows) {
  const int64_t count = size * rows;
  const real factor = (real)(1 / sqrt((double)size));
  for (int64_t i = 0; i < count && rows == 1; i += kLanes) {
    vec v = vec_load(block + i, kLanes, 0);
    transform_lanes(&v, 1);
    vec_store(block + i, kLanes, v);
  }
  for (int64_t distance = cmx_max(rows, kLanes); distance < count; distance *= 2) {
    for (int64_t i = 0; i < count; i = (i + kLanes + distance) & ~distance) {
      vec v[] = {vec_load(block + i, kLanes, 0), vec_load(block + i + distance, kLanes, 0)};
      transform_vectors(v, 2);
      vec_store(block + i, kLanes, v[0]), vec_store(block + i + distance, kLanes, v[1]);
    }
  }
  for (int64_t i = 0; i < count; i += kLanes)
    vec_store(block + i, kLanes,
              factor * signs_at((unsigned)i, rows) * vec_load(block + i, kLanes, 0));
}

void CMX_SIMD(unrotate)(real *values, int64_t length, int rows) {
  for (int64_t at = 0; at < length; at += block_size(length - at))
    unrotate_block(values + at * rows, block_size(length - at), rows);
}
#endif
