// Tests factorisations of ill-conditioned, rank-deficient, indefinite and batched matrices.
#include <float.h>

#include "tests/harness.h"

#define FOR_EACH_PRECISION(t) for (CuDtype t = kCuFloat; t <= kCuDouble; t++)
#define SP(m) ((CuSpMatrix){m})
#define TP(m) ((CuTpMatrix){m})

static const CuMatrix kNone;

static double epsilon(CuDtype t) { return t == kCuFloat ? FLT_EPSILON : DBL_EPSILON; }
static CuMatrix copy_of(CuMatrix m) {
  return matrix_from(m.rows, m.cols, m.dtype, matrix_values(m));
}

static CuMatrix random_matrix(int64_t rows, int64_t cols, CuDtype t) {
  const CuMatrix m = new_matrix(rows, cols, t);
  CHECK_OK(CuMatrix_SetRandn(m));
  return m;
}

static CuMatrix unit(int64_t n) {
  const CuMatrix m = new_matrix(n, n, kCuDouble);
  CHECK_OK(CuMatrix_SetUnit(m));
  return m;
}

static CuMatrix transposed(CuMatrix m) {
  const CuMatrix other = new_matrix(m.cols, m.rows, m.dtype);
  CHECK_OK(CuMatrix_CopyFromMat(other, m, kCuTrans));
  return other;
}

// a * diag(scales) * b in long double. `scales` may be NULL.
static CuMatrix product(CuMatrix a, const double *scales, CuMatrix b, CuDtype t) {
  const double *x = matrix_values(a), *y = matrix_values(b);
  CHECK(a.cols == b.rows);
  double *z = new_memory((size_t)(a.rows * b.cols + 1) * sizeof *z);
  for (int64_t i = 0; i < a.rows * b.cols; i++) {
    long double sum = 0;
    for (int64_t k = 0; k < a.cols; k++)
      sum += (long double)x[i / b.cols * a.cols + k] * (scales ? scales[k] : 1) *
             y[k * b.cols + i % b.cols];
    z[i] = (double)sum;
  }
  return matrix_from(a.rows, b.cols, t, z);
}

static CuMatrix times(CuMatrix a, CuMatrix b) { return product(a, NULL, b, kCuDouble); }

static void check_close(CuMatrix got, CuMatrix wanted, double tolerance) {
  CHECK(got.rows == wanted.rows && got.cols == wanted.cols);
  const double *x = matrix_values(got), *y = matrix_values(wanted);
  for (int64_t i = 0; i < got.rows * got.cols; i++) CHECK_NEAR(x[i], y[i], tolerance);
}

static CuMatrix cosines(int64_t rows, int64_t cols) {
  const CuMatrix basis = new_matrix(rows, cols, kCuDouble);
  CHECK_OK(CuMatrix_ComputeDctMatrix(basis));
  return basis;
}

// Returns values that fall geometrically from 1 to 1 / condition, and are 0 beyond the rank.
static double *spectrum(int64_t n, int64_t rank, double condition) {
  double *values = new_memory((size_t)(n + 1) * sizeof *values);
  for (int64_t k = 0; k < rank; k++)
    values[k] = pow(condition, -(double)k / fmax(1, (double)rank - 1));
  return values;
}

static CuMatrix symmetric_with(const double *values, int64_t n, CuDtype t) {
  const CuMatrix basis = cosines(n, n), across = transposed(basis);
  CHECK(across.cols == n);
  const CuMatrix m = product(across, values, basis, t);
  CHECK_OK(CuMatrix_CopyLowerToUpper(m));
  return m;
}

static CuMatrix general_with(const double *values, int64_t rows, int64_t cols, CuDtype t) {
  const int64_t k = rows < cols ? rows : cols;
  return product(times(transposed(cosines(k, rows)), transposed(cosines(k, k))), values,
                 cosines(k, cols), t);
}

