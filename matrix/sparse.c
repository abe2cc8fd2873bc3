// Transposes a CSR matrix, and lists its entries' rows. The product is in simd/sparse.c.
#include "base/task/sparse.h"

#include "matrix/cpu.h"
#include "matrix/kernels.h"

// A counting sort by column. Each row's start serves as its cursor, and so ends as the next row's
// start.
static void transpose(const cmx_csr *from, const cmx_csr *to, size_t size) {
  memset(to->row_starts, 0, sizeof(int32_t) * (size_t)(to->rows + 1));
  for (int64_t i = 0; i < from->count; i++) to->row_starts[from->columns[i] + 1]++;
  for (int64_t row = 0; row < to->rows; row++) to->row_starts[row + 1] += to->row_starts[row];
  for (int32_t row = 0; row < from->rows; row++) {
    for (int32_t i = from->row_starts[row]; i < from->row_starts[row + 1]; i++) {
      const int32_t place = to->row_starts[from->columns[i]]++;
      to->columns[place] = row;
      memcpy((char *)to->values + size * place, (const char *)from->values + size * i, size);
    }
  }
  memmove(to->row_starts + 1, to->row_starts, sizeof(int32_t) * (size_t)to->rows);
  to->row_starts[0] = 0;
}

CuStatus cmx_cpu_sparse(const cmx_sparse_task *task) {
  if (task->form == kCmxSparseMultiply) return cmx_kernels_for(task->out.dtype)->sparse(task);
  const cmx_csr z = cmx_sparse_input(task), to = cmx_sparse_output(task);
  if (task->form == kCmxSparseTranspose) {
    transpose(&z, &to, (size_t)cmx_dtype_size(task->out.dtype));
    return kCuOk;
  }
  if (task->form == kCmxSparseListTriangle) {
    for (int64_t i = 0; i < task->out.rows; i++) cmx_store_pair_of_triangle(task, i);
    return kCuOk;
  }
  for (int32_t row = 0; row < z.rows; row++) {
    for (int32_t i = z.row_starts[row]; i < z.row_starts[row + 1]; i++)
      cmx_store_pair(task, i, row, z.columns[i]);
  }
  return kCuOk;
}
