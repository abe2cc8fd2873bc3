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

// Tables list every member in order, so that the compiler misses none. All but `check` take a task
// that has passed it.
typedef struct {
  // Its label in a graph.
  const char *(*name)(cmx_task task);
  CuStatus (*check)(cmx_task task);
  // The operand whose shape, type and device stand for the task's.
  const cmx_view *(*subject)(cmx_task task);
  // Is asked only about operands that are present and not empty.
  cmx_access (*access)(cmx_task task, const cmx_view *operand);
  // Says whether the back ends are spared the task, and if so fills in a zeroed remainder.
  bool (*simplify)(cmx_task task, cmx_remainder *left);
  // Says whether the task can be a step, and if so fills in a zeroed one. NULL means never.
  bool (*as_step)(cmx_task task, cmx_loose_step *s);
  // For the profile. NULL if only the bytes that it moves are worth counting.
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

// ---- Rules that many primitives share ----

const char *cmx_primitive_name(cmx_task task);
const cmx_view *cmx_first_operand(cmx_task task);

// It sets the first operand, or updates it, and reads the rest.
cmx_access cmx_writes_first(cmx_task task, const cmx_view *operand);
cmx_access cmx_updates_first(cmx_task task, const cmx_view *operand);

bool cmx_skip_if_first_is_empty(cmx_task task, cmx_remainder *left);

// For `sums` of that many terms of a factor's type.
cmx_arithmetic cmx_product_arithmetic(int64_t sums, int64_t terms, CuDtype t);
