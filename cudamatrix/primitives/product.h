// The rules of dense products, and of their verification.
#pragma once

#include "base/task/fusion.h"
#include "base/task/gemm.h"
#include "base/task/weights.h"
#include "cudamatrix/primitives/rules.h"

CMX_INLINE CuStatus check_operands_of_product(const cmx_view *out, const cmx_view *a,
                                              const cmx_view *b) {
  CMX_TRY(cmx_check_output(out));
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(cmx_check_operand(b));
  CMX_TRY(cmx_check_same_device(a, b));
  return cmx_check_same_device(out, a);
}

CMX_INLINE CuStatus check_product(const cmx_view *out, int64_t rows, int64_t cols,
                                  const cmx_view *a, const cmx_view *b) {
  CMX_TRY(check_operands_of_product(out, a, b));
  CMX_TRY(cmx_check_inner_sizes(a, b));
  if (a->rows != rows || b->cols != cols) {
    return cmx_fail(kCuErrorShape, "%s does not match the %lldx%lld product", out->name,
                    (long long)a->rows, (long long)b->cols);
  }
  CMX_TRY(cmx_check_disjoint(out, a));
  return cmx_check_disjoint(out, b);
}

// ---- The diagonal of a product ----

static inline CuStatus check_diagonal(cmx_task task) {
  const cmx_diag_product_task *t = task.diag_product;
  if (!cmx_view_is_present(&t->b)) return cmx_check_separate_output(&t->out, &t->a);
  CMX_TRY(check_product(&t->out, t->out.cols, t->out.cols, &t->a, &t->b));
  CMX_TRY(cmx_check_type(&t->a, kCmxFloatingTypes));
  CMX_TRY(cmx_check_same_type(&t->a, &t->b));
  return cmx_check_same_type(&t->out, &t->a);
}

static inline cmx_access diagonal_access(cmx_task task, const cmx_view *operand) {
  if (operand != &task.diag_product->out) return kCmxReads;
  return task.diag_product->beta == 0 ? kCmxWrites : kCmxUpdates;
}

static inline bool simplify_diagonal(cmx_task task, cmx_remainder *left) {
  const cmx_diag_product_task *t = task.diag_product;
  *left = (cmx_remainder){&t->out, .beta.re = t->beta};
  return cmx_view_is_empty(&t->a) || cmx_view_is_empty(&t->out) || t->alpha == 0;
}

static inline cmx_arithmetic diagonal_arithmetic(cmx_task task) {
  const cmx_view *a = &task.diag_product->a;
  return cmx_product_arithmetic(a->rows, a->cols, a->dtype);
}

static const cmx_primitive_rules cmx_diag_product_rules = {.check = check_diagonal,
                                                           .access = diagonal_access,
                                                           .simplify = simplify_diagonal,
                                                           .arithmetic = diagonal_arithmetic};

// ---- GEMM ----

static inline const char *gemm_name(cmx_task task) { return cmx_product_name(task.gemm->taps); }

static inline bool is_supported(CuDtype in, CuDtype out, CuMathMode mode) {
  static const int kOutputs[kCmxDtypeCount] = {
      [kCuFloat] = 1 << kCuFloat,
      [kCuDouble] = 1 << kCuDouble,
      [kCuHalf] = 1 << kCuHalf | 1 << kCuFloat,
      [kCuBFloat16] = 1 << kCuBFloat16 | 1 << kCuFloat,
      [kCuInt8] = 1 << kCuInt32 | 1 << kCuFloat,
      [kCuComplexInt8] = 1 << kCuComplexFloat,
      [kCuComplexFloat] = 1 << kCuComplexFloat,
      [kCuComplexDouble] = 1 << kCuComplexDouble,
  };
  if (mode == kCuMathHalfSums) return in == kCuHalf && out == kCuHalf;
  return (kOutputs[in] >> out & 1) && (mode == kCuMathFull || in == kCuFloat);
}

