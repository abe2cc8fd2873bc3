// Tests results that fit their type, although the intermediate sums or squares would overflow or
// underflow.
#include "tests/harness.h"

#define CHECK_RELATIVE(got, wanted, tolerance) CHECK_NEAR((got) / (wanted), 1, tolerance)

static const struct {
  CuDtype type;
  double unit;
} kExtremes[] = {{kCuFloat, 1e19},   {kCuFloat, 8e37},   {kCuFloat, 1e-25},
                 {kCuDouble, 1e160}, {kCuDouble, 4e307}, {kCuDouble, 1e-200}};

// Three rows of (3, 4, 3, 4 ...), of which the middle one is multiplied by `unit`.
static CuMatrix threes_and_fours(int64_t cols, CuDtype t, double unit) {
  double *values = new_memory((size_t)(3 * cols) * sizeof *values);
  for (int64_t i = 0; i < 3 * cols; i++)
    values[i] = (double)(3 + i % 2) * (i / cols == 1 ? unit : 1);
  return matrix_from(3, cols, t, values);
}

static const int64_t kWidths[] = {2, 64, 50002};

TEST(large_rows_are_normalised, kOnEachKernelSet) {
  for (int i = 0; i < COUNT(kExtremes) * COUNT(kWidths); i++) {
    const CuDtype t = kExtremes[i / COUNT(kWidths)].type;
    const double unit = kExtremes[i / COUNT(kWidths)].unit, rms = sqrt(12.5);
    const int64_t n = kWidths[i % COUNT(kWidths)];
    if (unit < 1) continue;
    const CuMatrix x = threes_and_fours(n, t, unit), y = new_matrix(3, n + 1, t);
    CHECK_OK(CuMatrix_NormalizePerRow(y, x, 1, true));
    CHECK_OK(CuMatrix_NormalizePerRow(x, x, 1, false));
    const double *with_log = matrix_values(y), *in_place = matrix_values(x);
    for (int64_t k = 0; k < 3 * n; k++) {
      CHECK_NEAR(with_log[k + k / n], (double)(3 + k % 2) / rms, 1e-6);
      CHECK_NEAR(in_place[k], (double)(3 + k % 2) / rms, 1e-6);
    }
    CHECK_RELATIVE(with_log[2 * n + 1], log(rms) + log(unit), 1e-6);
  }
}

// The input gradient is proportional to the output gradient, and inversely proportional to the
// input.
TEST(the_gradient_of_normalising_holds_at_any_scale, kOnEachKernelSet) {
  static const double kUnits[][2] = {{1e19, 1},    {1e30, 1e30}, {1e10, 1e-20},
                                     {1e-9, 1e25}, {1e5, 1e35},  {1e-8, 1e-36}};
  const double ordinary[] = {sqrt(0.08) * 16 / 25, sqrt(0.08) * -12 / 25};
  for (int i = 0; i < COUNT(kUnits); i++) {
    const double x = kUnits[i][0], g = kUnits[i][1];
    const CuMatrix gradient = new_matrix(1, 2, kCuFloat);
    CHECK_OK(CuMatrix_DiffNormalizePerRow(gradient, MATRIX(1, 2, kCuFloat, 3 * x, 4 * x),
                                          MATRIX(1, 2, kCuFloat, g, 0), 1, false));
    for (int k = 0; k < 2; k++)
      CHECK_RELATIVE(matrix_values(gradient)[k], ordinary[k] * g / x, 1e-5);
  }
}

// ---- Layer norm and RMS norm ----

// On a GPU these take part of a warp, a warp, and a block that must read its row twice.
static const int64_t kNormWidths[] = {6, 768, 20000};

TEST(layer_norm_of_a_constant_row_is_zero, kOnEachKernelSet) {
  static const double kValues[] = {100.1, 12345.678, -3e38, 1e-30},
                      kEpsilons[] = {1e-12, 1e-5, 1e-60};
  for (int i = 0; i < 3 * COUNT(kNormWidths) * COUNT(kValues); i++) {
    const CuMatrix x = new_matrix(2, kNormWidths[i % 3],
                                  i / 3 % 3 == 0   ? kCuDouble
                                  : i / 3 % 3 == 1 ? kCuFloat
                                                   : kCuBFloat16);
    double largest = NAN;
    CHECK_OK(
        CuMatrix_Set(x, kValues[i / 9]) ||
        CuMatrix_LayerNormPerRow(x, x, (CuVector){0}, (CuVector){0}, kEpsilons[random_below(3)]) ||
        CuMatrix_FrobeniusNorm(x, &largest));
    CHECK_EQUAL(largest, 0);
    fixtures_end();
  }
}

