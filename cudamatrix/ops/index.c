// Gathers and scatters of rows, columns and elements.
#include "cumatrix/index.h"

#include "base/task/index.h"
#include "cudamatrix/ops/index.h"

// Dispatches a checked move, and first converts its source if the back ends cannot. A sum or a
// product keeps the source's precision until the result is rounded.
static CuStatus dispatch_move(const cmx_move_task *task) {
  const CuDtype t = task->update == kCmxSet ? task->to.dtype : cmx_dtype_widened(task->to.dtype);
  if (task->from.dtype == task->to.dtype || task->from.dtype == t || cmx_move_converts(task))
    return cmx_dispatch(task);
  cmx_move_task staged = *task;
  const CuStatus status = cmx_stage(&staged.from, &task->from, t, task->from.device);
  return cmx_release_scratch(&staged.from, status == kCuOk ? cmx_dispatch(&staged) : status);
}

static CuStatus execute_move(const cmx_move_task *task, bool fits, const char *rule) {
  CMX_TRY(cmx_check(task));
  return fits ? dispatch_move(task) : cmx_fail(kCuErrorShape, "%s", rule);
}

// CMX_SUBMIT_INDEXED for a move whose operands may have different types.
static CuStatus submit_move(const char *function, cmx_move_task *task, bool fits,
                            const char *rule) {
  task->index.function = function;
  return CMX_OPERATION(function, task, execute_move(task, fits, rule));
}

// ---- Rows ----

static CuStatus gather_rows(const char *function, CuMatrix dst, cmx_update update, double alpha,
                            CuMatrix src, CuVector indexes, int64_t lowest) {
  cmx_move_task task = cmx_move_of(kCmxGatherRows, MAT(dst), update, alpha, MAT(src), VEC(indexes),
                                   cmx_single_indexes(src.rows, lowest));
  return submit_move(function, &task, dst.cols == src.cols && indexes.dim == dst.rows,
                     "dst must be as wide as src, with a row for each index");
}

CuStatus CuMatrix_CopyRows(CuMatrix dst, CuMatrix src, CuVector indexes) {
  return gather_rows(__func__, dst, kCmxSet, 1, src, indexes, kCmxAnyNegative);
}

CuStatus CuMatrix_AddRows(CuMatrix dst, double alpha, CuMatrix src, CuVector indexes) {
  return gather_rows(__func__, dst, kCmxAdd, alpha, src, indexes, kCmxMinusOne);
}

CuStatus CuMatrix_MulRows(CuMatrix dst, CuMatrix src, CuVector indexes) {
  return gather_rows(__func__, dst, kCmxMultiply, 1, src, indexes, kCmxAnyNegative);
}

CuStatus CuMatrix_Randomize(CuMatrix dst, CuMatrix src, CuVector indexes) {
  if (indexes.dim >= 0 && indexes.dim < dst.rows) dst.rows = indexes.dim;
  return gather_rows(__func__, dst, kCmxSet, 1, src, indexes, kCmxNoNegatives);
}

CuStatus CuMatrix_AddRowRanges(CuMatrix dst, CuMatrix src, CuMatrix ranges) {
  cmx_move_task task = cmx_move_of(kCmxGatherRows, MAT(dst), kCmxAdd, 1, MAT(src), MAT(ranges),
                                   (cmx_index_form){kCmxRanges, .limit = src.rows});
  return CMX_SUBMIT_INDEXED(__func__, &task, dst.cols == src.cols && ranges.rows == dst.rows,
                            "dst must be as wide as src, with a row for each range");
}

CuStatus CuMatrix_Splice(CuMatrix dst, CuMatrix src, CuVector offsets) {
  cmx_move_task task = cmx_move_of(kCmxGatherRows, MAT(dst), kCmxSet, 1, MAT(src), VEC(offsets),
                                   (cmx_index_form){kCmxShifts, .limit = src.rows});
  int64_t cols = 0;
  const bool fits = !__builtin_mul_overflow(src.cols, offsets.dim, &cols) && dst.cols == cols &&
                    dst.rows == src.rows;
  return submit_move(__func__, &task, fits,
                     "dst must have the rows of src, and its columns for each offset");
}

static CuStatus copy_clamped(cmx_move_task task, int64_t start, int64_t end, int64_t low,
                             int64_t high) {
  int64_t rows = 0;
  CMX_TRY(cmx_check(&task));
  if (__builtin_sub_overflow(end, start, &rows) || task.to.rows != rows ||
      task.to.cols != task.from.cols) {
    return cmx_fail(kCuErrorShape, "dst must be as wide as src, with end - start rows");
  }
  if (rows == 0) return kCuOk;
  const int64_t first = cmx_clamp(start, low, high), last = cmx_clamp(end - 1, low, high);
  if (low > high || first < 0 || last >= task.from.rows)
    return cmx_fail(kCuErrorRange, "the rows clamped to [low, high] must lie within src");
  task.index = (cmx_index_form){kCmxShifts, .lowest = first, .shift = start, .limit = last + 1};
  return dispatch_move(&task);
}

CuStatus CuMatrix_CopyRangeFromMatClamped(CuMatrix dst, CuMatrix src, int64_t start, int64_t end,
                                          int64_t low, int64_t high) {
  const cmx_move_task task = {.to = MAT(dst),
                              .from = MAT(src),
                              .form = kCmxGatherRows,
                              .update = kCmxSet,
                              .alpha = 1,
                              .index.kind = kCmxShifts};
  return CMX_OPERATION(__func__, &task, copy_clamped(task, start, end, low, high));
}

