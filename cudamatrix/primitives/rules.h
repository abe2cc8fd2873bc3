// The rules of a primitive: everything that the library knows about it, apart from its kernels.
#pragma once

#include "base/task/task.h"
#include "cudamatrix/operand/check.h"

// kCmxWrites promises that every element is set and none is read. Anything less is kCmxUpdates.
typedef enum { kCmxUntouched, kCmxReads, kCmxWrites, kCmxUpdates } cmx_access;

// The work that remains of a task with empty inputs: out = beta * out, or out = value if beta is 0.
typedef struct {
  const cmx_view *out;  // NULL, absent or empty if nothing is left
  double value;
  CuComplex beta;
} cmx_remainder;

// A task expressed as one step of a fused task.
typedef struct {
  cmx_step step;
  cmx_view views[1 + kCmxStepInputs];  // the output first
} cmx_step_with_views;

typedef struct {
  int64_t k;  // the inner dimension of a product, or 0
  double flops;
} cmx_arithmetic;

// Every primitive sets `check` and `access`. The other rules may be NULL, for their default. All
// but `check` are given only tasks that have passed it.
typedef struct {
  CuStatus (*check)(cmx_task task);
  // How the task uses an operand. It is asked only about operands that are present and not empty.
  cmx_access (*access)(cmx_task task, const cmx_view *operand);
  // The task's label in a graph or a profile. The default is the primitive's name.
  const char *(*name)(cmx_task task);
  // The operand whose shape, type and device are the task's. The default is the first.
  const cmx_view *(*subject)(cmx_task task);
  // Returns true if no back end needs to see the task, and then fills in the zeroed *left. By
  // default a task is skipped if its first operand is empty.
  bool (*simplify)(cmx_task task, cmx_remainder *left);
  // Returns true if the task can be a step of a fused task, and then fills in the zeroed *s. By
  // default it cannot.
  bool (*as_step)(cmx_task task, cmx_step_with_views *s);
  // Counts flops for the profile. By default the profile counts only bytes.
  cmx_arithmetic (*arithmetic)(cmx_task task);
} cmx_primitive_rules;

extern const cmx_primitive_rules *const cmx_rules[];

CMX_INLINE const cmx_primitive_rules *cmx_rules_of(cmx_task task) {
  return cmx_rules[task.primitive];
}

static inline const char *cmx_task_name(cmx_task task) {
#define CMX_NAME(Name, ...) #Name,
  static const char *const kNames[] = {CMX_PRIMITIVES(CMX_NAME)};
#undef CMX_NAME
  const cmx_primitive_rules *rules = cmx_rules_of(task);
  return rules->name != NULL ? rules->name(task) : kNames[task.primitive];
}

CMX_INLINE const cmx_view *cmx_first_operand(cmx_task task) { return cmx_operands_of(task).at; }

CMX_INLINE const cmx_view *cmx_subject_by(const cmx_primitive_rules *rules, cmx_task task) {
  return rules->subject != NULL ? rules->subject(task) : cmx_first_operand(task);
}

CMX_INLINE const cmx_view *cmx_task_subject(cmx_task task) {
  return cmx_subject_by(cmx_rules_of(task), task);
}

CMX_INLINE cmx_access cmx_task_access(cmx_task task, const cmx_view *v) {
  const bool is_used = cmx_view_is_present(v) && !cmx_view_is_empty(v);
  return is_used ? cmx_rules_of(task)->access(task, v) : kCmxUntouched;
}

// ---- Rules that many primitives share ----

// The task writes or updates its leading operands, and reads the others.
cmx_access cmx_writes_first(cmx_task task, const cmx_view *operand);
cmx_access cmx_writes_first_two(cmx_task task, const cmx_view *operand);
cmx_access cmx_updates_first(cmx_task task, const cmx_view *operand);

// Counts a product with `sums` outputs and inner dimension k, whose operands have type t.
cmx_arithmetic cmx_product_arithmetic(int64_t sums, int64_t k, CuDtype t);
