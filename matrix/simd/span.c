// Loads and stores spans that are strided or need a conversion.
#include "matrix/simd/span.h"

// The 16-bit types go through a packed vector, so that they too are converted all at once.
CMX_INLINE bool goes_packed(CuDtype t) { return CMX_REAL_BITS == 32 && converts_quickly(t); }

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

vec CMX_SIMD(gather)(const char *from, int64_t step, CuDtype t, int64_t count, real pad) {
  const int64_t bytes = step * cmx_dtype_size(t);
  if (goes_packed(t)) {
    half_width_vec packed = {0};
    for (int64_t i = 0; i < count; i++) packed[i] = *(const uint16_t *)(from + i * bytes);
    return vec_select(vec_first_lanes(count), widen(packed, t), vec_splat(pad));
  }
#if CMX_REAL_BITS == 32 && VECTOR_BITS > 128
  if (t == kCuInt8 && count == kLanes && (step == 1 || step == 2)) return widen_bytes(from, step);
#endif
  vec v = vec_splat(pad);
  for (int64_t i = 0; i < count; i++) {
    const char *element = from + i * bytes;
    v[i] = t == kRealType ? *(const real *)element : (real)cmx_load_real(element, t);
  }
  return v;
}

void CMX_SIMD(scatter)(char *to, int64_t step, CuDtype t, int64_t count, vec v) {
  const int64_t bytes = step * cmx_dtype_size(t);
  if (t == kRealType) {
    for (int64_t i = 0; i < count; i++) *(real *)(to + i * bytes) = v[i];
  } else if (goes_packed(t)) {
    const half_width_vec packed = demote(v, t);
    for (int64_t i = 0; i < count; i++) *(uint16_t *)(to + i * bytes) = (uint16_t)packed[i];
  } else {
    for (int64_t i = 0; i < count; i++) cmx_store_real(to + i * bytes, t, v[i]);
  }
}
