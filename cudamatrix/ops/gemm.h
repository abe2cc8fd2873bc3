// The front end's part in a matrix product.
#pragma once

#include "base/gemm.h"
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

CMX_INLINE cmx_task cmx_gemm_task(const CuMatrix *c, double alpha, const CuMatrix *a,
                                  CuTranspose ta, const CuMatrix *b, CuTranspose tb, double beta) {
  return (cmx_task){.primitive = kCmxGemm,
                    .variant = cmx_default_mode(a->dtype),
                    .out = cmx_matrix("c", c),
                    .a = cmx_factor("a", a, ta),
                    .b = cmx_factor("b", b, tb),
                    .alpha = alpha,
                    .beta = beta};
}

// Whether the types, the mode and the scalars go together.
CuStatus cmx_check_gemm_types(const cmx_task *task);

// Does a checked product that has an empty operand, or alpha = 0.
CuStatus cmx_gemm_without_terms(const cmx_task *task);
