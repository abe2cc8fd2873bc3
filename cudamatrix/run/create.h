// Allocates memory for objects and scratch. The thread's interceptor sees each allocation and
// release.
#pragma once

#include "cudamatrix/operand/operand.h"

// Sets the strides and flags that cmx_create would set, and computes the size in bytes.
CuStatus cmx_compute_layout(cmx_view *v, CuInitFlags flags, int64_t *bytes);

// Allocates memory for *v, whose name, shape, type and device must be set.
CuStatus cmx_create(cmx_view *v, CuInitFlags flags);

// A handle of 0 is ignored.
CuStatus cmx_release(uint64_t handle);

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
