// Allocates the memory of new objects.
#include "cudamatrix/run/create.h"

atomic_bool cmx_debug_strides;

bool CuDevice_SetDebugStrideMode(bool on) { return atomic_exchange(&cmx_debug_strides, on); }

int64_t cmx_debug_padding(void) {
  static _Atomic uint32_t strides_varied;
  return (1 + strides_varied++ % 3) * kCmxRowAlignment;
}

CuStatus cmx_create(cmx_view *v, CuInitFlags flags) {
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
