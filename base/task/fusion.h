// A fused task is a sum of matrix products followed by steps, in one pass over memory. A step is a
// map of the same shape. Either part may be absent. If two operands overlap and either is written,
// they are exactly the same elements.
//
// The operands are the sum, then A and B of each product, and then the output and kCmxStepInputs
// inputs of each step. The sum gives the shape, type and device even if there are no products.
//
// In a task with no products, the inputs and the outputs of copies may have other floating types,
// and are converted as they are loaded and stored. A 16-bit task is computed in float, and may have
// float inputs even after products.
#pragma once

#include "base/task/map.h"

static inline const cmx_view *cmx_fused_sum(const cmx_fused_task *task) {
  return task->operands.at;
}

// Returns operand A of a product. B follows it.
static inline const cmx_view *cmx_fused_a_and_b(const cmx_fused_task *task, int product) {
  return task->operands.at + 1 + 2 * product;
}

// Returns the output of a step. The step's inputs follow it.
static inline const cmx_view *cmx_step_operands(const cmx_fused_task *task, int step) {
  return cmx_fused_a_and_b(task, task->products) + (1 + kCmxStepInputs) * step;
}

// Returns whether any operand of a step has to be converted to or from the compute type.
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

// Returns the name of a product or a step. The products are numbered first.
static inline const char *cmx_fused_part_name(const cmx_fused_task *task, int part) {
  return part < task->products ? cmx_product_name(task->taps)
                               : cmx_map_name(task->step[part - task->products].formula);
}

// Wraps one product as a fused task, which points to the product's operands.
static inline cmx_fused_task cmx_fused_alone(const cmx_gemm_task *t) {
  return (cmx_fused_task){{t->operands, CMX_COUNT(t->operands)},
                          .products = 1,
                          .mode = t->mode,
                          .alpha = t->alpha,
                          .beta = t->beta,
                          .taps = t->taps,
                          .stores_sum = true};
}
#endif

enum { kCmxMaxFusedOperands = 1 + 2 * kCmxMaxProducts + (1 + kCmxStepInputs) * kCmxMaxSteps };

// Returns one sequence of a batched convolution as a task of its own, with its operands in `views`.
static inline cmx_fused_task cmx_fused_sequence(const cmx_fused_task *task, int64_t sequence,
                                                cmx_view views[kCmxMaxFusedOperands]) {
  const cmx_view *a = cmx_fused_a_and_b(task, 0);
  for (int k = 0; k < task->operands.count; k++) {
    const cmx_view *v = &task->operands.at[k];
    const int64_t rows = v == a ? task->taps.input_frames : task->taps.output_frames;
    const bool is_shared = v == a + 1 || v->rows <= 1;
    views[k] = is_shared ? *v : cmx_view_block(v, (cmx_block){sequence * rows, rows, 0, v->cols});
  }
  cmx_fused_task one = *task;
  one.operands.at = views;
  one.taps.sequences = 1;
  return one;
}

// Returns product i as a task of its own.
static inline cmx_gemm_task cmx_fused_product(const cmx_fused_task *task, int i) {
  const cmx_view *a_and_b = cmx_fused_a_and_b(task, i);
  cmx_gemm_task product;
  memset(&product, 0, sizeof product);  // C++ has no initialiser for it that C accepts
  product.out = *cmx_fused_sum(task), product.a = a_and_b[0], product.b = a_and_b[1];
  product.mode = task->mode, product.taps = task->taps;
  product.alpha = task->alpha, product.beta = i == 0 ? task->beta : 1;
  return product;
}
