// Chooses the strides of new objects, and allocates and releases their memory.
#include "cudamatrix/run/create.h"

#include "cudamatrix/device/interceptor.h"

enum {
  kRowAlignment = 16,  // bytes in the GPU's widest load
  kKnownFlags = kCuUndefined | kCuCopyData | kCuStrideEqualNumCols | kCuPinned,
};

// This is far beyond any real memory, and small enough that offset arithmetic cannot overflow.
static const int64_t kMaxBytes = INT64_C(1) << 56;

static atomic_bool debug_strides;
static _Atomic uint32_t strides_varied;

bool CuDevice_SetDebugStrideMode(bool on) { return atomic_exchange(&debug_strides, on); }

CuStatus cmx_compute_layout(cmx_view *v, CuInitFlags flags, int64_t *bytes) {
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

__attribute__((flatten)) CuStatus cmx_create(cmx_view *v, CuInitFlags flags) {
  int64_t bytes = 0;
  v->data = NULL;
  v->handle = 0;
  CMX_TRY(cmx_compute_layout(v, flags, &bytes));
  if (bytes == 0) return kCuOk;
  const cmx_interceptor *hook = cmx_get_interceptor();
  if (hook != NULL) return hook->create(v, bytes, flags);
  return cmx_storage_create(v->device, bytes, !(flags & kCuUndefined), flags & kCuPinned, &v->data,
                            &v->handle);
}

CuStatus cmx_release(uint64_t handle) {
  if (handle == 0) return kCuOk;
  const cmx_interceptor *hook = cmx_get_interceptor();
  return hook != NULL ? hook->release(handle) : cmx_storage_release(handle);
}
