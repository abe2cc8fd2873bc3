// Chooses who does a matrix product on the host.
#include "base/gemm.h"

#include "base/weights.h"
#include "matrix/cpu.h"
#include "matrix/kernels.h"

CMX_INLINE bool is_small(const cmx_gemm_task *t) {
  return t->out.cols > 1 && t->out.col_step == 1 &&
         cmx_max(t->a.cols, cmx_max(t->out.rows, t->out.cols)) <= kCmxSmallProduct;
}

// Adding up the lanes of each dot product pays only if the sums are long enough.
CMX_INLINE bool suits_dot_products(const cmx_gemm_task *t) {
  return t->out.rows <= kCmxFewRows && t->a.col_step == 1 && t->b.row_step == 1 &&
         (t->out.rows == 1 || t->a.cols >= 8 * t->out.rows);
}

// A BLAS packs b in a pass of its own, and for few rows that takes most of its time.
CMX_INLINE bool beats_the_blas(const cmx_gemm_task *t) {
  return t->out.rows <= kCmxFewRows && t->out.col_step == 1 && t->out.cols >= 64 && t->a.cols > 1;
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
    if (is_small(t) && !(t->out.rows == 1 && suits_dot_products(t))) return kernels->small_gemm(t);
    if (suits_dot_products(t)) return kernels->dot_gemm(t);
    if (beats_the_blas(t)) return kernels->gemm(t);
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
