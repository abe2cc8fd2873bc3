// The p-norms of vectors, and the Frobenius norm.
#include "cudamatrix/ops/norm.h"

#include "base/task/reduce.h"
#include "cumatrix/reduce.h"

static CuStatus take_norm(cmx_reduce_task task, double p) {
  CMX_TRY(cmx_check_norm_power(p));
  CMX_TRY(cmx_check(&task));
  const bool waits = task.total.flags & kCmxScalar;
  if (task.formula == kCmxReduceNormP) {
    if (!waits) return cmx_fail(kCuErrorArgument, "p must be 0, 1, 2 or infinity");
    CMX_TRY(cmx_reduce(&task.beta, kCmxReduceNormInfinity, task.a));
    task.beta = cmx_clamp_max(kCmxReduceNormP, task.beta, cmx_dtype_widened(task.a.dtype));
  }
  return cmx_dispatch(&task);
}

static CuStatus norm_of(const char *function, cmx_view total, cmx_view a, double p) {
  const cmx_reduce_task task = {
      .total = total, .a = a, .formula = cmx_norm_formula(p), .alpha = cmx_norm_alpha(p)};
  return CMX_OPERATION(function, &task, take_norm(task, p));
}

CuStatus CuVector_Norm(CuVector v, double p, double *norm) {
  return norm_of(__func__, cmx_scalar("norm", norm), VEC(v), p);
}

CuStatus CuMatrix_FrobeniusNorm(CuMatrix m, double *norm) {
  return norm_of(__func__, cmx_scalar("norm", norm), MAT(m), 2);
}

CuStatus CuVector_NormInto(CuVector result, CuVector v, double p) {
  return norm_of(__func__, VEC(result), VEC(v), p);
}

CuStatus CuMatrix_FrobeniusNormInto(CuVector result, CuMatrix m) {
  return norm_of(__func__, VEC(result), MAT(m), 2);
}
