// The rules of sparse products and transposes. The order of the entries is checked when a sparse
// matrix is built, and not again here.
#pragma once

#include "cudamatrix/primitives/rules.h"

static inline CuStatus check_sparse(cmx_task task) {
  const cmx_sparse_task *t = task.sparse;
  CMX_TRY(cmx_check_output(&t->out));
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) {
    if (!cmx_view_is_present(v)) continue;
    CMX_TRY(cmx_check_operand(v));
    CMX_TRY(cmx_check_same_device(&t->out, v));
  }
  if (!cmx_view_is_present(&t->dense)) return kCuOk;
  if (t->out.cols > INT32_MAX) return cmx_fail(kCuErrorShape, "the dense sizes must be below 2^31");
  CMX_TRY(cmx_check_pair(&t->out, &t->values, kCmxArithmeticTypes));
  return cmx_check_separate_output(&t->out, &t->dense);
}

static inline cmx_access sparse_access(cmx_task task, const cmx_view *operand) {
  const cmx_sparse_task *t = task.sparse;
  const bool result = operand == &t->out || operand == &t->out_starts || operand == &t->out_columns;
  return result ? kCmxUpdates : kCmxReads;
}

static inline cmx_arithmetic sparse_arithmetic(cmx_task task) {
  const cmx_sparse_task *t = task.sparse;
  return (cmx_arithmetic){0, 2 * (double)t->values.cols * (double)t->dense.cols};
}

static const cmx_primitive_rules cmx_sparse_rules = {
    .check = check_sparse, .access = sparse_access, .arithmetic = sparse_arithmetic};
