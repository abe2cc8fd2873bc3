// Tests calls whose operands have different types, and int32 as data. Each runs eagerly, deferred
// or as an optimised graph.
#include "tests/ops/guarded.h"

static const CuDtype kFloating[] = {kCuFloat, kCuDouble, kCuHalf, kCuBFloat16};

static double rounding_of(CuDtype t) {
  return t == kCuDouble ? 1e-15 : t == kCuFloat ? 3e-7 : t == kCuHalf ? 0x1p-11 : 0x1p-8;
}

typedef enum { kEagerly, kDeferred, kRecorded, kWays } way;

static way begin_calls(void) {
  const way w = (way)random_below(kWays);
  if (w != kEagerly) CHECK_OK(w == kDeferred ? CuDefer_Begin() : CuGraph_Begin());
  return w;
}

static void end_calls(way w) {
  CuGraph graph = {0};
  if (w == kDeferred) CHECK_OK(CuDefer_End());
  if (w != kRecorded) return;
  CHECK_OK(CuGraph_End(&graph) || CuGraph_Optimize(graph) || CuGraph_Replay(graph) ||
           CuGraph_Free(&graph));
}

static void check_result(const char *call, guarded got, CuDtype from, CuMatrix wanted,
                         double allowed) {
  const double error = error_of(got, wanted);
  if (!(error <= allowed)) {
    FAIL("%s from %s to %s, %dx%d: error %g", call, CuDtype_Name(from), CuDtype_Name(got.m.dtype),
         (int)wanted.rows, (int)wanted.cols, error);
  }
}

// ---- Gathers and scatters ----

typedef enum { kCopyRows, kCopyToRows, kCopyCols, kAddRows, kAddToRows, kAddCols, kMulRows } move;
static const char *const kMoves[] = {"CopyRows",  "CopyToRows", "CopyCols", "AddRows",
                                     "AddToRows", "AddCols",    "MulRows"};

static CuStatus call_move(move m, CuMatrix dst, CuMatrix src, CuVector indexes) {
  switch (m) {
    case kCopyRows: return CuMatrix_CopyRows(dst, src, indexes);
    case kCopyToRows: return CuMatrix_CopyToRows(dst, src, indexes);
    case kCopyCols: return CuMatrix_CopyCols(dst, src, indexes);
    case kAddRows: return CuMatrix_AddRows(dst, 0.5, src, indexes);
    case kAddToRows: return CuMatrix_AddToRows(dst, 0.5, src, indexes);
    case kAddCols: return CuMatrix_AddCols(dst, src, indexes);
    default: return CuMatrix_MulRows(dst, src, indexes);
  }
}

// dst and src have the same shape, and a row for each index.
static CuMatrix moved_exactly(move m, CuMatrix dst, CuMatrix src, const double *indexes) {
  const CuMatrix to = in_doubles(dst), from = in_doubles(src);
  const bool scatters = m == kCopyToRows || m == kAddToRows,
             by_columns = m == kCopyCols || m == kAddCols;
  for (int64_t i = 0; i < to.rows; i++) {
    const int64_t picked = (int64_t)indexes[i];
    if (picked < 0 && m != kCopyRows && m != kCopyCols) continue;
    for (int64_t j = 0; j < to.cols; j++) {
      double *y = by_columns ? row_in(to, j) + i : row_in(to, scatters ? picked : i) + j;
      const double x = picked < 0   ? 0
                       : by_columns ? row_in(from, j)[picked]
                                    : row_in(from, scatters ? i : picked)[j];
      *y = m < kAddRows ? x : m == kMulRows ? *y * x : *y + (by_columns ? x : 0.5 * x);
    }
  }
  return to;
}

// The indexes repeat, and some are -1.
static double *random_indexes(int64_t n) {
  double *indexes = new_memory((size_t)n * sizeof *indexes);
  for (int64_t i = 0; i < n; i++) indexes[i] = (double)(random_below(n + 1) - 1);
  return indexes;
}

static CuVector index_vector(const double *indexes, int64_t n) {
  return CuMatrix_Row(matrix_from(1, n, kCuInt32, indexes), 0);
}

// A GPU has another gather for up to 64 rows.
static const int64_t kSides[] = {3, 40, 64, 67};

static void check_move(move m, guarded dst, CuMatrix src) {
  const double *indexes = random_indexes(src.rows);
  const CuMatrix wanted = moved_exactly(m, dst.m, src, indexes);
  const CuVector list = index_vector(indexes, src.rows);
  const way w = begin_calls();
  CHECK_OK(call_move(m, dst.m, src, list));
  end_calls(w);
  check_result(kMoves[m], dst, src.dtype, wanted, rounding_of(dst.m.dtype));
  fixtures_end();
}

