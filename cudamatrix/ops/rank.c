#include "cumatrix/rank.h"

#include "cudamatrix/run/submit.h"

static CuStatus find_extreme(cmx_rank_task task, int64_t *index) {
  CMX_TRY(cmx_require_pointer(index, "index"));
  *index = -1;
  double found = -1;
  task.ids = cmx_scalar("index", &found);
  CMX_TRY(cmx_check(&task));
  CMX_TRY(cmx_unless_recording(kCmxResultToHost));
  if (task.in.cols == 0) return cmx_fail(kCuErrorShape, "v is empty");
  CMX_TRY(cmx_dispatch(&task));
  *index = (int64_t)found;
  return kCuOk;
}

CuStatus CuVector_MaxWithIndex(CuVector v, double *largest, int64_t *index) {
  const cmx_rank_task task = {.values = cmx_scalar("largest", largest), .in = VEC(v), .sign = 1};
  return CMX_OPERATION(__func__, &task, find_extreme(task, index));
}

CuStatus CuVector_MinWithIndex(CuVector v, double *smallest, int64_t *index) {
  const cmx_rank_task task = {.values = cmx_scalar("smallest", smallest), .in = VEC(v), .sign = -1};
  return CMX_OPERATION(__func__, &task, find_extreme(task, index));
}

CuStatus CuMatrix_FindRowMaxId(CuVector ids, CuMatrix m) {
  const cmx_rank_task task = {.ids = cmx_column(VEC(ids)), .in = MAT(m), .sign = 1};
  return CMX_OPERATION(
      __func__, &task,
      cmx_execute_if(&task, ids.dim == m.rows, "there must be an id for each row"));
}

CuStatus CuMatrix_TopKPerRow(CuMatrix values, CuMatrix ids, CuMatrix m) {
  const cmx_rank_task task = {.ids = MAT(ids), .values = MAT(values), .in = MAT(m), .sign = 1};
  return CMX_OPERATION(__func__, &task,
                       cmx_execute_if(&task, ids.rows == m.rows && ids.cols <= m.cols,
                                      "ids must have the rows of m, and no more columns"));
}