static inline CuStatus check_types(const cmx_gemm_task *task) {
  const CuDtype out = task->out.dtype;
  if (task->mode < kCuMathFull || task->mode > kCuMathFp32) {
    return cmx_fail(kCuErrorArgument, "%d is not a math mode", task->mode);
  }
  if (task->a.dtype != task->b.dtype || !is_supported(task->a.dtype, out, task->mode)) {
    return cmx_fail(
        kCuErrorType,
        "the types and mode must be one of: float -> float (full, FP32, TF32, half or split); "
        "double -> double; half -> half (full or half sums); half -> float; "
        "bfloat16 -> bfloat16 or float; int8 -> int32 or float; complex-int8 or "
        "complex-float -> complex-float; complex-double -> complex-double");
  }
  if ((task->alpha_imaginary != 0 || task->beta_imaginary != 0) && !cmx_dtype_is_complex(out)) {
    return cmx_fail(kCuErrorArgument, "alpha and beta must be real, as c is");
  }
  if (out == kCuInt32 && !(cmx_is_int32(task->alpha) && cmx_is_int32(task->beta))) {
    return cmx_fail(kCuErrorArgument, "alpha and beta must be int32 values, as c is");
  }
  return kCuOk;
}

static inline CuStatus check_gemm(cmx_task task) {
  const cmx_gemm_task *t = task.gemm;
  if (t->taps.count > 0) {  // ops/gemm/conv.c checks the shapes
    CMX_TRY(check_operands_of_product(&t->out, &t->a, &t->b));
    CMX_TRY(cmx_check_disjoint(&t->out, &t->a));
  } else {
    CMX_TRY(check_product(&t->out, t->out.rows, t->out.cols, &t->a, &t->b));
  }
  if (!cmx_view_is_prepacked(&t->b)) return check_types(t);
  CMX_TRY(cmx_check_type(&t->a, kCmxActivationTypes));
  return cmx_check_same_type_or_float(&t->out, &t->a);
}

static inline cmx_access gemm_access(cmx_task task, const cmx_view *operand) {
  if (operand != &task.gemm->out) return kCmxReads;
  return cmx_is_zero(cmx_beta_of(task.gemm)) && !task.gemm->symmetric ? kCmxWrites : kCmxUpdates;
}

static inline bool simplify_gemm(cmx_task task, cmx_remainder *left) {
  const cmx_gemm_task *t = task.gemm;
  *left = (cmx_remainder){&t->out, .beta = cmx_beta_of(t)};
  return cmx_view_is_empty(&t->a) || cmx_view_is_empty(&t->out) || cmx_is_zero(cmx_alpha_of(t));
}

static inline cmx_arithmetic gemm_arithmetic(cmx_task task) {
  const cmx_gemm_task *t = task.gemm;
  const int64_t rows = t->out.rows,
                sums = t->symmetric ? rows * (rows + 1) / 2 : rows * t->out.cols;
  return cmx_product_arithmetic(sums, t->b.rows, t->a.dtype);
}

static const cmx_primitive_rules cmx_gemm_rules = {.check = check_gemm,
                                                   .access = gemm_access,
                                                   .name = gemm_name,
                                                   .simplify = simplify_gemm,
                                                   .arithmetic = gemm_arithmetic};

// ---- Verification ----

static inline CuStatus check_verify(cmx_task task) {
  const cmx_verify_task *t = task.verify;
  const cmx_view *out = &t->out, *a = &t->a, *b = &t->b;
  if (t->form == kCmxVerifyPattern) return cmx_check_output(out);
  if (t->form == kCmxVerifyDifference) {
    CMX_TRY(cmx_check_operand(a));
    CMX_TRY(cmx_check_operand(b));
    CMX_TRY(cmx_check_same_device(a, b));
    return cmx_check_same_shape(a, b);
  }
  CMX_TRY(check_product(out, out->rows, out->cols, a, b));
  const bool any_complex = cmx_dtype_is_complex(a->dtype) || cmx_dtype_is_complex(b->dtype) ||
                           t->alpha.im != 0 || t->beta.im != 0;
  if (!any_complex || cmx_dtype_is_complex(out->dtype)) return kCuOk;
  return cmx_fail(kCuErrorType, "the product is complex and %s is real", out->name);
}

static const cmx_primitive_rules cmx_verify_rules = {.check = check_verify,
                                                     .access = cmx_updates_first};
