// Tests the products that are composed of GEMM and the diagonal product, against plain loops on the
// host.
#include "tests/harness.h"

// An operand inside a parent whose other elements are guards. `at` holds its values after any
// transposition.
typedef struct {
  CuMatrix parent, m;
  int64_t rows, cols;
  long double *at;
} test_matrix;

static const double kGuard = 99;

static test_matrix sized(int64_t rows, int64_t cols) {
  return (test_matrix){
      .rows = rows, .cols = cols, .at = new_memory((size_t)(rows * cols) * sizeof(long double))};
}

static test_matrix new_test_matrix(int64_t rows, int64_t cols, CuTranspose t, CuDtype type,
                                   bool poisoned) {
  test_matrix f = sized(rows, cols);
  double *values = new_memory((size_t)(rows * cols) * sizeof *values);
  for (int64_t i = 0; i < rows * cols; i++)
    f.at[i] = values[i] = poisoned ? NAN : (float)random_between(-1, 1);
  f.parent = new_matrix((t ? cols : rows) + 2, (t ? rows : cols) + 2, type);
  f.m = CuMatrix_Range(f.parent, 1, f.parent.rows - 2, 1, f.parent.cols - 2);
  CHECK_OK(CuMatrix_Set(f.parent, kGuard));
  CHECK_OK(
      CuMatrix_CopyFromMat(f.m, CuMatrix_Wrap(values, rows, cols, cols, kCuDouble, kCuHost), t));
  return f;
}

// Returns the operand as a vector: a column of its parent, or a row if it was stored transposed.
static CuVector as_vector(test_matrix f) {
  return f.m.cols == 1 && f.m.rows == f.rows * f.cols ? CuMatrix_Col(f.m, 0) : CuMatrix_Row(f.m, 0);
}

static test_matrix transposed(test_matrix f) {
  test_matrix t = sized(f.cols, f.rows);
  for (int64_t i = 0; i < f.rows * f.cols; i++) t.at[i % f.cols * f.rows + i / f.cols] = f.at[i];
  return t;
}

static test_matrix times(test_matrix a, test_matrix b) {
  test_matrix c = sized(a.rows, b.cols);
  for (int64_t i = 0; i < c.rows * c.cols; i++) {
    for (int64_t k = 0; k < a.cols; k++)
      c.at[i] += a.at[i / c.cols * a.cols + k] * b.at[k * b.cols + i % c.cols];
  }
  return c;
}

static test_matrix diagonal_of(test_matrix f) {
  test_matrix d = sized(f.rows, 1);
  for (int64_t i = 0; i < f.rows; i++) d.at[i] = f.at[i * f.cols + i];
  return d;
}

typedef struct {
  int64_t m, n, k;
  CuDtype type;
  CuTranspose t[3];
  double alpha, beta;
} setting;

// The tolerance grows with the length of the longest sum. No term is larger than 1.
static double tolerance(const setting *s) {
  return (s->type == kCuFloat ? 0x1p-23 : 0x1p-52) *
         (double)(32 + s->k * (1 + s->m + s->n) + 8 * s->m) / 8;
}

static void check_update(const setting *s, test_matrix out, test_matrix product, double beta,
                         bool lower_only) {
  const double *got = matrix_values(out.m);
  for (int64_t i = 0; i < out.rows * out.cols; i++) {
    if (lower_only && i % out.cols > i / out.cols) continue;
    CHECK_NEAR(got[i], (double)(s->alpha * product.at[i] + (beta == 0 ? 0 : beta * out.at[i])),
               tolerance(s));
  }
  CHECK_OK(CuMatrix_Set(out.m, kGuard));
  CHECK_EQUAL(matrix_sum(out.parent), kGuard * (double)(out.parent.rows * out.parent.cols));
}

static test_matrix input(const setting *s, int64_t rows, int64_t cols, int which) {
  return new_test_matrix(rows, cols, s->t[which], s->type, false);
}
static test_matrix output(const setting *s, int64_t rows, int64_t cols, CuTranspose t) {
  return new_test_matrix(rows, cols, t, s->type, s->beta == 0);
}

static void check_vector_products(const setting *s) {
  const test_matrix a = input(s, s->m, s->k, 0), x = input(s, s->k, 1, 1), y = input(s, s->m, 1, 2);
  test_matrix v = output(s, s->m, 1, s->t[2]);
  CHECK_OK(CuVector_AddMatVec(as_vector(v), s->alpha, a.m, s->t[0], as_vector(x), s->beta));
  check_update(s, v, times(a, x), s->beta, false);

  v = output(s, s->m, 1, s->t[1]);
  CHECK_OK(CuVector_AddDiagMat2(as_vector(v), s->alpha, a.m, s->t[0], s->beta));
  check_update(s, v, diagonal_of(times(a, transposed(a))), s->beta, false);

  const test_matrix m = new_test_matrix(s->m, s->k, kCuNoTrans, s->type, false);
  double result = NAN;
  CHECK_OK(CuVector_VecMatVec(as_vector(y), m.m, as_vector(x), &result));
  CHECK_NEAR(result, (double)times(transposed(y), times(m, x)).at[0], tolerance(s));
  CHECK_OK(CuMatrix_AddVecVec(m.m, s->alpha, as_vector(y), as_vector(x)));
  check_update(s, m, times(y, transposed(x)), 1, false);
}