static void check_inverses(int64_t n, double condition, CuDtype t) {
  const double *values = spectrum(n, n, condition), noise = 4 * (double)n * epsilon(t);
  const CuMatrix s = symmetric_with(values, n, t), g = general_with(values, n, n, t);
  CuMatrix x = copy_of(s);
  const CuMatrix inverse = new_matrix(n, n, t), b = random_matrix(n, 3, t);
  CHECK_OK(CuMatrix_CholeskyWithInverse(x, inverse));
  check_close(times(x, transposed(x)), s, noise);
  check_close(times(inverse, x), unit(n), noise * sqrt(condition));
  CHECK_OK(CuMatrix_SymInvertPosDef(x = copy_of(s)));
  check_close(times(s, x), unit(n), noise * condition);
  CHECK_OK(CuMatrix_SolvePosDef(x = copy_of(b), SP(s)));
  check_close(times(s, x), b, noise * condition);

  double log_det = NAN, sign = NAN, wanted = 0;
  for (int64_t k = 0; k < n; k++) wanted += log(values[k]);
  CHECK_OK(CuMatrix_InvertWithLogDet(x = copy_of(g), &log_det, &sign));
  check_close(times(g, x), unit(n), noise * condition);
  CHECK_NEAR(log_det, wanted, noise * condition);
  CHECK_EQUAL(fabs(sign), 1);
}

TEST(residuals_grow_no_faster_than_the_condition_number, kOnEachKernelSet) {
  static const int64_t kSides[] = {0, 1, 2, 3, 16, 67};
  need_lapack();
  FOR_EACH_PRECISION(t) {
    for (int i = 0; i < COUNT(kSides); i++) {
      check_inverses(kSides[i], 10, t);
      check_inverses(kSides[i], t == kCuFloat ? 1e4 : 1e12, t);
    }
  }
}

TEST(pivoting_gives_the_sign_of_a_determinant, kOnEachKernelSet) {
  need_lapack();
  double log_det = 0, sign = 0;
  const CuMatrix m = MATRIX(3, 3, kCuFloat, 0, 2, 0, 4, 0, 0, 0, 0, 8);
  CHECK_OK(CuMatrix_LogDet(m, &log_det, &sign));
  CHECK_NEAR(log_det, log(64), 1e-6);
  CHECK_EQUAL(sign, -1);
  CHECK_OK(CuMatrix_Invert(m));
  CHECK_MATRIX(m, 0, 0, 0.25, 0, 0.5, 0, 0, 0, 0, 0.125);
  CHECK_OK(CuMatrix_LogDet(MATRIX(2, 2, kCuFloat, 1, 2, 2, 4), &log_det, &sign));
  CHECK(log_det == -INFINITY && sign == 0);
}

#define CHECK_KEPT(m, call, status, phrase) \
  do {                                      \
    const CuMatrix before = copy_of(m);     \
    CHECK_ERROR(call, status, phrase);      \
    check_close(m, before, 0);              \
  } while (0)

TEST(each_failure_has_its_status_and_keeps_the_input, kOnEachKernelSet) {
  need_lapack();
  FOR_EACH_PRECISION(t) {
    const CuMatrix indefinite = MATRIX(2, 2, t, 1, 2, 2, 1), flat = MATRIX(2, 2, t, 1, 2, 2, 4);
    const CuMatrix b = MATRIX(2, 1, t, 5, 6), l = MATRIX(2, 2, t, 1, 0, 3, 0);
    CHECK_KEPT(indefinite, CuMatrix_Cholesky(indefinite), kCuErrorNotPosDef, "leading 2x2");
    CHECK_KEPT(flat, CuMatrix_SymInvertPosDef(flat), kCuErrorNotPosDef, "not positive definite");
    CHECK_KEPT(b, CuMatrix_SolvePosDef(b, SP(indefinite)), kCuErrorNotPosDef, "SolvePosDef");
    CHECK_KEPT(flat, CuMatrix_Invert(flat), kCuErrorSingular, "pivot 2");
    CHECK_KEPT(l, CuTpMatrix_Invert(TP(l)), kCuErrorSingular, "singular");
    CHECK_KEPT(b, CuMatrix_SolveTriangular(b, TP(l), kCuNoTrans), kCuErrorSingular, "singular");
    CHECK_KEPT(flat, CuSpMatrix_ApplyPow(SP(indefinite), 2), kCuErrorNotPosDef, "semidefinite");
    bool is_pos_def = true;
    CHECK_OK(CuSpMatrix_IsPosDef(SP(indefinite), &is_pos_def));
    CHECK(!is_pos_def);
    CHECK_OK(CuSpMatrix_Invert(SP(indefinite)));
    CHECK_MATRIX(indefinite, 1e-6, -1 / 3.0, 2 / 3.0, 2 / 3.0, -1 / 3.0);

    const CuMatrix deficient = general_with(spectrum(30, 25, 10), 30, 30, t);
    CHECK_KEPT(deficient, CuMatrix_Invert(deficient), kCuErrorSingular, "singular");
    const CuMatrix with_nan = MATRIX(2, 2, t, 1, 0, NAN, 1);
    CHECK_KEPT(with_nan, CuMatrix_Cholesky(with_nan), kCuErrorNotFinite, "NaN");
  }
}