// The row is offset + magnitude and offset - magnitude in turn, between two ordinary rows.
static void check_alternating_row(int64_t cols, CuDtype t, double offset, double magnitude) {
  const CuMatrix x = new_matrix(3, cols, t), y = new_matrix(3, cols, t), g = new_matrix(3, cols, t);
  const CuVector none = {0};
  for (int64_t r = 0; r < 3; r++) {
    const CuMatrix pairs = CuMatrix_Wrap(CuMatrix_Row(x, r).data, cols / 2, 2, 2, t, x.device);
    CHECK_OK(CuVector_Set(CuMatrix_Col(pairs, 0), r == 1 ? offset + magnitude : 1) ||
             CuVector_Set(CuMatrix_Col(pairs, 1), r == 1 ? offset - magnitude : -1));
  }
  for (int centres = offset != 0; centres < 2; centres++) {
    CHECK_OK(centres ? CuMatrix_LayerNormPerRow(y, x, none, none, 0)
                     : CuMatrix_RmsNormPerRow(y, x, none, 0));
    const double *got = matrix_values(y);
    for (int64_t i = 0; i < 3 * cols; i++) CHECK_NEAR(got[i], i % 2 ? -1 : 1, 1e-6);
    // This gradient is orthogonal to the row and to a row of ones, so it is only scaled.
    CHECK_OK(
        CuMatrix_SetElement(g, 1, 0, magnitude) || CuMatrix_SetElement(g, 1, 2, -magnitude) ||
        (centres ? CuMatrix_DiffLayerNormPerRow : CuMatrix_DiffRmsNormPerRow)(y, x, g, none, 0));
    CHECK_VECTOR(CuVector_Range(CuMatrix_Row(y, 1), 0, 4), 1e-6, 1, 0, -1, 0);
  }
  fixtures_end();
}

TEST(layer_norm_and_its_gradient_hold_at_any_scale_and_offset, kOnEachKernelSet) {
  for (int i = 0; i < COUNT(kNormWidths); i++) {
    check_alternating_row(kNormWidths[i], kCuFloat, 0, 1e18);
    check_alternating_row(kNormWidths[i], kCuFloat, 0, 3e38);
    check_alternating_row(kNormWidths[i], kCuFloat, 0, 1e-30);
    check_alternating_row(kNormWidths[i], kCuFloat, 0x1p23 + 0.5, 0.5);
    check_alternating_row(kNormWidths[i], kCuBFloat16, 0, 0x1p100);
    check_alternating_row(kNormWidths[i], kCuDouble, 0, 1e300);
    check_alternating_row(kNormWidths[i], kCuDouble, 0, 1e-300);
  }
}

// ---- Other norms ----

// The middle row is far larger or smaller than the others, and is then tested alone.
TEST(l2_norms_left_on_the_device_hold_at_any_scale, kOnEachKernelSet) {
  for (int i = 0; i < COUNT(kExtremes) * COUNT(kWidths); i++) {
    const int64_t cols = kWidths[i % COUNT(kWidths)];
    const double unit = kExtremes[i / COUNT(kWidths)].unit / (double)cols,
                 of_row = 5 * sqrt((double)cols / 2);
    const CuMatrix m = threes_and_fours(cols, kExtremes[i / COUNT(kWidths)].type, unit);
    const CuVector norm = new_vector(1, kCuDouble);
    CHECK_OK(CuMatrix_FrobeniusNormInto(norm, m));
    CHECK_RELATIVE(vector_values(norm)[0], of_row * hypot(unit, sqrt(2)), 1e-6);
    CHECK_OK(CuVector_NormInto(norm, CuMatrix_Row(m, 1), 2));
    CHECK_RELATIVE(vector_values(norm)[0], of_row * unit, 1e-6);
  }
}

