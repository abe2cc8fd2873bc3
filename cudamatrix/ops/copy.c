// Copies and fills, and access to single elements.
#include "cumatrix/copy.h"

#include "cudamatrix/ops/map.h"
#include "cudamatrix/run/submit-short.h"

CMX_INLINE CuStatus copy(const char *function, cmx_view dst, cmx_view src, bool async) {
  return cmx_submit_short(function, &(cmx_copy_task){.to = dst, .from = src, .async = async});
}

CuStatus CuVector_CopyFromVec(CuVector dst, CuVector src) {
  return copy(__func__, VEC(dst), VEC(src), false);
}

CuStatus CuMatrix_CopyFromMat(CuMatrix dst, CuMatrix src, CuTranspose t) {
  return copy(__func__, MAT(dst), MAT_OP(src, t), false);
}

CuStatus CuVector_CopyFromVecAsync(CuVector dst, CuVector src) {
  return copy(__func__, VEC(dst), VEC(src), true);
}

CuStatus CuMatrix_CopyFromMatAsync(CuMatrix dst, CuMatrix src, CuTranspose t) {
  return copy(__func__, MAT(dst), MAT_OP(src, t), true);
}

CMX_INLINE CuStatus set(const char *function, cmx_view out, double x) {
  return cmx_submit_short(function, &(cmx_fill_task){.out = out, .value = x});
}

CuStatus CuVector_Set(CuVector v, double x) { return set(__func__, VEC(v), x); }
CuStatus CuMatrix_Set(CuMatrix m, double x) { return set(__func__, MAT(m), x); }
CuStatus CuVector_SetZero(CuVector v) { return set(__func__, VEC(v), 0); }
CuStatus CuMatrix_SetZero(CuMatrix m) { return set(__func__, MAT(m), 0); }

// Runs a task on a block of `whole`, which is one of its operands.
static CuStatus on_block(cmx_task task, cmx_view *whole, cmx_block block) {
  const cmx_view original = *whole;
  CMX_TRY(cmx_slice(whole, block.row, block.rows, block.col, block.cols));
  const CuStatus status = cmx_execute_task(task);
  *whole = original;
  return status;
}

CMX_INLINE bool cut(cmx_view *v, cmx_block block) {
  return cmx_slice(v, block.row, block.rows, block.col, block.cols) == kCuOk;
}

// Copies a block of `src` to `dst`, or with `into` copies `src` to a block of `dst`.
CMX_INLINE CuStatus copy_part(const char *function, cmx_view dst, cmx_view src, cmx_block part,
                              bool into) {
  cmx_view to = dst, from = src;
  if (cut(into ? &to : &from, part) && cmx_try_short(&(cmx_copy_task){.to = to, .from = from}))
    return kCuOk;
  cmx_copy_task task = {.to = dst, .from = src};
  return CMX_OPERATION(function, &task,
                       on_block(CMX_TASK(&task), into ? &task.to : &task.from, part));
}

CMX_INLINE CuStatus get_element(const char *function, cmx_view object, int64_t row, int64_t col,
                                double *x) {
  return copy_part(function, cmx_scalar("x", x), object, (cmx_block){row, 1, col, 1}, false);
}

CMX_INLINE CuStatus set_element(const char *function, cmx_view object, int64_t row, int64_t col,
                                double x) {
  const cmx_block place = {row, 1, col, 1};
  cmx_view element = object;
  if (cut(&element, place) && cmx_try_short(&(cmx_fill_task){.out = element, .value = x}))
    return kCuOk;
  cmx_fill_task task = {.out = object, .value = x};
  return CMX_OPERATION(function, &task, on_block(CMX_TASK(&task), &task.out, place));
}

CuStatus CuVector_GetElement(CuVector v, int64_t i, double *x) {
  return get_element(__func__, VEC(v), 0, i, x);
}

CuStatus CuMatrix_GetElement(CuMatrix m, int64_t row, int64_t col, double *x) {
  return get_element(__func__, MAT(m), row, col, x);
}

CuStatus CuVector_SetElement(CuVector v, int64_t i, double x) {
  return set_element(__func__, VEC(v), 0, i, x);
}

CuStatus CuMatrix_SetElement(CuMatrix m, int64_t row, int64_t col, double x) {
  return set_element(__func__, MAT(m), row, col, x);
}

static CuStatus set_unit(cmx_view m) {
  CMX_TRY(cmx_execute(&(cmx_fill_task){.out = m}));
  return cmx_execute(&(cmx_fill_task){.out = cmx_diagonal(m), .value = 1});
}

CuStatus CuMatrix_SetUnit(CuMatrix m) {
  const cmx_view operand[] = {MAT(m)};
  return CMX_OPERATION_ON(__func__, operand, set_unit(*operand));
}

CuStatus CuVector_Sequence(CuVector v, int32_t base) {
  return cmx_submit(__func__, &(cmx_count_task){.out = VEC(v), .start = base, .rise = 1});
}

// ---- Triangles ----

