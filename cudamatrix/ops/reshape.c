// The operations that change an object's shape and keep its elements. The old memory is freed only
// after the new is ready, so a failure loses nothing.
#include "cudamatrix/run/submit.h"
#include "cumatrix/matrix.h"
#include "cumatrix/vector.h"

static CuStatus create_like(cmx_view *fresh, const cmx_view *v, int64_t rows, int64_t cols) {
  CMX_TRY(cmx_require_eager(kCmxChangeOfShape));
  *fresh = *v;
  fresh->rows = rows;
  fresh->cols = cols;
  return cmx_create(fresh, kCuUndefined | (v->flags & kCmxPinned ? kCuPinned : 0));
}

static CuStatus replace_if_ok(cmx_view *v, const cmx_view *fresh, CuStatus status) {
  const cmx_view unwanted = status == kCuOk ? *v : *fresh;
  if (status == kCuOk) *v = *fresh;
  cmx_release_scratch(&unwanted, kCuOk);  // a GPU that fails here fails the next call too
  return status;
}

static CuStatus copy_rows(cmx_view to, int64_t first, cmx_view from, int64_t from_first,
                          int64_t count) {
  CMX_TRY(cmx_slice(&to, first, count, 0, to.cols));
  CMX_TRY(cmx_slice(&from, from_first, count, 0, from.cols));
  return cmx_execute(&(cmx_copy_task){.to = to, .from = from});
}

// A vector is treated as a column, so that its elements are rows.
static CuStatus remove_row(cmx_view *v, int64_t i) {
  const bool vector = v->flags & kCmxVector;
  cmx_view fresh = *v;
  CMX_TRY(cmx_check_owner(v));
  CMX_TRY(vector ? cmx_slice(&fresh, 0, 1, i, 1) : cmx_slice(&fresh, i, 1, 0, 0));
  CMX_TRY(create_like(&fresh, v, v->rows - !vector, v->cols - vector));
  const cmx_view to = vector ? cmx_column(fresh) : fresh, from = vector ? cmx_column(*v) : *v;
  const CuStatus status = copy_rows(to, 0, from, 0, i);
  return replace_if_ok(v, &fresh,
                       status == kCuOk ? copy_rows(to, i, from, i + 1, to.rows - i) : status);
}

static CuStatus transpose(cmx_view *m) {
  cmx_view fresh;
  CMX_TRY(cmx_check_owner(m));
  if (!(m->flags & kCmxCreated)) return kCuOk;  // `{0}` stays unbound to any device
  CMX_TRY(create_like(&fresh, m, m->cols, m->rows));
  const cmx_copy_task copy = {.to = fresh, .from = cmx_view_transposed(*m)};
  return replace_if_ok(m, &fresh, cmx_execute(&copy));
}

CuStatus CuVector_RemoveElement(CuVector *v, int64_t i) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(v, "v")));
  cmx_view owner[] = {cmx_vector("v", v)};
  CMX_TRY(CMX_OPERATION_ON(__func__, owner, remove_row(owner, i)));
  *v = cmx_to_vector(owner);
  return kCuOk;
}

CuStatus CuMatrix_RemoveRow(CuMatrix *m, int64_t row) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(m, "m")));
  cmx_view owner[] = {cmx_matrix("m", m)};
  CMX_TRY(CMX_OPERATION_ON(__func__, owner, remove_row(owner, row)));
  *m = cmx_to_matrix(owner);
  return kCuOk;
}

CuStatus CuMatrix_Transpose(CuMatrix *m) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(m, "m")));
  cmx_view owner[] = {cmx_matrix("m", m)};
  CMX_TRY(CMX_OPERATION_ON(__func__, owner, transpose(owner)));
  *m = cmx_to_matrix(owner);
  return kCuOk;
}
