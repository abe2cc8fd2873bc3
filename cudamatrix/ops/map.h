// The front end's part in a map: how its operands are put together. base/map.h gives their order.
#pragma once

#include "base/map.h"
#include "cudamatrix/run/submit.h"

CMX_INLINE cmx_view cmx_marked(cmx_view v, uint32_t flags) {
  v.flags |= flags;
  return v;
}

CMX_INLINE cmx_view cmx_either_precision(cmx_view v) { return cmx_marked(v, kCmxEitherPrecision); }
CMX_INLINE cmx_view cmx_in_each_row(cmx_view v) { return cmx_marked(v, kCmxRepeatsDown); }
CMX_INLINE cmx_view cmx_in_groups(cmx_view v) { return cmx_marked(v, kCmxGrouped); }

CMX_INLINE cmx_view cmx_in_each_column(cmx_view vector) {
  return cmx_marked(cmx_column(vector), kCmxRepeatsAcross);
}

// The old output as an input that beta multiplies.
CMX_INLINE cmx_view cmx_kept(cmx_view out, double beta) { return beta != 0 ? out : (cmx_view){0}; }

CMX_INLINE cmx_task cmx_map_task(cmx_map formula, double alpha, double beta,
                                 const cmx_view *operands) {
  const cmx_arity arity = cmx_arity_of(formula);
  const int results = arity.outputs + arity.sums;
  return (cmx_task){kCmxMap,
                    formula,
                    .alpha = alpha,
                    .beta = beta,
                    .list = operands,
                    .listed = results + arity.inputs,
                    .lead = operands + (arity.sums > 0 ? results : 0)};
}

CuStatus cmx_submit_map(const char *function, cmx_map formula, double alpha, double beta,
                        const cmx_view *operands);

// The task lasts as long as the block that it is written in.
#define CMX_MAP_TASK(formula, alpha, beta, ...) \
  cmx_map_task(kCmxMap##formula, alpha, beta, (const cmx_view[]){__VA_ARGS__})

// The whole body of an operation that is one map.
#define CMX_APPLY(formula, alpha, beta, ...) \
  cmx_submit_map(__func__, kCmxMap##formula, alpha, beta, (const cmx_view[]){__VA_ARGS__})