TEST(moves_convert_between_floating_types, kOnEachInstructionSet) {
  for (int i = 0; i < COUNT(kMoves) * 16 * 2; i++) {
    const move m = (move)(i / 32);
    const int64_t n = kSides[i / 16 % 2 != 0 ? 3 : random_below(3)];
    const CuDtype to = kFloating[i % 4], from = kFloating[i / 4 % 4];
    const guarded dst = new_guarded(n, n, to, m == kCopyRows ? NAN : 10, random_below(2));
    check_move(m, dst, new_guarded(n, n, from, 10, random_below(2)).m);
  }
}

// A GPU sorts the indexes of more than 512 rows.
TEST(long_scatters_convert_too, kOnEachDevice) {
  for (int i = 0; i < 2 * 16 * 2; i++) {
    const move m = i / 32 ? kAddToRows : kCopyToRows;
    const int64_t n = 512 + i / 16 % 2;
    const CuDtype to = kFloating[i % 4], from = kFloating[i / 4 % 4];
    check_move(m, new_guarded(n, 9, to, 10, random_below(2)),
               new_guarded(n, 9, from, 10, random_below(2)).m);
  }
}

// As floats, these bits would be signalling NaNs, subnormals and -0.
static CuMatrix awkward_integers(int64_t n) {
  static const double kStarts[] = {0x7F800001, -0x7FFFFF, 0, INT32_MIN};
  double *values = new_memory((size_t)(n * n) * sizeof *values);
  for (int64_t i = 0; i < n * n; i++)
    values[i] = kStarts[random_below(4)] + (double)random_below(9);
  return matrix_from(n, n, kCuInt32, values);
}

TEST(moves_keep_every_bit_of_int32, kOnEachInstructionSet) {
  for (int i = 0; i < kAddRows * COUNT(kSides); i++) {
    const move m = (move)(i % kAddRows);
    const int64_t n = kSides[i / kAddRows];
    const CuMatrix dst = awkward_integers(n), src = awkward_integers(n);
    const double *indexes = random_indexes(n),
                 *wanted = matrix_values(moved_exactly(m, dst, src, indexes));
    const CuVector list = index_vector(indexes, n);
    const way w = begin_calls();
    CHECK_OK(call_move(m, dst, src, list));
    end_calls(w);
    CHECK(memcmp(matrix_values(dst), wanted, (size_t)(n * n) * sizeof *wanted) == 0);
    CHECK_ERROR(call_move(m + kAddRows, dst, src, list), kCuErrorType, "int32");
    CHECK_ERROR(call_move(m, new_matrix(n, n, kCuFloat), src, list), kCuErrorType, "int32");
  }
}

TEST(splices_and_look_ups_convert, kOnEachDevice) {
  static const CuDtype kPairs[][2] = {
      {kCuFloat, kCuHalf}, {kCuBFloat16, kCuDouble}, {kCuInt32, kCuInt32}};
  for (int i = 0; i < COUNT(kPairs); i++) {
    const CuMatrix src = MATRIX(3, 2, kPairs[i][1], 1, 2, 3, 4, 5, 6),
                   dst = new_matrix(3, 4, kPairs[i][0]), left = CuMatrix_ColRange(dst, 0, 2);
    CHECK_OK(CuMatrix_Splice(dst, src, VECTOR(2, kCuInt32, -1, 1)));
    CHECK_MATRIX(dst, 0, 1, 2, 3, 4, 1, 2, 5, 6, 3, 4, 5, 6);
    CHECK_OK(CuMatrix_CopyRangeFromMatClamped(left, src, 1, 4, 0, 2));
    CHECK_MATRIX(left, 0, 3, 4, 5, 6, 5, 6);
    const CuVector v = CuMatrix_Col(dst, 3);
    CHECK_OK(CuMatrix_Lookup(v, src, MATRIX(3, 2, kCuInt32, 2, 1, 0, 0, 1, 1)));
    CHECK_VECTOR(v, 0, 6, 1, 4);
    CHECK_OK(CuVector_CopyElements(v, src, kCuNoTrans, VECTOR(3, kCuInt32, 1, 0, 0)));
    CHECK_VECTOR(v, 0, 2, 3, 5);
  }
}

// ---- Products and norms ----

