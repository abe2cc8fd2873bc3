// GEMMs so small that a BLAS would spend longer on setup than on arithmetic. The operands are read
// in place, unless B has to be transposed.
#include "matrix/simd/simd.h"

enum { kRows = 4 };

typedef struct {
  const cmx_gemm_task *task;
  const real *b;
  int64_t b_step;
} product;

// Four rows of one or two vectors, the last of which holds `count` elements.
CMX_INLINE void multiply_tile(product p, int64_t row, int64_t col, int vectors, int64_t count) {
  const cmx_view *a = &p.task->a, *c = &p.task->out;
  const real alpha = (real)p.task->alpha, beta = (real)p.task->beta;
  const real *a_rows[kRows];
  vec sums[kRows][2];
  UNROLLED for (int r = 0; r < kRows; r++) {
    a_rows[r] = (const real *)a->data + cmx_min(row + r, c->rows - 1) * a->row_step;
    sums[r][0] = sums[r][1] = vec_splat(0);
  }
  for (int64_t k = 0; k < a->cols; k++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      const vec b =
          vec_load(p.b + k * p.b_step + col + v * kLanes, v + 1 < vectors ? kLanes : count, 0);
      UNROLLED for (int r = 0; r < kRows; r++) sums[r][v] += a_rows[r][k * a->col_step] * b;
    }
  }
  UNROLLED for (int r = 0; r < kRows; r++) {
    if (row + r >= c->rows) break;
    UNROLLED for (int v = 0; v < vectors; v++) {
      real *to = (real *)c->data + (row + r) * c->row_step + col + v * kLanes;
      vec_update(to, v + 1 < vectors ? kLanes : count, alpha * sums[r][v], beta);
    }
  }
}

CuStatus CMX_SIMD(small_gemm)(const cmx_gemm_task *task) {
  const cmx_view *b = &task->b;
  product p = {task, (const real *)b->data, b->row_step};
  _Alignas(vec) real transposed[kCmxSmallProduct * kCmxSmallProduct];
  if (b->col_step != 1) {
    const cmx_view to = cmx_view_tight(transposed, b->rows, b->cols, kRealType, kCuHost);
    CMX_SIMD(copy_block)(&to, b);
    p = (product){task, transposed, b->cols};
  }
  for (int64_t row = 0; row < task->out.rows; row += kRows) {
    int64_t col = 0;
    for (; col + 2 * kLanes <= b->cols; col += 2 * kLanes) multiply_tile(p, row, col, 2, kLanes);
    FOR_EACH_VECTOR(col, b->cols, multiply_tile(p, row, i, 1, count););
  }
  return kCuOk;
}
