// Tests views, wrapped memory and the detection of overlap.
#include <sys/mman.h>

#include "tests/harness.h"

TEST(views_name_the_right_elements, kOnEachDevice) {
  const CuMatrix m = MATRIX(3, 5, kCuFloat, 0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24);
  CHECK_MATRIX(CuMatrix_Range(m, 1, 2, 3, 2), 0, 13, 14, 23, 24);
  CHECK_MATRIX(CuMatrix_RowRange(CuMatrix_ColRange(m, 1, 2), 2, 1), 0, 21, 22);
  CHECK_VECTOR(CuMatrix_Row(m, 1), 0, 10, 11, 12, 13, 14);
  CHECK_VECTOR(CuVector_Range(CuMatrix_Col(m, 4), 1, 2), 0, 14, 24);
  CHECK_VECTOR(CuMatrix_Diag(CuMatrix_ColRange(m, 1, 4)), 0, 1, 12, 23);
  CHECK_VECTOR(CuMatrix_Diag(CuMatrix_ColRange(m, 3, 2)), 0, 3, 14);
  CHECK_VECTOR(CuVector_Wrap(m.data, 2, 2, kCuFloat, m.device), 0, 0, 2);
  CHECK_EQUAL(matrix_sum(CuMatrix_Range(m, 3, 0, 5, 0)), 0);
}

TEST(every_nth_row_starts_with_the_first, kOnEachDevice) {
  const CuMatrix m = MATRIX(5, 2, kCuFloat, 0, 1, 10, 11, 20, 21, 30, 31, 40, 41);
  const CuMatrix even = CuMatrix_EveryNthRow(m, 2),
                 odd = CuMatrix_EveryNthRow(CuMatrix_RowRange(m, 1, 4), 2);
  CHECK(even.rows == 3 && odd.rows == 2 && CuMatrix_EveryNthRow(m, 1).rows == 5);
  CHECK_MATRIX(even, 0, 0, 1, 20, 21, 40, 41);
  CHECK_MATRIX(CuMatrix_EveryNthRow(even, 2), 0, 0, 1, 40, 41);
  CHECK_MATRIX(CuMatrix_EveryNthRow(m, INT64_MAX), 0, 0, 1);
  CHECK_EQUAL(CuMatrix_EveryNthRow(CuMatrix_RowRange(m, 5, 0), 3).rows, 0);
  CHECK_OK(CuMatrix_AddMat(odd, 2, CuMatrix_RowRange(even, 1, 2), kCuNoTrans));
  CHECK_MATRIX(m, 0, 0, 1, 50, 53, 20, 21, 110, 113, 40, 41);
  CHECK_ERROR(CuMatrix_AddMat(even, 1, CuMatrix_RowRange(m, 0, 3), kCuNoTrans), kCuErrorOverlap,
              "");
  CHECK_ERROR(CuMatrix_SetZero(CuMatrix_EveryNthRow(m, 0)), kCuErrorArgument, "n is 0");
}

TEST(a_reshaped_view_has_the_same_elements_and_lifetime, kOnEachDevice) {
  CuMatrix m;
  CHECK_OK(CuMatrix_InitOn(&m, 2, 3, kCuFloat, CuDevice_Selected(), kCuStrideEqualNumCols));
  CuMatrix tall = CuMatrix_Reshape(m, 3, 2);
  const CuMatrix thinned = CuMatrix_EveryNthRow(m, 2);
  CHECK_OK(CuMatrix_CopyFromMat(tall, MATRIX(3, 2, kCuFloat, 1, 2, 3, 4, 5, 6), kCuNoTrans));
  CHECK_MATRIX(m, 0, 1, 2, 3, 4, 5, 6);
  CHECK_VECTOR(CuMatrix_Col(tall, 1), 0, 2, 4, 6);
  CHECK_MATRIX(CuMatrix_Reshape(CuMatrix_Range(m, 1, 1, 1, 2), 2, 1), 0, 5, 6);
  CHECK_EQUAL(CuMatrix_Reshape(CuMatrix_ColRange(m, 1, 0), 0, 7).cols, 7);
  CHECK_ERROR(CuMatrix_Free(&tall), kCuErrorLifetime, "is a view");
  CHECK_OK(CuMatrix_Free(&m));
  CHECK_ERROR(CuMatrix_SetZero(tall), kCuErrorLifetime, "freed");
  CHECK_ERROR(CuMatrix_SetZero(thinned), kCuErrorLifetime, "freed");
}

