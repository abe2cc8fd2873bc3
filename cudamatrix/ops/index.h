// Builds the tasks of the primitives that take indexes.
#pragma once

#include "cudamatrix/run/submit.h"

// The lowest index that selects nothing. Anything below it is out of range.
enum { kCmxNoNegatives = 0, kCmxMinusOne = -1, kCmxAnyNegative = INT32_MIN };

CMX_INLINE cmx_index_form cmx_single_indexes(int64_t limit, int64_t lowest) {
  return (cmx_index_form){kCmxSingles, .lowest = lowest, .limit = limit};
}

CMX_INLINE cmx_index_form cmx_pairs_in(const cmx_view *m) {
  return (cmx_index_form){kCmxPairs, .limit = m->rows, .second_limit = m->cols};
}

CMX_INLINE cmx_move_task cmx_move_of(cmx_move_form form, cmx_view to, cmx_update update,
                                     double alpha, cmx_view from, cmx_view indexes,
                                     cmx_index_form index) {
  return (cmx_move_task){{{to, from, indexes}}, form, update, alpha, index};
}

// A scatter of a vector's elements to the (row, column) pairs of a matrix.
CMX_INLINE cmx_move_task cmx_scatter_of(cmx_view m, cmx_update update, double alpha,
                                        cmx_view values, cmx_view pairs) {
  return cmx_move_of(kCmxScatter, m, update, alpha, cmx_column(values), pairs, cmx_pairs_in(&m));
}

// The whole body of an operation that is one indexed task. cmx_execute_if explains `fits` and
// `rule`.
#define CMX_SUBMIT_INDEXED(caller, task, fits, rule) \
  ((task)->index.function = (caller), cmx_submit_if(caller, task, fits, rule))
