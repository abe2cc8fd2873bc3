// Tests the construction of sparse matrices, and sparse products at extreme shapes. The case table
// covers the ordinary operations.
#include "tests/harness.h"

static CuMatrix dense(CuSparseMatrix z) {
  const CuMatrix m = new_matrix(z.rows, z.cols, kCuDouble);
  CHECK_OK(CuMatrix_Set(m, NAN));
  CHECK_OK(CuSparseMatrix_CopyToMat(m, z, kCuNoTrans));
  return m;
}

#define CHECK_SPARSE(z, entries, ...)       \
  do {                                      \
    const CuMatrix expanded = dense(z);     \
    CHECK_EQUAL((z).values.dim, entries);   \
    CHECK_MATRIX(expanded, 0, __VA_ARGS__); \
  } while (0)

TEST(pairs_are_sorted_and_repeats_added, kOnEachDevice) {
  CuSparseMatrix z = {0};
  CHECK_OK(CuSparseMatrix_CopyFromPairs(&z, 3, 2, MATRIX(4, 2, kCuInt32, 2, 1, 0, 1, 2, 0, 0, 1),
                                        VECTOR(4, kCuDouble, 1, 2, 3, 4)));
  CHECK(z.values.dtype == kCuFloat && z.values.device == CuDevice_Selected());
  CHECK_SPARSE(z, 3, 0, 6, 0, 0, 3, 1);
  CHECK_VECTOR(z.row_starts, 0, 0, 1, 1, 3);
  CHECK_VECTOR(z.columns, 0, 1, 0, 1);
  CHECK_ERROR(CuVector_SetZero(z.columns), kCuErrorReadOnly, "");
  CHECK_OK(CuVector_Scale(z.values, 2));
  CHECK_OK(CuSparseMatrix_CopyFromSmat(&z, z, kCuTrans));
  CHECK_SPARSE(z, 3, 0, 0, 6, 12, 0, 2);
  CHECK_OK(CuSparseMatrix_SelectRows(&z, VECTOR(3, kCuInt32, 1, 1, 0), z));
  CHECK_SPARSE(z, 5, 12, 0, 2, 12, 0, 2, 0, 0, 6);
  CHECK_OK(CuSparseMatrix_Free(&z));
}

TEST(rows_and_selectors_make_sparse_matrices, kOnEachDevice) {
  CuSparseMatrix z;
  CHECK_OK(CuSparseMatrix_Init(&z, 1, 2, kCuDouble));
  CHECK_SPARSE(z, 0, 0, 0);
  CHECK_OK(CuSparseMatrix_CopyFromCsr(&z, 3, VECTOR(3, kCuInt32, 0, 2, 2),
                                      VECTOR(2, kCuInt32, 2, 0), VECTOR(2, kCuFloat, 5, 7)));
  CHECK_SPARSE(z, 2, 7, 0, 5, 0, 0, 0);
  const CuVector indexes = VECTOR(2, kCuInt32, 2, 0);
  CHECK_OK(CuSparseMatrix_CopyFromIndexes(&z, indexes, (CuVector){0}, 3, kCuNoTrans));
  CHECK_SPARSE(z, 2, 0, 0, 1, 1, 0, 0);
  CHECK_OK(CuSparseMatrix_CopyFromIndexes(&z, indexes, VECTOR(2, kCuFloat, 4, 8), 3, kCuTrans));
  CHECK_SPARSE(z, 2, 0, 8, 0, 0, 4, 0);
  CHECK(z.values.dtype == kCuDouble);
  CHECK_OK(CuSparseMatrix_Free(&z));
}

TEST(bad_indexes_are_refused_and_the_old_matrix_kept, kOnEachDevice) {
  CuSparseMatrix z = {0};
  const CuVector one = VECTOR(1, kCuFloat, 1), zero = VECTOR(1, kCuInt32, 0);
  CHECK_OK(CuSparseMatrix_CopyFromMat(&z, MATRIX(1, 2, kCuFloat, 0, 9)));
  CHECK_ERROR(CuSparseMatrix_CopyFromPairs(&z, 2, 2, MATRIX(1, 2, kCuInt32, 2, 0), one),
              kCuErrorRange, "");
  CHECK_ERROR(CuSparseMatrix_CopyFromPairs(&z, 2, 2, MATRIX(1, 2, kCuInt32, 0, -1), one),
              kCuErrorRange, "");
  CHECK_ERROR(CuSparseMatrix_CopyFromIndexes(&z, VECTOR(1, kCuInt32, 3), one, 3, kCuNoTrans),
              kCuErrorRange, "");
  CHECK_ERROR(CuSparseMatrix_SelectRows(&z, VECTOR(1, kCuInt32, -1), z), kCuErrorRange, "");
  CHECK(CuSparseMatrix_CopyFromCsr(&z, 2, VECTOR(3, kCuInt32, 0, 2, 1), zero, one) != kCuOk);
  CHECK(CuSparseMatrix_CopyFromCsr(&z, 2, VECTOR(2, kCuInt32, 0, 0), zero, one) != kCuOk);
  CHECK_ERROR(
      CuSparseMatrix_CopyFromPairs(&z, INT64_C(1) << 31, 2, MATRIX(1, 2, kCuInt32, 0, 0), one),
      kCuErrorShape, "2^31");
  CHECK_SPARSE(z, 1, 0, 9);
  const CuSparseMatrix copy = z;
  CHECK_OK(CuSparseMatrix_Free(&z));
  CHECK_ERROR(CuMatrix_AddSmat(new_matrix(1, 2, kCuFloat), 1, copy, kCuNoTrans), kCuErrorLifetime,
              "");
}