TEST(a_bad_reshape_poisons_the_view, kOnHost) {
  static const float kFixed[6] = {0};
  static const int64_t kShapes[][2] = {{2, 2}, {-2, -3}, {0, 6}, {INT64_MAX, INT64_MAX - 5}};
  const CuMatrix m = CuMatrix_WrapConst(kFixed, 2, 3, 3, kCuFloat, kCuHost);
  for (int i = 0; i < COUNT(kShapes); i++) {
    CHECK_ERROR(CuMatrix_SetZero(CuMatrix_Reshape(m, kShapes[i][0], kShapes[i][1])),
                kCuErrorArgument, "elements do not make");
  }
  CHECK_ERROR(CuMatrix_SetZero(CuMatrix_Reshape(CuMatrix_ColRange(m, 0, 2), 1, 4)),
              kCuErrorArgument, "gaps between its rows");
  CHECK_ERROR(CuMatrix_SetZero(CuMatrix_Reshape(m, 6, 1)), kCuErrorReadOnly, "read-only");
}

TEST(a_bad_range_poisons_the_view, kOnEachDevice) {
  const CuMatrix m = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4);
  CHECK_ERROR(CuMatrix_Set(CuMatrix_Range(m, 1, 2, 0, 2), 9), kCuErrorArgument,
              "CuMatrix_Range: there are not 2 rows from row 1");
  CHECK_ERROR(CuMatrix_Set(CuMatrix_Range(m, 1, INT64_MAX, 0, 2), 9), kCuErrorArgument,
              "failed call");
  CHECK_ERROR(CuMatrix_Set(CuMatrix_ColRange(m, -1, 1), 9), kCuErrorArgument, "no column -1");
  CHECK_ERROR(CuVector_Set(CuVector_Range(CuMatrix_Col(m, 2), 0, 0), 9), kCuErrorArgument,
              "failed call");
  CHECK_ERROR(CuVector_Set(CuMatrix_Diag(CuMatrix_RowRange(m, 0, -1)), 9), kCuErrorArgument,
              "failed call");
  CHECK_EQUAL(CuError_TakeFirst(NULL), kCuErrorRange);
  CHECK_MATRIX(m, 0, 1, 2, 3, 4);
}

TEST(bad_wraps_are_poisoned, kOnHost) {
  float x[4] = {0};
  CHECK_ERROR(CuVector_SetZero(CuVector_Wrap(NULL, 1, 1, kCuFloat, kCuHost)), kCuErrorArgument,
              "null");
  CHECK_ERROR(CuVector_SetZero(CuVector_Wrap(x, 2, 0, kCuFloat, kCuHost)), kCuErrorArgument,
              "stride 0");
  CHECK_ERROR(CuVector_SetZero(CuVector_Wrap((char *)x + 1, 1, 1, kCuFloat, kCuHost)),
              kCuErrorArgument, "aligned");
  CHECK_ERROR(CuVector_SetZero(CuVector_Wrap(x, 3, INT64_MAX, kCuFloat, kCuHost)), kCuErrorArgument,
              "larger");
  CHECK_ERROR(CuMatrix_SetZero(CuMatrix_Wrap(x, 2, 2, 1, kCuFloat, kCuHost)), kCuErrorArgument,
              "stride 1");
  CHECK_ERROR(CuMatrix_SetZero(CuMatrix_Wrap(x, -2, 2, 2, kCuFloat, kCuHost)), kCuErrorArgument,
              "negative");
  CHECK_ERROR(CuMatrix_SetZero(CuMatrix_Wrap(x, 2, 2, 2, -1, kCuHost)), kCuErrorArgument,
              "not a type");
}

