// Builds GEMM tasks from the public arguments.
#pragma once

#include "base/task/gemm.h"
#include "cudamatrix/run/submit.h"
#include "cumatrix/weights.h"

// Like cmx_matrix_op, but it also accepts kCuConjTrans.
CMX_INLINE cmx_view cmx_gemm_operand(const char *name, const CuMatrix *m, CuTranspose t) {
  cmx_view v = cmx_matrix_op(name, m, t == kCuConjTrans ? kCuTrans : t);
  if (t == kCuConjTrans && cmx_dtype_is_complex(m->dtype)) v.flags |= kCmxConjugated;
  return v;
}

// What CuDevice_RegisterDeviceOptions has parsed.
extern bool cmx_tensor_cores_option, cmx_tf32_option;

static inline CuMathMode cmx_default_mode(CuDtype t) {
  return t == kCuFloat ? CuDevice_MathMode() : kCuMathFull;
}

// The mode of a product that needs full precision, whatever lower one the thread allows.
static inline CuMathMode cmx_full_precision_mode(CuDtype t) {
  return cmx_default_mode(t) == kCuMathFp32 ? kCuMathFp32 : kCuMathFull;
}

CMX_INLINE cmx_gemm_task cmx_gemm_of(const CuMatrix *c, double alpha, const CuMatrix *a,
                                     CuTranspose ta, const CuMatrix *b, CuTranspose tb,
                                     double beta) {
  return cmx_product_of(cmx_matrix("c", c), alpha, cmx_gemm_operand("a", a, ta),
                        cmx_gemm_operand("b", b, tb), beta, cmx_default_mode(a->dtype));
}

// Returns the task of CuMatrix_AddMatWeights, unchecked.
cmx_gemm_task cmx_product_with_weights(CuMatrix y, double alpha, CuMatrix x, const CuWeights *w,
                                       double beta);