// The second product adds to the first, so a graph fuses products whose inputs differ in type.
TEST(products_by_weights_give_float_from_16bit_input, kOnEachProductKernel) {
  static const double kErrors[] = {1e-6, 5e-4, 4e-3, 2e-2};
  for (int i = 0; i < 16; i++) {
    const CuWeightFormat format = (CuWeightFormat)(i % 4);
    const int64_t rows = i < 8 ? 1 + random_below(5) : 70;
    const CuMatrix x = new_guarded(rows, 90, kFloating[2 + i / 4 % 2], 1, random_below(2)).m,
                   other = normal_matrix(rows, 90), m = normal_matrix(37, 90),
                   bias = normal_matrix(1, 37);
    const guarded y = new_guarded(rows, 37, kCuFloat, NAN, random_below(2));
    CuWeights weights;
    CHECK_OK(CuWeights_Init(&weights, m, format) || CuWeights_CopyToMat(m, weights));
    const CuMatrix wanted = in_doubles(exact_product(x, m));
    CHECK_OK(CuMatrix_AddMat(wanted, 1, in_doubles(exact_product(other, m)), kCuNoTrans) ||
             CuMatrix_AddVecToRows(wanted, 1, CuMatrix_Row(in_doubles(bias), 0), 1));
    const way w = begin_calls();
    CHECK_OK(CuMatrix_AddMatWeights(y.m, 1, x, weights, 0) ||
             CuMatrix_AddMatWeights(y.m, 1, other, weights, 1) ||
             CuMatrix_AddVecToRows(y.m, 1, CuMatrix_Row(bias, 0), 1));
    end_calls(w);
    CHECK_ERROR(CuMatrix_AddMatWeights(new_matrix(rows, 37, x.dtype), 1, other, weights, 0),
                kCuErrorType, "");
    CHECK_OK(CuWeights_Free(&weights));
    check_result("AddMatWeights", y, x.dtype, wanted, kErrors[format]);
  }
}

TEST(convolutions_give_float_from_16bit_input, kOnEachInstructionSet) {
  for (int64_t groups = 1; groups <= 24; groups *= 24) {
    const CuConv1dOptions o = {1, 1, 1, 1, .groups = groups};
    const CuMatrix x = new_guarded(30, 24, kCuBFloat16, 1, false).m,
                   m = normal_matrix(24, 3 * x.cols / groups);
    const guarded y = new_guarded(30, 24, kCuFloat, NAN, false);
    const CuMatrix wanted = in_doubles(y.m), exact_x = in_doubles(x), exact_m = in_doubles(m);
    for (int64_t r = 0; r < x.rows; r++)
      reference_convolution(row_in(wanted, r), r, exact_x, exact_m, &o);
    CuWeights weights;
    CHECK_OK(CuWeights_Init(&weights, m, kCuWeightsFloat) ||
             CuMatrix_AddConv1d(y.m, 1, x, weights, 0, &o) || CuWeights_Free(&weights));
    check_result("AddConv1d", y, x.dtype, wanted, 1e-6);
  }
}

TEST(norms_convert_between_float_and_16bit, kOnEachInstructionSet) {
  for (int i = 0; i < 8; i++) {
    const CuDtype small = kFloating[2 + i % 2], to = i / 2 % 2 ? small : kCuFloat,
                  from = i / 2 % 2 ? kCuFloat : small;
    const CuMatrix x = new_guarded(5, 77, from, 30, random_below(2)).m,
                   scale = new_guarded(1, 77, i < 4 ? small : kCuFloat, 1, true).m;
    const guarded y = new_guarded(5, 77, to, NAN, random_below(2));
    const CuMatrix wanted = in_doubles(x);
    CHECK_OK(CuMatrix_RmsNormPerRow(wanted, wanted, CuMatrix_Row(in_doubles(scale), 0), 1e-5));
    const way w = begin_calls();
    CHECK_OK(CuMatrix_RmsNormPerRow(y.m, x, CuMatrix_Row(scale, 0), 1e-5));
    end_calls(w);
    check_result("RmsNormPerRow", y, from, wanted, rounding_of(to));
  }
}

// ---- Matrices take the types that vectors take ----

TEST(an_integer_is_added_to_an_int32_matrix, kOnEachDevice) {
  const CuMatrix m = MATRIX(2, 6, kCuInt32, 1, 2, 3, 4, 5, 6, INT32_MAX, 8, 9, 10, 11, 12);
  const way w = begin_calls();
  CHECK_OK(CuMatrix_Add(CuMatrix_ColRange(m, 0, 5), 1) || CuMatrix_AddToDiag(m, -20));
  end_calls(w);
  CHECK_ERROR(CuMatrix_Add(m, 0.5), kCuErrorArgument, "int32");
  CHECK_MATRIX(m, 0, -18, 3, 4, 5, 6, 6, INT32_MIN, -11, 10, 11, 12, 12);
}

TEST(matrix_arithmetic_takes_either_precision, kOnEachDevice) {
  static const CuDtype kPairs[][2] = {
      {kCuFloat, kCuDouble}, {kCuDouble, kCuFloat}, {kCuHalf, kCuFloat}};
  for (int i = 0; i < COUNT(kPairs); i++) {
    const CuMatrix m = MATRIX(2, 2, kPairs[i][0], 1, 2, 3, 4),
                   a = MATRIX(2, 2, kPairs[i][1], 2, 4, 8, 16),
                   b = MATRIX(2, 2, kPairs[i][1], 1, 2, 4, 8);
    const way w = begin_calls();
    CHECK_OK(CuMatrix_AddMat(m, 1, a, kCuNoTrans) || CuMatrix_AddMat(m, 0.5, a, kCuTrans) ||
             CuMatrix_MulElements(m, a) || CuMatrix_DivElements(m, b));
    end_calls(w);
    CHECK_MATRIX(m, 0, 8, 20, 26, 56);
  }
}