TEST(host_memory_cannot_pass_for_a_gpus, kOnGpu) {
  float x[4] = {0};
  double dot = 0;
  CHECK_ERROR(CuVector_SetZero(CuVector_Wrap(x, 4, 1, kCuFloat, CuDevice_Selected())),
              kCuErrorArgument, "not memory that a GPU can address");
  CHECK_ERROR(
      CuVector_VecVec(CuVector_Wrap(x, 4, 1, kCuFloat, kCuHost), new_vector(4, kCuFloat), &dot),
      kCuErrorDevice, "different devices");
}

TEST(const_views_and_their_views_are_read_only, kOnHost) {
  static const float kFixed[] = {1, 2, 3, 4};
  const CuMatrix m = CuMatrix_WrapConst(kFixed, 2, 2, 2, kCuFloat, kCuHost);
  CHECK_EQUAL(matrix_sum(m), 10);
  CHECK_ERROR(CuMatrix_ApplySoftMaxPerRow(m), kCuErrorReadOnly, "m is read-only");
  CHECK_ERROR(CuVector_SetRandn(CuVector_Range(CuMatrix_Diag(m), 0, 1)), kCuErrorReadOnly,
              "read-only");
  CHECK_ERROR(CuVector_SetElement(CuVector_WrapConst(kFixed, 4, 1, kCuFloat, kCuHost), 0, 1),
              kCuErrorReadOnly, "read-only");
}

// On a GPU this takes real memory, so it is in make check-large.
TEST(offsets_past_32_bits_work, kOnHost) {
  const int64_t stride = INT64_C(1) << 30;
  const size_t bytes = (size_t)(2 * stride + 1) * sizeof(float);
  float *lazy =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (lazy == MAP_FAILED) test_skip("8 GiB of address space is not available");
  const CuMatrix m = CuMatrix_Wrap(lazy, 3, 1, stride, kCuFloat, kCuHost),
                 c = new_matrix(1, 1, kCuFloat);
  CHECK_OK(CuMatrix_SetElement(m, 2, 0, 7));
  CHECK_EQUAL(lazy[2 * stride], 7);
  CHECK_EQUAL(matrix_sum(m), 7);
  CHECK_OK(CuMatrix_AddMatMat(c, 1, m, kCuTrans, m, kCuNoTrans, 0));
  CHECK_OK(CuVector_AddDiagMatMat(CuMatrix_Row(c, 0), 1, m, kCuTrans, m, kCuNoTrans, 1));
  CHECK_MATRIX(c, 0, 98);
  CHECK_OK(CuMatrix_ApplySoftMaxPerCol(m));
  CHECK_NEAR(lazy[2 * stride], 1 / (1 + 2 * exp(-7)), 1e-6);
  munmap(lazy, bytes);
}

// A copy must be refused exactly when marking the elements one by one finds an overlap.
TEST(overlap_is_judged_exactly, kOnHost) {
  enum { kSize = 160 };
  float memory[kSize] = {0};
  int refusals = 0;
  for (int i = 0; i < 20000; i++) {
    const int64_t rows = 1 + random_below(6), cols = 1 + random_below(4);
    const CuTranspose t = (CuTranspose)random_below(2);
    const int64_t src_rows = t ? cols : rows, src_cols = t ? rows : cols;
    const int64_t at[] = {random_below(30), random_below(30)};
    const int64_t strides[] = {cols + random_below(12), src_cols + random_below(12)};
    bool written[kSize] = {false}, shared = false, identical = true;
    for (int64_t j = 0; j < rows * cols; j++)
      written[at[0] + j / cols * strides[0] + j % cols] = true;
    for (int64_t j = 0; j < rows * cols; j++) {
      const int64_t r = j / cols, c = j % cols,
                    read = at[1] + (t ? c * strides[1] + r : r * strides[1] + c);
      shared |= written[read];
      identical &= read == at[0] + r * strides[0] + c;
    }
    const CuStatus status = CuMatrix_CopyFromMat(
        CuMatrix_Wrap(memory + at[0], rows, cols, strides[0], kCuFloat, kCuHost),
        CuMatrix_Wrap(memory + at[1], src_rows, src_cols, strides[1], kCuFloat, kCuHost), t);
    CHECK_EQUAL(status, shared && !identical ? kCuErrorOverlap : kCuOk);
    refusals += status != kCuOk;
  }
  CHECK(refusals > 2000 && refusals < 18000);
}