TEST(random_entries_have_the_right_density_and_spread, kOnEachDevice) {
  CuSparseMatrix z;
  double norm = 0;
  CHECK_OK(CuSparseMatrix_Init(&z, 300, 400, kCuFloat));
  CHECK_OK(CuSparseMatrix_SetRandn(&z, 0.9));
  CHECK_NEAR((double)z.values.dim, 12000, 5 * sqrt(12000));
  CHECK_OK(CuSparseMatrix_FrobeniusNorm(z, &norm));
  CHECK_NEAR(norm * norm / (double)z.values.dim, 1, 0.07);
  CHECK_ERROR(CuSparseMatrix_SetRandn(&z, 1.5), kCuErrorArgument, "zero_prob");
  CHECK_OK(CuSparseMatrix_Free(&z));
}

// Wider than a GPU's grid, and than any tile.
TEST(a_sparse_product_takes_a_very_wide_matrix, kOnEachDevice) {
  enum { kWidth = 2100001 };
  CuSparseMatrix z = {0};
  const CuMatrix b = new_matrix(2, kWidth, kCuFloat), m = new_matrix(1, kWidth, kCuFloat);
  CHECK_OK(CuSparseMatrix_CopyFromMat(&z, MATRIX(1, 2, kCuFloat, 2, 3)));
  CHECK_OK(CuMatrix_Set(b, 1) | CuMatrix_Set(m, NAN));
  CHECK_OK(CuMatrix_AddSmatMat(m, 1, z, kCuNoTrans, b, 0));
  CHECK_OK(CuSparseMatrix_Free(&z));
  CHECK_EQUAL(matrix_sum(m), 5.0 * kWidth);
}

// Long rows take a different path on a GPU. Integers keep the sums exact.
TEST(a_sparse_product_takes_long_rows_in_a_graph_too, kOnEachDevice) {
  enum { kLength = 5000 };
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    CuSparseMatrix z;
    CuGraph graph;
    const CuMatrix full = new_matrix(3, kLength, t), b = new_matrix(kLength, 2, t),
                   m = new_matrix(3, 2, t);
    CHECK_OK(CuVector_Set(CuMatrix_Row(full, 0), 1) | CuVector_Set(CuMatrix_Row(full, 2), 2));
    CHECK_OK(CuMatrix_Set(b, 1) | CuMatrix_SetElement(b, 7, 1, 2) | CuMatrix_Set(m, NAN));
    CHECK_OK(CuSparseMatrix_Init(&z, 0, 0, t));
    CHECK_OK(CuSparseMatrix_CopyFromMat(&z, full));
    CHECK_OK(CuMatrix_AddSmatMat(m, 1, z, kCuNoTrans, b, 0));
    CHECK_MATRIX(m, 0, 5000, 5001, 0, 0, 10000, 10002);
    CHECK_OK(CuGraph_Begin());
    CHECK_OK(CuMatrix_AddSmatMat(m, -1, z, kCuNoTrans, b, 3));
    CHECK_OK(CuGraph_End(&graph));
    CHECK_OK(CuGraph_Replay(graph));
    CHECK_MATRIX(m, 0, 10000, 10002, 0, 0, 20000, 20004);
    CHECK_OK(CuGraph_Free(&graph) | CuSparseMatrix_Free(&z));
  }
}

// Row r has r^3 entries of 1, so rows start and end anywhere in a GPU's chunks, and span many.
TEST(a_sparse_product_takes_rows_of_very_different_lengths, kOnEachDevice) {
  enum { kRows = 14, kCols = kRows * kRows * kRows };
  const CuMatrix ones = new_matrix(kRows, kCols, kCuFloat);
  for (int64_t r = 0; r < kRows; r++)
    CHECK_OK(CuVector_Set(CuVector_Range(CuMatrix_Row(ones, r), 1, r * r * r), 1));
  CuSparseMatrix z = {0};
  CHECK_OK(CuSparseMatrix_CopyFromMat(&z, ones));
  for (int64_t width = 1; width < 300; width = 5 * width + 2) {
    const CuMatrix b = new_matrix(kCols, width, kCuFloat), m = new_matrix(kRows, width, kCuFloat);
    CHECK_OK(CuMatrix_Set(b, 1) || CuVector_Set(CuMatrix_Row(b, 0), NAN) || CuMatrix_Set(m, NAN) ||
             CuMatrix_AddSmatMat(m, 1, z, kCuNoTrans, b, 0));
    for (int64_t r = 0; r < kRows; r++)
      CHECK_EQUAL(vector_sum(CuMatrix_Row(m, r)), r * r * r * width);
  }
  CHECK_OK(CuSparseMatrix_Free(&z));
}

