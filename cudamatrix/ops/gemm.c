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
  const cmx_task task = cmx_gemm_task(&c, alpha, &a, ta, &b, tb, beta);
  return cmx_submit(__func__, &task);
}

CuStatus CuMatrix_AddMatMatEx(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                              CuTranspose tb, CuComplex beta, CuMathMode mode) {
  cmx_task task = cmx_gemm_task(&c, alpha.re, &a, ta, &b, tb, beta.re);
  task.gemm.alpha_imaginary = alpha.im;
  task.gemm.beta_imaginary = beta.im;
  if (mode != kCuMathDefault) task.variant = mode;
  return cmx_submit(__func__, &task);
}

static bool is_supported(CuDtype in, CuDtype out, CuMathMode mode) {
  static const int kOutputs[kCmxDtypeCount] = {
      [kCuFloat] = 1 << kCuFloat,
      [kCuDouble] = 1 << kCuDouble,
      [kCuHalf] = 1 << kCuHalf | 1 << kCuFloat,
      [kCuBFloat16] = 1 << kCuBFloat16 | 1 << kCuFloat,
      [kCuInt8] = 1 << kCuInt32 | 1 << kCuFloat,
      [kCuComplexInt8] = 1 << kCuComplexFloat,
      [kCuComplexFloat] = 1 << kCuComplexFloat,
      [kCuComplexDouble] = 1 << kCuComplexDouble,
  };
  if (mode == kCuMathHalfSums) return in == kCuHalf && out == kCuHalf;
  return (kOutputs[in] >> out & 1) && (mode == kCuMathFull || in == kCuFloat);
}

CuStatus cmx_check_gemm_types(const cmx_task *task) {
  const CuDtype out = task->out.dtype;
  if (task->variant < kCuMathFull || task->variant > kCuMathHalfSums) {
    return cmx_fail(kCuErrorArgument, "%d is not a math mode", task->variant);
  }
  if (task->a.dtype != task->b.dtype || !is_supported(task->a.dtype, out, task->variant)) {
    return cmx_fail(
        kCuErrorType,
        "the types and mode must be one of: float -> float (full, TF32, half or split); "
        "double -> double; half -> half (full or half sums); half -> float; "
        "bfloat16 -> bfloat16 or float; int8 -> int32 or float; complex-int8 or "
        "complex-float -> complex-float; complex-double -> complex-double");
  }
  if (cmx_has_complex_scalars(task) && !cmx_dtype_is_complex(out)) {
    return cmx_fail(kCuErrorArgument, "alpha and beta must be real, as c is");
  }
  if (out == kCuInt32 && !(cmx_is_int32(task->alpha) && cmx_is_int32(task->beta))) {
    return cmx_fail(kCuErrorArgument, "alpha and beta must be int32 values, as c is");
  }
  return kCuOk;
}

// A product of zeros leaves beta * c in any type, with no need for a kernel of its own.
static CuStatus scale_output(cmx_task task) {
  const cmx_view *out = &task.out;
  if (!cmx_reads_output(&task)) return cmx_execute(&(cmx_task){kCmxFill, .out = *out});
  cmx_view zeros =
      cmx_view_tight(NULL, cmx_max(out->rows, out->cols), 1, task.a.dtype, out->device);
  CMX_TRY(cmx_create(&zeros, kCuSetZero));
  task.a = cmx_view_block(&zeros, (cmx_block){0, out->rows, 0, 1});
  task.b = cmx_view_transposed(cmx_view_block(&zeros, (cmx_block){0, out->cols, 0, 1}));
  task.alpha = 1;
  task.gemm.alpha_imaginary = 0;
  task.gemm.symmetric = false;
  return cmx_release_scratch(&zeros, cmx_execute(&task));
}

CuStatus cmx_gemm_without_terms(const cmx_task *task) {
  if (cmx_view_is_empty(&task->out) || (task->beta == 1 && task->gemm.beta_imaginary == 0))
    return kCuOk;
  for (int64_t i = 0; i < cmx_batch_count(task); i++)
    CMX_TRY(scale_output(cmx_batch_member(task, i)));
  return kCuOk;
}
