// Tests small symmetric eigenproblems against Jacobi's method in long double, and the SVD and QR of
// tiny values.
#include <float.h>
#include <stdlib.h>

#include "tests/harness.h"

enum { kMaxOrder = 65 };

typedef enum {
  kDense,
  kFalling,  // graded over about half of the type's exponents
  kRising,
  kHuge,
  kTiny,
  kCloseValues,  // Wilkinson's tridiagonal matrix
  kZeroDiagonal,
  kRankOne,
  kNearlyUnit,
  kSparseAndWide,  // a few elements, each with its own magnitude
  kConstant,
  kWeaklyCoupled,  // the squares of the first and last rows' off-diagonal elements are subnormal
  kKinds
} matrix_kind;

static double element(matrix_kind kind, int i, int j, int n, CuDtype t) {
  const int max_exponent = t == kCuFloat ? 100 : 1000;
  const double x = random_between(-1, 1);
  switch (kind) {
    case kFalling: return ldexp(x, -max_exponent * (i + j) / (2 * n));
    case kRising: return ldexp(x, max_exponent * (i + j) / (2 * n));
    case kHuge: return ldexp(x, max_exponent);
    case kTiny: return ldexp(x, -max_exponent);
    case kCloseValues: return i == j ? abs(i - n / 2) : i == j + 1;
    case kZeroDiagonal: return i == j + 1;
    case kRankOne: return (i % 5 - 2) * (j % 5 - 2);
    case kNearlyUnit: return (i == j) + ldexp(x, -60);
    case kSparseAndWide:
      return random_below(n) > 1 ? 0 : ldexp(x, (int)random_between(-max_exponent, max_exponent));
    case kConstant: return 1;
    case kWeaklyCoupled:
      return i != j && (j == 0 || i == n - 1) ? ldexp(x, (t == kCuFloat ? -74 : -536) + n % 4) : x;
    default: return x;
  }
}

static int compare(const void *a, const void *b) {
  const long double x = *(const long double *)a, y = *(const long double *)b;
  return (x > y) - (x < y);
}

static void rotate(long double *x, long double *y, long double cosine, long double sine) {
  const long double first = *x;
  *x = cosine * first - sine * *y, *y = sine * first + cosine * *y;
}

// Gives the ascending eigenvalues of s / unit.
static void jacobi(const double *s, int n, long double unit, long double *values) {
  static long double a[kMaxOrder][kMaxOrder];
  for (int i = 0; i < n * n; i++) a[i / n][i % n] = s[i] / unit;
  for (bool changed = true; changed;) {
    changed = false;
    for (int p = 0; p < n; p++) {
      for (int q = p + 1; q < n; q++) {
        if (fabsl(a[p][q]) < DBL_EPSILON / 1024) continue;
        const long double angle = atanl(2 * a[p][q] / (a[q][q] - a[p][p])) / 2,
                          cosine = cosl(angle), sine = sinl(angle);
        for (int k = 0; k < n; k++) rotate(&a[k][p], &a[k][q], cosine, sine);
        for (int k = 0; k < n; k++) rotate(&a[p][k], &a[q][k], cosine, sine);
        a[p][q] = a[q][p] = 0;
        changed = true;
      }
    }
  }
  for (int i = 0; i < n; i++) values[i] = a[i][i];
  qsort(values, (size_t)n, sizeof *values, compare);
}

