// Creates, resizes, swaps and frees vectors and matrices.
#include <inttypes.h>

#include "cudamatrix/device/select.h"
#include "cudamatrix/run/submit.h"
#include "cumatrix/matrix.h"
#include "cumatrix/vector.h"

__attribute__((noinline)) static CuStatus publish(const char *function, CuStatus status,
                                                  const cmx_view *v) {
  cmx_describe_operands(v, 1);
  return cmx_report(function, status);
}

CMX_INLINE CuStatus report(const char *function, CuStatus status, const cmx_view *v) {
  return status == kCuOk ? kCuOk : publish(function, status, CMX_COPY_OF(v));
}

// These two name their operation so that the zeroing may be deferred, and then fused or eliminated.
static CuStatus set_zero(const char *function, const cmx_view *v) {
  cmx_set_operation(function);
  const CuStatus status = cmx_execute(&(cmx_fill_task){.out = *v});
  cmx_set_operation(NULL);
  return status;
}

static CuStatus create(const char *function, cmx_view *v, CuInitFlags flags) {
  cmx_set_operation(function);
  const CuStatus status = cmx_create(v, flags);
  cmx_set_operation(NULL);
  return status;
}

static CuStatus copy_common_part(cmx_view to, cmx_view from) {
  to.rows = from.rows = cmx_min(to.rows, from.rows);
  to.cols = from.cols = cmx_min(to.cols, from.cols);
  return cmx_execute(&(cmx_copy_task){.to = to, .from = from});
}

// The old memory is freed only after the new is ready, so a failure loses nothing.
static CuStatus resize(const char *function, cmx_view *v, int64_t rows, int64_t cols,
                       CuInitFlags flags) {
  CMX_TRY(cmx_check_owner(v));
  cmx_view resized = *v;
  resized.rows = rows;
  resized.cols = cols;
  if (!(v->flags & kCmxCreated))
    resized.device = flags & kCuPinned ? kCuHost : cmx_selected_device();
  if (v->flags & kCmxPinned) flags |= kCuPinned;

  int64_t bytes = 0;
  CuStatus status = cmx_compute_layout(&resized, flags, &bytes);
  if (status == kCuOk && rows == v->rows && cols == v->cols && resized.flags == v->flags &&
      (resized.row_step == v->row_step || (v->flags & kCmxVector))) {
    if (flags & (kCuUndefined | kCuCopyData)) return kCuOk;
    return set_zero(function, v);
  }
  // Resizing `{0}` creates an object, which can be recorded.
  if (status == kCuOk && (v->flags & kCmxCreated) && cmx_is_recording())
    return cmx_require_eager(kCmxChangeOfShape);
  if (status == kCuOk) status = create(function, &resized, flags);
  if (status != kCuOk) {
    return cmx_fail(status, "for the shape %" PRId64 "x%" PRId64 ", %s", rows, cols, cmx_cause());
  }
  if (flags & kCuCopyData) status = copy_common_part(resized, *v);
  const uint64_t unwanted = status == kCuOk ? v->handle : resized.handle;
  if (status == kCuOk) *v = resized;
  cmx_release(unwanted);  // a GPU that fails here fails the next call too
  return status;
}

// Once the object is known to own its memory it is freed, even if its GPU reports an error.
CMX_INLINE CuStatus destroy(const char *function, const cmx_view *v, void *object, size_t size) {
  CMX_TRY(report(function, cmx_check_owner(v), v));
  memset(object, 0, size);
  return report(function, cmx_release(v->handle), v);
}

// After a failure the object is `{0}`.
CMX_INLINE CuStatus init(const char *function, cmx_view *v, CuInitFlags flags, void *object) {
  if (__builtin_expect(cmx_try_create_small(v, flags), true)) return kCuOk;
  cmx_view created = *v;
  memset(object, 0, sizeof(cmx_object));
  CMX_TRY(report(function, create(function, &created, flags), &created));
  *v = created;
  return kCuOk;
}