// The naive product would take too long at this size.
static CuMatrix large_symmetric_with(const double *values, int64_t n, CuDtype t) {
  const CuMatrix wide = new_matrix(n, n, kCuDouble);
  CHECK_OK(CuSpMatrix_AddMat2Vec(SP(wide), 1, cosines(n, n), kCuTrans,
                                 CuMatrix_Row(matrix_from(1, n, kCuDouble, values), 0), 0));
  return matrix_from(n, n, t, matrix_values(wide));
}

static double relative_error(CuMatrix got, CuMatrix wanted) {
  CuDifference difference;
  CHECK_OK(CuMatrix_Difference(got, wanted, &difference));
  return difference.frobenius;
}

TEST(a_large_ill_conditioned_matrix_is_inverted_if_a_digit_is_right, kOnEachDevice) {
  enum { kSide = 512 };
  need_lapack();
  double values[kSide], reciprocals[kSide];
  for (int k = 0; k < kSide; k++) values[k] = k % 2 ? 1e-5 : 1, reciprocals[k] = 1 / values[k];
  const CuMatrix s = large_symmetric_with(values, kSide, kCuFloat);
  const CuMatrix inverse = large_symmetric_with(reciprocals, kSide, kCuDouble);
  CuMatrix x = copy_of(s);
  CHECK_OK(CuMatrix_Invert(x));
  CHECK(relative_error(x, inverse) < 0.05);
  CHECK_OK(CuMatrix_SymInvertPosDef(x = copy_of(s)));
  CHECK(relative_error(x, inverse) < 0.05);
  CHECK_OK(CuSpMatrix_ApplyPow(SP(x = copy_of(s)), -1));
  CHECK(relative_error(x, inverse) < 0.05);
  CHECK_OK(CuMatrix_SetUnit(x));
  CHECK_OK(CuMatrix_SolvePosDef(x, SP(s)));
  CHECK(relative_error(x, inverse) < 0.05);
}

static void check_refused_as_singular(CuMatrix s) {
  const CuMatrix b = random_matrix(s.rows, 2, s.dtype), other = copy_of(s);
  bool is_pos_def = true;
  double log_det = 0;
  CHECK_KEPT(b, CuMatrix_SolvePosDef(b, SP(s)), kCuErrorNotPosDef, "not positive definite");
  CHECK_KEPT(s, CuMatrix_Cholesky(s), kCuErrorNotPosDef, "not positive definite");
  CHECK_KEPT(s, CuMatrix_CholeskyWithInverse(s, other), kCuErrorNotPosDef, "");
  CHECK_KEPT(other, CuSpMatrix_ApplyFloorSp(SP(other), SP(s), 1, NULL), kCuErrorNotPosDef, "floor");
  CHECK_ERROR(CuSpMatrix_LogPosDefDet(SP(s), &log_det), kCuErrorNotPosDef, "");
  CHECK_OK(CuSpMatrix_IsPosDef(SP(s), &is_pos_def));
  CHECK(!is_pos_def);
  CHECK_KEPT(s, CuMatrix_Invert(s), kCuErrorSingular, "singular");
  CHECK_KEPT(s, CuSpMatrix_Invert(SP(s)), kCuErrorSingular, "singular");
  CHECK_KEPT(s, CuSpMatrix_ApplyPow(SP(s), -0.5), kCuErrorSingular, "singular");
  const CuStatus status = CuMatrix_SymInvertPosDef(s);
  CHECK(status == kCuErrorSingular || status == kCuErrorNotPosDef);
}

