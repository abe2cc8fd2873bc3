// Memory for objects and scratch. A recording sees it come and go.
#pragma once

#include "cudamatrix/operand/operand.h"

// Sets the steps and flags that cmx_create would give, and says how much memory that takes.
CuStatus cmx_lay_out(cmx_view *v, CuInitFlags flags, int64_t *bytes);

// Gives *v, whose name, shape, type and device are set, memory of its own.
CuStatus cmx_create(cmx_view *v, CuInitFlags flags);

// 0 is no handle.
CuStatus cmx_release(uint64_t handle);

// Unset memory with tight rows, for use within one call.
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
