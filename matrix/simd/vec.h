// One SIMD vector of `real`, for whichever instruction set and precision this folder is being
// compiled with: CMX_ISA names the first, and CMX_REAL_BITS is 32 or 64. All that differs between
// them is in this file and span.h, so the kernels are written once.
#pragma once

#include <float.h>

#include "base/task/dtype.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define CMX_PASTE_(a, b, c) a##b##c
#define CMX_PASTE(a, b, c) CMX_PASTE_(a, b, c)

// The name of an external symbol in this compilation, such as cmx_softmax_avx2_32.
#define CMX_SIMD(name) CMX_PASTE(cmx_##name##_, CMX_ISA, CMX_PASTE(_, CMX_REAL_BITS, ))

#if CMX_REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
typedef int32_t real_int;
enum { kRealType = kCuFloat };
#define REAL_MIN FLT_MIN
#define REAL_MAX FLT_MAX
#define X86_SUFFIX _ps
#else
typedef double real;
typedef uint64_t real_bits;
typedef int64_t real_int;
enum { kRealType = kCuDouble };
#define REAL_MIN DBL_MIN
#define REAL_MAX DBL_MAX
#define X86_SUFFIX _pd
#endif

#if defined(__AVX512F__)
#define VECTOR_BITS 512
#define X86(operation) CMX_PASTE(_mm512_, operation, X86_SUFFIX)
#elif defined(__AVX2__)
#define VECTOR_BITS 256
#define X86(operation) CMX_PASTE(_mm256_, operation, X86_SUFFIX)
#elif defined(__SSE2__)
#define VECTOR_BITS 128
#define X86(operation) CMX_PASTE(_mm_, operation, X86_SUFFIX)
#else
#define VECTOR_BITS 128
#endif

#define LANES (VECTOR_BITS / CMX_REAL_BITS)
enum { kLanes = LANES };

#if VECTOR_BITS == 512 || defined(__aarch64__)
enum { kVectorRegisters = 32 };
#else
enum { kVectorRegisters = 16 };
#endif

typedef real vec __attribute__((vector_size(VECTOR_BITS / 8)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BITS / 8)));
typedef real_int vec_int __attribute__((vector_size(VECTOR_BITS / 8)));

// EACH_LANE(f, x) is the list f(0, x), f(1, x) ... with an entry for each lane.
#define LANES_2(f, x, i) f((i), x), f((i) + 1, x)
#define LANES_4(f, x, i) LANES_2(f, x, i), LANES_2(f, x, (i) + 2)
#define LANES_8(f, x, i) LANES_4(f, x, i), LANES_4(f, x, (i) + 4)
#if LANES == 16
#define EACH_LANE(f, x) LANES_8(f, x, 0), LANES_8(f, x, 8)
#elif LANES == 8
#define EACH_LANE(f, x) LANES_8(f, x, 0)
#elif LANES == 4
#define EACH_LANE(f, x) LANES_4(f, x, 0)
#else
#define EACH_LANE(f, x) LANES_2(f, x, 0)
#endif

// Lane i of the result is lane f(i, x) of a and b laid end to end.
#ifdef __clang__
#define VEC_SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, EACH_LANE(f, x))
#else
#define VEC_SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (vec_bits){EACH_LANE(f, x)})
#endif

#define UNROLLED _Pragma("GCC unroll 16")

#define SAME_VALUE(lane, x) (x)
CMX_INLINE vec vec_splat(real x) { return (vec){EACH_LANE(SAME_VALUE, x)}; }

CMX_INLINE vec vec_select(vec_bits mask, vec yes, vec no) {
  return (vec)((mask & (vec_bits)yes) | (~mask & (vec_bits)no));
}

// Both give b where either is NaN.
#ifdef X86
CMX_INLINE vec vec_max(vec a, vec b) { return X86(max)(a, b); }
CMX_INLINE vec vec_min(vec a, vec b) { return X86(min)(a, b); }
#else
CMX_INLINE vec vec_max(vec a, vec b) { return vec_select((vec_bits)(a > b), a, b); }
CMX_INLINE vec vec_min(vec a, vec b) { return vec_select((vec_bits)(a < b), a, b); }
#endif

