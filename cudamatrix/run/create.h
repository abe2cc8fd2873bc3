// Allocates memory for objects and scratch. The thread's interceptor sees each allocation and
// release.
#pragma once

#include "cudamatrix/device/interceptor.h"
#include "cudamatrix/operand/operand.h"

enum { kCmxRowAlignment = 16 };  // bytes in the GPU's widest load

// While CuDevice_SetDebugStrideMode is on, each new matrix has this many more bytes in a row.
extern atomic_bool cmx_debug_strides;
int64_t cmx_debug_padding(void);

// Sets the strides and flags that cmx_create would set, and computes the size in bytes.
CMX_INLINE CuStatus cmx_compute_layout(cmx_view *v, CuInitFlags flags, int64_t *bytes) {
  enum { kKnownFlags = kCuUndefined | kCuCopyData | kCuStrideEqualNumCols | kCuPinned };
  // This is far beyond any real memory, and small enough that offset arithmetic cannot overflow.
  const int64_t max_bytes = INT64_C(1) << 56;
  if (flags & ~(CuInitFlags)kKnownFlags)
    return cmx_fail(kCuErrorArgument, "unknown flags 0x%x", flags);
  if (!cmx_dtype_is_valid(v->dtype)) return cmx_fail(kCuErrorType, "%d is not a type", v->dtype);
  if (v->rows < 0 || v->cols < 0) return cmx_fail(kCuErrorShape, "a size is negative");
  if (v->device != kCuHost) {
    if (flags & kCuPinned) return cmx_fail(kCuErrorArgument, "only host memory can be pinned");
    CMX_TRY(cmx_gpu_open(v->device));
  }
  const int64_t size = cmx_dtype_size(v->dtype);
  if (v->rows > max_bytes || v->cols > max_bytes ||
      __builtin_mul_overflow(v->rows, v->cols * size, bytes) || *bytes > max_bytes) {
    return cmx_fail(kCuErrorOutOfMemory, "the size is larger than any memory");
  }
  v->col_step = 1;
  v->row_step = v->cols;
  if (!(v->flags & kCmxVector) && !(flags & kCuStrideEqualNumCols)) {
    if (v->cols * size > kCmxRowAlignment)
      v->row_step = cmx_round_up(v->cols * size, kCmxRowAlignment) / size;
    if (cmx_debug_strides && *bytes > 0) v->row_step += cmx_debug_padding() / size;
    *bytes = v->rows * v->row_step * size;
  }
  v->flags = (v->flags & kCmxVector) | kCmxCreated | (flags & kCuPinned ? kCmxPinned : 0);
  return kCuOk;
}

// Allocates memory for *v, whose name, shape, type and device must be set.
CuStatus cmx_create(cmx_view *v, CuInitFlags flags);

// The same for a small object on the host, if a block is cached for it. If this returns false, call
// cmx_create, which reports any error.
CMX_INLINE bool cmx_try_create_small(cmx_view *v, CuInitFlags flags) {
  int64_t bytes = 0;
  if (cmx_has_hooks() || v->device != kCuHost || (flags & kCuPinned) ||
      cmx_compute_layout(v, flags, &bytes) != kCuOk)
    return false;
  const cmx_memory memory = cmx_storage_reuse(bytes, !(flags & kCuUndefined));
  v->data = memory.data;
  v->handle = memory.handle;
  return memory.data != NULL;
}

// A handle of 0 is ignored.
static inline CuStatus cmx_release(uint64_t handle) {
  if (handle == 0) return kCuOk;
  const cmx_interceptor *hook = cmx_get_interceptor();
  return hook != NULL ? hook->release(handle) : cmx_storage_release(handle);
}

// Allocates uninitialised, contiguous memory for use within one call.
static inline CuStatus cmx_create_scratch(cmx_view *v, int64_t rows, int64_t cols, CuDtype t,
                                          CuDevice d) {
  *v = cmx_view_tight(NULL, rows, cols, t, d);
  return cmx_create(v, kCuUndefined | kCuStrideEqualNumCols);
}

// Releases scratch memory, and passes on the status of the work that used it.
static inline CuStatus cmx_release_scratch(const cmx_view *v, CuStatus status) {
  const CuStatus released = cmx_release(v->handle);
  return status != kCuOk ? status : released;
}
