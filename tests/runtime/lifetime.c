// Tests creating, resizing, swapping and freeing objects.
#include "tests/harness.h"

TEST(new_objects_are_zeroed_even_in_reused_memory, kOnEachDevice) {
  for (int i = 0; i < 3; i++) {
    CuMatrix m;
    memset(&m, 0xff, sizeof m);
    CHECK_OK(CuMatrix_Init(&m, 33, 7, kCuFloat));
    CHECK(m.rows == 33 && m.cols == 7 && m.stride == 8 && m.device == CuDevice_Selected());
    CHECK_EQUAL(matrix_sum(m), 0);
    CHECK_OK(CuMatrix_Set(m, NAN));
    CHECK_OK(CuMatrix_Free(&m));
    CHECK(m.data == NULL && m.rows == 0);
  }
  CuMatrix tight;
  CHECK_OK(CuMatrix_InitOn(&tight, 2, 7, kCuFloat, CuDevice_Selected(),
                           kCuUndefined | kCuStrideEqualNumCols));
  CHECK_EQUAL(tight.stride, 7);
  CHECK_OK(CuMatrix_Free(&tight));
}

TEST(empty_objects_keep_their_shape_and_work, kOnEachDevice) {
  for (int64_t rows = 0; rows <= 40; rows += 40) {
    CuMatrix m;
    CHECK_OK(CuMatrix_Init(&m, rows, 40 - rows, kCuFloat));
    CHECK(m.rows == rows && m.cols == 40 - rows);
    CHECK_EQUAL(matrix_sum(m), 0);
    CHECK_OK(CuMatrix_ApplySoftMaxPerRow(m));
    CHECK_OK(CuMatrix_SetRandn(m));
    CHECK_OK(CuMatrix_CopyFromMat(m, new_matrix_on(kCuHost, 40 - rows, rows, kCuDouble), kCuTrans));
    CHECK_OK(CuMatrix_Free(&m));
  }
  CuVector zero = {0};
  CHECK_EQUAL(vector_sum(zero), 0);
  CHECK_OK(CuVector_ApplySoftMax(zero));
  CHECK_OK(CuVector_Free(&zero));
  CHECK_OK(CuVector_Resize(&zero, 2, kCuSetZero));
  CHECK_EQUAL(zero.device, CuDevice_Selected());
  CHECK_OK(CuVector_Free(&zero));
}

TEST(bad_requests_leave_an_empty_object, kOnEachDevice) {
  CuVector v;
  CuMatrix m;
  CHECK_ERROR(CuVector_Init(&v, -1, kCuFloat), kCuErrorShape, "negative");
  CHECK(v.data == NULL && v.dim == 0);
  CHECK_ERROR(CuVector_Init(&v, 1, 77), kCuErrorType, "77 is not a type");
  CHECK_ERROR(CuVector_InitOn(&v, 1, kCuFloat, -5, kCuSetZero), kCuErrorDevice, "not a device");
  CHECK_ERROR(CuVector_InitOn(&v, 1, kCuFloat, kCuHost, 1U << 20), kCuErrorArgument, "flags");
  CHECK_ERROR(CuVector_Init(NULL, 1, kCuFloat), kCuErrorArgument, "null pointer");
  CHECK_ERROR(CuMatrix_Init(&m, INT64_MAX, INT64_MAX, kCuFloat), kCuErrorOutOfMemory, "larger");
  CHECK_ERROR(CuMatrix_Init(&m, INT64_C(1) << 32, INT64_C(1) << 32, kCuFloat), kCuErrorOutOfMemory,
              "larger");
  CHECK_OK(CuMatrix_Free(&m));
  CHECK_ERROR(CuMatrix_Free(NULL), kCuErrorArgument, "null pointer");
}

TEST(stale_copies_and_views_are_refused, kOnEachDevice) {
  CuVector v, successor;
  CHECK_OK(CuVector_Init(&v, 4, kCuFloat));
  CuVector copy = v, view = CuVector_Range(v, 0, 4);
  CHECK_ERROR(CuVector_Free(&view), kCuErrorLifetime, "is a view");
  CHECK_ERROR(CuVector_Resize(&view, 2, kCuSetZero), kCuErrorLifetime, "is a view");
  CHECK_OK(CuVector_Free(&v));
  CHECK_OK(CuVector_Init(&successor, 4, kCuFloat));  // takes over the slot, and likely the memory
  CHECK_ERROR(CuVector_Free(&copy), kCuErrorLifetime, "freed");
  CHECK_ERROR(CuVector_Set(view, 1), kCuErrorLifetime, "freed");
  CHECK_EQUAL(vector_sum(successor), 0);
  view = CuVector_Range(successor, 1, 1);
  CHECK_OK(CuVector_Resize(&successor, 5, kCuCopyData));
  CHECK_ERROR(CuVector_Set(view, 1), kCuErrorLifetime, "reallocated");
  CHECK_OK(CuVector_Free(&successor));
}