// Integers keep the products exact, so these matrices are exactly singular, however the
// factorisation rounds.
TEST(every_call_that_divides_refuses_a_singular_matrix, kOnEachKernelSet) {
  need_lapack();
  FOR_EACH_PRECISION(t) {
    check_refused_as_singular(MATRIX(2, 2, t, 2, 2, 2, 2));
    for (int round = 0; round < 30; round++) {
      const int64_t n = 2 + random_below(round < 25 ? 8 : 100);
      double *values = new_memory((size_t)(n * n) * sizeof *values);
      for (int64_t i = 0; i < n * (n - 1); i++)
        values[i] = ldexp((double)(random_below(19) - 9), round % 2 * (int)(i % n % 3) * 10);
      const CuMatrix root = matrix_from(n - 1, n, kCuDouble, values);
      check_refused_as_singular(product(transposed(root), NULL, root, t));
    }
  }
}

TEST(a_batch_names_a_singular_system_and_solves_hard_ones, kOnEachDevice) {
  need_lapack();
  const CuMatrix systems = MATRIX(6, 2, kCuFloat, 1, 99, 1, 1 + 0x1p-12, 2, -7, 0, 4, 2, 5, 2, 2);
  const CuMatrix b = MATRIX(6, 1, kCuFloat, 0, 0x1p-12, 2, 2, 1, 0);
  CHECK_KEPT(b, CuMatrix_SolvePosDefBatched(b, systems), kCuErrorNotPosDef, "matrix 2 of");
  CHECK_OK(
      CuMatrix_SolvePosDefBatched(CuMatrix_RowRange(b, 0, 4), CuMatrix_RowRange(systems, 0, 4)));
  CHECK_MATRIX(b, 1e-3, -1, 1, 1, 0.5, 1, 0);
}

TEST(a_batch_may_have_more_systems_than_a_grid_has_rows, kOnEachDevice) {
  enum { kCount = 100000 };
  need_lapack();
  const CuMatrix systems = new_matrix(3 * (int64_t)kCount, 3, kCuFloat),
                 b = new_matrix(systems.rows, 1, kCuFloat);
  CHECK_OK(CuMatrix_AddMatBlocks(
      systems, 1, MATRIX(3, 3, kCuFloat, 1, 1, 0, 1, 1 + 0x1p-10, 0, 0, 0, 4), kCuNoTrans));
  CHECK_OK(CuMatrix_Set(b, 1));
  CHECK_OK(CuMatrix_SolvePosDefBatched(b, systems));
  CHECK_NEAR(matrix_sum(b), 1.25 * kCount, 1);
}

TEST(scaling_and_the_upper_triangle_do_not_matter, kOnEachKernelSet) {
  need_lapack();
  const CuMatrix scaled = MATRIX(2, 2, kCuFloat, 0x1p-40, 0, 0, 0x1p40);
  CHECK_OK(CuMatrix_Invert(scaled));
  CHECK_MATRIX(scaled, 0, 0x1p40, 0, 0, 0x1p-40);
  const CuMatrix m = MATRIX(2, 2, kCuFloat, 4, NAN, 2, 10), other = copy_of(m);
  CHECK_OK(CuMatrix_Cholesky(m));
  CHECK_MATRIX(m, 1e-6, 2, 0, 1, 3);
  CHECK_OK(CuMatrix_SymInvertPosDef(other));
  CHECK_MATRIX(other, 1e-6, 10 / 36.0, -2 / 36.0, -2 / 36.0, 4 / 36.0);
}

TEST(batched_solves_match_single_ones_and_name_a_failure, kOnEachKernelSet) {
  enum { kSide = 9, kCount = 5 };
  need_lapack();
  FOR_EACH_PRECISION(t) {
    const CuMatrix systems = new_matrix((int64_t)kSide * kCount, kSide, t);
    for (int64_t i = 0; i < kCount; i++) {
      CHECK_OK(CuMatrix_CopyFromMat(
          CuMatrix_RowRange(systems, i * kSide, kSide),
          symmetric_with(spectrum(kSide, kSide, 2.0 + (double)i), kSide, t), kCuNoTrans));
    }
    const CuMatrix b = random_matrix(systems.rows, 4, t), x = copy_of(b), y = copy_of(b);
    CHECK_OK(CuMatrix_SolvePosDefBatched(x, systems));
    CHECK_OK(CuMatrix_SolveTriangularBatched(y, systems, kCuTrans));
    for (int64_t row = 0; row < systems.rows; row += kSide) {
      const CuMatrix s = copy_of(CuMatrix_RowRange(systems, row, kSide));
      const CuMatrix wanted = CuMatrix_RowRange(b, row, kSide);
      check_close(times(s, CuMatrix_RowRange(x, row, kSide)), wanted, 100 * epsilon(t));
      CHECK_OK(CuMatrix_SetZeroAboveDiag(s));
      check_close(times(transposed(s), CuMatrix_RowRange(y, row, kSide)), wanted, 100 * epsilon(t));
    }
    CHECK_OK(CuMatrix_SetElement(systems, (int64_t)3 * kSide, 0, -1));
    CHECK_KEPT(b, CuMatrix_SolvePosDefBatched(b, systems), kCuErrorNotPosDef, "matrix 3 of");
    CHECK_ERROR(CuMatrix_SolvePosDefBatched(b, CuMatrix_ColRange(systems, 0, 7)), kCuErrorShape,
                "one below another");
  }
}