static void check_matrix_products(const setting *s) {
  const test_matrix a = input(s, s->m, s->k, 0), b = input(s, s->k, s->n, 1),
                    c = input(s, s->n, s->m, 2);
  test_matrix m = output(s, s->m, s->m, kCuNoTrans);
  CHECK_OK(CuMatrix_SymAddMat2(m.m, s->alpha, a.m, s->t[0], s->beta));
  check_update(s, m, times(a, transposed(a)), s->beta, true);

  m = output(s, s->m, s->m, kCuNoTrans);
  CHECK_OK(CuMatrix_AddMatMatMat(m.m, s->alpha, a.m, s->t[0], b.m, s->t[1], c.m, s->t[2], s->beta));
  check_update(s, m, times(times(a, b), c), s->beta, false);

  const test_matrix plain = new_test_matrix(s->m, s->n, kCuNoTrans, s->type, false),
                    diagonal = diagonal_of(times(plain, c));
  long double sum = 0;
  for (int64_t i = 0; i < s->m; i++) sum += diagonal.at[i];
  double trace = NAN;
  CHECK_OK(CuMatrix_TraceMatMat(plain.m, c.m, s->t[2], &trace));
  CHECK_NEAR(trace, (double)sum, tolerance(s));
}

TEST(derived_products_match, kOnEachInstructionSet) {
  static const int64_t kShapes[][3] = {{1, 1, 1},  {3, 4, 5}, {40, 7, 35}, {37, 45, 2}, {5, 1, 70},
                                       {34, 3, 1}, {0, 2, 3}, {3, 2, 0},   {3, 0, 2}};
  for (int i = 0; i < 16 * COUNT(kShapes); i++) {
    const int64_t *size = kShapes[i / 16];
    const setting s = {size[0],
                       size[1],
                       size[2],
                       i % 2,
                       {i / 2 % 2, i / 4 % 2, i / 8 % 2},
                       -0.75,
                       0.5 * (double)random_below(3)};
    check_vector_products(&s);
    check_matrix_products(&s);
    fixtures_end();
  }
}

TEST(bad_derived_products_are_refused, kOnEachDevice) {
  const CuMatrix m = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4), other = new_matrix(2, 2, kCuFloat),
                 wide = new_matrix(2, 3, kCuFloat);
  const CuVector v = VECTOR(2, kCuFloat, 5, 6);
  double result = 0;
  CHECK_ERROR(CuVector_AddMatVec(v, 1, m, kCuNoTrans, v, 0), kCuErrorOverlap, "v overlaps x");
  CHECK_ERROR(CuVector_AddMatVec(CuMatrix_Col(m, 0), 1, wide, kCuNoTrans, v, 0), kCuErrorShape,
              "x: 2 float");
  CHECK_ERROR(
      CuVector_AddMatVec(v, 1, new_matrix(2, 2, kCuHalf), kCuNoTrans, new_vector(2, kCuHalf), 0),
      kCuErrorType, "float or double");
  CHECK_ERROR(CuMatrix_AddVecVec(m, 1, v, CuMatrix_Col(m, 1)), kCuErrorOverlap, "m overlaps y");
  CHECK_ERROR(CuMatrix_SymAddMat2(m, 1, wide, kCuTrans, 0), kCuErrorShape, "3x3 product");
  CHECK_ERROR(CuMatrix_AddMatMatMat(m, 1, other, kCuNoTrans, m, kCuNoTrans, other, kCuNoTrans, 0),
              kCuErrorOverlap, "an input");
  CHECK_ERROR(
      CuMatrix_AddMatMatMat(m, 1, other, kCuNoTrans, wide, kCuNoTrans, other, kCuNoTrans, 0),
      kCuErrorShape, "b and c");
  CHECK_ERROR(CuMatrix_TraceMatMat(m, wide, kCuNoTrans, &result), kCuErrorShape, "not square");
  CHECK(isnan(result));
  CHECK_ERROR(CuVector_VecMatVec(v, wide, v, &result), kCuErrorShape, "a and y");
  CHECK_ERROR(CuVector_VecMatVec(v, m, v, NULL), kCuErrorArgument, "result");
  CHECK_MATRIX(m, 0, 1, 2, 3, 4);
  CHECK_VECTOR(v, 0, 5, 6);
}
