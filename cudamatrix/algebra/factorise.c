// Submits factorisations, and checks their inputs and results.
#include "cudamatrix/algebra/algebra.h"
#include "cudamatrix/device/gpu.h"

void cmx_use_host_if_small(int64_t elements, int64_t limit) {
  if (elements <= limit && CuBuild_Lapack() != NULL && !cmx_generic_kernels())
    cmx_set_temporary_device(kCuHost);
}

CuMatrix cmx_on_device(CuDevice d, CuMatrix m) {
  if (m.device == d) return m;
  const CuMatrix copy = cmx_temporary_on(d, m.rows, m.cols, m.dtype);
  cmx_note_status(CuMatrix_CopyFromMat(copy, m, kCuNoTrans));
  return copy;
}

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

static cmx_view if_given(const CuMatrix *m) {
  return cmx_is_given(*m) ? cmx_matrix("scratch", m) : (cmx_view){0};
}

CuStatus cmx_factorise(cmx_factorisation form, CuMatrix m, const cmx_factorise_operands *parts,
                       cmx_lapack_info *outcome) {
  *outcome = (cmx_lapack_info){0};
  CMX_TRY(cmx_prepare_host_access());
  const bool stacked = cmx_factorisation_is_stacked(form) && m.rows > 0 && m.cols > 0;
  const CuVector infos = cmx_temporary_indexes(stacked ? m.rows / m.cols : 1);
  CMX_TRY(CuVector_SetZero(infos));
  CMX_TRY(cmx_execute(&(cmx_factorise_task){.matrix = MAT(m),
                                            .infos = VEC(infos),
                                            .sides = if_given(&parts->sides),
                                            .pivots = if_given(&parts->pivots),
                                            .values = if_given(&parts->values),
                                            .left = if_given(&parts->left),
                                            .right = if_given(&parts->right),
                                            .form = form}));
  const int32_t *seen = cmx_copy_to(kCuHost, infos, kCuInt32).data;
  CMX_TRY(cmx_composite_status());
  while (outcome->member + 1 < infos.dim && seen[outcome->member] == 0) outcome->member++;
  outcome->info = seen[outcome->member];
  if (outcome->info >= 0) return kCuOk;
  return cmx_fail(kCuErrorArgument, "argument %d of the LAPACK or cuSOLVER routine is invalid",
                  -outcome->info);
}

CuStatus cmx_decompose(cmx_factorisation form, CuMatrix m, const cmx_factorise_operands *parts) {
  cmx_lapack_info outcome;
  CMX_TRY(cmx_factorise(form, m, parts, &outcome));
  if (outcome.info == 0) return cmx_check_finite(parts->values, "the result");
  return cmx_fail(kCuErrorNoConvergence, "the %s did not converge",
                  form == kCmxSvd ? "singular values" : "eigenvalues");
}
