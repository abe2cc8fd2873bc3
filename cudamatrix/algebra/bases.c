// Orthogonalises a matrix's rows, and computes and sorts the SVD.
#include "cudamatrix/algebra/algebra.h"
#include "cudamatrix/ops/norm.h"

// There are two steps, because the whole factor may overflow.
static CuStatus scale_by_power_of_two(CuMatrix m, int exponent) {
  if (exponent == 0) return kCuOk;
  CMX_TRY(CuMatrix_Scale(m, ldexp(1, exponent / 2)));
  return CuMatrix_Scale(m, ldexp(1, exponent - exponent / 2));
}

// Checks that a temporary is finite. If all its values are tiny, this also multiplies it by
// 2^*exponent, because cuSOLVER would lose its accuracy.
static CuStatus bring_into_range(CuMatrix m, int *exponent) {
  double peak = 0;
  CMX_TRY(cmx_composite_status());
  CMX_TRY(cmx_reduce(&peak, kCmxReduceNormInfinity, MAT(m)));
  if (!isfinite(peak)) return cmx_check_finite(m, "m");
  *exponent = peak > 0 && peak < 0x1p-30 ? -ilogb(peak) : 0;
  return scale_by_power_of_two(m, *exponent);
}

// Householder QR gives the same rows as Gram-Schmidt, up to their signs.
static CuStatus orthogonalise(CuMatrix m) {
  if (m.rows > m.cols) return cmx_fail(kCuErrorShape, "m has more rows than columns");
  cmx_use_host_if_small(m.rows * m.cols, kCmxSmallSystem);
  const CuMatrix q = cmx_copy_of(m, kCuNoTrans);
  const cmx_factorise_operands reflectors = {.values = cmx_temporary(1, m.rows)};
  cmx_lapack_info outcome;
  CMX_TRY(bring_into_range(q, &(int){0}));
  CMX_TRY(cmx_factorise(kCmxQr, q, &reflectors, &outcome));
  const CuVector signs = cmx_copy_to(kCuHost, CuMatrix_Diag(q), kCuDouble);
  CMX_TRY(cmx_factorise(kCmxExpandQr, q, &reflectors, &outcome));
  for (double *x = signs.data, *end = signs.dim > 0 ? x + signs.dim : x; x < end; x++)
    *x = *x < 0 ? -1 : 1;
  CMX_TRY(CuMatrix_MulRowsVec(q, cmx_vector_copy_of(signs)));
  return cmx_store_result(m, q, kCuNoTrans);
}

CuStatus CuMatrix_OrthogonalizeRows(CuMatrix m) {
  return CMX_COMPOSE(orthogonalise(m), OUT(MAT(m), "rc"));
}

// cuSOLVER needs a matrix that is tall in column-major order, so a tall m is passed transposed.
static CuStatus svd(CuMatrix m, CuVector values, CuMatrix u, CuMatrix vt) {
  const int64_t k = cmx_min(m.rows, m.cols);
  if (values.dim != k)
    return cmx_fail(kCuErrorShape, "values must be as long as the shorter side of m");
  cmx_use_host_if_small(m.rows * m.cols, kCmxSmallSvd);
  const CuTranspose t = m.rows > m.cols ? kCuTrans : kCuNoTrans;
  const CuMatrix wide = cmx_copy_of(m, t);
  const int64_t kept = cmx_is_given(u) || cmx_is_given(vt) ? k : 0;
  const cmx_factorise_operands parts = {.values = cmx_temporary(1, k),
                                        .left = cmx_temporary(kept, kept),
                                        .right = cmx_temporary(kept, wide.cols)};
  int exponent = 0;
  CMX_TRY(bring_into_range(wide, &exponent));
  CMX_TRY(cmx_decompose(kCmxSvd, wide, &parts));
  CMX_TRY(scale_by_power_of_two(parts.values, -exponent));
  // A transposed copy between devices could run out of memory after u has been written.
  const CuMatrix left = cmx_on_device(m.device, parts.left),
                 right = cmx_on_device(m.device, parts.right);
  CMX_TRY(cmx_composite_status());
  if (cmx_is_given(u)) CMX_TRY(CuMatrix_CopyFromMat(u, t == kCuTrans ? right : left, t));
  if (cmx_is_given(vt)) CMX_TRY(CuMatrix_CopyFromMat(vt, t == kCuTrans ? left : right, t));
  return CuVector_CopyFromVec(values, CuMatrix_Row(parts.values, 0));
}

CuStatus CuMatrix_Svd(CuMatrix m, CuVector values, CuMatrix u, CuMatrix vt) {
  return CMX_COMPOSE(svd(m, values, u, vt), IN(MAT(m), "rc"), OUT(VEC(values), "k"),
                     OPTIONAL_OUT(MAT(u), "rk"), OPTIONAL_OUT(MAT(vt), "kc"));
}

static CuStatus sort_svd(CuVector values, CuMatrix u, CuMatrix vt, bool by_size) {
  if (values.dim == 0) return kCuOk;
  const CuMatrix row = cmx_as_row(cmx_vector_copy_of(values)), keys = cmx_copy_of(row, kCuNoTrans);
  const CuMatrix sorted = cmx_temporary(1, values.dim), old_u = cmx_copy_of(u, kCuNoTrans),
                 old_vt = cmx_copy_of(vt, kCuNoTrans);
  const CuVector order = cmx_temporary_indexes(values.dim);
  if (by_size) CMX_TRY(CuMatrix_ApplyPowAbs(keys, 1, false));
  CMX_TRY(CuMatrix_TopKPerRow(sorted, cmx_as_row(order), keys));
  CMX_TRY(CuMatrix_CopyCols(sorted, row, order));
  if (cmx_is_given(u)) CMX_TRY(CuMatrix_CopyCols(u, old_u, order));
  if (cmx_is_given(vt)) CMX_TRY(CuMatrix_CopyRows(vt, old_vt, order));
  return CuVector_CopyRowsFromMat(values, sorted);
}

CuStatus CuMatrix_SortSvd(CuVector values, CuMatrix u, CuMatrix vt, bool by_size) {
  return CMX_COMPOSE(sort_svd(values, u, vt, by_size), OUT(VEC(values), "k"),
                     OPTIONAL_OUT(MAT(u), "rk"), OPTIONAL_OUT(MAT(vt), "kc"));
}
