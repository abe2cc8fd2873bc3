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
