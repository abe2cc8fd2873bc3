// The formulas, on SIMD vectors.
#pragma once

#include "base/task/reduce.h"
#include "matrix/simd/log.h"
#include "matrix/simd/simd.h"

typedef vec number;

CMX_INLINE vec vec_itself(vec v) { return v; }
#define AS_VEC(x) _Generic((x), vec : vec_itself, default : vec_splat)(x)

vec CMX_SIMD(pow)(vec x, vec y);
vec CMX_SIMD(erfc)(vec x);  // calls libm for each lane

#define CMX_FORMULA CMX_INLINE
#define pick(test, yes, no) vec_select((vec_bits)(test), AS_VEC(yes), AS_VEC(no))
#define constant(x) vec_splat((real)(x))
#define max_of vec_max
#define min_of vec_min
#define abs_of vec_abs
#define sqrt_of vec_sqrt
#define exp_of vec_exp
#define log_of vec_log
#define log1p_of vec_log1p
#define tanh_of vec_tanh
#define quick_reciprocal_of(x) (1 / (x))
#define quick_exp_of exp_of
#define pow_of CMX_SIMD(pow)
#define erfc_of CMX_SIMD(erfc)
#define CMX_IS_FLOAT (CMX_REAL_BITS == 32)

#include "base/task/evaluate.h"

// Returns a reduction's terms for `count` elements. The other lanes hold the fold's identity.
CMX_INLINE vec terms_of(cmx_reduction formula, vec a, vec b, real alpha, int64_t count) {
  const vec start = vec_splat((real)cmx_fold_start(cmx_fold_of(formula)));
  vec terms = {0};
  switch (formula) {
#define TERM(name, ...) \
  case kCmxReduce##name: terms = cmx_term_##name(a, b, vec_splat(alpha)); break;
    CMX_REDUCTIONS(TERM)
#undef TERM
  }
  return count == kLanes ? terms : vec_select(vec_first_lanes(count), terms, start);
}
