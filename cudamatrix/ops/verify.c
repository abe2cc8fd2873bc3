// Test patterns, a reference GEMM, and measures of the difference between matrices.
#include "cumatrix/verify.h"

#include "base/task/verify.h"
#include "cudamatrix/ops/gemm/gemm.h"

CuStatus CuMatrix_SetPattern(CuMatrix m, uint64_t seed) {
  return cmx_submit(__func__,
                    &(cmx_verify_task){.out = MAT(m), .form = kCmxVerifyPattern, .seed = seed});
}

CuStatus CuMatrix_AddMatMatReference(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta,
                                     CuMatrix b, CuTranspose tb, CuComplex beta) {
  const cmx_verify_task task = {.out = MAT(c),
                                .a = cmx_gemm_operand("a", &a, ta),
                                .b = cmx_gemm_operand("b", &b, tb),
                                .form = kCmxVerifyProduct,
                                .alpha = alpha,
                                .beta = beta};
  return cmx_submit(__func__, &task);
}

// Combines the partial measures that the task has written to its output.
static CuStatus gather(const cmx_view *parts, cmx_difference *whole) {
  cmx_view seen;
  const CuStatus status = cmx_stage(&seen, parts, parts->dtype, kCuHost);
  for (int64_t i = 0; status == kCuOk && i < seen.rows; i++) {
    cmx_difference_absorb(whole, ((const cmx_difference *)seen.data)[i]);
  }
  return cmx_release_scratch(&seen, status);
}

static CuStatus measure(cmx_verify_task task, CuDifference *difference) {
  enum { kMaxParts = 1 << 14, kDoublesInPart = sizeof(cmx_difference) / sizeof(double) };
  CMX_TRY(cmx_require_pointer(difference, "difference"));
  *difference = (CuDifference){INFINITY, INFINITY, INFINITY, {0}};
  CMX_TRY(cmx_check(&task));
  CMX_TRY(cmx_require_eager(kCmxResultToHost));
  const int64_t parts = cmx_min(task.a.rows * task.a.cols, kMaxParts);
  CMX_TRY(cmx_create_scratch(&task.out, parts, kDoublesInPart, kCuDouble, task.a.device));
  cmx_difference whole = {0};
  const cmx_view figures = task.out;
  task.out.cols = 1;  // each work item writes a whole row
  CuStatus status = cmx_execute(&task);
  if (status == kCuOk) status = gather(&figures, &whole);
  CMX_TRY(cmx_release_scratch(&figures, status));
  difference->absolute = whole.absolute;
  if (whole.norm == 0 && parts > 0) return kCuOk;
  difference->relative = whole.relative;
  if (isfinite(whole.distance))
    difference->frobenius = whole.distance == 0 ? 0 : whole.distance / whole.norm;
  return kCuOk;
}

CuStatus CuMatrix_Difference(CuMatrix m, CuMatrix reference, CuDifference *difference) {
  const cmx_verify_task task = {.a = MAT(m), .b = MAT(reference), .form = kCmxVerifyDifference};
  return CMX_OPERATION(__func__, &task, measure(task, difference));
}
