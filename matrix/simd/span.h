// A span is a run of elements in memory, which is read and written as vectors of `real` whatever
// its type and stride.
//
// Kernels are written once, for spans. Passing the result of span_native makes the type and stride
// constants, so the kernel compiles to plain loads and stores.
#pragma once

#include "base/task/view.h"
#include "matrix/simd/vec.h"

typedef struct {
  char *data;
  int64_t step;
  CuDtype dtype;
} span;

CMX_INLINE span span_of_row(const cmx_view *v, int64_t row, int64_t col) {
  return (span){cmx_view_at(v, row, col), v->col_step, v->dtype};
}

CMX_INLINE bool span_is_native(span s) { return s.step == 1 && s.dtype == kRealType; }
CMX_INLINE span span_native(span s) { return (span){s.data, 1, kRealType}; }

CMX_INLINE span span_moved(span s, int64_t elements) {
  s.data += elements * cmx_dtype_size(s.dtype);
  return s;
}

// Conversions of whole vectors to and from the types that are half as wide as `real`.
#if CMX_REAL_BITS == 64
typedef float half_width;
typedef half_width half_width_vec __attribute__((vector_size(VECTOR_BITS / 16)));
#define HALF_WIDTH_X86(operation) _mm256_##operation##_epi32

CMX_INLINE bool converts_quickly(CuDtype t) { return t == kCuFloat; }

typedef int32_t integer_vec __attribute__((vector_size(VECTOR_BITS / 16)));

CMX_INLINE vec widen(half_width_vec v, CuDtype t) {
  (void)t;
#if VECTOR_BITS == 256
  return _mm256_cvtps_pd((__m128)v);  // gcc would convert each half separately
#elif VECTOR_BITS == 512
  return _mm512_cvtps_pd((__m256)v);
#else
  return __builtin_convertvector(v, vec);
#endif
}

CMX_INLINE half_width_vec demote(vec v, CuDtype t) {
  (void)t;
  return __builtin_convertvector(v, half_width_vec);
}
#else
typedef uint16_t half_width;
typedef half_width half_width_vec __attribute__((vector_size(VECTOR_BITS / 16)));
#define HALF_WIDTH_X86(operation) _mm256_##operation##_epi16

CMX_INLINE bool converts_quickly(CuDtype t) {
#if VECTOR_BITS > 128 || defined(__aarch64__)
  return t == kCuBFloat16 || t == kCuHalf;
#else
  return t == kCuBFloat16;
#endif
}

CMX_INLINE vec widen_halves(half_width_vec v) {
#if VECTOR_BITS == 512
  return _mm512_cvtph_ps((__m256i)v);
#elif VECTOR_BITS == 256
  return _mm256_cvtph_ps((__m128i)v);
#elif defined(__aarch64__)
  return vcvt_f32_f16((float16x4_t)v);
#else
  // Adding the difference of the exponent biases converts normal numbers. Adding it twice converts
  // infinities and NaN.
  const vec_bits bits = __builtin_convertvector(v, vec_bits), bias = (vec_bits){0} + (112 << 23);
  const vec_int magnitude = (vec_int)(bits & 0x7fff);
  const vec normal =
      (vec)(((vec_bits)magnitude << 13) + bias + (bias & (vec_bits)(magnitude >= 0x7c00)));
  const vec subnormal = __builtin_convertvector(magnitude, vec) * 0x1p-24F;
  return (vec)((vec_bits)vec_select((vec_bits)(magnitude < 0x400), subnormal, normal) |
               (bits & 0x8000) << 16);
#endif
}

CMX_INLINE vec widen(half_width_vec v, CuDtype t) {
  if (t == kCuHalf) return widen_halves(v);
#if VECTOR_BITS == 512
  const vec_bits bits = (vec_bits)_mm512_cvtepu16_epi32((__m256i)v);  // gcc would split it in two
#elif VECTOR_BITS == 256
  const vec_bits bits = (vec_bits)_mm256_cvtepu16_epi32((__m128i)v);
#else
  const vec_bits bits = __builtin_convertvector(v, vec_bits);
#endif
  return (vec)(bits << 16);
}

// Rounds to bfloat16, and returns the result in the low half of each lane.
CMX_INLINE vec_bits bfloat16_bits(vec v) {
  const vec_bits bits = (vec_bits)v;
  const vec_bits to_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  const vec_bits is_nan = (vec_bits)((bits & 0x7fffffff) > 0x7f800000);
  return (to_even & ~is_nan) | (is_nan & 0x7fff);
}

CMX_INLINE half_width_vec demote(vec v, CuDtype t) {
  (void)t;
#if VECTOR_BITS == 512
  if (t == kCuHalf) return (half_width_vec)_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#elif VECTOR_BITS == 256
  if (t == kCuHalf) return (half_width_vec)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__)
  if (t == kCuHalf) return (half_width_vec)vcvt_f16_f32(v);
#endif
  return __builtin_convertvector(bfloat16_bits(v), half_width_vec);
}
#endif