TEST(l2_norms_of_groups_hold_at_any_scale, kOnEachKernelSet) {
  for (int i = 0; i < COUNT(kExtremes) * COUNT(kWidths); i++) {
    const CuDtype t = kExtremes[i / COUNT(kWidths)].type;
    const int64_t n = kWidths[i % COUNT(kWidths)];
    const double magnitude = sqrt(12.5 * (double)n);
    const double unit =
        fmin(kExtremes[i / COUNT(kWidths)].unit, (t == kCuFloat ? 3e38 : 1e308) / magnitude);
    const CuMatrix x = threes_and_fours(2 * n, t, unit), norms = new_matrix(3, 2, t);
    CHECK_OK(CuMatrix_GroupPnorm(norms, x, 2));
    for (int k = 0; k < 6; k++)
      CHECK_RELATIVE(matrix_values(norms)[k], magnitude * (k / 2 == 1 ? unit : 1), 1e-6);
    if (t == kCuDouble) continue;
    const CuVector norm = new_vector(1, t);
    CHECK_OK(CuVector_NormInto(norm, CuVector_Range(CuMatrix_Row(x, 1), 0, n), 2));
    CHECK_RELATIVE(vector_values(norm)[0], magnitude * unit, 1e-6);
  }
}

TEST(float_totals_may_be_too_large_for_float, kOnEachKernelSet) {
  static const int64_t kLengths[] = {2, 256, 300001, 256, 1000};
  for (int i = 0; i < COUNT(kLengths); i++) {
    const double n = (double)kLengths[i];
    const CuVector v = CuMatrix_Col(new_matrix(kLengths[i], 1 + i % 2, kCuFloat), 0);
    double total = 0;
    CHECK_OK(CuVector_Set(v, 0x1p127));
    CHECK_OK(CuVector_Sum(v, &total));
    CHECK_EQUAL(total, n * 0x1p127);
    CHECK_OK(CuVector_VecVec(v, v, &total));
    CHECK_EQUAL(total, n * 0x1p254);
    CHECK_OK(CuVector_Scale(CuVector_Range(v, 0, v.dim / 2), -1));
    CHECK_OK(CuVector_Norm(v, 1, &total));
    CHECK_EQUAL(total, n * 0x1p127);
    CHECK_OK(CuVector_Sum(v, &total));
    CHECK_EQUAL(total, (double)(v.dim % 2) * 0x1p127);
  }
}

TEST(solvers_work_at_any_scale, kOnEachKernelSet) {
  need_lapack();
  for (int i = 0; i < COUNT(kExtremes); i++) {
    const CuDtype t = kExtremes[i].type;
    const double unit = kExtremes[i].unit / 16;
    const CuSpMatrix s = {MATRIX(2, 2, t, 4, 1, 1, 3)};
    const CuVector b = VECTOR(2, t, 6 * unit, 7 * unit), x = new_vector(2, t), y = new_vector(2, t);
    int64_t iterations = 0;
    CHECK_OK(CuSpMatrix_LinearCgd(x, s, b, -1, 0, &iterations));
    CHECK(iterations >= 2);
    CHECK_VECTOR(x, 1e-5 * unit, unit, 2 * unit);
    CHECK_OK(CuSpMatrix_SolveQuadraticProblem(y, s, b, 1e4, true, NULL));
    CHECK_VECTOR(y, 1e-5 * unit, unit, 2 * unit);
  }
}

static void check_log_det(CuMatrix m, double wanted, double wanted_sign) {
  double log_det = 0, sign = 0;
  CHECK_OK(CuMatrix_LogDet(m, &log_det, &sign));
  CHECK_NEAR(log_det, wanted, 1e-5);
  CHECK_EQUAL(sign, wanted_sign);
}

TEST(determinants_work_at_the_ends_of_the_range, kOnEachKernelSet) {
  need_lapack();
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    const double tiny = t == kCuFloat ? 0x1p-132 : 0x1p-1060,
                 huge = t == kCuFloat ? 0x1p127 : 0x1p1023;
    check_log_det(MATRIX(2, 2, t, 2 * tiny, tiny, tiny, 3 * tiny), log(5) + 2 * log(tiny), 1);
    check_log_det(MATRIX(2, 2, t, huge, huge, huge, -huge), log(2) + 2 * log(huge), -1);
    check_log_det(MATRIX(2, 2, t, 1, tiny, tiny, 0), 2 * log(tiny), -1);
    check_log_det(MATRIX(2, 2, t, tiny, 1, 3 * tiny, 1), log(2) + log(tiny), -1);
    check_log_det(MATRIX(2, 2, t, tiny, 2 * tiny, 2 * tiny, 4 * tiny), -INFINITY, 0);
  }
}
