// Mirrors or clears the upper triangle of a matrix.
#include "matrix/cpu.h"

enum { kSmallSide = 8 };

static void mirror_block(const cmx_view *m, cmx_block block) {
  const cmx_view below =
      cmx_view_block(m, (cmx_block){block.col, block.cols, block.row, block.rows});
  cmx_cpu_copy(
      &(cmx_copy_task){.to = cmx_view_block(m, block), .from = cmx_view_transposed(below)});
}

// Square blocks that double in size cover everything except small triangles along the diagonal.
static void mirror(const cmx_view *m) {
  const size_t size = (size_t)cmx_dtype_size(m->dtype);
  for (int64_t row = 0; row < m->rows; row++) {
    for (int64_t col = row + 1; col % kSmallSide != 0 && col < m->cols; col++)
      memcpy(cmx_view_at(m, row, col), cmx_view_at(m, col, row), size);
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
