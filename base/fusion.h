// A fused task: a sum of matrix products, then maps of the same shape, in one pass over memory.
// Either part may be absent. Operands that overlap are the same elements, unless none is written.
//
// The task's `list` has the two factors of each product, and then the output and kCmxStepInputs
// inputs of each step. Its `out`, `alpha`, `beta` and `variant` are as for one product; `out` gives
// the shape, type and device even if there is none.
#pragma once

#include "base/map.h"

enum { kCmxMostProducts = 4, kCmxMostSteps = 16, kCmxStepInputs = 4 };

typedef struct {
  cmx_map formula;
  double alpha, beta;
  unsigned chained;  // a bit for each input that is the result just before, stored or not
  bool stores;
} cmx_step;

typedef struct cmx_fusion {
  int products, steps;
  bool stores_sum;  // a back end may store it anyway
  cmx_step step[kCmxMostSteps];
} cmx_fusion;

static inline int cmx_step_place(const cmx_fusion *fusion, int step) {
  return 2 * fusion->products + (1 + kCmxStepInputs) * step;
}

// The output of a step, which its inputs follow.
static inline const cmx_view *cmx_step_operands(const cmx_task *task, int step) {
  return task->list + cmx_step_place(task->fusion, step);
}

// One of the products, as a task of its own.
static inline cmx_task cmx_fused_product(const cmx_task *task, int i) {
  cmx_task product = *task;
  const cmx_gemm_form plain = {0, 0, NULL, false};
  product.primitive = kCmxGemm;
  product.a = task->list[2 * i];
  product.b = task->list[2 * i + 1];
  product.beta = i == 0 ? task->beta : 1;
  product.listed = 0;
  product.gemm = plain;
  return product;
}
