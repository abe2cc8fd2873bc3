// Tests that need gigabytes of memory. `make check-large` runs them.
#include "tests/harness.h"

static void require_memory(double gigabytes) {
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_TrimMemory(CuDevice_Selected()));
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &usage));
  if ((double)usage.free_bytes < gigabytes * 1e9) test_skip("there is too little free memory");
}

static double element(CuMatrix m, int64_t row, int64_t col) {
  double x = NAN;
  CHECK_OK(CuMatrix_GetElement(m, row, col, &x));
  return x;
}

TEST(offsets_past_31_bits_work, kOnEachDevice) {
  require_memory(10);
  const CuMatrix m = new_matrix(32769, 65536, kCuFloat);
  const CuVector v = new_vector(m.rows, kCuFloat);
  CHECK_OK(CuMatrix_SetElement(m, 32768, 65535, 7));
  CHECK_EQUAL(element(m, 32768, 65535), 7);
  CHECK_EQUAL(matrix_sum(m), 7);
  CHECK_VECTOR(CuVector_Wrap((float *)m.data + 65535, 3, INT64_C(1) << 30, kCuFloat, m.device), 0,
               0, 0, 7);
  CHECK_OK(CuVector_AddDiagMatMat(v, 1, m, kCuNoTrans, m, kCuTrans, 0));
  CHECK_EQUAL(vector_sum(v), 49);
  CHECK_OK(CuVector_AddDiagMatMat(CuVector_Range(v, 0, 4), 1, CuMatrix_ColRange(m, 65532, 4),
                                  kCuTrans, CuMatrix_ColRange(m, 65532, 4), kCuNoTrans, 0));
  CHECK_VECTOR(CuVector_Range(v, 0, 4), 0, 0, 0, 0, 49);
  CHECK_OK(CuMatrix_ApplySoftMaxPerRow(m));
  CHECK_NEAR(element(m, 32768, 65535), exp(7) / (65535 + exp(7)), 1e-7);
  CHECK_NEAR(matrix_sum(m), 32769, 0.1);
  CHECK_OK(CuMatrix_ApplySoftMaxPerCol(m));
  CHECK_NEAR(matrix_sum(m), 65536, 0.2);
  CHECK_OK(CuMatrix_SetRandUniform(m));
  CHECK_NEAR(matrix_sum(m) / (32769.0 * 65536), 0.5, 1e-4);
}

TEST(a_softmax_of_over_2_to_the_32_elements_works, kOnEachDevice) {
  require_memory(10);
  const int64_t n = (INT64_C(1) << 32) + 5;
  const CuMatrix m = new_matrix(1, n, kCuBFloat16);
  double log_sum = 0;
  CHECK_OK(CuMatrix_Set(m, 1));
  CHECK_OK(CuMatrix_SetElement(m, 0, n - 1, 24));
  CHECK_OK(CuVector_ApplySoftMaxWithLogSum(CuMatrix_Row(m, 0), &log_sum));
  CHECK_NEAR(log_sum, log((double)(n - 1) * exp(1) + exp(24)), 1e-4);
  CHECK_NEAR(element(m, 0, n - 1), exp(24 - log_sum), 4e-3);
  CHECK_NEAR(element(m, 0, n - 2) / exp(1 - log_sum), 1, 4e-3);
}

TEST(a_product_of_sizes_past_31_bits_works, kOnEachDevice) {
  require_memory(10);
  const int64_t n = 46341;
  const CuMatrix m = new_matrix(n, n, kCuFloat), ones = new_matrix(1, n, kCuFloat),
                 sums = new_matrix(1, n, kCuFloat);
  CHECK_OK(CuMatrix_Set(m, 1));
  CHECK_OK(CuMatrix_Set(ones, 1));
  CHECK_OK(CuMatrix_AddMatMat(sums, 1, ones, kCuNoTrans, m, kCuNoTrans, 0));
  CHECK_OK(CuVector_AddDiagMatMat(CuMatrix_Row(sums, 0), 1, m, kCuNoTrans, m, kCuNoTrans, 1));
  const double *got = matrix_values(sums);
  for (int64_t i = 0; i < n; i++) CHECK_EQUAL(got[i], 2 * n);
  CHECK_EQUAL(matrix_sum(m), n * n);
}

