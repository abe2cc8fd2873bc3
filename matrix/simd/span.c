#include "matrix/simd/span.h"

// The 16-bit types go through a packed vector, so that they too are converted all at once.
CMX_INLINE bool goes_packed(CuDtype t) { return CMX_REAL_BITS == 32 && converts_quickly(t); }

vec CMX_SIMD(gather)(const char *from, int64_t step, CuDtype t, int64_t count, real pad) {
  const int64_t bytes = step * cmx_dtype_size(t);
  if (goes_packed(t)) {
    narrow_vec packed = {0};
    for (int64_t i = 0; i < count; i++) packed[i] = *(const uint16_t *)(from + i * bytes);
    return vec_select(vec_first_lanes(count), widen(packed, t), vec_splat(pad));
  }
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
    const narrow_vec packed = narrow(v, t);
    for (int64_t i = 0; i < count; i++) *(uint16_t *)(to + i * bytes) = (uint16_t)packed[i];
  } else {
    for (int64_t i = 0; i < count; i++) cmx_store_real(to + i * bytes, t, v[i]);
  }
}
