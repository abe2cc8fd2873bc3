// Argmax and top-k, and the scatter that reverses top-k.
#include "cumatrix/rank.h"

#include "cudamatrix/ops/compose.h"
#include "cudamatrix/ops/index.h"

static CuStatus find_extreme(cmx_rank_task task, int64_t *index) {
  CMX_TRY(cmx_require_pointer(index, "index"));
  *index = -1;
  double found = -1;
  task.ids = cmx_scalar("index", &found);
  CMX_TRY(cmx_check(&task));
  CMX_TRY(cmx_require_eager(kCmxResultToHost));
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
  return cmx_submit_if(__func__, &task, ids.dim == m.rows, "there must be an id for each row");
}

CuStatus CuMatrix_TopKPerRow(CuMatrix values, CuMatrix ids, CuMatrix m) {
  const cmx_rank_task task = {.ids = MAT(ids), .values = MAT(values), .in = MAT(m), .sign = 1};
  return cmx_submit_if(__func__, &task, ids.rows == m.rows && ids.cols <= m.cols,
                       "ids must have the rows of m, and no more columns");
}

// Pairs each id with its row number. The numbers go through double, because only floating types can
// be broadcast along rows.
static CuStatus list_cells(CuMatrix cells, CuMatrix ids) {
  const CuVector numbers = cmx_temporary_indexes(ids.rows);
  const CuMatrix spread = cmx_temporary_on(ids.device, ids.rows, ids.cols, kCuDouble);
  CMX_TRY(CuVector_Sequence(numbers, 0));
  CMX_TRY(CuMatrix_CopyColsFromVec(spread, cmx_copy_to(ids.device, numbers, kCuDouble)));
  CMX_TRY(CuVector_CopyRowsFromMat(CuMatrix_Col(cells, 0), spread));
  return CuVector_CopyRowsFromMat(CuMatrix_Col(cells, 1), ids);
}

static CuStatus scatter(const char *function, CuMatrix m, CuMatrix values, CuMatrix ids,
                        double rest) {
  const cmx_view to = MAT(m), given = MAT(values), picks = MAT(ids);
  CMX_TRY(cmx_check_operand(&picks));
  CMX_TRY(cmx_check_type(&picks, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(&to, &picks));
  CMX_TRY(cmx_check_same_shape(&given, &picks));
  CMX_TRY(cmx_check_disjoint(&to, &picks));
  if (m.rows > INT32_MAX) return cmx_fail(kCuErrorShape, "m has 2^31 rows or more");
  const CuMatrix cells = cmx_temporary_on(m.device, ids.rows * ids.cols, 2, kCuInt32);
  const CuVector listed = cmx_temporary_vector(cells.rows);
  // On a GPU the scatter allocates memory and can fail after the fill, so it works on a temporary
  // there.
  const CuMatrix draft = m.device == kCuHost ? m : cmx_temporary(m.rows, m.cols);
  CMX_TRY(list_cells(cells, ids));
  CMX_TRY(CuVector_CopyRowsFromMat(listed, values));
  CMX_TRY(CuMatrix_Set(draft, rest));
  cmx_move_task task = cmx_scatter_of(MAT(draft), kCmxSet, 1, VEC(listed), MAT(cells));
  task.index.function = function;
  CMX_TRY(cmx_execute(&task));
  return CuMatrix_CopyFromMat(m, draft, kCuNoTrans);
}

CuStatus CuMatrix_ScatterPerRow(CuMatrix m, CuMatrix values, CuMatrix ids, double rest) {
  return CMX_COMPOSE(scatter(__func__, m, values, ids, rest), OUT(MAT(m), "rc"),
                     IN(MAT(values), "rk"));
}