CMX_INLINE CuStatus init_vector(const char *function, CuVector *v, int64_t dim, CuDtype t,
                                CuDevice d, CuInitFlags flags) {
  CMX_TRY(cmx_report(function, cmx_require_pointer(v, "v")));
  cmx_view view = cmx_vector("v", &(CuVector){.dim = dim, .dtype = t, .device = d});
  CMX_TRY(init(function, &view, flags, v));
  *v = cmx_to_vector(&view);
  return kCuOk;
}

CMX_INLINE CuStatus init_matrix(const char *function, CuMatrix *m, int64_t rows, int64_t cols,
                                CuDtype t, CuDevice d, CuInitFlags flags) {
  CMX_TRY(cmx_report(function, cmx_require_pointer(m, "m")));
  cmx_view view = cmx_matrix("m", &(CuMatrix){.rows = rows, .cols = cols, .dtype = t, .device = d});
  CMX_TRY(init(function, &view, flags, m));
  *m = cmx_to_matrix(&view);
  return kCuOk;
}

CuStatus CuVector_Init(CuVector *v, int64_t dim, CuDtype t) {
  return init_vector(__func__, v, dim, t, cmx_selected_device(), kCuSetZero);
}

CuStatus CuVector_InitOn(CuVector *v, int64_t dim, CuDtype t, CuDevice d, CuInitFlags flags) {
  return init_vector(__func__, v, dim, t, d, flags);
}

CuStatus CuMatrix_Init(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t) {
  return init_matrix(__func__, m, rows, cols, t, cmx_selected_device(), kCuSetZero);
}

CuStatus CuMatrix_InitOn(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t, CuDevice d,
                         CuInitFlags flags) {
  return init_matrix(__func__, m, rows, cols, t, d, flags);
}

CuStatus CuVector_Resize(CuVector *v, int64_t dim, CuInitFlags flags) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(v, "v")));
  cmx_view view = cmx_vector("v", v);
  CMX_TRY(report(__func__, resize(__func__, &view, 1, dim, flags), &view));
  *v = cmx_to_vector(&view);
  return kCuOk;
}

CuStatus CuMatrix_Resize(CuMatrix *m, int64_t rows, int64_t cols, CuInitFlags flags) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(m, "m")));
  cmx_view view = cmx_matrix("m", m);
  CMX_TRY(report(__func__, resize(__func__, &view, rows, cols, flags), &view));
  *m = cmx_to_matrix(&view);
  return kCuOk;
}

CuStatus CuVector_Free(CuVector *v) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(v, "v")));
  const cmx_view view = cmx_vector("v", v);
  return destroy(__func__, &view, v, sizeof *v);
}

CuStatus CuMatrix_Free(CuMatrix *m) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(m, "m")));
  const cmx_view view = cmx_matrix("m", m);
  return destroy(__func__, &view, m, sizeof *m);
}

static CuStatus check_swap(const char *function, cmx_view a, cmx_view b) {
  CMX_TRY(report(function, cmx_check_operand(&a), &a));
  return report(function, cmx_check_operand(&b), &b);
}

CuStatus CuVector_Swap(CuVector *a, CuVector *b) {
  if (a == NULL || b == NULL) return cmx_report(__func__, cmx_require_pointer(NULL, a ? "b" : "a"));
  CMX_TRY(check_swap(__func__, cmx_vector("a", a), cmx_vector("b", b)));
  const CuVector first = *a;
  *a = *b;
  *b = first;
  return kCuOk;
}

CuStatus CuMatrix_Swap(CuMatrix *a, CuMatrix *b) {
  if (a == NULL || b == NULL) return cmx_report(__func__, cmx_require_pointer(NULL, a ? "b" : "a"));
  CMX_TRY(check_swap(__func__, cmx_matrix("a", a), cmx_matrix("b", b)));
  const CuMatrix first = *a;
  *a = *b;
  *b = first;
  return kCuOk;
}
