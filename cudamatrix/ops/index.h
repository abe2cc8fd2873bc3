// The front end's part in the primitives that take indexes.
#pragma once

#include "cudamatrix/run/submit.h"

// Which negative indexes pick nothing, rather than being out of range.
enum { kCmxNoNegatives = 0, kCmxMinusOne = -1, kCmxAnyNegative = INT32_MIN };

CMX_INLINE cmx_index_form cmx_singles(int64_t limit, int64_t lowest) {
  return (cmx_index_form){kCmxSingles, .lowest = lowest, .limit = limit};
}

CMX_INLINE cmx_index_form cmx_cells_of(const cmx_view *m) {
  return (cmx_index_form){kCmxCells, .limit = m->rows, .second_limit = m->cols};
}

// The whole body of an operation that is one such task, as cmx_execute_if takes it.
#define CMX_SUBMIT_INDEXED(caller, task, fits, rule) \
  ((task)->index.function = (caller), CMX_OPERATION(caller, task, cmx_execute_if(task, fits, rule)))