static void check_decompositions(int64_t rows, int64_t cols, int64_t rank, CuDtype t) {
  const int64_t k = rows < cols ? rows : cols;
  const double *wanted = spectrum(k, rank, 1e6), noise = 8 * (double)(rows + cols) * epsilon(t);
  const CuMatrix m = general_with(wanted, rows, cols, t), s = symmetric_with(wanted, k, t);
  const CuMatrix u = new_matrix(rows, k, t), vt = new_matrix(k, cols, t), p = new_matrix(k, k, t);
  const CuVector values = new_vector(k, t);
  CHECK_OK(CuMatrix_Svd(m, values, u, vt));
  check_close(product(u, vector_values(values), vt, kCuDouble), m, noise);
  check_close(times(transposed(u), u), unit(k), noise);
  check_close(times(vt, transposed(vt)), unit(k), noise);
  for (int64_t i = 0; i < k; i++) CHECK_NEAR(vector_values(values)[i], wanted[i], noise);

  CHECK_OK(CuSpMatrix_SymPosSemiDefEig(SP(s), values, p, 0.001));
  check_close(product(p, vector_values(values), transposed(p), kCuDouble), s, noise);
  check_close(times(transposed(p), p), unit(k), noise);
  CHECK(k == 0 || vector_values(values)[0] >= 0);

  const CuMatrix wide = rows <= cols ? m : transposed(m);
  CHECK_OK(CuMatrix_OrthogonalizeRows(wide));
  check_close(times(wide, transposed(wide)), unit(k), noise);
}

TEST(decompositions_survive_a_deficient_rank, kOnEachKernelSet) {
  static const int64_t kCases[][3] = {{0, 0, 0},   {0, 4, 0},   {1, 1, 1}, {1, 1, 0},
                                      {1, 7, 1},   {7, 1, 1},   {5, 5, 0}, {40, 23, 23},
                                      {23, 40, 9}, {33, 33, 32}};
  need_lapack();
  FOR_EACH_PRECISION(t) {
    for (int i = 0; i < COUNT(kCases); i++)
      check_decompositions(kCases[i][0], kCases[i][1], kCases[i][2], t);
  }
}

TEST(sorting_moves_the_vectors_with_their_values, kOnEachDevice) {
  const CuVector values = VECTOR(3, kCuFloat, 1, -3, 2);
  const CuMatrix u = MATRIX(1, 3, kCuFloat, 10, 30, 20), vt = MATRIX(3, 1, kCuFloat, 4, 6, 5);
  CHECK_OK(CuMatrix_SortSvd(values, u, vt, true));
  CHECK_VECTOR(values, 0, -3, 2, 1);
  CHECK_MATRIX(u, 0, 30, 20, 10);
  CHECK_MATRIX(vt, 0, 6, 5, 4);
  CHECK_OK(CuMatrix_SortSvd(values, kNone, vt, false));
  CHECK_VECTOR(values, 0, 2, 1, -3);
  CHECK_MATRIX(vt, 0, 5, 4, 6);
}

TEST(a_matrix_floor_raises_only_the_directions_below_it, kOnEachKernelSet) {
  need_lapack();
  const CuMatrix s = symmetric_with((double[]){5, 1, 0}, 3, kCuDouble);
  int64_t raised = 0;
  CHECK_OK(CuSpMatrix_ApplyFloorSp(SP(s), SP(symmetric_with((double[]){2, 1, 0.25}, 3, kCuDouble)),
                                   2, &raised));
  CHECK_EQUAL(raised, 2);
  check_close(s, symmetric_with((double[]){5, 2, 0.5}, 3, kCuDouble), 1e-13);
}

