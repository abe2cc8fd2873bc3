// The sparse matrices of a task, as the back ends read them.
#pragma once

#include "base/task/primitives.h"

typedef struct {
  int32_t *row_starts, *columns;
  void *values;
  int64_t rows, count;
} cmx_csr;

static inline cmx_csr cmx_csr_of(const cmx_view *starts, const cmx_view *columns,
                                 const cmx_view *values) {
  return (cmx_csr){(int32_t *)starts->data, (int32_t *)columns->data, values->data,
                   starts->cols - 1, values->cols};
}

static inline cmx_csr cmx_sparse_input(const cmx_sparse_task *task) {
  return cmx_csr_of(&task->starts, &task->columns, &task->values);
}

static inline cmx_csr cmx_sparse_output(const cmx_sparse_task *task) {
  return cmx_csr_of(&task->out_starts, &task->out_columns, &task->out);
}

// Stores entry i's pair, for the forms that list them.
CMX_SHARED void cmx_store_pair(const cmx_sparse_task *task, int64_t i, int64_t row, int64_t col) {
  const bool transposes = task->form == kCmxSparseListTransposedPairs;
  int32_t *pair = (int32_t *)task->out.data + i * task->out.row_step;
  pair[transposes] = (int32_t)row, pair[!transposes] = (int32_t)col;
}

// The square root is exact enough for any triangle that fits in memory.
CMX_SHARED void cmx_store_pair_of_triangle(const cmx_sparse_task *task, int64_t i) {
  const int64_t row = (int64_t)((sqrt(8 * (double)i + 1) - 1) / 2);
  cmx_store_pair(task, i, row, i - row * (row + 1) / 2);
}