static CuStatus scatter_rows(const char *function, CuMatrix dst, cmx_update update, double alpha,
                             CuMatrix src, CuVector indexes) {
  cmx_move_task task = cmx_move_of(kCmxScatter, MAT(dst), update, alpha, MAT(src), VEC(indexes),
                                   cmx_single_indexes(dst.rows, kCmxMinusOne));
  return submit_move(function, &task, dst.cols == src.cols && indexes.dim == src.rows,
                     "src must be as wide as dst, with a row for each index");
}

CuStatus CuMatrix_CopyToRows(CuMatrix dst, CuMatrix src, CuVector indexes) {
  return scatter_rows(__func__, dst, kCmxSet, 1, src, indexes);
}

CuStatus CuMatrix_AddToRows(CuMatrix dst, double alpha, CuMatrix src, CuVector indexes) {
  return scatter_rows(__func__, dst, kCmxAdd, alpha, src, indexes);
}

// ---- Columns ----

static CuStatus gather_columns(const char *function, CuMatrix dst, cmx_update update, CuMatrix src,
                               CuVector indexes, int64_t lowest) {
  cmx_move_task task = cmx_move_of(kCmxGatherColumns, MAT(dst), update, 1, MAT(src), VEC(indexes),
                                   cmx_single_indexes(src.cols, lowest));
  return submit_move(function, &task, dst.rows == src.rows && indexes.dim == dst.cols,
                     "dst must be as tall as src, with a column for each index");
}

CuStatus CuMatrix_CopyCols(CuMatrix dst, CuMatrix src, CuVector indexes) {
  return gather_columns(__func__, dst, kCmxSet, src, indexes, kCmxMinusOne);
}

CuStatus CuMatrix_Copy(CuMatrix dst, CuMatrix src, CuVector indexes) {
  return gather_columns(__func__, dst, kCmxSet, src, indexes, kCmxNoNegatives);
}

CuStatus CuMatrix_AddCols(CuMatrix dst, CuMatrix src, CuVector indexes) {
  return gather_columns(__func__, dst, kCmxAdd, src, indexes, kCmxMinusOne);
}

static CuStatus pool_ranges(const char *function, cmx_reduction formula, CuMatrix dst, CuMatrix src,
                            CuMatrix ranges) {
  cmx_pool_task task = {.out = MAT(dst),
                        .in = MAT(src),
                        .indexes = MAT(ranges),
                        .formula = formula,
                        .index = {kCmxRanges, .limit = src.cols}};
  return CMX_SUBMIT_INDEXED(function, &task, dst.rows == src.rows && ranges.rows == dst.cols,
                            "dst must be as tall as src, with a column for each range");
}

CuStatus CuMatrix_SumColumnRanges(CuMatrix dst, CuMatrix src, CuMatrix ranges) {
  return pool_ranges(__func__, kCmxReduceSum, dst, src, ranges);
}

CuStatus CuMatrix_LogSumExpColumnRanges(CuMatrix dst, CuMatrix src, CuMatrix ranges) {
  return pool_ranges(__func__, kCmxReduceLogSumExp, dst, src, ranges);
}

// ---- Elements ----

CuStatus CuVector_CopyElements(CuVector dst, CuMatrix src, CuTranspose t, CuVector indexes) {
  cmx_elements_task task = {
      .out = VEC(dst), .matrix = MAT_OP(src, t), .indexes = VEC(indexes), .form = kCmxLookUp};
  task.index = cmx_single_indexes(task.matrix.cols, kCmxNoNegatives);
  return CMX_SUBMIT_INDEXED(__func__, &task, dst.dim == task.matrix.rows && indexes.dim == dst.dim,
                            "dst and indexes must have an element for each row of op(src)");
}

CuStatus CuMatrix_Lookup(CuVector dst, CuMatrix src, CuMatrix pairs) {
  cmx_elements_task task = {
      .out = VEC(dst), .matrix = MAT(src), .indexes = MAT(pairs), .form = kCmxLookUp};
  task.index = cmx_pairs_in(&task.matrix);
  return CMX_SUBMIT_INDEXED(__func__, &task, dst.dim == pairs.rows,
                            "dst must have an element for each pair");
}

CuStatus CuMatrix_AddElements(CuMatrix m, double alpha, CuMatrix pairs, CuVector weights) {
  cmx_move_task task = cmx_scatter_of(MAT(m), kCmxAdd, alpha, VEC(weights), MAT(pairs));
  return CMX_SUBMIT_INDEXED(__func__, &task, weights.dim == pairs.rows,
                            "there must be a weight for each pair");
}

CuStatus CuMatrix_AddToElements(CuMatrix m, double alpha, CuVector indexes) {
  cmx_elements_task task = {.matrix = MAT(m),
                            .indexes = VEC(indexes),
                            .form = kCmxAddToElement,
                            .addend = alpha,
                            .index = cmx_single_indexes(m.cols, kCmxMinusOne)};
  return CMX_SUBMIT_INDEXED(__func__, &task, indexes.dim == m.rows,
                            "there must be an index for each row");
}