TEST(a_quadratic_problem_leaves_flat_directions_alone, kOnEachKernelSet) {
  need_lapack();
  const CuMatrix q = MATRIX(2, 2, kCuFloat, 2, 0, 0, 0), m = MATRIX(2, 2, kCuFloat, 0, 7, 1, 8);
  double gain = 0;
  CHECK_OK(CuSpMatrix_SolveQuadraticMatrixProblem(m, SP(q), MATRIX(2, 2, kCuFloat, 4, 0, 6, 0),
                                                  SP(MATRIX(2, 2, kCuFloat, 1, 0, 0, 3)), 1e4,
                                                  false, &gain));
  CHECK_MATRIX(m, 1e-6, 2, 7, 3, 8);
  CHECK_NEAR(gain, 4 + 3 * 4, 1e-5);
  const CuVector x = VECTOR(2, kCuFloat, 1, 2);
  CHECK_OK(CuSpMatrix_SolveQuadraticProblem(x, SP(new_matrix(2, 2, kCuFloat)),
                                            VECTOR(2, kCuFloat, 5, 5), 1e4, true, &gain));
  CHECK_VECTOR(x, 0, 1, 2);
  CHECK_EQUAL(gain, 0);
}

TEST(a_build_without_lapack_says_so, kOnHost) {
  const CuMatrix m = MATRIX(1, 1, kCuFloat, 4);
  const bool has_it = CuBuild_Lapack() != NULL;
  CHECK_ERROR(CuMatrix_Cholesky(m), has_it ? kCuOk : kCuErrorUnsupported, has_it ? "" : "LAPACK");
  CHECK_MATRIX(m, 0, has_it ? 2 : 4);
}

// ---- Leading eigenvalues, PCA, general eigenvalues and longer products ----

// The values alternate in sign, and fall in absolute value to 0 beyond the rank.
TEST(the_top_eigenvalues_are_ordered_by_absolute_value_exactly_or_by_lanczos, kOnEachKernelSet) {
  enum { kSide = 120, kWanted = 5 };
  need_lapack();
  for (int i = 0; i < 6; i++) {
    const CuDtype t = i % 2 ? kCuDouble : kCuFloat;
    const CuMatrix basis = cosines(kSide, kSide), p = new_matrix(kSide, kWanted, t);
    double *known = spectrum(kSide, i < 4 ? kSide : 7, 1e6);
    for (int k = 1; k < kSide; k += 2) known[k] *= -1;
    const CuMatrix s = product(transposed(basis), known, basis, t);
    const CuVector values = new_vector(kWanted, t);
    CHECK_OK(CuSpMatrix_TopEigs(SP(s), values, p, i < 2 ? kSide : 0));
    for (int k = 0; k < kWanted; k++)
      CHECK_NEAR(vector_values(values)[k], known[k], 200 * epsilon(t));
    check_close(times(s, p), product(p, known, unit(kWanted), t), 200 * epsilon(t));
    check_close(times(transposed(p), p), unit(kWanted), 200 * epsilon(t));
  }
}

TEST(pca_keeps_the_principal_components_of_many_points_or_few, kOnEachKernelSet) {
  need_lapack();
  for (int i = 0; i < 4; i++) {
    const CuDtype t = i % 2 ? kCuDouble : kCuFloat;
    const int64_t points = i < 2 ? 40 : 9;
    const CuMatrix left = transposed(cosines(6, points)), right = cosines(6, 20);
    const CuMatrix u = new_matrix(3, 20, t), a = new_matrix(points, 3, t);
    CHECK_OK(CuMatrix_ComputePca(product(left, spectrum(6, 6, 10), right, t), u, a));
    check_close(times(a, u),
                product(CuMatrix_ColRange(left, 0, 3), spectrum(6, 6, 10),
                        CuMatrix_RowRange(right, 0, 3), t),
                200 * epsilon(t));
    check_close(times(u, transposed(u)), unit(3), 200 * epsilon(t));
  }
}

