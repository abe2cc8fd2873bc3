// A fused task: a sum of matrix products, then maps of the same shape, in one pass over memory.
// Either part may be absent. Operands that overlap are the same elements, unless none is written.
//
// Its operands are the sum, the two factors of each product, and then the output and kCmxStepInputs
// inputs of each step. The sum gives the shape, type and device even if there are no products.
//
// In a task with no products, inputs and the outputs of copies may be of other floating types. They
// are converted as they are loaded and stored. A task of 16 bits is computed in float, and may have
// float inputs even after products.
#pragma once

#include "base/task/map.h"

static inline const cmx_view *cmx_fused_sum(const cmx_fused_task *task) {
  return task->operands.at;
}

// The left factor of a product, which the right one follows.
static inline const cmx_view *cmx_fused_a_and_b(const cmx_fused_task *task, int product) {
  return task->operands.at + 1 + 2 * product;
}

// The output of a step, which its inputs follow.
static inline const cmx_view *cmx_step_operands(const cmx_fused_task *task, int step) {
  return cmx_fused_a_and_b(task, task->products) + (1 + kCmxStepInputs) * step;
}

// Whether any operand of a step has another type than it is computed in.
static inline bool cmx_fused_converts(const cmx_fused_task *task) {
  if (cmx_dtype_is_16bit(cmx_fused_sum(task)->dtype)) return true;
  const cmx_view *end = cmx_step_operands(task, task->steps);
  for (const cmx_view *v = cmx_step_operands(task, 0); v < end; v++) {
    if (cmx_view_is_present(v) && v->dtype != cmx_fused_sum(task)->dtype) return true;
  }
  return false;
}

#ifndef __cplusplus
static inline const char *cmx_product_name(cmx_taps taps) {
  return taps.count > 0 ? "Conv1d" : "Product";
}

// The products come first, and then the steps.
static inline const char *cmx_fused_part_name(const cmx_fused_task *task, int part) {
  return part < task->products ? cmx_product_name(task->taps)
                               : cmx_map_name(task->step[part - task->products].formula);
}

// A product as a fused task. It points to the product's operands.
static inline cmx_fused_task cmx_fused_alone(const cmx_gemm_task *t) {
  return (cmx_fused_task){{t->operands, CMX_COUNT(t->operands)},
                          .products = 1,
                          .mode = t->mode,
                          .alpha = t->alpha,
                          .beta = t->beta,
                          .taps = t->taps,
                          .stores_sum = true};
}

// One of the products, as a task of its own.
static inline cmx_gemm_task cmx_fused_product(const cmx_fused_task *task, int i) {
  const cmx_view *factors = cmx_fused_a_and_b(task, i);
  return (cmx_gemm_task){.out = *cmx_fused_sum(task),
                         .a = factors[0],
                         .b = factors[1],
                         .mode = task->mode,
                         .alpha = task->alpha,
                         .beta = i == 0 ? task->beta : 1,
                         .taps = task->taps};
}
#endif
