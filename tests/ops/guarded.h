// Matrices with a border that shows any read or write outside them.
#pragma once

#include "tests/cases/networks.h"
#include "tests/harness.h"

typedef struct {
  CuMatrix m, all;
} guarded;

// Returns normal random values times `scale`, inside a border of NaN. Unless `aligned` is set, the
// offset and the stride are odd.
static inline guarded new_guarded(int64_t rows, int64_t cols, CuDtype t, double scale,
                                  bool aligned) {
  const int64_t margin = aligned ? 8 : 1, stride = aligned ? (cols + 23) / 8 * 8 : (cols + 2) | 1;
  const CuMatrix all = CuMatrix_Reshape(new_matrix(1, (rows + 4) * stride, t), rows + 4, stride),
                 m = CuMatrix_Range(all, 2, rows, margin, cols), values = normal_matrix(rows, cols);
  CHECK_OK(CuMatrix_Set(all, NAN) || CuMatrix_Scale(values, scale) ||
           CuMatrix_CopyFromMat(m, values, kCuNoTrans));
  return (guarded){m, all};
}

// Returns a copy in double on the host, which lasts until the test ends.
static inline CuMatrix in_doubles(CuMatrix m) {
  const CuMatrix copy = new_matrix_on(kCuHost, m.rows, m.cols, kCuDouble);
  CHECK_OK(CuMatrix_CopyFromMat(copy, m, kCuNoTrans));
  return copy;
}

// Returns the relative Frobenius error, or the largest error divided by 20 times the RMS of
// `wanted`, if that is more. It also checks the border, and overwrites the result.
static inline double error_of(guarded got, CuMatrix wanted) {
  CuDifference d;
  double norm = 0;
  CHECK_OK(CuMatrix_Difference(in_doubles(got.m), wanted, &d) ||
           CuMatrix_FrobeniusNorm(wanted, &norm) || CuMatrix_SetZero(got.m));
  const double *all = matrix_values(got.all);
  int64_t numbers = 0;
  for (int64_t i = 0; i < got.all.rows * got.all.cols; i++) numbers += !isnan(all[i]);
  CHECK_EQUAL(numbers, got.m.rows * got.m.cols);
  return d.absolute == 0 ? 0 : fmax(d.frobenius, d.absolute * sqrt((double)numbers) / norm / 20);
}
