// Keeps opaque objects in the table of handles.
#include "util/opaque.h"

#include "base/allocate.h"
#include "cudamatrix/device/storage.h"

_Static_assert(sizeof(void *) == sizeof(uint64_t), "a pointer must hold a handle");

void *cmx_opaque_create(cmx_opaque_kind kind, size_t size) {
  cmx_opaque *state = cmx_calloc(1, size);
  const uintptr_t handle = state != NULL ? cmx_storage_enter_opaque(state, kind) : 0;
  if (handle == 0) {
    free(state);
    return NULL;
  }
  state->handle = (void *)handle;  // NOLINT(performance-no-int-to-ptr)
  return state;
}

void cmx_opaque_free(void *state) {
  cmx_storage_remove_opaque((uintptr_t)((cmx_opaque *)state)->handle);
  free(((cmx_opaque *)state)->result);
  free(state);
}

void *cmx_opaque_find(const void *handle, cmx_opaque_kind kind) {
  const cmx_slot *slot = cmx_storage_find((uintptr_t)handle);
  return slot != NULL && slot->opaque_kind == (int32_t)kind ? slot->data : NULL;
}

CuStatus cmx_opaque_refuse(const void *handle, cmx_opaque_kind kind) {
  static const char *const kArgumentNames[] = {
      [kCmxOptions] = "options",    [kCmxTableReader] = "reader", [kCmxTableLookup] = "lookup",
      [kCmxTableWriter] = "writer", [kCmxTokenReader] = "in",     [kCmxTokenWriter] = "out",
      [kCmxSafetensors] = "tensors"};
  CMX_TRY(cmx_require_pointer(handle, kArgumentNames[kind]));
  return cmx_fail(kCuErrorLifetime, "%s has been released", kArgumentNames[kind]);
}