// a * b + c. If c is also a product, this fixes which of the two is fused into the FMA.
CMX_INLINE vec vec_multiply_add(vec a, vec b, vec c) {
#if defined(X86) && defined(__FMA__)
  return X86(fmadd)(a, b, c);
#elif defined(__aarch64__)
  return CMX_PASTE(vfmaq_f, CMX_REAL_BITS, )(c, a, b);
#else
  return a * b + c;
#endif
}

CMX_INLINE vec vec_abs(vec v) { return (vec)((vec_bits)v & (~(real_bits)0 >> 1)); }

CMX_INLINE vec vec_sqrt(vec v) {
#ifdef X86
  return X86(sqrt)(v);
#else
  UNROLLED for (int i = 0; i < kLanes; i++) v[i] = (real)sqrt(v[i]);
  return v;
#endif
}

// A bit for each lane of a mask.
CMX_INLINE unsigned vec_lanes_set(vec_bits mask) {
#if VECTOR_BITS == 512
  return CMX_PASTE(_mm512_movepi, CMX_REAL_BITS, _mask)((__m512i)mask);
#elif defined(X86)
  return (unsigned)X86(movemask)((vec)mask);
#else
  unsigned lanes = 0;
  UNROLLED for (int i = 0; i < kLanes; i++) lanes |= (unsigned)(mask[i] & 1) << i;
  return lanes;
#endif
}

#define LANE_PLUS(lane, x) ((lane) + (x))
CMX_INLINE vec_bits vec_first_lanes(int64_t count) {
  return (vec_bits)((vec_bits){EACH_LANE(LANE_PLUS, 0)} < (real_bits)count);
}

// Loads `count` elements and sets the other lanes to `pad`. It touches no memory beyond them.
CMX_INLINE vec vec_load(const real *from, int64_t count, real pad) {
  vec v = vec_splat(pad);
  if (count == kLanes) {
    memcpy(&v, from, sizeof v);
    return v;
  }
#if VECTOR_BITS == 512
  return X86(mask_loadu)(v, (1U << count) - 1, from);
#elif VECTOR_BITS == 256
  const vec_bits mask = vec_first_lanes(count);
  return vec_select(mask, X86(maskload)(from, (__m256i)mask), v);
#else
  UNROLLED for (int i = 0; i < kLanes - 1; i++) {
    if (i < count) v[i] = from[i];
  }
  return v;
#endif
}

CMX_INLINE void vec_store(real *to, int64_t count, vec v) {
  if (count == kLanes) {
    memcpy(to, &v, sizeof v);
    return;
  }
#if VECTOR_BITS == 512
  X86(mask_storeu)(to, (1U << count) - 1, v);
#elif VECTOR_BITS == 256
  X86(maskstore)(to, (__m256i)vec_first_lanes(count), v);
#else
  UNROLLED for (int i = 0; i < kLanes - 1; i++) {
    if (i < count) to[i] = v[i];
  }
#endif
}

// to = v + beta * to. With beta = 0, `to` is not read.
CMX_INLINE void vec_update(real *to, int64_t count, vec v, real beta) {
  vec_store(to, count, beta == 0 ? v : v + beta * vec_load(to, count, 0));
}

// Exchanges the lanes whose numbers differ in the bit `distance`.
#define PARTNER(lane, distance) (((lane) ^ (distance)) % LANES)
CMX_INLINE vec vec_swap(vec v, int distance) {
  switch (distance) {
    case 1: return VEC_SHUFFLE(v, v, PARTNER, 1);
    case 2: return VEC_SHUFFLE(v, v, PARTNER, 2);
    case 4: return VEC_SHUFFLE(v, v, PARTNER, 4);
    default: return VEC_SHUFFLE(v, v, PARTNER, 8);
  }
}