TEST(tall_and_wide_shapes_pass_the_grid_limits, kOnEachDevice) {
  const int64_t n = 67107841;
  const CuMatrix tall = CuMatrix_ColRange(new_matrix(n, 2, kCuFloat), 1, 1),
                 wide = new_matrix(1, n, kCuFloat);
  CHECK_OK(CuMatrix_Set(wide, 2));
  CHECK_OK(CuMatrix_CopyFromMat(tall, wide, kCuTrans));
  CHECK_EQUAL(element(tall, n - 1, 0), 2);
  CHECK_OK(CuMatrix_ApplySoftMaxPerRow(tall));
  CHECK_OK(CuMatrix_CopyFromMat(wide, tall, kCuTrans));
  CHECK_EQUAL(matrix_sum(wide), n);
}

TEST(a_hundred_million_equal_values_sum_accurately, kOnEachKernelSet) {
  const CuVector v = new_vector(100000000, kCuFloat);
  double dot = 0;
  CHECK_OK(CuVector_Set(v, 0.1));
  CHECK_NEAR(vector_sum(v), 1e7, 10);
  CHECK_OK(CuVector_VecVec(v, v, &dot));
  CHECK_NEAR(dot, 1e6, 1);
}

TEST(a_full_gpu_refuses_and_recovers, kOnGpu) {
  CuDeviceProperties gpu;
  CuVector v;
  const CuVector kept = VECTOR(2, kCuFloat, 1, 2);
  CHECK_OK(CuDevice_GetProperties(CuDevice_Selected(), &gpu));
  CHECK_ERROR(CuVector_Init(&v, gpu.memory_bytes - (1 << 20), kCuInt8), kCuErrorOutOfMemory,
              "are free");
  CHECK_EQUAL(vector_sum(kept), 3);
  CuMemoryUsage usage;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &usage));
  CHECK(usage.pooled_bytes < gpu.memory_bytes / 8);
}

TEST(column_sums_count_past_2_to_the_31, kOnEachDevice) {
  enum { kSide = 46341 };
  require_memory(10);
  const CuMatrix m = new_matrix(kSide, kSide, kCuFloat);
  const CuVector sums = new_vector(kSide, kCuFloat), ids = new_vector(kSide, kCuInt32);
  double low = 0, high = 0;
  CHECK_OK(CuMatrix_Add(m, 1) || CuVector_AddRowSumMat(sums, 1, m, 0) || CuVector_Min(sums, &low) ||
           CuVector_Max(sums, &high));
  CHECK(low == kSide && high == kSide);
  CHECK_OK(CuVector_Sequence(ids, 0) || CuMatrix_AddToElements(m, 1, ids) ||
           CuMatrix_MulColsVec(m, sums) || CuMatrix_FindRowMaxId(ids, m));
  CHECK_VECTOR(CuVector_Range(ids, kSide - 2, 2), 0, kSide - 2, kSide - 1);
  const CuMatrix last = new_matrix(1, kSide, kCuFloat);
  CHECK_OK(CuMatrix_CopyRows(last, m, CuVector_Range(ids, kSide - 1, 1)));
  CHECK_MATRIX(CuMatrix_ColRange(last, kSide - 2, 2), 0, kSide, 2 * kSide);
}

TEST(elementwise_calls_reach_past_the_limits_of_a_grid, kOnEachDevice) {
  static const int64_t kLengths[] = {65536, 67107841};
  require_memory(2);
  for (int i = 0; i < 2 * COUNT(kLengths); i++) {
    const int64_t rows = i % 2 ? 1 : kLengths[i / 2], cols = kLengths[i / 2] / rows;
    const CuMatrix m = new_matrix(rows, cols, kCuFloat),
                   transposed = new_matrix(cols, rows, kCuFloat);
    const CuVector sums = new_vector(cols, kCuFloat);
    CHECK_OK(CuMatrix_Set(m, 1) || CuMatrix_Scale(m, 2) ||
             CuMatrix_AddMat(transposed, 1, m, kCuTrans) ||
             CuMatrix_NormalizePerRow(m, m, 4, false) || CuVector_AddRowSumMat(sums, 1, m, 0));
    CHECK_MATRIX(CuMatrix_Range(transposed, cols - 1, 1, rows - 1, 1), 0, 2);
    CHECK_NEAR(vector_sum(sums) / (double)(rows * cols), 4, 1e-6);
    fixtures_end();
  }
}
