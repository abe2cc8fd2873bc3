// Cepstral mean and variance normalisation.
#include <float.h>

#include "cudamatrix/ops/compose.h"

static CuStatus check_stats(CuMatrix stats, int64_t min_rows, CuMatrix features) {
  if (stats.rows >= min_rows && stats.rows <= 2 && stats.cols == features.cols + 1) return kCuOk;
  return cmx_fail(kCuErrorShape, "stats must have 2 rows, and one more column than features");
}

// Every addition to float stats is rounded, so refuse one that would lose most of the new frames.
static CuStatus check_precision(CuMatrix stats, int64_t frames) {
  enum { kMaxRatio = 1 << 14 };
  double count = 0;
  if (stats.dtype == kCuDouble || frames == 0 || cmx_is_recording()) return kCuOk;
  CMX_TRY(CuMatrix_GetElement(stats, 0, stats.cols - 1, &count));
  if (!(count > kMaxRatio * (double)frames)) return kCuOk;
  return cmx_fail(kCuErrorType,
                  "float stats of %.0f frames would round away much of %.0f more; make them double",
                  count, (double)frames);
}

static CuStatus accumulate(CuMatrix stats, CuMatrix features) {
  CMX_TRY(check_stats(stats, 2, features));
  CMX_TRY(check_precision(stats, features.rows));
  cmx_set_temporary_type(kCuDouble);
  const CuMatrix x = cmx_copy_of(features, kCuNoTrans), total = cmx_copy_of(stats, kCuNoTrans),
                 sums = CuMatrix_ColRange(total, 0, features.cols);
  CMX_TRY(CuVector_AddRowSumMat(CuMatrix_Row(sums, 0), 1, x, 1));
  CMX_TRY(CuVector_AddDiagMat2(CuMatrix_Row(sums, 1), 1, x, kCuTrans, 1));
  CMX_TRY(CuMatrix_Add(CuMatrix_Range(total, 0, 1, features.cols, 1), (double)features.rows));
  return CuMatrix_CopyFromMat(stats, total, kCuNoTrans);
}

CuStatus CuMatrix_AccCmvnStats(CuMatrix stats, CuMatrix features) {
  return CMX_COMPOSE(accumulate(stats, features), OUT(MAT(stats), ""),
                     AS(kCmxAnyPrecision, MAT(features), ""));
}

// If the variance is below the rounding error of the stats, it is only known to be small. That is
// enough for a constant column, whose scale is then 0.
static CuStatus find_scale(CuVector column, double mean, double mean_square, CuDtype stats_type,
                           double *scale) {
  const double variance = mean_square - mean * mean,
               noise = 64 * (stats_type == kCuFloat ? FLT_EPSILON : DBL_EPSILON) * mean_square;
  *scale = 1 / sqrt(variance < 1e-20 ? 1e-20 : variance);
  if (!(variance < noise) || column.dim == 0) return kCuOk;
  double smallest = 0, largest = 0;
  CMX_TRY(CuVector_Min(column, &smallest));
  CMX_TRY(CuVector_Max(column, &largest));
  if (smallest == largest && fabs(smallest - mean) <= sqrt(noise)) *scale = 0;
  if (*scale == 0 || stats_type == kCuDouble) return kCuOk;
  return cmx_fail(kCuErrorType,
                  "float stats have lost the variance about the mean %g; make them double", mean);
}

static CuStatus apply(CuMatrix features, CuMatrix stats, bool norm_vars) {
  CMX_TRY(check_stats(stats, 1 + norm_vars, features));
  const int64_t dim = features.cols;
  const CuMatrix on_host = cmx_temporary_on(kCuHost, 3, dim + 1, kCuDouble),
                 moments = cmx_temporary(3, dim);
  CMX_TRY(cmx_prepare_host_access());
  CMX_TRY(CuMatrix_CopyFromMat(CuMatrix_RowRange(on_host, 0, stats.rows), stats, kCuNoTrans));
  CMX_TRY(cmx_prepare_host_access());
  // A residual is the error of rounding a mean to the features' type.
  double *means = on_host.data, *scales = means + on_host.stride,
         *residuals = scales + on_host.stride;
  const double count = means[dim];
  if (!(count >= 1)) return cmx_fail(kCuErrorArgument, "the count in stats is %g, below 1", count);
  for (int64_t i = 0; i < dim; i++) {
    means[i] /= count;
    residuals[i] =
        features.dtype == kCuFloat && isfinite(means[i]) ? means[i] - (float)means[i] : 0;
    if (norm_vars)
      CMX_TRY(find_scale(CuMatrix_Col(features, i), means[i], scales[i] / count, stats.dtype,
                         &scales[i]));
    else
      scales[i] = 1;
  }
  CMX_TRY(CuMatrix_CopyFromMat(moments, CuMatrix_ColRange(on_host, 0, dim), kCuNoTrans));
  CMX_TRY(CuMatrix_AddVecToRows(features, -1, CuMatrix_Row(moments, 0), 1));
  CMX_TRY(CuMatrix_AddVecToRows(features, -1, CuMatrix_Row(moments, 2), 1));
  return norm_vars ? CuMatrix_MulColsVec(features, CuMatrix_Row(moments, 1)) : kCuOk;
}

CuStatus CuMatrix_ApplyCmvn(CuMatrix features, CuMatrix stats, bool norm_vars) {
  return CMX_COMPOSE(apply(features, stats, norm_vars), OUT(MAT(features), ""),
                     AS(kCmxCopied, MAT(stats), ""));
}
