// The front end's part in a factorisation.
#include "cudamatrix/algebra/algebra.h"

CuStatus cmx_is_finite(CuMatrix m, bool *finite) { return CuMatrix_IsZero(m, DBL_MAX, finite); }

CuStatus cmx_check_finite(CuMatrix m, const char *name) {
  bool finite = false;
  CMX_TRY(cmx_is_finite(m, &finite));
  return finite ? kCuOk : cmx_fail(kCuErrorNotFinite, "%s holds NaN or an infinity", name);
}

CuStatus cmx_store_result(CuMatrix to, CuMatrix result, CuTranspose t) {
  bool fits = false;
  CMX_TRY(CuMatrix_IsZero(result, to.dtype == kCuFloat ? FLT_MAX : DBL_MAX, &fits));
  if (fits) return CuMatrix_CopyFromMat(to, result, t);
  return cmx_fail(kCuErrorSingular, "the result overflows: the matrix is singular, or nearly so");
}

CuStatus cmx_factorise(cmx_factorisation how, CuMatrix m, const CuMatrix others[3],
                       cmx_outcome *outcome) {
  *outcome = (cmx_outcome){0};
  CMX_TRY(cmx_may_touch_elements());
  cmx_view list[3];
  bool has_work = m.rows > 0 && m.cols > 0;
  for (int i = 0; i < CMX_COUNT(list); i++) {
    list[i] = others != NULL ? cmx_matrix("scratch", &others[i]) : (cmx_view){0};
    if (list[i].rows * list[i].cols > INT32_MAX || m.rows * m.cols > INT32_MAX) {
      return cmx_fail(kCuErrorShape, "a matrix of 2^31 elements or more cannot be factorised");
    }
  }
  if (how == kCmxSolveLower || how == kCmxSolveLowerTransposed) has_work &= list[0].rows > 0;
  if (!has_work) return kCuOk;

  const CuVector infos =
      cmx_temporary_indexes(cmx_factorisation_is_stacked(how) ? m.rows / m.cols : 1);
  CMX_TRY(CuVector_SetZero(infos));
  CMX_TRY(cmx_dispatch(&(cmx_task){kCmxFactorise, how, .out = MAT(m), .total = VEC(infos),
                                   .list = list, .listed = CMX_COUNT(list)}));
  const int32_t *seen = cmx_copy_to(kCuHost, infos, kCuInt32).data;
  CMX_TRY(cmx_work_status());
  while (outcome->member + 1 < infos.dim && seen[outcome->member] == 0) outcome->member++;
  outcome->info = seen[outcome->member];
  if (outcome->info >= 0) return kCuOk;
  return cmx_fail(kCuErrorArgument, "the factorisation refused its argument %d", -outcome->info);
}
