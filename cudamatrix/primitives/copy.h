// The rules of copies, and of conversions to and from codes and weights.
#pragma once

#include "cudamatrix/primitives/rules.h"

CMX_INLINE CuStatus check_copy(cmx_task task) {
  const cmx_view *to = &task.copy->to, *from = &task.copy->from;
  CMX_TRY(cmx_check_output(to));
  CMX_TRY(cmx_check_operand(from));
  if (cmx_dtype_is_complex(from->dtype) && !cmx_dtype_is_complex(to->dtype))
    return cmx_fail(kCuErrorType, "%s is complex and %s is real", from->name, to->name);
  return cmx_check_elementwise(to, from);
}

static inline bool simplify_copy(cmx_task task, CMX_UNUSED cmx_remainder *left) {
  return cmx_view_is_empty(&task.copy->from) ||
         cmx_views_coincide(&task.copy->to, &task.copy->from);
}

static inline bool copy_as_step(cmx_task task, cmx_step_with_views *s) {
  s->step = (cmx_step){kCmxMapScale, .alpha = 1, .copies = true};
  s->views[0] = task.copy->to;
  s->views[1] = task.copy->from;
  return true;
}

static const cmx_primitive_rules cmx_copy_rules = {.check = check_copy,
                                                   .access = cmx_writes_first,
                                                   .simplify = simplify_copy,
                                                   .as_step = copy_as_step};

// Empty codes and weights may belong to no device yet.
static inline CuStatus check_conversion(const cmx_view *to, const cmx_view *from,
                                        const cmx_view *plain, int types) {
  CMX_TRY(cmx_check_output(to));
  CMX_TRY(cmx_check_operand(from));
  CMX_TRY(cmx_check_type(plain, types));
  CMX_TRY(cmx_check_same_shape(to, from));
  return cmx_view_is_empty(to) ? kCuOk : cmx_check_same_device(to, from);
}

static inline CuStatus check_code(cmx_task task) {
  const cmx_code_task *t = task.code;
  return check_conversion(&t->to, &t->from, t->encodes ? &t->from : &t->to, kCmxArithmeticTypes);
}

static const cmx_primitive_rules cmx_code_rules = {.check = check_code, .access = cmx_writes_first};

// The operation checks the shapes of a gather.
static inline CuStatus check_weights(cmx_task task) {
  const cmx_weights_task *t = task.weights;
  if (!cmx_view_is_present(&t->indexes))
    return check_conversion(&t->to, &t->from, t->stores ? &t->from : &t->to, kCmxFloatingTypes);
  CMX_TRY(cmx_check_output(&t->to));
  CMX_TRY(cmx_check_operand(&t->from));
  CMX_TRY(cmx_check_operand(&t->indexes));
  CMX_TRY(cmx_check_type(&t->to, kCmxFloatingTypes));
  CMX_TRY(cmx_check_type(&t->indexes, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(&t->to, &t->from));
  CMX_TRY(cmx_check_same_device(&t->to, &t->indexes));
  return cmx_check_disjoint(&t->to, &t->indexes);
}

// A skipped index leaves its row unchanged.
static inline cmx_access weights_access(cmx_task task, const cmx_view *operand) {
  if (operand != &task.weights->to) return kCmxReads;
  return cmx_view_is_present(&task.weights->indexes) ? kCmxUpdates : kCmxWrites;
}

static const cmx_primitive_rules cmx_weights_rules = {.check = check_weights,
                                                      .access = weights_access};
