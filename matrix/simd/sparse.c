// A sparse matrix times a dense one. A block of columns of each output row is summed in registers.
// All rows finish one block before the next, so that the dense columns that they share stay in the
// cache.
#include "base/task/sparse.h"

#include "base/parallel.h"
#include "matrix/simd/simd.h"

CMX_INLINE void multiply_strip(const cmx_sparse_task *task, const cmx_csr *z, int64_t row,
                               int64_t col, int vectors, int64_t count) {
  vec sums[kStrideVectors] = {{0}};
  for (int32_t i = z->row_starts[row]; i < z->row_starts[row + 1]; i++) {
    const real *from = (const real *)task->dense.data + z->columns[i] * task->dense.row_step + col;
    const real weight = ((const real *)z->values)[i];
    UNROLLED for (int k = 0; k < vectors; k++) sums[k] +=
        weight * vec_load(from + k * kLanes, count, 0);
  }
  real *to = (real *)task->out.data + row * task->out.row_step + col;
  UNROLLED for (int k = 0; k < vectors; k++) {
    vec_update(to + k * kLanes, count, (real)task->alpha * sums[k], (real)task->beta);
  }
}

static void multiply_rows(void *context, int64_t first, int64_t last) {
  const cmx_sparse_task *task = context;
  const cmx_csr z = cmx_sparse_input(task);
  int64_t col = 0;
  for (; col + kStride <= task->out.cols; col += kStride) {
    for (int64_t row = first; row < last; row++)
      multiply_strip(task, &z, row, col, kStrideVectors, kLanes);
  }
  for (int64_t row = first; row < last; row++) {
    FOR_EACH_VECTOR(col, task->out.cols, multiply_strip(task, &z, row, i, 1, count););
  }
}

CuStatus CMX_SIMD(sparse)(const cmx_sparse_task *task) {
  const int64_t cost = (cmx_sparse_input(task).count + task->out.rows) * task->out.cols;
  cmx_parallel_for(task->out.rows, cost, multiply_rows, (void *)task);
  return kCuOk;
}
