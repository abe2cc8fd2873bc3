// The rules of factorisations.
#pragma once

#include "cudamatrix/primitives/rules.h"

// LAPACK and cuSOLVER use 32-bit sizes.
static inline CuStatus check_factorise(cmx_task task) {
  const cmx_view *matrix = &task.factorise->matrix;
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) {
    if (!cmx_view_is_present(v)) continue;
    CMX_TRY(cmx_check_output(v));
    CMX_TRY(cmx_check_same_device(matrix, v));
    if (v->rows * v->cols > INT32_MAX)
      return cmx_fail(kCuErrorShape, "a matrix of 2^31 elements or more cannot be factorised");
  }
  return cmx_check_type(matrix, kCmxArithmeticTypes);
}

static inline cmx_access factorise_access(cmx_task task, const cmx_view *operand) {
  const cmx_factorise_task *t = task.factorise;
  const bool solves = cmx_solves_lower(t->form) || t->form == kCmxSolveLu;
  return solves && (operand == &t->matrix || operand == &t->pivots) ? kCmxReads : kCmxUpdates;
}

static inline bool simplify_factorise(cmx_task task, CMX_UNUSED cmx_remainder *left) {
  const cmx_factorise_task *t = task.factorise;
  return cmx_view_is_empty(&t->matrix) || (cmx_solves_lower(t->form) && t->sides.rows == 0);
}

static const cmx_primitive_rules cmx_factorise_rules = {
    .check = check_factorise, .access = factorise_access, .simplify = simplify_factorise};
