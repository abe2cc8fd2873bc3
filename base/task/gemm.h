// The parts of GEMM that both back ends share.
#pragma once

#include "base/task/primitives.h"

#ifndef __cplusplus
CMX_INLINE cmx_gemm_task cmx_product_of(cmx_view out, double alpha, cmx_view a, cmx_view b,
                                        double beta, CuMathMode mode) {
  return (cmx_gemm_task){.out = out, .a = a, .b = b, .mode = mode, .alpha = alpha, .beta = beta};
}
#endif

static inline CuComplex cmx_alpha_of(const cmx_gemm_task *task) {
  const CuComplex alpha = {task->alpha, task->alpha_imaginary};
  return alpha;
}

static inline CuComplex cmx_beta_of(const cmx_gemm_task *task) {
  const CuComplex beta = {task->beta, task->beta_imaginary};
  return beta;
}

CMX_SHARED CuComplex cmx_element(const cmx_view *v, int64_t row, int64_t col) {
  double parts[2];
  cmx_convert(parts, kCuComplexDouble, cmx_view_at(v, row, col), v->dtype);
  const CuComplex z = {parts[0], cmx_view_is_conjugated(v) ? -parts[1] : parts[1]};
  return z;
}

// For real types this skips the imaginary parts, which would turn an infinity into NaN.
CMX_SHARED CuComplex cmx_multiply_add(CuComplex x, CuComplex y, CuComplex sum, bool is_complex) {
  sum.re += x.re * y.re;
  if (is_complex) {
    sum.re -= x.im * y.im;
    sum.im += x.re * y.im + x.im * y.re;
  }
  return sum;
}

CMX_SHARED bool cmx_is_zero(CuComplex z) { return z.re == 0 && z.im == 0; }

// alpha * sum + beta * out[row, col].
CMX_SHARED CuComplex cmx_scale_and_add(CuComplex alpha, CuComplex sum, CuComplex beta,
                                       const cmx_view *out, int64_t row, int64_t col) {
  const bool is_complex = cmx_dtype_is_complex(out->dtype);
  const CuComplex zero = {0, 0}, scaled = cmx_multiply_add(alpha, sum, zero, is_complex);
  if (cmx_is_zero(beta)) return scaled;
  return cmx_multiply_add(beta, cmx_element(out, row, col), scaled, is_complex);
}

// A matrix operand as the BLAS and cuBLAS describe it. They allow a stride on only one axis, so a
// single row or column also counts as transposed if that is how to express its stride.
typedef struct {
  bool transposed, conjugated;  // the BLAS can conjugate only a transposed operand
  int64_t leading;              // the leading dimension: the stride between stored rows
} cmx_blas_layout;

static inline cmx_blas_layout cmx_blas_layout_of(const cmx_view *v) {
  const bool conjugated = cmx_view_is_conjugated(v);
  const bool transposed = conjugated || v->col_step != 1 || v->row_step < v->cols;
  const cmx_blas_layout layout = {transposed, conjugated,
                                  cmx_max(1, transposed ? v->col_step : v->row_step)};
  return layout;
}

// Returns the stride between the elements of a single row or column.
static inline int64_t cmx_blas_increment(const cmx_view *v) {
  return cmx_max(1, v->rows == 1 ? v->col_step : v->row_step);
}

// The BLAS routine that suits a product best. All but GEMM are used only for float and double.
typedef enum { kCmxBlasGemm, kCmxBlasGemv, kCmxBlasGer, kCmxBlasSyrk } cmx_blas_routine;

static inline cmx_blas_routine cmx_blas_routine_for(const cmx_gemm_task *task) {
  if (!(kCmxArithmeticTypes >> task->a.dtype & 1) || task->batch != NULL) return kCmxBlasGemm;
  if (task->out.cols == 1) return kCmxBlasGemv;
  if (task->a.cols == 1 && task->beta == 1) return kCmxBlasGer;
  return task->symmetric && (task->mode == kCuMathFull || task->mode == kCuMathFp32) ? kCmxBlasSyrk
                                                                                     : kCmxBlasGemm;
}

// Expresses a product whose result is one row or column as the diagonal of a product, in which one
// operand repeats the vector.
static inline cmx_diag_product_task cmx_gemv_as_diagonal(const cmx_gemm_task *task) {
  const bool is_column = task->out.cols == 1;
  cmx_diag_product_task dots;
  dots.out = is_column ? cmx_view_transposed(task->out) : task->out;
  dots.a = is_column ? task->a : cmx_view_transposed(task->b);
  dots.b = is_column ? task->b : cmx_view_transposed(task->a);
  dots.b.cols = dots.a.rows, dots.b.col_step = 0;
  dots.alpha = task->alpha, dots.beta = task->beta;
  return dots;
}

static inline void cmx_move_to_member(cmx_view *first, const cmx_members *members, int64_t i) {
  if (members->list != NULL) {
    first->data = (char *)members->list[i].data;
    first->handle = members->list[i].private_handle;
  } else if (!cmx_view_is_empty(first)) {
    first->data += i * members->step * cmx_dtype_size(first->dtype);
  }
}

// Returns product i of a batch as a task of its own.
static inline cmx_gemm_task cmx_batch_member(const cmx_gemm_task *task, int64_t i) {
  cmx_gemm_task member = *task;
  const cmx_batch *batch = task->batch;
  if (batch == NULL) return member;
  cmx_move_to_member(&member.out, &batch->out, i);
  cmx_move_to_member(&member.a, &batch->a, i);
  cmx_move_to_member(&member.b, &batch->b, i);
  member.batch = NULL;
  return member;
}
