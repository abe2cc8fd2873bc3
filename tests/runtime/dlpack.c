// Tests conversions between views and DLPack tensors.
#include "config.h"
#include "tests/harness.h"

#ifndef HAVE_DLPACK_DLPACK_H
TEST(views_cross_to_dlpack_and_back, kOnHost) { test_skip("there is no dlpack.h"); }
#else
#include "cumatrix/dlpack.h"

TEST(views_cross_to_dlpack_and_back, kOnEachDevice) {
  for (CuDtype t = kCuFloat; t <= kCuInt16; t++) {
    const CuMatrix m = CuMatrix_Range(new_matrix(4, 7, t), 1, 2, 3, 3);
    DLTensor tensor = {0};
    int64_t sizes[4];
    CuMatrix back = {0};
    CuVector column = {0};
    if (t == kCuComplexInt8) {
      CHECK_ERROR(CuMatrix_ToDLTensor(&tensor, sizes, m), kCuErrorType, "complex int8");
      continue;
    }
    CHECK_OK(CuMatrix_ToDLTensor(&tensor, sizes, m));
    CHECK(tensor.dtype.bits == 8 * CuDtype_Size(t) &&
          (tensor.device.device_type == kDLCUDA) == CuDevice_Enabled());
    CHECK_OK(CuMatrix_FromDLTensor(&back, &tensor));
    CHECK(back.data == m.data && back.rows == 2 && back.cols == 3 && back.stride == m.stride &&
          back.dtype == t && back.device == m.device);
    CHECK_OK(CuVector_ToDLTensor(&tensor, sizes, CuMatrix_Col(m, 0)));
    CHECK_OK(CuVector_FromDLTensor(&column, &tensor));
    CHECK(column.data == m.data && column.dim == 2 && column.stride == m.stride);
  }
}

TEST(managed_memory_is_taken_as_a_gpus, kOnHost) {
  const DLTensor tensor = {.device = {(DLDeviceType)13, 1}, .dtype = {kDLFloat, 32, 1}};
  CuDtype t = kCuDouble;
  CuDevice d = kCuHost;
  CHECK_OK(cumatrix_dlpack_read(__func__, &tensor, &t, &d));
  CHECK(t == kCuFloat && d == CuDevice_Gpu(1));
}

TEST(a_tensor_is_taken_as_it_says_or_refused, kOnHost) {
  float values[] = {9, 1, 2, 3, 4};
  DLTensor tensor = {values, {kDLCPU, 0},  2, {kDLFloat, 32, 1}, (int64_t[]){2, 2},
                     NULL,   sizeof(float)};
  CuMatrix m = {0};
  CHECK_OK(CuMatrix_FromDLTensor(&m, &tensor));
  CHECK_ERROR(CuVector_FromDLTensor(&(CuVector){0}, &tensor), kCuErrorShape, "1 dimension");
  tensor.strides = (int64_t[]){1, 2};
  CHECK_ERROR(CuMatrix_FromDLTensor(&m, &tensor), kCuErrorShape, "not contiguous");
  tensor.strides = (int64_t[]){-2, 1};
  CHECK_ERROR(CuMatrix_FromDLTensor(&m, &tensor), kCuErrorArgument, "stride");
  tensor.dtype.code = kDLUInt;
  CHECK_ERROR(CuMatrix_FromDLTensor(&m, &tensor), kCuErrorType, "not a CuDtype");
  tensor.device.device_type = kDLOpenCL;
  CHECK_ERROR(CuMatrix_FromDLTensor(&m, &tensor), kCuErrorDevice, "not on the host");
  CHECK_ERROR(CuMatrix_FromDLTensor(&m, NULL), kCuErrorShape, "2 dimensions");
  CHECK_MATRIX(m, 0, 1, 2, 3, 4);
}
#endif
