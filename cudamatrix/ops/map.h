// Builds the operands of a map. base/task/map.h gives their order.
#pragma once

#include "base/task/map.h"
#include "cudamatrix/run/submit.h"

CMX_INLINE cmx_view cmx_with_flags(cmx_view v, uint32_t flags) {
  v.flags |= flags;
  return v;
}

CMX_INLINE cmx_view cmx_either_precision(cmx_view v) {
  return cmx_with_flags(v, kCmxEitherPrecision);
}
CMX_INLINE cmx_view cmx_in_each_row(cmx_view v) { return cmx_with_flags(v, kCmxRepeatsDown); }
CMX_INLINE cmx_view cmx_in_groups(cmx_view v) { return cmx_with_flags(v, kCmxGrouped); }

CMX_INLINE cmx_view cmx_in_each_column(cmx_view vector) {
  return cmx_with_flags(cmx_column(vector), kCmxRepeatsAcross);
}

// Returns the old output as the input that beta multiplies. With beta = 0 it is absent, and not
// read.
CMX_INLINE cmx_view cmx_beta_input(cmx_view out, double beta) {
  return beta != 0 ? out : (cmx_view){0};
}

CMX_INLINE CuStatus cmx_submit_map(const char *function, cmx_map formula, double alpha, double beta,
                                   const cmx_view *operands) {
  const cmx_map_task task = cmx_map_of(formula, alpha, beta, operands);
  return cmx_submit(function, &task);
}

// The whole body of an operation that is one map.
#define CMX_APPLY(formula, alpha, beta, ...) \
  cmx_submit_map(__func__, kCmxMap##formula, alpha, beta, (const cmx_view[]){__VA_ARGS__})
