// The public GEMM functions.
#include "cudamatrix/ops/gemm/gemm.h"

CuStatus CuMatrix_AddMatMat(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                            CuTranspose tb, double beta) {
  const cmx_gemm_task task = cmx_gemm_of(&c, alpha, &a, ta, &b, tb, beta);
  return cmx_submit(__func__, &task);
}

CuStatus CuMatrix_AddMatMatEx(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                              CuTranspose tb, CuComplex beta, CuMathMode mode) {
  cmx_gemm_task task = cmx_gemm_of(&c, alpha.re, &a, ta, &b, tb, beta.re);
  task.alpha_imaginary = alpha.im;
  task.beta_imaginary = beta.im;
  if (mode != kCuMathDefault)
    task.mode = mode == kCuMathFull ? cmx_full_precision_mode(a.dtype) : mode;
  return cmx_submit(__func__, &task);
}
