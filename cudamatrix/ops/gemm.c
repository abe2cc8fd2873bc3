#include "cudamatrix/ops/gemm.h"

static _Thread_local CuMathMode thread_mode;  // kCuMathDefault leaves it to the options
bool cmx_tensor_cores_option, cmx_tf32_option;

CuStatus CuDevice_SetMathMode(CuMathMode mode) {
  if (mode < kCuMathDefault || mode > kCuMathSplit) {
    return cmx_report(__func__,
                      cmx_fail(kCuErrorArgument, "%d is not a mode for float products", mode));
  }
  thread_mode = mode;
  return kCuOk;
}

CuMathMode CuDevice_MathMode(void) {
  if (thread_mode != kCuMathDefault) return thread_mode;
  return cmx_tensor_cores_option ? kCuMathHalf : cmx_tf32_option ? kCuMathTf32 : kCuMathFull;
}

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
  if (mode != kCuMathDefault) task.mode = mode;
  return cmx_submit(__func__, &task);
}
