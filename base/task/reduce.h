// The scalar steps of a reduction, which come after its terms have been folded.
#pragma once

#include <float.h>

#include "base/task/dtype.h"
#include "base/task/formulas.h"

CMX_SHARED double cmx_fold_start(cmx_fold fold) { return fold == kCmxFoldAdd ? 0 : -INFINITY; }

CMX_SHARED double cmx_fold_totals(cmx_fold fold, double x, double y) {
  return fold == kCmxFoldAdd ? x + y : x > y || isnan(x) ? x : y;
}

CMX_SHARED_INLINE double cmx_reduction_result(cmx_reduction formula, double total, double alpha,
                                              double b) {
  switch (formula) {
#define CMX_RESULT(name, inputs, fold, term, result) \
  case kCmxReduce##name: return result;
    CMX_REDUCTIONS(CMX_RESULT)  // NOLINT(bugprone-branch-clone)
#undef CMX_RESULT
  }
  return total;
}

// If a sum of squares has overflowed, or may have underflowed, returns a factor for the elements
// that brings it into range. Otherwise returns 1.
CMX_SHARED double cmx_scale_for_squares(double sum, CuDtype t) {
  const bool single = t == kCuFloat;
  if (sum > (single ? FLT_MAX : DBL_MAX)) return single ? 0x1p-80 : 0x1p-600;
  if (sum < (single ? 0x1p-60 : 0x1p-600)) return single ? 0x1p90 : 0x1p700;
  return 1;
}

// Returns whether a total that was computed in float must be recomputed in double.
CMX_SHARED bool cmx_total_needs_double(cmx_reduction formula, double total) {
  if (formula == kCmxReduceNorm2) return cmx_scale_for_squares(total, kCuFloat) != 1;
  return cmx_reduction_can_overflow(formula) && !(fabs(total) <= DBL_MAX);
}

// Clamps a maximum to the numbers that are safe to divide by, or to subtract. Zeros, infinities and
// empty ranges then need no special case.
CMX_SHARED double cmx_clamp_max(cmx_reduction formula, double maximum, CuDtype t) {
  const double largest = t == kCuFloat ? FLT_MAX : DBL_MAX;
  const double lowest = formula != kCmxReduceNormP ? -largest : t == kCuFloat ? FLT_MIN : DBL_MIN;
  return maximum < lowest ? lowest : maximum > largest ? largest : maximum;
}
