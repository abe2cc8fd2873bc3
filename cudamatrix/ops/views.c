// Views of the caller's memory and of parts of objects.
#include <inttypes.h>

#include "cudamatrix/operand/operand.h"
#include "cumatrix/matrix.h"
#include "cumatrix/vector.h"

__attribute__((cold, noinline)) static cmx_view failed(const char *function, CuStatus status,
                                                       const cmx_view *v) {
  cmx_describe_operands(v, 1);
  return cmx_poisoned_view(function, status);
}

CMX_INLINE cmx_view finished(const char *function, CuStatus status, cmx_view v) {
  if (status != kCuOk) return failed(function, status, CMX_COPY_OF(&v));
  v.flags = (v.flags & ~(uint32_t)kCmxCreated) | kCmxView;
  return v;
}

CMX_INLINE CuVector vector_view(const char *function, CuStatus status, const cmx_view *v) {
  const cmx_view view = finished(function, status, *v);
  return cmx_to_vector(&view);
}

CMX_INLINE CuMatrix matrix_view(const char *function, CuStatus status, const cmx_view *v) {
  const cmx_view view = finished(function, status, *v);
  return cmx_to_matrix(&view);
}

// All later offset arithmetic stays within this extent, so it cannot overflow.
static bool extent_overflows(const cmx_view *v) {
  int64_t down = 0, across = 0, bytes = 0;
  return __builtin_mul_overflow(v->rows, v->row_step, &down) ||
         __builtin_mul_overflow(v->cols, v->col_step, &across) ||
         __builtin_mul_overflow(cmx_max(down, across), 4 * cmx_dtype_size(v->dtype), &bytes);
}

static CuStatus check_wrapped(const cmx_view *v) {
  if (!cmx_dtype_is_valid(v->dtype)) return cmx_fail(kCuErrorType, "%d is not a type", v->dtype);
  if (v->rows < 0 || v->cols < 0) return cmx_fail(kCuErrorShape, "a size is negative");
  const bool vector = v->flags & kCmxVector;
  const int64_t stride = vector ? v->col_step : v->row_step;
  const int64_t min_stride = vector ? cmx_min(v->cols, 1) : v->cols;
  if (stride < min_stride) {
    return cmx_fail(kCuErrorShape, "the stride %" PRId64 " is less than %" PRId64, stride,
                    min_stride);
  }
  if (extent_overflows(v)) return cmx_fail(kCuErrorShape, "the view is larger than any memory");
  if (v->device != kCuHost) CMX_TRY(cmx_gpu_open(v->device));
  if (cmx_view_is_empty(v)) return kCuOk;

  CMX_TRY(cmx_require_pointer(v->data, "data"));
  const int64_t alignment =
      cmx_dtype_size(v->device == kCuHost ? cmx_dtype_part(v->dtype) : v->dtype);
  if (((uintptr_t)v->data & (uintptr_t)(alignment - 1)) != 0) {
    return cmx_fail(kCuErrorArgument, "data is not aligned to %" PRId64 " bytes", alignment);
  }
  // A kernel that accessed a bad address would end all GPU work in the process.
  return v->device == kCuHost ? kCuOk : cmx_gpu->check_pointer(v->device, v->data);
}

static CuVector wrap_vector(const char *function, CuVector v) {
  const cmx_view view = cmx_vector("data", &v);
  return vector_view(function, check_wrapped(&view), &view);
}

static CuMatrix wrap_matrix(const char *function, CuMatrix m) {
  const cmx_view view = cmx_matrix("data", &m);
  return matrix_view(function, check_wrapped(&view), &view);
}

CuVector CuVector_Wrap(void *data, int64_t dim, int64_t stride, CuDtype t, CuDevice d) {
  return wrap_vector(__func__, (CuVector){data, dim, stride, t, d, 0, 0, {0}});
}

CuVector CuVector_WrapConst(const void *data, int64_t dim, int64_t stride, CuDtype t, CuDevice d) {
  return wrap_vector(__func__, (CuVector){(void *)data, dim, stride, t, d, 0, kCmxReadOnly, {0}});
}

