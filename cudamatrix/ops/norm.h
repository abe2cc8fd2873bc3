// Norms, for the operations that are built on them.
#pragma once

#include "cudamatrix/run/submit.h"

static inline CuStatus cmx_check_norm_power(double p) {
  return p >= 0 ? kCuOk : cmx_fail(kCuErrorArgument, "p must be 0 or more");
}

static inline cmx_reduction cmx_norm_formula(double p) {
  return p == 0          ? kCmxReduceNorm0
         : p == 1        ? kCmxReduceNorm1
         : p == 2        ? kCmxReduceNorm2
         : p == INFINITY ? kCmxReduceNormInfinity
                         : kCmxReduceNormP;
}

// Returns the reduction's alpha, which is a scale for the 2-norm, and the power for the other
// norms.
static inline double cmx_norm_alpha(double p) { return p == 2 ? 1 : p; }

// Waits for a reduction's result.
static inline CuStatus cmx_reduce_to(double *result, cmx_reduce_task task) {
  task.total = cmx_scalar("result", result);
  return cmx_execute(&task);
}

// The same for a reduction of one operand, with no parameters.
static inline CuStatus cmx_reduce(double *result, cmx_reduction formula, cmx_view a) {
  return cmx_reduce_to(result, (cmx_reduce_task){.a = a, .formula = formula, .alpha = 1});
}