CuStatus CuMatrix_SetZeroAboveDiag(CuMatrix m) {
  return cmx_submit(__func__, &(cmx_triangle_task){.matrix = MAT(m)});
}

static CuStatus mirror(const char *function, cmx_view m) {
  return cmx_submit(function, &(cmx_triangle_task){.matrix = m, .mirrors = true});
}

CuStatus CuMatrix_CopyLowerToUpper(CuMatrix m) { return mirror(__func__, MAT(m)); }
CuStatus CuMatrix_CopyUpperToLower(CuMatrix m) { return mirror(__func__, MAT_OP(m, kCuTrans)); }

// ---- Between vectors and matrices ----

CuStatus CuVector_CopyRowFromMat(CuVector dst, CuMatrix src, int64_t row) {
  return copy_part(__func__, VEC(dst), MAT(src), (cmx_block){row, 1, 0, src.cols}, false);
}

CuStatus CuVector_CopyColFromMat(CuVector dst, CuMatrix src, int64_t col) {
  return copy_part(__func__, cmx_column(VEC(dst)), MAT(src), (cmx_block){0, src.rows, col, 1},
                   false);
}

CuStatus CuMatrix_CopyRowFromVec(CuMatrix dst, CuVector src, int64_t row) {
  return copy_part(__func__, MAT(dst), VEC(src), (cmx_block){row, 1, 0, dst.cols}, true);
}

CuStatus CuMatrix_CopyColFromVec(CuMatrix dst, CuVector src, int64_t col) {
  return copy_part(__func__, MAT(dst), cmx_column(VEC(src)), (cmx_block){0, dst.rows, col, 1},
                   true);
}

CuStatus CuVector_CopyDiagFromMat(CuVector dst, CuMatrix src) {
  return copy(__func__, VEC(dst), cmx_diagonal(MAT(src)), false);
}

static cmx_view folded(cmx_view v, const cmx_view *like) {
  v.rows = like->rows;
  v.cols = v.row_step = like->cols;
  v.col_step = 1;
  return v;
}

// A strided vector cannot be viewed as a matrix, so the copy goes through a contiguous temporary.
static CuStatus copy_rows_in_order(const cmx_view *dst, const cmx_view *src) {
  const bool to_vector = dst->flags & kCmxVector;
  const cmx_view *v = to_vector ? dst : src, *m = to_vector ? src : dst;
  CMX_TRY(cmx_check_output(dst));
  CMX_TRY(cmx_check_operand(src));
  if (v->cols != m->rows * m->cols)
    return cmx_fail(kCuErrorShape, "the length of %s does not fit %s", v->name, m->name);
  if (v->col_step == 1) {
    const cmx_view rows = folded(*v, m);
    return cmx_execute(
        &(cmx_copy_task){.to = to_vector ? rows : *m, .from = to_vector ? *m : rows});
  }
  CMX_TRY(cmx_check_disjoint(dst, src));
  cmx_view tight;
  const CuStatus status = cmx_stage(&tight, src, src->dtype, src->device);
  const cmx_copy_task rest = {.to = *dst, .from = folded(tight, dst)};
  return cmx_release_scratch(&tight, status == kCuOk ? cmx_execute(&rest) : status);
}

// The rows of `dst` are the columns of the caller's matrix if it is marked as transposed.
static CuStatus fill_rows(const cmx_view *dst, const cmx_view *src) {
  if (src->cols != dst->cols || dst->rows == 1) return copy_rows_in_order(dst, src);
  CMX_TRY(cmx_check_output(dst));
  CMX_TRY(cmx_check_operand(src));
  const bool staged = src->device != dst->device || src->dtype != dst->dtype;
  cmx_view line = *src;
  CuStatus status = staged ? cmx_stage(&line, src, dst->dtype, dst->device) : kCuOk;
  const bool columns = dst->flags & kCmxTransposed;
  const cmx_map_task repeat =
      CMX_MAP_TASK(Scale, 1, 0, columns ? cmx_view_transposed(*dst) : *dst,
                   columns ? cmx_in_each_column(line) : cmx_in_each_row(line));
  if (status == kCuOk) status = cmx_execute(&repeat);
  return staged ? cmx_release_scratch(&line, status) : status;
}

CuStatus CuVector_CopyRowsFromMat(CuVector dst, CuMatrix src) {
  const cmx_view v[] = {VEC(dst), MAT(src)};
  return CMX_OPERATION_ON(__func__, v, copy_rows_in_order(&v[0], &v[1]));
}

CuStatus CuMatrix_CopyRowsFromVec(CuMatrix dst, CuVector src) {
  const cmx_view v[] = {MAT(dst), VEC(src)};
  return CMX_OPERATION_ON(__func__, v, fill_rows(&v[0], &v[1]));
}

CuStatus CuMatrix_CopyColsFromVec(CuMatrix dst, CuVector src) {
  const cmx_view v[] = {MAT_OP(dst, kCuTrans), VEC(src)};
  return CMX_OPERATION_ON(__func__, v, fill_rows(&v[0], &v[1]));
}