CMX_INLINE real span_element(span s, int64_t i) {
  const char *at = span_moved(s, i * s.step).data;
  if (s.dtype == kRealType) return *(const real *)at;
  if (!converts_quickly(s.dtype)) return (real)cmx_load_real(at, s.dtype);
  return widen((half_width_vec){*(const half_width *)at}, s.dtype)[0];
}

CMX_INLINE void span_set_element(span s, int64_t i, real x) {
  char *at = span_moved(s, i * s.step).data;
  if (s.dtype == kRealType) {
    *(real *)at = x;
  } else if (converts_quickly(s.dtype)) {
    *(half_width *)at = demote(vec_splat(x), s.dtype)[0];
  } else {
    cmx_store_real(at, s.dtype, x);
  }
}

// Loads `count` elements that are `step` apart, and sets the other lanes to 0. The lanes have
// constant indexes, because a vector that is assembled in memory is slow to load.
CMX_INLINE half_width_vec load_half_width(const half_width *from, int64_t step, int64_t count) {
  half_width_vec v = {0};
  if (step == 1 && count == kLanes) {
    memcpy(&v, from, sizeof v);
    return v;
  }
#if VECTOR_BITS == 512
  if (step == 1) return (half_width_vec)HALF_WIDTH_X86(maskz_loadu)((1U << count) - 1, from);
#endif
  UNROLLED for (int i = 0; i < kLanes; i++) {
    if (i < count) v[i] = from[i * step];
  }
  return v;
}

CMX_INLINE void store_half_width(half_width *to, int64_t step, int64_t count, half_width_vec v) {
  if (step == 1 && count == kLanes) {
    memcpy(to, &v, sizeof v);
    return;
  }
#if VECTOR_BITS == 512
  if (step == 1) {
    HALF_WIDTH_X86(mask_storeu)(to, (1U << count) - 1, (__m256i)v);
    return;
  }
#endif
  UNROLLED for (int i = 0; i < kLanes; i++) {
    if (i < count) to[i * step] = v[i];
  }
}

CMX_INLINE vec load_widened(span s, int64_t count, real pad) {
  const vec v = widen(load_half_width((const half_width *)s.data, s.step, count), s.dtype);
  return count == kLanes ? v : vec_select(vec_first_lanes(count), v, vec_splat(pad));
}

// Whether one instruction moves the elements, so that the conversion is worth inlining.
CMX_INLINE bool converts_inline(span s, int64_t count) {
  return s.step == 1 && (count == kLanes || VECTOR_BITS == 512) && converts_quickly(s.dtype);
}

// These handle any span.
vec CMX_SIMD(gather)(const char *from, int64_t step, CuDtype t, int64_t count, real pad);
void CMX_SIMD(scatter)(char *to, int64_t step, CuDtype t, int64_t count, vec v);

// Elements [i, i + count), with `pad` in the other lanes.
CMX_INLINE vec span_load(span s, int64_t i, int64_t count, real pad) {
  if (span_is_native(s)) return vec_load((const real *)s.data + i, count, pad);
  if (converts_inline(s, count))
    return load_widened((span){(char *)((half_width *)s.data + i), 1, s.dtype}, count, pad);
#if CMX_REAL_BITS == 64
  if (s.step == 1 && count == kLanes && s.dtype == kCuInt32) {
    integer_vec v;
    memcpy(&v, (const int32_t *)s.data + i, sizeof v);
    return __builtin_convertvector(v, vec);
  }
#endif
  return CMX_SIMD(gather)(span_moved(s, i * s.step).data, s.step, s.dtype, count, pad);
}

CMX_INLINE void span_store(span s, int64_t i, int64_t count, vec v) {
  if (span_is_native(s)) {
    vec_store((real *)s.data + i, count, v);
  } else if (converts_inline(s, count)) {
    store_half_width((half_width *)s.data + i, 1, count, demote(v, s.dtype));
  } else {
    CMX_SIMD(scatter)(span_moved(s, i * s.step).data, s.step, s.dtype, count, v);
  }
}

// Elements [i, i + count) of doubles if `real` is float, or the reverse, with 1 in the other lanes.
CMX_INLINE vec load_other_precision(const void *from, int64_t i, int64_t count) {
#if CMX_REAL_BITS == 64
  return span_load((span){(char *)from, 1, kCuFloat}, i, count, 1);
#else
  if (count < kLanes) return span_load((span){(char *)from, 1, kCuDouble}, i, count, 1);
  double wide __attribute__((vector_size(VECTOR_BITS / 4)));
  memcpy(&wide, (const double *)from + i, sizeof wide);
  return __builtin_convertvector(wide, vec);
#endif
}

// Loads `lines` runs of `count` elements, `line_step` apart, and fills the tile up with zeros.
CMX_INLINE void span_load_tile(vec tile[kLanes], span first, int64_t line_step, int64_t lines,
                               int64_t count) {
  UNROLLED for (int line = 0; line < kLanes; line++) {
    tile[line] =
        line < lines ? span_load(span_moved(first, line * line_step), 0, count, 0) : vec_splat(0);
  }
}
