// The rules of the primitives that write values and read little or nothing.
#pragma once

#include "cudamatrix/primitives/rules.h"

CMX_INLINE CuStatus check_fill(cmx_task task) { return cmx_check_output(&task.fill->out); }

// A fill is a multiple of an absent input, which reads as 1.
static inline bool fill_as_step(cmx_task task, cmx_step_with_views *s) {
  s->step = (cmx_step){kCmxMapScale, .alpha = task.fill->value};
  s->views[0] = task.fill->out;
  return true;
}

static const cmx_primitive_rules cmx_fill_rules = {
    .check = check_fill, .access = cmx_writes_first, .as_step = fill_as_step};

static inline CuStatus check_count(cmx_task task) {
  CMX_TRY(cmx_check_output(&task.count->out));
  return cmx_check_type(&task.count->out, kCmxIndexType);
}

static const cmx_primitive_rules cmx_count_rules = {.check = check_count,
                                                    .access = cmx_updates_first};

static inline CuStatus check_triangle(cmx_task task) {
  const cmx_view *m = &task.triangle->matrix;
  CMX_TRY(cmx_check_output(m));
  if (!task.triangle->mirrors || m->rows == m->cols) return kCuOk;
  return cmx_fail(kCuErrorShape, "%s is not square", m->name);
}

static const cmx_primitive_rules cmx_triangle_rules = {.check = check_triangle,
                                                       .access = cmx_updates_first};

static inline CuStatus check_random(cmx_task task) {
  const cmx_random_task *t = task.random;
  if (cmx_view_is_present(&t->in))
    return cmx_check_elementwise_operands(&t->out, &t->in, &(cmx_view){0}, kCmxFloatingTypes);
  CMX_TRY(cmx_check_output(&t->out));
  return cmx_check_type(&t->out, kCmxFloatingTypes);
}

static const cmx_primitive_rules cmx_random_rules = {.check = check_random,
                                                     .access = cmx_writes_first};