TEST(a_general_matrix_has_eigenvalues_and_powers, kOnHost) {
  need_lapack();
  FOR_EACH_PRECISION(t) {
    const CuMatrix m = random_matrix(12, 12, t), p = new_matrix(12, 12, t),
                   d = new_matrix(12, 12, t);
    const CuVector real = new_vector(12, t), imaginary = new_vector(12, t);
    bool is_real = true;
    CHECK_OK(CuMatrix_AddToDiag(m, 8) || CuMatrix_Eig(m, p, real, imaginary) ||
             CuMatrix_CreateEigenvalueMatrix(d, real, imaginary));
    CHECK(CuVector_IsZero(imaginary, 0, &is_real) == kCuOk && !is_real &&
          fabs(matrix_sum(times(transposed(p), p))) > 0.1);
    check_close(times(m, p), times(p, d), 500 * epsilon(t));
    const CuMatrix root = copy_of(m);
    CHECK_OK(CuMatrix_Power(root, -0.5));
    check_close(times(times(root, root), m), unit(12), 500 * epsilon(t));
    CHECK_ERROR(CuMatrix_Power(MATRIX(2, 2, t, 1, 0, 0, -1), 0.5), kCuErrorRange, "negative");
    CHECK_ERROR(CuMatrix_Power(MATRIX(2, 2, t, 1, 1, 0, 1), 0.5), kCuErrorSingular, "eigenvectors");
    CHECK_ERROR(CuMatrix_Power(MATRIX(2, 2, t, 1, 2, 2, 4), -1), kCuErrorSingular, "singular");
    CHECK_ERROR(
        CuMatrix_CreateEigenvalueMatrix(new_matrix(1, 1, t), VECTOR(1, t, 1), VECTOR(1, t, 1)),
        kCuErrorArgument, "conjugate");
  }
}

TEST(a_gpu_refuses_general_eigenvalues, kOnGpu) {
  CHECK_ERROR(CuMatrix_Power(unit(2), 2), kCuErrorUnsupported, "copy m to the host");
}

// Each dimension is the largest in turn, with every combination of transpositions.
TEST(traces_of_three_and_four_matrices_match, kOnEachDevice) {
  for (int i = 0; i < 2 * 4 * 16; i++) {
    const int count = 3 + i % 2, longest = i / 2 % 4;
    CuMatrix m[4], whole = unit(longest == 0 ? 9 : 2);
    CuTranspose t[4];
    for (int k = 0; k < count; k++) {
      const int next = (k + 1) % count;
      const CuMatrix factor = random_matrix(whole.cols, next == longest ? 9 : 2 + next, kCuDouble);
      t[k] = i / 8 >> k & 1;
      m[k] = t[k] ? transposed(factor) : factor;
      whole = times(whole, factor);
    }
    double trace = NAN;
    CHECK_OK(count == 3 ? CuMatrix_TraceMatMatMat(m[0], t[0], m[1], t[1], m[2], t[2], &trace)
                        : CuMatrix_TraceMatMatMatMat(m[0], t[0], m[1], t[1], m[2], t[2], m[3], t[3],
                                                     &trace));
    CHECK_NEAR(trace, vector_sum(CuMatrix_Diag(whole)), 1e-12);
    fixtures_end();
  }
}

static CuMatrix definite(int64_t n, CuDtype t) {
  const CuMatrix x = random_matrix(n, 3 * n, t);
  return product(x, NULL, transposed(x), t);
}

// At the maximum p1 m q1 + p2 m q2 = g, and from 0 the gain is trace(m' g) / 2.
TEST(the_double_quadratic_problem_is_solved, kOnEachKernelSet) {
  need_lapack();
  FOR_EACH_PRECISION(t) {
    const CuMatrix p1 = definite(4, t), p2 = definite(4, t), q1 = definite(6, t),
                   q2 = definite(6, t), g = random_matrix(4, 6, t);
    for (int from_zero = 0; from_zero < 2; from_zero++) {
      const CuMatrix m = from_zero ? new_matrix(4, 6, t) : random_matrix(4, 6, t);
      double gain = NAN;
      CHECK_OK(CuSpMatrix_SolveDoubleQuadraticMatrixProblem(m, g, SP(p1), SP(p2), SP(q1), SP(q2),
                                                            1e4, true, &gain));
      const CuMatrix slope = times(times(p1, m), q1);
      CHECK_OK(CuMatrix_AddMat(slope, 1, times(times(p2, m), q2), kCuNoTrans));
      check_close(slope, g, t == kCuFloat ? 1e-5 : 1e-10);
      if (from_zero) CHECK_NEAR(gain, vector_sum(CuMatrix_Diag(times(transposed(m), g))) / 2, 1e-6);
    }
  }
}
