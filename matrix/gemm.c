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

typedef enum { kBySmallKernel, kByDotProducts, kByEngine, kByBlas } way;

CMX_INLINE way way_for(const cmx_gemm_task *t) {
  if (cmx_view_is_laid_out(&t->b)) return kByEngine;
  if (kCmxArithmeticTypes >> t->a.dtype & 1) {
    if (is_small(t) && !(t->out.rows == 1 && suits_dot_products(t))) return kBySmallKernel;
    if (suits_dot_products(t)) return kByDotProducts;
    if (beats_the_blas(t)) return kByEngine;
  }
  return cmx_blas_can_multiply(t) ? kByBlas : kByEngine;
}

CuStatus cmx_cpu_gemm(const cmx_gemm_task *task) {
  const cmx_kernels *kernels = cmx_kernels_for(cmx_dtype_part(task->a.dtype));
  const bool as_row = task->out.cols == 1 && !cmx_view_is_laid_out(&task->b) &&
                      (kCmxArithmeticTypes >> task->a.dtype & 1);
  for (int64_t i = 0; i < (task->batch != NULL ? task->batch->count : 1); i++) {
    cmx_gemm_task moved, row;
    const cmx_gemm_task *member =
        task->batch != NULL ? (moved = cmx_batch_member(task, i), &moved) : task;
    const cmx_gemm_task *t = as_row ? (row = transposed(member), &row) : member;
    switch (way_for(t)) {
      case kBySmallKernel: CMX_TRY(kernels->small_gemm(t)); break;
      case kByDotProducts: CMX_TRY(kernels->dot_gemm(t)); break;
      case kByBlas: CMX_TRY(cmx_blas_gemm(member) ? kCuOk : kernels->gemm(member)); break;
      // It takes one workspace for a whole batch, so that no member fails after another is written.
      case kByEngine: return kernels->gemm(task->batch == NULL && t->out.col_step == 1 ? t : task);
    }
  }
  return kCuOk;
}
