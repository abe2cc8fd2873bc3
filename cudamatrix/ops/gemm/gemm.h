// The front end's part in a matrix product.
#pragma once

#include "base/task/gemm.h"
#include "cudamatrix/run/submit.h"

// cmx_matrix_op that also takes kCuConjTrans.
CMX_INLINE cmx_view cmx_factor(const char *name, const CuMatrix *m, CuTranspose t) {
  cmx_view v = cmx_matrix_op(name, m, t == kCuConjTrans ? kCuTrans : t);
  if (t == kCuConjTrans && cmx_dtype_is_complex(m->dtype)) v.flags |= kCmxConjugated;
  return v;
}

// What CuDevice_RegisterDeviceOptions has parsed.
extern bool cmx_tensor_cores_option, cmx_tf32_option;

static inline CuMathMode cmx_default_mode(CuDtype t) {
  return t == kCuFloat ? CuDevice_MathMode() : kCuMathFull;
}

CMX_INLINE cmx_gemm_task cmx_gemm_of(const CuMatrix *c, double alpha, const CuMatrix *a,
                                     CuTranspose ta, const CuMatrix *b, CuTranspose tb,
                                     double beta) {
  return (cmx_gemm_task){.out = cmx_matrix("c", c),
                         .a = cmx_factor("a", a, ta),
                         .b = cmx_factor("b", b, tb),
                         .mode = cmx_default_mode(a->dtype),
                         .alpha = alpha,
                         .beta = beta};
}
