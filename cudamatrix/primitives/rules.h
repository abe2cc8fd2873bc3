// What the library knows of each primitive, apart from how to run it.
#pragma once

#include "base/task/task.h"
#include "cudamatrix/operand/check.h"

// A write that does not read sets every element.
typedef enum { kCmxUntouched, kCmxReads, kCmxWrites, kCmxUpdates } cmx_access;

// What is left of a task that has nothing to read: out = beta * out, or if beta is 0, out = value.
typedef struct {
  const cmx_view *out;  // NULL, absent or empty if nothing is left
  double value;
  CuComplex beta;
} cmx_remainder;

// A task as one step of a fused one.
typedef struct {
  cmx_step step;
  cmx_view views[1 + kCmxStepInputs];  // the output first
} cmx_loose_step;

typedef struct {
  int64_t terms;  // in each sum, if it is a product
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
  bool (*as_step)(cmx_task task, cmx_loose_step *s);
  // Counts flops for the profile. By default the profile counts only bytes.
  cmx_arithmetic (*arithmetic)(cmx_task task);
} cmx_primitive_rules;

#define CMX_DECLARE(Name, name, kind) extern const cmx_primitive_rules cmx_##name##_rules;
CMX_PRIMITIVES(CMX_DECLARE)
#undef CMX_DECLARE

CMX_INLINE const cmx_primitive_rules *cmx_rules_of(cmx_task task) {
#define CMX_RULES(Name, name, kind) &cmx_##name##_rules,
  static const cmx_primitive_rules *const kRules[] = {CMX_PRIMITIVES(CMX_RULES)};
#undef CMX_RULES
  return kRules[task.primitive];
}

const char *cmx_task_name(cmx_task task);

CMX_INLINE const cmx_view *cmx_first_operand(cmx_task task) { return cmx_operands_of(task).at; }

CMX_INLINE const cmx_view *cmx_task_subject(cmx_task task) {
  const cmx_primitive_rules *rules = cmx_rules_of(task);
  return rules->subject != NULL ? rules->subject(task) : cmx_first_operand(task);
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

// For `sums` of that many terms of a factor's type.
cmx_arithmetic cmx_product_arithmetic(int64_t sums, int64_t terms, CuDtype t);
