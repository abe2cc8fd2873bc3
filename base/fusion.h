// A fused task: a sum of matrix products, then maps of the same shape, in one pass over memory.
// Either part may be absent. Operands that overlap are the same elements, unless none is written.
//
// Its operands are the sum, the two factors of each product, and then the output and kCmxStepInputs
// inputs of each step. The sum gives the shape, type and device even if there are no products.
#pragma once

#include "base/map.h"

static inline const cmx_view *cmx_fused_sum(const cmx_fused_task *task) {
  return task->operands.at;
}

// The left factor of a product, which the right one follows.
static inline const cmx_view *cmx_fused_factors(const cmx_fused_task *task, int product) {
  return task->operands.at + 1 + 2 * product;
}

// The output of a step, which its inputs follow.
static inline const cmx_view *cmx_step_operands(const cmx_fused_task *task, int step) {
  return cmx_fused_factors(task, task->products) + (1 + kCmxStepInputs) * step;
}

#ifndef __cplusplus
// One of the products, as a task of its own.
static inline cmx_gemm_task cmx_fused_product(const cmx_fused_task *task, int i) {
  const cmx_view *factors = cmx_fused_factors(task, i);
  return (cmx_gemm_task){.out = *cmx_fused_sum(task),
                         .a = factors[0],
                         .b = factors[1],
                         .mode = task->mode,
                         .alpha = task->alpha,
                         .beta = i == 0 ? task->beta : 1};
}
#endif
