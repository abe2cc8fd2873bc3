// Chooses who does a matrix product on the host.
#include "base/gemm.h"

#include "base/weights.h"
#include "matrix/cpu.h"
#include "matrix/kernels.h"

CMX_INLINE bool is_small(const cmx_gemm_task *t) {
  return t->out.cols > 1 && t->out.col_step == 1 &&
         cmx_max(t->a.cols, cmx_max(t->out.rows, t->out.cols)) <= kCmxSmallProduct;
}

// A BLAS packs b, and for few rows that takes most of its time. These two kinds need no packing.
CMX_INLINE bool is_dot_products(const cmx_gemm_task *t) {
  return t->out.rows <= kCmxFewRows && t->a.col_step == 1 && t->b.row_step == 1 &&
         t->a.cols >= 4 * t->out.rows;
}

CMX_INLINE bool is_sums_of_rows(const cmx_gemm_task *t) {
  return t->out.rows <= kCmxFewRows && t->b.col_step == 1 && t->out.col_step == 1 &&
         t->out.cols >= 64 && t->a.cols > 1;
}

// A matrix times a vector, as one row times a matrix.
CMX_INLINE cmx_gemm_task transposed(const cmx_gemm_task *t) {
  return (cmx_gemm_task){.out = cmx_view_transposed(t->out),
                         .a = cmx_view_transposed(t->b),
                         .b = cmx_view_transposed(t->a),
                         .alpha = t->alpha,
                         .beta = t->beta};
}

CMX_INLINE CuStatus multiply(const cmx_gemm_task *task) {
  const cmx_kernels *kernels = cmx_kernels_for(cmx_dtype_part(task->a.dtype));
  if (cmx_view_is_laid_out(&task->b)) return kernels->gemm(task);
  if (kCmxArithmeticTypes >> task->a.dtype & 1) {
    cmx_gemm_task row;
    const cmx_gemm_task *t = task->out.cols == 1 ? (row = transposed(task), &row) : task;
    if (is_small(t) && !(t->out.rows == 1 && is_dot_products(t))) return kernels->small_gemm(t);
    if (is_dot_products(t)) return kernels->dot_gemm(t);
    if (is_sums_of_rows(t)) return kernels->gemm(t);
  }
  return cmx_blas_gemm(task) ? kCuOk : kernels->gemm(task);
}

CuStatus cmx_cpu_gemm(const cmx_gemm_task *task) {
  if (task->batch == NULL) return multiply(task);
  for (int64_t i = 0; i < task->batch->count; i++) {
    const cmx_gemm_task member = cmx_batch_member(task, i);
    CMX_TRY(multiply(&member));
  }
  return kCuOk;
}
