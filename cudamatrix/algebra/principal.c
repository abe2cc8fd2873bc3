// The few strongest directions of a symmetric matrix, or of data.
#include "cudamatrix/algebra/algebra.h"

// Makes row j a unit vector, orthogonal to those above. Twice, since once leaves rounding errors.
// Says whether it had a direction of its own.
static CuStatus orthonormalise(CuMatrix basis, int64_t j, CuVector parts, bool *is_new) {
  const CuVector row = CuMatrix_Row(basis, j), along = CuVector_Range(parts, 0, j);
  const CuMatrix above = CuMatrix_RowRange(basis, 0, j);
  double before = 0, after = 0;
  for (int round = 0; round < 2; round++) {
    CMX_TRY(CuVector_AddMatVec(along, 1, above, kCuNoTrans, row, 0));
    CMX_TRY(CuVector_AddMatVec(row, -1, above, kCuTrans, along, 1));
    CMX_TRY(CuVector_Norm(row, 2, round == 0 ? &before : &after));
  }
  *is_new = after > before / 2 && after > FLT_MIN && isfinite(after);
  return *is_new ? CuVector_Scale(row, 1 / after) : kCuOk;
}

// Where s leads to no new direction, the rows go on from a fresh start.
static CuStatus span_by_lanczos(CuMatrix basis, CuSpMatrix s) {
  enum { kMaxStarts = 8 };
  const CuVector parts = cmx_temporary_vector(basis.rows);
  uint64_t seed = 0;
  for (int64_t j = 0; j < basis.rows; j++) {
    bool is_new = false;
    for (int start = j == 0; !is_new; start++) {
      if (start > kMaxStarts) return cmx_fail(kCuErrorNoConvergence, "no new direction was found");
      CMX_TRY(start > 0
                  ? CuMatrix_SetPattern(CuMatrix_RowRange(basis, j, 1), seed++)
                  : CuVector_AddSpVec(CuMatrix_Row(basis, j), 1, s, CuMatrix_Row(basis, j - 1), 0));
      CMX_TRY(orthonormalise(basis, j, parts, &is_new));
    }
  }
  return kCuOk;
}

static CuStatus top_eigs(CuSpMatrix s, CuVector values, CuMatrix p, int64_t steps) {
  const int64_t n = s.full.rows, k = values.dim;
  if (k > n) return cmx_fail(kCuErrorShape, "there are more values than s has rows");
  if (steps != 0 && steps < k)
    return cmx_fail(kCuErrorArgument, "lanczos_dim must be 0, or at least the number of values");
  steps = cmx_min(n, steps > 0 ? steps : k + cmx_max(50, k / 2));
  CMX_TRY(cmx_check_finite(s.full, "s"));
  const bool exact = steps == n;
  const CuMatrix basis = cmx_temporary(exact ? 0 : steps, n), vectors = cmx_temporary(steps, steps);
  const CuSpMatrix within = exact ? s : (CuSpMatrix){cmx_temporary(steps, steps)};
  const CuVector all = cmx_temporary_vector(steps);
  const CuMatrix top = CuMatrix_ColRange(vectors, 0, k), result = exact ? top : cmx_temporary(n, k);
  if (!exact) {
    const CuMatrix images = cmx_temporary(steps, n);
    CMX_TRY(span_by_lanczos(basis, s));
    CMX_TRY(cmx_multiply(images, 1, basis, kCuNoTrans, s.full, kCuNoTrans, 0));
    CMX_TRY(cmx_multiply(within.full, 1, images, kCuNoTrans, basis, kCuTrans, 0));
  }
  CMX_TRY(CuSpMatrix_Eig(within, all, vectors));
  CMX_TRY(CuMatrix_SortSvd(all, vectors, (CuMatrix){0}, true));
  if (!exact) CMX_TRY(cmx_multiply(result, 1, basis, kCuTrans, top, kCuNoTrans, 0));
  CMX_TRY(CuVector_CopyFromVec(values, CuVector_Range(all, 0, k)));
  return CuMatrix_CopyFromMat(p, result, kCuNoTrans);
}

CuStatus CuSpMatrix_TopEigs(CuSpMatrix s, CuVector values, CuMatrix p, int64_t lanczos_dim) {
  return CMX_COMPOSE(top_eigs(s, values, p, lanczos_dim), IN(SQUARE(s), "nn"),
                     OUT(VEC(values), "k"), OUT(MAT(p), "nk"));
}

// Of many points it is enough to have their scatter.
static CuStatus pca(CuMatrix x, CuMatrix u, CuMatrix a) {
  const int64_t most = cmx_min(x.rows, x.cols);
  if (u.rows > most) return cmx_fail(kCuErrorShape, "u has more rows than a side of x");
  CMX_TRY(cmx_check_finite(x, "x"));
  const CuMatrix directions = cmx_temporary(most, x.cols),
                 kept = CuMatrix_RowRange(directions, 0, u.rows);
  const CuMatrix coefficients = cmx_temporary(a.rows, a.cols);
  if (x.rows > x.cols) {
    const CuMatrix scatter = cmx_temporary(x.cols, x.cols), columns = cmx_temporary(x.cols, u.rows);
    CMX_TRY(cmx_multiply(scatter, 1, x, kCuTrans, x, kCuNoTrans, 0));
    CMX_TRY(top_eigs((CuSpMatrix){scatter}, cmx_temporary_vector(u.rows), columns, x.cols));
    CMX_TRY(CuMatrix_CopyFromMat(kept, columns, kCuTrans));
  } else {
    CMX_TRY(CuMatrix_Svd(x, cmx_temporary_vector(most), (CuMatrix){0}, directions));
  }
  if (cmx_is_given(a)) {
    CMX_TRY(cmx_multiply(coefficients, 1, x, kCuNoTrans, kept, kCuTrans, 0));
    CMX_TRY(CuMatrix_CopyFromMat(a, coefficients, kCuNoTrans));
  }
  return CuMatrix_CopyFromMat(u, kept, kCuNoTrans);
}

CuStatus CuMatrix_ComputePca(CuMatrix x, CuMatrix u, CuMatrix a) {
  return CMX_COMPOSE(pca(x, u, a), IN(MAT(x), "nd"), OUT(MAT(u), "gd"), OPTIONAL_OUT(MAT(a), "ng"));
}