TEST(resize_zeroes_or_keeps_the_data, kOnEachDevice) {
  CuMatrix m;
  CHECK_OK(CuMatrix_Init(&m, 2, 3, kCuDouble));
  CHECK_OK(CuMatrix_CopyFromMat(m, MATRIX(2, 3, kCuDouble, 1, 2, 3, 4, 5, 6), kCuNoTrans));
  CHECK_OK(CuMatrix_Resize(&m, 3, 2, kCuCopyData));
  CHECK_MATRIX(m, 0, 1, 2, 4, 5, 0, 0);
  const CuVector row = CuMatrix_Row(m, 0);
  CHECK_OK(CuMatrix_Resize(&m, 3, 2, kCuSetZero));
  CHECK_VECTOR(row, 0, 0, 0);
  CHECK_OK(CuMatrix_Resize(&m, 0, 0, kCuSetZero));
  CHECK_OK(CuMatrix_Resize(&m, 1, 1, kCuCopyData));
  CHECK(m.dtype == kCuDouble && m.device == CuDevice_Selected());
  CHECK_OK(CuMatrix_Free(&m));
}

TEST(running_out_of_memory_loses_nothing, kOnEachDevice) {
  CuVector v;
  CHECK_OK(CuVector_Init(&v, 2, kCuFloat));
  CHECK_OK(CuVector_CopyFromVec(v, VECTOR(2, kCuFloat, 1, 2)));
  CHECK_ERROR(CuVector_Resize(&v, INT64_C(1) << 50, kCuCopyData), kCuErrorOutOfMemory, "no room");
  CHECK_ERROR(CuVector_Resize(&v, INT64_MAX, kCuSetZero), kCuErrorOutOfMemory, "larger");
  CHECK_EQUAL(vector_sum(v), 3);
  CHECK_OK(CuVector_Free(&v));
}

TEST(swap_exchanges_owners_and_views_follow_the_memory, kOnEachDevice) {
  CuVector a, b;
  CHECK_OK(CuVector_Init(&a, 2, kCuFloat));
  CHECK_OK(CuVector_InitOn(&b, 3, kCuDouble, kCuHost, kCuSetZero));
  const CuVector view = CuVector_Range(a, 1, 1);
  CHECK_OK(CuVector_Swap(&a, &b));
  CHECK_OK(CuVector_Free(&a));
  CHECK_OK(CuVector_Set(view, 4));
  CHECK_VECTOR(b, 0, 0, 4);
  CHECK_ERROR(CuVector_Swap(&b, NULL), kCuErrorArgument, "b is a null pointer");
  CHECK_OK(CuVector_Free(&b));

  CuMatrix m = {0}, n;
  CHECK_OK(CuMatrix_Init(&n, 2, 3, kCuFloat));
  CHECK_OK(CuMatrix_Swap(&m, &n));
  CHECK(m.cols == 3 && n.data == NULL);
  CHECK_OK(CuMatrix_Free(&m));
}

TEST(usage_counts_objects_and_bytes, kOnEachDevice) {
  CuMemoryUsage before, after;
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &before));
  new_matrix(1000, 7, kCuFloat);
  CHECK_OK(CuDevice_GetMemoryUsage(CuDevice_Selected(), &after));
  CHECK_EQUAL(after.objects, before.objects + 1);
  CHECK_EQUAL(after.used_bytes, before.used_bytes + 32000);
  CHECK(after.peak_bytes >= after.used_bytes && after.pooled_bytes >= after.used_bytes &&
        after.free_bytes > 0);
}

TEST(removing_and_transposing_keep_the_other_elements, kOnEachDevice) {
  CuMatrix m = {0}, zero = {0};
  CuVector v = {0};
  CHECK_OK(CuMatrix_Init(&m, 3, 2, kCuHalf) || CuVector_Init(&v, 3, kCuInt32));
  CHECK_OK(CuMatrix_CopyFromMat(m, MATRIX(3, 2, kCuFloat, 1, 2, 3, 4, 5, 6), kCuNoTrans) ||
           CuVector_Sequence(v, 7));
  CuMatrix view = CuMatrix_RowRange(m, 0, 2);
  CHECK_ERROR(CuMatrix_Transpose(&view), kCuErrorLifetime, "is a view");
  CHECK_ERROR(CuMatrix_RemoveRow(&m, 3), kCuErrorRange, "there is no row 3");
  CHECK_ERROR(CuVector_RemoveElement(&v, -1), kCuErrorRange, "there is no element -1");
  CHECK_ERROR(CuMatrix_Transpose(NULL), kCuErrorArgument, "null pointer");
  CHECK_OK(CuMatrix_Transpose(&zero) || CuMatrix_Transpose(&m));
  CHECK_MATRIX(m, 0, 1, 3, 5, 2, 4, 6);
  CHECK_ERROR(CuMatrix_SetZero(view), kCuErrorLifetime, "reallocated");
  CHECK_OK(CuMatrix_Transpose(&m) || CuMatrix_RemoveRow(&m, 1) || CuVector_RemoveElement(&v, 1));
  CHECK_MATRIX(m, 0, 1, 2, 5, 6);
  CHECK_VECTOR(v, 0, 7, 9);
  CHECK_OK(CuMatrix_RemoveRow(&m, 1) || CuMatrix_RemoveRow(&m, 0) || CuVector_RemoveElement(&v, 0));
  CHECK(m.rows == 0 && m.cols == 2);
  CHECK_VECTOR(v, 0, 9);
  CHECK_OK(CuMatrix_Free(&m) || CuVector_Free(&v));
}
