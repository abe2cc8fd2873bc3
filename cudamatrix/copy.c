#include "cumatrix/copy.h"

#include "cudamatrix/submit.h"

CMX_INLINE CuStatus copy(const char *function, cmx_view dst, cmx_view src, bool async) {
  return cmx_submit(function,
                    &(cmx_task){.primitive = kCmxCopy, .out = dst, .a = src, .async = async});
}

CuStatus CuVector_CopyFromVec(CuVector dst, CuVector src) {
  return copy(__func__, cmx_vector("dst", &dst), cmx_vector("src", &src), false);
}

CuStatus CuMatrix_CopyFromMat(CuMatrix dst, CuMatrix src, CuTranspose t) {
  return copy(__func__, cmx_matrix("dst", &dst), cmx_matrix_op("src", &src, t), false);
}

CuStatus CuVector_CopyFromVecAsync(CuVector dst, CuVector src) {
  return copy(__func__, cmx_vector("dst", &dst), cmx_vector("src", &src), true);
}

CuStatus CuMatrix_CopyFromMatAsync(CuMatrix dst, CuMatrix src, CuTranspose t) {
  return copy(__func__, cmx_matrix("dst", &dst), cmx_matrix_op("src", &src, t), true);
}

CMX_INLINE CuStatus set(const char *function, cmx_view out, double x) {
  return cmx_submit(function, &(cmx_task){.primitive = kCmxFill, .out = out, .alpha = x});
}

CuStatus CuVector_Set(CuVector v, double x) { return set(__func__, cmx_vector("v", &v), x); }
CuStatus CuMatrix_Set(CuMatrix m, double x) { return set(__func__, cmx_matrix("m", &m), x); }
CuStatus CuVector_SetZero(CuVector v) { return set(__func__, cmx_vector("v", &v), 0); }
CuStatus CuMatrix_SetZero(CuMatrix m) { return set(__func__, cmx_matrix("m", &m), 0); }

static CuStatus get_element(const char *function, cmx_view object, int64_t row, int64_t col,
                            double *x) {
  cmx_task task = {.primitive = kCmxCopy, .out = cmx_scalar("x", x), .a = object};
  CuStatus status = cmx_narrow(&task.a, row, 1, col, 1);
  if (status == kCuOk) status = cmx_execute(&task);
  if (status == kCuOk) return kCuOk;
  return cmx_refuse(function, &(cmx_task){.total = task.out, .a = object}, status);
}

static CuStatus set_element(const char *function, cmx_view object, int64_t row, int64_t col,
                            double x) {
  cmx_task task = {.primitive = kCmxFill, .out = object, .alpha = x};
  const CuStatus status = cmx_narrow(&task.out, row, 1, col, 1);
  return status == kCuOk ? cmx_submit(function, &task) : cmx_refuse(function, &task, status);
}

CuStatus CuVector_GetElement(CuVector v, int64_t i, double *x) {
  return get_element(__func__, cmx_vector("v", &v), 0, i, x);
}

CuStatus CuMatrix_GetElement(CuMatrix m, int64_t row, int64_t col, double *x) {
  return get_element(__func__, cmx_matrix("m", &m), row, col, x);
}

CuStatus CuVector_SetElement(CuVector v, int64_t i, double x) {
  return set_element(__func__, cmx_vector("v", &v), 0, i, x);
}

CuStatus CuMatrix_SetElement(CuMatrix m, int64_t row, int64_t col, double x) {
  return set_element(__func__, cmx_matrix("m", &m), row, col, x);
}
