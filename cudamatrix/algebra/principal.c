// The largest eigenpairs of a symmetric matrix, and principal component analysis.
#include "cudamatrix/algebra/algebra.h"

// Makes row j a unit vector that is orthogonal to the rows above. It projects twice, because one
// pass leaves rounding errors. *is_new says whether the row was independent of the others.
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

// Builds a Lanczos basis. If s yields no independent vector, the basis continues from a new start.
static CuStatus span_by_lanczos(CuMatrix basis, CuSpMatrix s) {
  enum { kMaxStarts = 8 };
  const CuVector parts = cmx_temporary_vector(basis.rows);
  uint64_t seed = 0;
  for (int64_t j = 0; j < basis.rows; j++) {
    bool is_new = false;
    for (int start = j == 0; !is_new; start++) {
      if (start > kMaxStarts)
        return cmx_fail(kCuErrorNoConvergence,
                        "the Lanczos iteration found no new independent vector");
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

// With more points than dimensions, it is enough to decompose their scatter matrix.
static CuStatus pca(CuMatrix x, CuMatrix u, CuMatrix a) {
  const int64_t max_rank = cmx_min(x.rows, x.cols);
  if (u.rows > max_rank)
    return cmx_fail(kCuErrorShape, "u has more rows than x has rows or columns");
  CMX_TRY(cmx_check_finite(x, "x"));
  const CuMatrix directions = cmx_temporary(max_rank, x.cols),
                 kept = CuMatrix_RowRange(directions, 0, u.rows);
  const CuMatrix coefficients = cmx_temporary(a.rows, a.cols);
  if (x.rows > x.cols) {
    const CuMatrix scatter = cmx_temporary(x.cols, x.cols), columns = cmx_temporary(x.cols, u.rows);
    CMX_TRY(cmx_multiply(scatter, 1, x, kCuTrans, x, kCuNoTrans, 0));
    CMX_TRY(top_eigs((CuSpMatrix){scatter}, cmx_temporary_vector(u.rows), columns, x.cols));
    CMX_TRY(CuMatrix_CopyFromMat(kept, columns, kCuTrans));
  } else {
    CMX_TRY(CuMatrix_Svd(x, cmx_temporary_vector(max_rank), (CuMatrix){0}, directions));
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
