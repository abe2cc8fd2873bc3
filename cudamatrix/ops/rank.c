#include "cumatrix/rank.h"

#include "cudamatrix/run/submit.h"

// The back ends also write to double outputs, which hold the index of any element.
static CuStatus find_extreme(cmx_task task, double sign, int64_t *index) {
  CMX_TRY(cmx_require_pointer(index, "index"));
  *index = -1;
  CMX_TRY(cmx_require_pointer(task.total.data, task.total.name));
  CMX_TRY(cmx_check_arithmetic(&task.a, &task.a));
  CMX_TRY(cmx_unless_recording(kCmxResultToHost));
  if (task.a.cols == 0) return cmx_fail(kCuErrorShape, "v is empty");

  double found = -1;
  task.out = cmx_scalar("index", &found);
  task.alpha = sign;
  CMX_TRY(cmx_dispatch(&task));
  *index = (int64_t)found;
  return kCuOk;
}

CuStatus CuVector_MaxWithIndex(CuVector v, double *largest, int64_t *index) {
  const cmx_task task = {kCmxRank, .total = cmx_scalar("largest", largest), .a = VEC(v)};
  return CMX_OPERATION(__func__, &task, find_extreme(task, 1, index));
}

CuStatus CuVector_MinWithIndex(CuVector v, double *smallest, int64_t *index) {
  const cmx_task task = {kCmxRank, .total = cmx_scalar("smallest", smallest), .a = VEC(v)};
  return CMX_OPERATION(__func__, &task, find_extreme(task, -1, index));
}

CuStatus CuMatrix_FindRowMaxId(CuVector ids, CuMatrix m) {
  const cmx_task task = {kCmxRank, .out = cmx_column(VEC(ids)), .a = MAT(m), .alpha = 1};
  return CMX_OPERATION(
      __func__, &task,
      cmx_execute_if(&task, ids.dim == m.rows, "there must be an id for each row"));
}

CuStatus CuMatrix_TopKPerRow(CuMatrix values, CuMatrix ids, CuMatrix m) {
  const cmx_task task = {kCmxRank, .out = MAT(ids), .total = MAT(values), .a = MAT(m), .alpha = 1};
  return CMX_OPERATION(__func__, &task,
                       cmx_execute_if(&task, ids.rows == m.rows && ids.cols <= m.cols,
                                      "ids must have the rows of m, and no more columns"));
}