static void check_decomposition(CuMatrix m) {
  const int n = (int)m.rows;
  const CuMatrix vectors = new_matrix(n, n, m.dtype);
  const CuVector values = new_vector(n, m.dtype), values_alone = new_vector(n, m.dtype);
  CHECK_OK(CuSpMatrix_Eig((CuSpMatrix){m}, values, vectors));
  CHECK_OK(CuSpMatrix_Eig((CuSpMatrix){m}, values_alone, (CuMatrix){0}));
  const double *s = matrix_values(m), *p = matrix_values(vectors), *got = vector_values(values),
               *alone = vector_values(values_alone);
  long double unit = DBL_MIN, wanted[kMaxOrder];
  for (int i = 0; i < n * n; i++) unit = fmaxl(unit, fabs(s[i]));
  jacobi(s, n, unit, wanted);
  // A GPU accepts cuSOLVER's result up to an error of 8n units.
  const double tolerance = (8 + n) * (CuDevice_Enabled() ? 8.0 : 1.0) *
                           (m.dtype == kCuFloat ? FLT_EPSILON : DBL_EPSILON),
               norm = (double)fmaxl(-wanted[0], wanted[n - 1]);
  for (int k = 0; k < n; k++) {
    CHECK(k == 0 || got[k - 1] <= got[k]);
    CHECK_NEAR((double)(got[k] / unit - wanted[k]), 0, tolerance * norm);
    CHECK_NEAR((double)(alone[k] / unit - wanted[k]), 0, tolerance * norm);
    for (int i = 0; i < n; i++) {
      long double residual = -got[k] / unit * p[i * n + k], overlap = -(i == k);
      for (int j = 0; j < n; j++) {
        residual += s[i * n + j] / unit * p[j * n + k];
        overlap += (long double)p[j * n + i] * p[j * n + k];
      }
      CHECK_NEAR((double)residual, 0, tolerance * norm);
      CHECK_NEAR((double)overlap, 0, tolerance);
    }
  }
}

// The orders lie on both sides of each vector's width, and of the limit at which LAPACK takes over.
TEST(small_eigenproblems_match_on_hard_matrices, kOnEachInstructionSet) {
  static const int kOrders[] = {1, 2, 3, 4, 5, 7, 8, 9, 16, 21, 33, 64, kMaxOrder};
  static double s[kMaxOrder * kMaxOrder];
  need_lapack();
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    for (int trial = 0; trial < COUNT(kOrders) * kKinds; trial++) {
      const int n = kOrders[trial / kKinds];
      for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++)
          s[i * n + j] = s[j * n + i] = element(trial % kKinds, i, j, n, t);
      }
      check_decomposition(matrix_from(n, n, t, s));
    }
  }
}

TEST(a_block_keeps_its_eigenvalues_beside_a_far_larger_one, kOnHost) {
  need_lapack();
  const double big = 0x1p500, small = 0x1p-500;
  const CuMatrix m = MATRIX(4, 4, kCuDouble, 2 * big, big, 0, 0, big, 2 * big, 0, 0, 0, 0,
                            2 * small, small, 0, 0, small, 2 * small);
  const CuVector values = new_vector(4, kCuDouble);
  CHECK_OK(CuSpMatrix_Eig((CuSpMatrix){m}, values, (CuMatrix){0}));
  const double *got = vector_values(values), wanted[] = {small, 3 * small, big, 3 * big};
  for (int k = 0; k < 4; k++) CHECK_NEAR(got[k] / wanted[k], 1, 4 * DBL_EPSILON);
}

// Returns the singular values, the magnitudes of vt, and the orthogonalised rows, one below
// another.
static const double *bases_at_scale(CuDtype t, int exponent) {
  enum { kRows = 30, kCols = 40 };
  double elements[kRows * kCols];
  random_seed(1);
  for (int i = 0; i < kRows * kCols; i++)
    elements[i] =
        ldexp((double)(random_below(17) - 8) + (i / kCols == i % kCols ? 30 * (i / kCols + 1) : 0),
              exponent);
  const CuMatrix m = matrix_from(kRows, kCols, t, elements),
                 all = new_matrix(1 + 2 * kRows, kCols, t), vt = CuMatrix_RowRange(all, 1, kRows);
  const CuVector values = CuVector_Range(CuMatrix_Row(all, 0), 0, kRows);
  CHECK_OK(CuMatrix_SetZero(all) || CuMatrix_Svd(m, values, (CuMatrix){0}, vt) ||
           CuMatrix_ApplyPowAbs(vt, 1, false) || CuMatrix_OrthogonalizeRows(m) ||
           CuMatrix_CopyFromMat(CuMatrix_RowRange(all, 1 + kRows, kRows), m, kCuNoTrans) ||
           CuVector_Scale(values, ldexp(1.0 / 1024, -exponent)));
  return matrix_values(all);
}

TEST(tiny_values_have_the_same_svd_and_orthogonal_rows, kOnEachKernelSet) {
  need_lapack();
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    const double *wanted = bases_at_scale(kCuDouble, 0),
                 *got = bases_at_scale(t, t == kCuFloat ? -130 : -1026);
    for (int i = 0; i < 61 * 40; i++) CHECK_NEAR(got[i], wanted[i], t == kCuFloat ? 3e-5 : 1e-13);
  }
}
