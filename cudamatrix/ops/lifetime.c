// Init, Resize, Swap and Free.
#include <inttypes.h>

#include "cudamatrix/run/submit.h"
#include "cumatrix/matrix.h"
#include "cumatrix/vector.h"

enum {
  kRowAlignment = 16,  // bytes in the GPU's widest load
  kKnownFlags = kCuUndefined | kCuCopyData | kCuStrideEqualNumCols | kCuPinned,
};

// Far past any memory, and far enough below overflow for the arithmetic on offsets.
static const int64_t kMaxBytes = INT64_C(1) << 56;

static atomic_bool debug_strides;
static _Atomic uint32_t strides_varied;

bool CuDevice_SetDebugStrideMode(bool on) { return atomic_exchange(&debug_strides, on); }

static CuStatus lay_out(cmx_view *v, CuInitFlags flags, int64_t *bytes) {
  if (flags & ~(CuInitFlags)kKnownFlags)
    return cmx_fail(kCuErrorArgument, "unknown flags 0x%x", flags);
  if (!cmx_dtype_is_valid(v->dtype)) return cmx_fail(kCuErrorType, "%d is not a type", v->dtype);
  if (v->rows < 0 || v->cols < 0) return cmx_fail(kCuErrorShape, "a size is negative");
  if (v->device != kCuHost) {
    if (flags & kCuPinned) return cmx_fail(kCuErrorArgument, "only host memory can be pinned");
    CMX_TRY(cmx_gpu_open(v->device));
  }
  const int64_t size = cmx_dtype_size(v->dtype);
  if (v->rows > kMaxBytes || v->cols > kMaxBytes ||
      __builtin_mul_overflow(v->rows, v->cols * size, bytes) || *bytes > kMaxBytes) {
    return cmx_fail(kCuErrorOutOfMemory, "the size is larger than any memory");
  }
  v->col_step = 1;
  v->row_step = v->cols;
  if (!(v->flags & kCmxVector) && !(flags & kCuStrideEqualNumCols)) {
    if (v->cols * size > kRowAlignment)
      v->row_step = cmx_round_up(v->cols * size, kRowAlignment) / size;
    if (debug_strides && *bytes > 0)
      v->row_step += (1 + strides_varied++ % 3) * kRowAlignment / size;
    *bytes = v->rows * v->row_step * size;
  }
  v->flags = (v->flags & kCmxVector) | kCmxCreated | (flags & kCuPinned ? kCmxPinned : 0);
  return kCuOk;
}

CuStatus cmx_create(cmx_view *v, CuInitFlags flags) {
  int64_t bytes = 0;
  v->data = NULL;
  v->handle = 0;
  CMX_TRY(lay_out(v, flags, &bytes));
  if (bytes == 0) return kCuOk;
  const bool zeroed = !(flags & kCuUndefined);
  CMX_TRY(cmx_storage_create(v->device, bytes, zeroed, flags & kCuPinned, &v->data, &v->handle));
  const CuStatus status = cmx_is_recording() ? cmx_record_creation(v, bytes, zeroed) : kCuOk;
  if (status == kCuOk) return kCuOk;
  cmx_storage_release(v->handle);
  v->data = NULL;
  v->handle = 0;
  return status;
}

static CuStatus report(const char *function, CuStatus status, const cmx_view *v) {
  if (status != kCuOk) cmx_describe_operands(v, 1);
  return cmx_report(function, status);
}

CuStatus cmx_check_owner(const cmx_view *v) {
  CMX_TRY(cmx_check_operand(v));
  if ((v->flags & kCmxView) || (v->handle == 0 && v->data != NULL)) {
    return cmx_fail(kCuErrorLifetime, "%s is a view, and does not own its memory", v->name);
  }
  return v->device == kCuHost ? kCuOk : cmx_gpu_check_not_forked();
}

static CuStatus copy_common_part(cmx_view to, cmx_view from) {
  to.rows = from.rows = cmx_min(to.rows, from.rows);
  to.cols = from.cols = cmx_min(to.cols, from.cols);
  return cmx_execute(&(cmx_task){.primitive = kCmxCopy, .out = to, .a = from});
}

