// Chooses the kernel for a matrix product on the host: one of ours, or the BLAS.
#include "base/task/gemm.h"

#include "base/task/weights.h"
#include "matrix/cpu.h"
#include "matrix/kernels.h"

CMX_INLINE bool is_small(const cmx_gemm_task *t) {
  return t->out.cols > 1 && t->out.col_step == 1 &&
         cmx_max(t->a.cols, cmx_max(t->out.rows, t->out.cols)) <= kCmxSmallProduct;
}

// The horizontal sum of each dot product pays off only if K is large enough.
CMX_INLINE bool suits_dot_products(const cmx_gemm_task *t) {
  return t->out.rows <= kCmxFewRows && t->a.col_step == 1 && t->b.row_step == 1 &&
         (t->out.rows == 1 || t->a.cols >= 8 * t->out.rows);
}

// A BLAS packs B in a separate pass, which dominates its time if A has few rows. A single row goes
// to its GEMV, which packs nothing.
CMX_INLINE bool beats_the_blas(const cmx_gemm_task *t) {
  return t->out.rows > 1 && t->out.rows <= kCmxFewRows && t->out.col_step == 1 &&
         t->out.cols >= 64 && t->a.cols > 1;
}

CMX_INLINE void transpose_view(cmx_view *to, const cmx_view *v) {
  to->data = v->data, to->dtype = v->dtype, to->present = true;
  to->rows = v->cols, to->cols = v->rows;
  to->row_step = v->col_step, to->col_step = v->row_step;
}

// Turns a matrix times a column into a row times a matrix, or the reverse. It copies field by
// field, because copying whole views that were just written would stall store forwarding, which a
// tiny product would notice.
CMX_INLINE const cmx_gemm_task *transpose(cmx_gemm_task *to, const cmx_gemm_task *t) {
  *to = (cmx_gemm_task){.alpha = t->alpha, .beta = t->beta};
  transpose_view(&to->out, &t->out), transpose_view(&to->a, &t->b), transpose_view(&to->b, &t->a);
  return to;
}

CMX_INLINE bool is_plain_real(const cmx_gemm_task *t) {
  return (kCmxArithmeticTypes >> t->a.dtype & 1) && !cmx_view_is_prepacked(&t->b);
}

typedef enum { kBySmallKernel, kByDotProducts, kByBuiltIn, kByBlas } route;

CMX_INLINE route route_for(const cmx_gemm_task *t) {
  if (cmx_view_is_prepacked(&t->b)) return kByBuiltIn;
  if (is_plain_real(t)) {
    if (is_small(t) && !(t->out.rows == 1 && suits_dot_products(t))) return kBySmallKernel;
    if (suits_dot_products(t)) return kByDotProducts;
    if (beats_the_blas(t)) return kByBuiltIn;
  }
  return cmx_blas_can_multiply(t) ? kByBlas : kByBuiltIn;
}

static CuStatus by_blas(const cmx_kernels *kernels, const cmx_gemm_task *t) {
  const bool is_row = t->out.rows == 1 && t->out.cols > 1 && is_plain_real(t);
  cmx_gemm_task column;
  return cmx_blas_gemm(is_row ? transpose(&column, t) : t) ? kCuOk : kernels->gemm(t);
}

// The built-in GEMM runs a whole batch with one workspace, so that no member can fail after another
// has been written. Only that route sets *whole_is_done.
CMX_INLINE CuStatus multiply(const cmx_gemm_task *task, const cmx_gemm_task *whole,
                             bool *whole_is_done) {
  const cmx_kernels *kernels = cmx_kernels_for(cmx_dtype_part(task->a.dtype));
  cmx_gemm_task row;
  const cmx_gemm_task *t =
      task->out.cols == 1 && is_plain_real(task) ? transpose(&row, task) : task;
  switch (route_for(t)) {
    case kBySmallKernel: return kernels->small_gemm(t);
    case kByDotProducts: return kernels->dot_gemm(t);
    case kByBlas: return by_blas(kernels, task);
    default:
      *whole_is_done = true;
      return kernels->gemm(whole->batch == NULL && t->out.col_step == 1 ? t : whole);
  }
}

CuStatus cmx_cpu_gemm(const cmx_gemm_task *task) {
  bool done = false;
  if (cmx_has_small_groups(task->taps, &task->out))
    return cmx_kernels_for(kCuFloat)->convolve_small_groups(task);
  if (task->batch == NULL) return multiply(task, task, &done);
  for (int64_t i = 0; i < task->batch->count && !done; i++) {
    const cmx_gemm_task member = cmx_batch_member(task, i);
    CMX_TRY(multiply(&member, task, &done));
  }
  return kCuOk;
}
