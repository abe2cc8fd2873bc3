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

CMX_INLINE cmx_move_task cmx_move_of(cmx_move_form form, cmx_view to, cmx_update update,
                                     double alpha, cmx_view from, cmx_view indexes,
                                     cmx_index_form index) {
  return (cmx_move_task){{{to, from, indexes}}, form, update, alpha, index};
}

// A scatter of a vector's elements to the (row, column) pairs of a matrix.
CMX_INLINE cmx_move_task cmx_scatter_of(cmx_view m, cmx_update update, double alpha,
                                        cmx_view values, cmx_view pairs) {
  return cmx_move_of(kCmxScatter, m, update, alpha, cmx_column(values), pairs, cmx_cells_of(&m));
}

// The whole body of an operation that is one such task, as cmx_execute_if takes it.
#define CMX_SUBMIT_INDEXED(caller, task, fits, rule) \
  ((task)->index.function = (caller), cmx_submit_if(caller, task, fits, rule))
