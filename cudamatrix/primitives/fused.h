// The rules of fused tasks.
#pragma once

#include "base/task/fusion.h"
#include "cudamatrix/primitives/rules.h"

// A fused task is built only from tasks that have passed their own checks.
static inline CuStatus check_fused(CMX_UNUSED cmx_task task) { return kCuOk; }

static inline cmx_access fused_access(cmx_task task, const cmx_view *operand) {
  const cmx_fused_task *t = task.fused;
  if (operand == cmx_fused_sum(t))
    return t->products == 0 ? kCmxUntouched : t->beta == 0 ? kCmxWrites : kCmxUpdates;
  const int64_t place = operand - cmx_step_operands(t, 0);
  if (place < 0) return kCmxReads;
  const cmx_step *step = &t->step[place / (1 + kCmxStepInputs)];
  const int64_t k = place % (1 + kCmxStepInputs);
  if (k == 0) return step->stores ? kCmxWrites : kCmxUntouched;
  return step->chained >> (k - 1) & 1 ? kCmxUntouched : kCmxReads;
}

static inline cmx_arithmetic fused_arithmetic(cmx_task task) {
  const cmx_view *sum = cmx_fused_sum(task.fused);
  int64_t k = 0;
  for (int i = 0; i < task.fused->products; i++) k += cmx_fused_a_and_b(task.fused, i)[1].rows;
  return cmx_product_arithmetic(sum->rows * sum->cols, k, sum->dtype);
}

static const cmx_primitive_rules cmx_fused_rules = {
    .check = check_fused, .access = fused_access, .arithmetic = fused_arithmetic};
