// The front end's part in a matrix product.
#pragma once

#include "base/task/gemm.h"
#include "cudamatrix/run/submit.h"
#include "cumatrix/weights.h"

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
  return cmx_product_of(cmx_matrix("c", c), alpha, cmx_factor("a", a, ta), cmx_factor("b", b, tb),
                        beta, cmx_default_mode(a->dtype));
}

// The task of CuMatrix_AddMatWeights, which has not been checked.
cmx_gemm_task cmx_product_with_weights(CuMatrix y, double alpha, CuMatrix x, const CuWeights *w,
                                       double beta);