// A GPU sorts up to 16384 entries in one way, and more in another. The first and last columns are
// empty.
TEST(a_transpose_keeps_each_row_in_order, kOnEachDevice) {
  for (int64_t rows = 3; rows < 400; rows *= 11) {
    const CuMatrix full = new_matrix(rows, 130, rows == 33 ? kCuDouble : kCuFloat),
                   inner = CuMatrix_ColRange(full, 2, 125),
                   turned = new_matrix(130, rows, full.dtype);
    CuSparseMatrix z = {0}, got = {0}, wanted = {0};
    CHECK_OK(CuMatrix_SetPattern(inner, 1) || CuMatrix_ApplyFloor(inner, 0) ||
             CuMatrix_CopyFromMat(turned, full, kCuTrans) || CuSparseMatrix_CopyFromMat(&z, full) ||
             CuSparseMatrix_CopyFromMat(&wanted, turned) ||
             CuSparseMatrix_CopyFromSmat(&got, z, kCuTrans));
    CHECK(rows < 300 || z.values.dim > 16384);
    const CuVector parts[][2] = {{got.row_starts, wanted.row_starts},
                                 {got.columns, wanted.columns},
                                 {got.values, wanted.values}};
    for (int p = 0; p < COUNT(parts); p++) {
      CHECK_EQUAL(parts[p][0].dim, parts[p][1].dim);
      const double *x = vector_values(parts[p][0]), *y = vector_values(parts[p][1]);
      for (int64_t i = 0; i < parts[p][1].dim; i++) CHECK_EQUAL(x[i], y[i]);
    }
    CHECK_OK(CuSparseMatrix_Free(&z) | CuSparseMatrix_Free(&got) | CuSparseMatrix_Free(&wanted));
  }
}

TEST(a_sparse_product_takes_any_stride_and_offset, kOnEachDevice) {
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    CuSparseMatrix z;
    const CuMatrix ones = new_matrix(17, 3, t);
    CHECK_OK(CuMatrix_Set(ones, 1));
    CHECK_OK(CuSparseMatrix_Init(&z, 0, 0, t));
    CHECK_OK(CuSparseMatrix_CopyFromMat(&z, ones));
    const CuVector b = new_vector(2000, t), m = new_vector(2000, t);
    CHECK_OK(CuVector_Set(b, 1));
    for (int64_t i = 0; i < 256; i++) {
      const int64_t cols = 2 << i % 4, stride = 16 + i / 4 % 4, offset = i / 16 % 4;
      const bool b_is_odd = i & 64, m_is_odd = i & 128;
      const CuMatrix right = CuMatrix_Wrap(CuVector_Range(b, b_is_odd * offset, 1).data, 3, cols,
                                           b_is_odd ? stride : 16, t, b.device);
      const CuMatrix out = CuMatrix_Wrap(CuVector_Range(m, m_is_odd * offset, 1).data, 17, cols,
                                         m_is_odd ? stride : 16, t, m.device);
      CHECK_OK(CuVector_Set(m, 1));
      CHECK_OK(CuMatrix_AddSmatMat(out, 1, z, kCuNoTrans, right, 2));
      CHECK_EQUAL(matrix_sum(out), 5 * 17 * cols);
      CHECK_EQUAL(vector_sum(m), m.dim + 4 * (17 * cols));
    }
    CHECK_OK(CuSparseMatrix_Free(&z));
  }
}

TEST(a_sparse_product_in_a_graph_takes_millions_of_columns, kOnGpu) {
  CuSparseMatrix z = {0};
  CHECK_OK(CuSparseMatrix_CopyFromMat(&z, MATRIX(2, 2, kCuFloat, 1, 2, 0, 4)));
  for (int64_t offset = 0; offset < 2; offset++) {
    const CuMatrix b = CuMatrix_ColRange(new_matrix(2, 9000001, kCuFloat), offset, 9000000),
                   m = CuMatrix_ColRange(new_matrix(2, 9000001, kCuFloat), offset, 9000000);
    CuGraph graph;
    CHECK_OK(CuGraph_Begin());
    CHECK_OK(CuMatrix_Set(b, 1));
    CHECK_OK(CuMatrix_AddSmatMat(m, 1, z, kCuTrans, b, 0));
    CHECK_OK(CuMatrix_AddSmatMat(m, 10, z, kCuNoTrans, b, 1));
    CHECK_OK(CuGraph_End(&graph));
    CHECK_OK(CuGraph_Replay(graph));
    CHECK_EQUAL(vector_sum(CuMatrix_Row(m, 0)), 31 * m.cols);
    CHECK_EQUAL(vector_sum(CuMatrix_Row(m, 1)), 46 * m.cols);
    CHECK_OK(CuGraph_Free(&graph));
  }
  CHECK_OK(CuSparseMatrix_Free(&z));
}
