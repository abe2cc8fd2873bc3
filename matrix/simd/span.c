// Loads and stores spans that are strided or need a conversion.
#include "matrix/simd/span.h"

#if CMX_REAL_BITS == 32 && VECTOR_BITS > 128
// Converts every byte, or every other byte for one part of complex int8. It reads nothing past the
// last.
CMX_INLINE vec widen_bytes(const char *from, int64_t step) {
  __m128i bytes = _mm_setzero_si128();
  if (step == 1) {
    memcpy(&bytes, from, kLanes);
  } else {
    __m128i first = bytes, last = bytes;
    memcpy(&first, from, kLanes);
    memcpy(&last, from + kLanes - 1, kLanes);
    bytes = _mm_packus_epi16(_mm_and_si128(first, _mm_set1_epi16(0xff)), _mm_srli_epi16(last, 8));
    if (kLanes == 8) bytes = _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0));
  }
#if VECTOR_BITS == 512
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes));
#else
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
#endif
}
#endif

// The type is a constant in each caller, so that the loop has no switch.
CMX_INLINE vec gather_as(const char *from, int64_t step, CuDtype t, int64_t count, real pad) {
  vec v = vec_splat(pad);
  UNROLLED for (int i = 0; i < kLanes; i++) {
    if (i < count) v[i] = (real)cmx_load_real(from + i * step * cmx_dtype_size(t), t);
  }
  return v;
}

vec CMX_SIMD(gather)(const char *from, int64_t step, CuDtype t, int64_t count, real pad) {
  if (converts_quickly(t)) return load_widened((span){(char *)from, step, t}, count, pad);
  if (t == kCuFloat) return gather_as(from, step, kCuFloat, count, pad);
  if (t == kCuDouble) return gather_as(from, step, kCuDouble, count, pad);
#if CMX_REAL_BITS == 32 && VECTOR_BITS > 128
  if (t == kCuInt8 && count == kLanes && (step == 1 || step == 2)) return widen_bytes(from, step);
#endif
  vec v = vec_splat(pad);
  for (int64_t i = 0; i < count; i++)
    v[i] = (real)cmx_load_real(from + i * step * cmx_dtype_size(t), t);
  return v;
}

void CMX_SIMD(scatter)(char *to, int64_t step, CuDtype t, int64_t count, vec v) {
  const int64_t bytes = step * cmx_dtype_size(t);
  if (t == kRealType) {
    for (int64_t i = 0; i < count; i++) *(real *)(to + i * bytes) = v[i];
  } else if (converts_quickly(t)) {
    store_half_width((half_width *)to, step, count, demote(v, t));
  } else {
    for (int64_t i = 0; i < count; i++) cmx_store_real(to + i * bytes, t, v[i]);
  }
}