// The old memory goes only once the new is ready, so a failure loses nothing.
static CuStatus resize(cmx_view *v, int64_t rows, int64_t cols, CuInitFlags flags) {
  CMX_TRY(cmx_check_owner(v));
  cmx_view resized = *v;
  resized.rows = rows;
  resized.cols = cols;
  if (!(v->flags & kCmxCreated)) resized.device = flags & kCuPinned ? kCuHost : CuDevice_Selected();
  if (v->flags & kCmxPinned) flags |= kCuPinned;

  int64_t bytes = 0;
  CuStatus status = lay_out(&resized, flags, &bytes);
  if (status == kCuOk && rows == v->rows && cols == v->cols && resized.flags == v->flags &&
      (resized.row_step == v->row_step || (v->flags & kCmxVector))) {
    if (flags & (kCuUndefined | kCuCopyData)) return kCuOk;
    return cmx_execute(&(cmx_task){.primitive = kCmxFill, .out = *v});
  }
  if (status == kCuOk) CMX_TRY(cmx_unless_recording(kCmxChangeOfShape));
  if (status == kCuOk) status = cmx_create(&resized, flags);
  if (status != kCuOk) {
    return cmx_fail(status, "for the shape %" PRId64 "x%" PRId64 ", %s", rows, cols, cmx_cause());
  }
  if (flags & kCuCopyData) status = copy_common_part(resized, *v);
  const uint64_t unwanted = status == kCuOk ? v->handle : resized.handle;
  if (status == kCuOk) *v = resized;
  if (unwanted != 0)
    cmx_storage_release(unwanted);  // a GPU that fails here fails the next call too
  return status;
}

// Once the object is known to be an owner it is gone, even if its GPU reports an error.
static CuStatus destroy(const char *function, const cmx_view *v, void *object, size_t size) {
  CMX_TRY(report(function, cmx_check_owner(v), v));
  memset(object, 0, size);
  return v->handle == 0 ? kCuOk : report(function, cmx_storage_release(v->handle), v);
}

static CuStatus init_vector(const char *function, CuVector *v, int64_t dim, CuDtype t, CuDevice d,
                            CuInitFlags flags) {
  CMX_TRY(cmx_report(function, cmx_require_pointer(v, "v")));
  cmx_view view = cmx_vector("v", &(CuVector){.dim = dim, .dtype = t, .device = d});
  const CuStatus status = cmx_create(&view, flags);
  *v = status == kCuOk ? cmx_to_vector(&view) : (CuVector){0};
  return report(function, status, &view);
}

static CuStatus init_matrix(const char *function, CuMatrix *m, int64_t rows, int64_t cols,
                            CuDtype t, CuDevice d, CuInitFlags flags) {
  CMX_TRY(cmx_report(function, cmx_require_pointer(m, "m")));
  cmx_view view = cmx_matrix("m", &(CuMatrix){.rows = rows, .cols = cols, .dtype = t, .device = d});
  const CuStatus status = cmx_create(&view, flags);
  *m = status == kCuOk ? cmx_to_matrix(&view) : (CuMatrix){0};
  return report(function, status, &view);
}

CuStatus CuVector_Init(CuVector *v, int64_t dim, CuDtype t) {
  return init_vector(__func__, v, dim, t, CuDevice_Selected(), kCuSetZero);
}

CuStatus CuVector_InitOn(CuVector *v, int64_t dim, CuDtype t, CuDevice d, CuInitFlags flags) {
  return init_vector(__func__, v, dim, t, d, flags);
}

CuStatus CuMatrix_Init(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t) {
  return init_matrix(__func__, m, rows, cols, t, CuDevice_Selected(), kCuSetZero);
}

CuStatus CuMatrix_InitOn(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t, CuDevice d,
                         CuInitFlags flags) {
  return init_matrix(__func__, m, rows, cols, t, d, flags);
}

CuStatus CuVector_Resize(CuVector *v, int64_t dim, CuInitFlags flags) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(v, "v")));
  cmx_view view = cmx_vector("v", v);
  CMX_TRY(report(__func__, resize(&view, 1, dim, flags), &view));
  *v = cmx_to_vector(&view);
  return kCuOk;
}

CuStatus CuMatrix_Resize(CuMatrix *m, int64_t rows, int64_t cols, CuInitFlags flags) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(m, "m")));
  cmx_view view = cmx_matrix("m", m);
  CMX_TRY(report(__func__, resize(&view, rows, cols, flags), &view));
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

static CuStatus check_pair(const char *function, cmx_view a, cmx_view b) {
  CMX_TRY(report(function, cmx_check_operand(&a), &a));
  return report(function, cmx_check_operand(&b), &b);
}

CuStatus CuVector_Swap(CuVector *a, CuVector *b) {
  if (a == NULL || b == NULL) return cmx_report(__func__, cmx_require_pointer(NULL, a ? "b" : "a"));
  CMX_TRY(check_pair(__func__, cmx_vector("a", a), cmx_vector("b", b)));
  const CuVector first = *a;
  *a = *b;
  *b = first;
  return kCuOk;
}

CuStatus CuMatrix_Swap(CuMatrix *a, CuMatrix *b) {
  if (a == NULL || b == NULL) return cmx_report(__func__, cmx_require_pointer(NULL, a ? "b" : "a"));
  CMX_TRY(check_pair(__func__, cmx_matrix("a", a), cmx_matrix("b", b)));
  const CuMatrix first = *a;
  *a = *b;
  *b = first;
  return kCuOk;
}
