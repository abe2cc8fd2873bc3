// The rules of rotary position embedding.
#pragma once

#include "cudamatrix/primitives/rules.h"

// ops/rotary.c checks the heads and the pairs.
static inline CuStatus check_rotary(cmx_task task) {
  const cmx_rotary_task *t = task.rotary;
  CMX_TRY(cmx_check_elementwise_operands(&t->out, &t->in, &(cmx_view){0}, kCmxActivationTypes));
  CMX_TRY(cmx_check_operand(&t->positions));
  CMX_TRY(cmx_check_type(&t->positions, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(&t->in, &t->positions));
  if (t->positions.cols == t->in.rows) return cmx_check_disjoint(&t->out, &t->positions);
  return cmx_fail(kCuErrorShape, "positions must have an element for each row");
}

static const cmx_primitive_rules cmx_rotary_rules = {.check = check_rotary,
                                                     .access = cmx_writes_first};