CMX_INLINE real vec_lane_sum(vec v) {
  UNROLLED for (int distance = 8; distance > 0; distance /= 2) {
    if (distance < kLanes) v += vec_swap(v, distance);
  }
  return v[0];
}

CMX_INLINE real vec_lane_max(vec v) {
  UNROLLED for (int distance = 8; distance > 0; distance /= 2) {
    if (distance < kLanes) v = vec_max(v, vec_swap(v, distance));
  }
  return v[0];
}

// One round of a transposition: rows that are `distance` apart swap their off-diagonal runs of that
// length.
#define UPPER_ROW(lane, distance) ((lane) & (distance) ? LANES + (lane) - (distance) : (lane))
#define LOWER_ROW(lane, distance) ((lane) & (distance) ? LANES + (lane) : (lane) + (distance))
#define TRADE_RUNS(tile, distance)                                             \
  UNROLLED for (int row = 0; row < kLanes; row++) {                            \
    if (row & (distance)) continue;                                            \
    const vec upper = (tile)[row], lower = (tile)[row + (distance)];           \
    (tile)[row] = VEC_SHUFFLE(upper, lower, UPPER_ROW, distance);              \
    (tile)[row + (distance)] = VEC_SHUFFLE(upper, lower, LOWER_ROW, distance); \
  }

// Adds the lanes that are `distance` apart. The runs of that length in the result come from a and b
// in turn.
#define ADD_LANE_PAIRS(a, b, distance) \
  (VEC_SHUFFLE(a, b, UPPER_ROW, distance) + VEC_SHUFFLE(a, b, LOWER_ROW, distance))

CMX_INLINE void vec_transpose(vec tile[kLanes]) {
  TRADE_RUNS(tile, 1)
#if LANES > 2
  TRADE_RUNS(tile, 2)
#endif
#if LANES > 4
  TRADE_RUNS(tile, 4)
#endif
#if LANES > 8
  TRADE_RUNS(tile, 8)
#endif
}

// Runs the statements for each vector of the elements [first, last), where `i` is its first element
// and `count` is its number of elements. They are compiled twice, so that whole vectors need no
// masks.
#define FOR_EACH_VECTOR(first, last, ...)       \
  do {                                          \
    int64_t i = (first);                        \
    for (; i + kLanes <= (last); i += kLanes) { \
      const int64_t count = kLanes;             \
      __VA_ARGS__                               \
    }                                           \
    if (i < (last)) {                           \
      const int64_t count = (last)-i;           \
      __VA_ARGS__                               \
    }                                           \
  } while (0)

// The same for light work on a long run. Several vectors in each iteration keep more cache lines in
// flight.
enum { kStrideVectors = 4, kStride = kStrideVectors * kLanes };
#define FOR_EACH_VECTOR_UNROLLED(last, ...)                               \
  do {                                                                    \
    int64_t base = 0;                                                     \
    for (; base + kStride <= (last); base += kStride) {                   \
      UNROLLED for (int within = 0; within < kStride; within += kLanes) { \
        const int64_t i = base + within, count = kLanes;                  \
        __VA_ARGS__                                                       \
      }                                                                   \
    }                                                                     \
    FOR_EACH_VECTOR(base, last, __VA_ARGS__);                             \
  } while (0)

// A core's hardware prefetcher stops at each page boundary, and leaves the shared cache's bandwidth
// unused.
CMX_INLINE void prefetch_ahead(const real *from, int64_t n) {
  enum { kAhead = 1536, kLine = 64 };
  UNROLLED for (int64_t at = 0; at < n * (int64_t)sizeof(real); at += kLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past the operand
    __builtin_prefetch((const void *)((uintptr_t)from + kAhead + (uintptr_t)at));
  }
}

// Prefetches a line to the L2 cache. The address need not be valid.
CMX_INLINE void prefetch_outer(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2);  // NOLINT(performance-no-int-to-ptr)
}
