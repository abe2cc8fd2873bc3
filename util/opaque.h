// Readers, writers and the other opaque objects. The pointer that the user holds is not an address
// but a handle in the storage table, so use after release is caught, just as it is for a matrix.
#pragma once

#include "base/error.h"

typedef enum {
  kCmxOptions = 1,
  kCmxTableReader,
  kCmxTableLookup,
  kCmxTableWriter,
  kCmxTokenReader,
  kCmxTokenWriter,
  kCmxSafetensors
} cmx_opaque_kind;

// The first member of each object's state.
typedef struct {
  void *handle;  // what the user is given
  void *result;  // memory that a call has shown to the user; it is freed with the object
} cmx_opaque;

// Gives zeroed state, or NULL if there is no memory.
void *cmx_opaque_create(cmx_opaque_kind kind, size_t size);
void cmx_opaque_free(void *state);

// NULL unless the handle is that of a live object of this kind.
void *cmx_opaque_find(const void *handle, cmx_opaque_kind kind);

// The error for a handle that was not found.
CuStatus cmx_opaque_refuse(const void *handle, cmx_opaque_kind kind);

// Declares `variable`, a pointer to the handle's state. Like CMX_TRY, it returns from the calling
// function if the handle is not that of a live object of this kind.
#define CMX_TRY_FIND(type, variable, handle, kind)                                         \
  type *variable = cmx_opaque_find(handle, kind); /* NOLINT(bugprone-macro-parentheses) */ \
  if ((variable) == NULL) return cmx_opaque_refuse(handle, kind)