CuMatrix CuMatrix_Wrap(void *data, int64_t rows, int64_t cols, int64_t stride, CuDtype t,
                       CuDevice d) {
  return wrap_matrix(__func__, (CuMatrix){data, rows, cols, stride, t, d, 0, 0, {0}});
}

CuMatrix CuMatrix_WrapConst(const void *data, int64_t rows, int64_t cols, int64_t stride, CuDtype t,
                            CuDevice d) {
  return wrap_matrix(__func__,
                     (CuMatrix){(void *)data, rows, cols, stride, t, d, 0, kCmxReadOnly, {0}});
}

CuVector CuVector_Range(CuVector v, int64_t offset, int64_t dim) {
  cmx_view view = VEC(v);
  return vector_view(__func__, cmx_slice(&view, 0, 1, offset, dim), &view);
}

CuMatrix CuMatrix_Range(CuMatrix m, int64_t row, int64_t rows, int64_t col, int64_t cols) {
  cmx_view view = MAT(m);
  return matrix_view(__func__, cmx_slice(&view, row, rows, col, cols), &view);
}

CuMatrix CuMatrix_RowRange(CuMatrix m, int64_t row, int64_t rows) {
  cmx_view view = MAT(m);
  return matrix_view(__func__, cmx_slice(&view, row, rows, 0, m.cols), &view);
}

CuMatrix CuMatrix_ColRange(CuMatrix m, int64_t col, int64_t cols) {
  cmx_view view = MAT(m);
  return matrix_view(__func__, cmx_slice(&view, 0, m.rows, col, cols), &view);
}

static CuStatus keep_every_nth_row(cmx_view *v, int64_t n) {
  CMX_TRY(cmx_check_operand(v));
  if (n < 1) return cmx_fail(kCuErrorArgument, "n is %" PRId64 ", not 1 or more", n);
  if (v->rows > 0) v->rows = (v->rows - 1) / n + 1;
  if (v->rows > 1) v->row_step *= n;
  return kCuOk;
}

CuMatrix CuMatrix_EveryNthRow(CuMatrix m, int64_t n) {
  cmx_view view = MAT(m);
  return matrix_view(__func__, keep_every_nth_row(&view, n), &view);
}

static CuStatus reshape(cmx_view *v, int64_t rows, int64_t cols) {
  CMX_TRY(cmx_check_operand(v));
  cmx_view reshaped = *v;
  reshaped.rows = rows;
  reshaped.cols = reshaped.row_step = cols;
  if (rows < 0 || cols < 0 || extent_overflows(&reshaped) || rows * cols != v->rows * v->cols)
    return cmx_fail(kCuErrorShape, "m's elements do not make %" PRId64 "x%" PRId64, rows, cols);
  if (!cmx_view_is_empty(v) && v->rows > 1 && v->row_step != v->cols) {
    return cmx_fail(kCuErrorShape,
                    "m has gaps between its rows, which kCuStrideEqualNumCols avoids");
  }
  *v = reshaped;
  return kCuOk;
}

CuMatrix CuMatrix_Reshape(CuMatrix m, int64_t rows, int64_t cols) {
  cmx_view view = MAT(m);
  return matrix_view(__func__, reshape(&view, rows, cols), &view);
}

CuVector CuMatrix_Row(CuMatrix m, int64_t row) {
  cmx_view view = MAT(m);
  return vector_view(__func__, cmx_slice(&view, row, 1, 0, m.cols), &view);
}

CuVector CuMatrix_Col(CuMatrix m, int64_t col) {
  cmx_view view = MAT(m);
  const CuStatus status = cmx_slice(&view, 0, m.rows, col, 1);
  if (status == kCuOk) view = cmx_view_transposed(view);
  return vector_view(__func__, status, &view);
}

CuVector CuMatrix_Diag(CuMatrix m) {
  cmx_view view = MAT(m);
  const CuStatus status = cmx_check_operand(&view);
  if (status == kCuOk) view = cmx_diagonal(view);
  return vector_view(__func__, status, &view);
}
