// Mirrors or clears the upper triangle of a matrix.
#include "matrix/cpu.h"

enum { kSmallSide = 16 };

static void mirror_block(const cmx_view *m, cmx_block block) {
  const cmx_view below =
      cmx_view_block(m, (cmx_block){block.col, block.cols, block.row, block.rows});
  cmx_cpu_copy(
      &(cmx_copy_task){.to = cmx_view_block(m, block), .from = cmx_view_transposed(below)});
}

// Where `size` is a constant, memcpy becomes one load and one store.
CMX_INLINE void mirror_near_diagonal(const cmx_view *m, int64_t size) {
  const int64_t n = m->rows, row_bytes = m->row_step * size, col_bytes = m->col_step * size;
  char *data = m->data;
  for (int64_t row = 0; row < n; row++) {
    const int64_t end = cmx_min(n, cmx_round_up(row + 1, kSmallSide));
    for (int64_t col = row + 1; col < end; col++)
      memcpy(data + row * row_bytes + col * col_bytes, data + col * row_bytes + row * col_bytes,
             (size_t)size);
  }
}

// Square blocks that double in size cover everything except small triangles along the diagonal.
static void mirror(const cmx_view *m) {
  switch (cmx_dtype_size(m->dtype)) {
    case 4: mirror_near_diagonal(m, 4); break;
    case 8: mirror_near_diagonal(m, 8); break;
    default: mirror_near_diagonal(m, cmx_dtype_size(m->dtype));
  }
  for (int64_t side = kSmallSide; side < m->cols; side *= 2) {
    for (int64_t row = 0; row + side < m->cols; row += 2 * side)
      mirror_block(m, (cmx_block){row, side, row + side, cmx_min(side, m->cols - row - side)});
  }
}

static void clear(const cmx_view *m) {
  for (int64_t row = 0; row < m->rows && row + 1 < m->cols; row++)
    memset(cmx_view_at(m, row, row + 1), 0,
           (size_t)((m->cols - row - 1) * cmx_dtype_size(m->dtype)));
}

CuStatus cmx_cpu_triangle(const cmx_triangle_task *task) {
  task->mirrors ? mirror(&task->matrix) : clear(&task->matrix);
  return kCuOk;
}
