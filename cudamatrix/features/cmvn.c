// Cepstral mean and variance normalisation.
#include "cudamatrix/ops/compose.h"

static CuStatus check_stats(CuMatrix stats, int64_t least_rows, CuMatrix features) {
  if (stats.rows >= least_rows && stats.rows <= 2 && stats.cols == features.cols + 1) return kCuOk;
  return cmx_fail(kCuErrorShape, "stats must have 2 rows, and one more column than features");
}

static CuStatus accumulate(CuMatrix stats, CuMatrix features) {
  CMX_TRY(check_stats(stats, 2, features));
  const CuMatrix x = cmx_copy_of(features, kCuNoTrans), more = cmx_temporary(2, stats.cols),
                 sums = CuMatrix_ColRange(more, 0, features.cols);
  CMX_TRY(CuMatrix_SetZero(more));
  CMX_TRY(CuVector_AddRowSumMat(CuMatrix_Row(sums, 0), 1, x, 0));
  CMX_TRY(CuVector_AddDiagMat2(CuMatrix_Row(sums, 1), 1, x, kCuTrans, 0));
  CMX_TRY(CuMatrix_SetElement(more, 0, features.cols, (double)features.rows));
  return CuMatrix_AddMat(stats, 1, more, kCuNoTrans);
}

CuStatus CuMatrix_AccCmvnStats(CuMatrix stats, CuMatrix features) {
  return CMX_COMPOSE(accumulate(stats, features), OUT(MAT(stats), ""),
                     AS(kCmxAnyPrecision, MAT(features), ""));
}

static CuStatus apply(CuMatrix features, CuMatrix stats, bool norm_vars) {
  CMX_TRY(check_stats(stats, 1 + norm_vars, features));
  const int64_t dim = features.cols;
  const CuMatrix on_host = cmx_temporary_on(kCuHost, 2, dim + 1, kCuDouble),
                 moments = cmx_temporary(2, dim);
  CMX_TRY(cmx_may_touch_elements());
  CMX_TRY(CuMatrix_CopyFromMat(CuMatrix_RowRange(on_host, 0, stats.rows), stats, kCuNoTrans));
  CMX_TRY(cmx_may_touch_elements());
  double *means = on_host.data, *scales = means + on_host.stride;
  const double count = means[dim];
  if (!(count >= 1)) return cmx_fail(kCuErrorArgument, "the count in stats is %g, below 1", count);
  for (int64_t i = 0; i < dim; i++) {
    means[i] /= count;
    const double variance = norm_vars ? scales[i] / count - means[i] * means[i] : 1;
    scales[i] = 1 / sqrt(variance < 1e-20 ? 1e-20 : variance);
  }
  CMX_TRY(CuMatrix_CopyFromMat(moments, CuMatrix_ColRange(on_host, 0, dim), kCuNoTrans));
  CMX_TRY(CuMatrix_AddVecToRows(features, -1, CuMatrix_Row(moments, 0), 1));
  return norm_vars ? CuMatrix_MulColsVec(features, CuMatrix_Row(moments, 1)) : kCuOk;
}

CuStatus CuMatrix_ApplyCmvn(CuMatrix features, CuMatrix stats, bool norm_vars) {
  return CMX_COMPOSE(apply(features, stats, norm_vars), OUT(MAT(features), ""),
                     AS(kCmxCopied, MAT(stats), ""));
}
