// The scalar part of kCmxNormalize, which follows a row's sums. With x a row of the input and g its
// gradient, both directions write of_x * x + of_g * g. An operand that has the log column is one
// column wider than x.
#pragma once

#include "base/task/moments.h"

typedef struct {
  double of_x, of_g;
} cmx_row_coefficients;

// Exactly one caller for each row passes `leader`, and writes the log column.
CMX_SHARED_INLINE cmx_row_coefficients cmx_normalize_row(const cmx_normalize_task *task,
                                                         int64_t row, double xx, double xg,
                                                         bool leader) {
  const double min_value = 0x1p-66, cols = (double)task->x.cols;
  const double wanted = cols * task->target_rms * task->target_rms;
  const bool floored = xx <= min_value * wanted;
  const double scale = floored ? 0x1p33 : sqrt(wanted / xx);
  cmx_row_coefficients coefficients = {scale, 0};
  if (task->form == kCmxNormalizeForward) {
    if (leader && task->out.cols > task->x.cols)
      cmx_view_set(&task->out, row, task->x.cols, log(task->target_rms / scale));
    return coefficients;
  }
  coefficients.of_g = scale;
  coefficients.of_x = floored ? 0 : -scale * xg / xx;
  if (task->g.cols > task->x.cols)
    coefficients.of_x += cmx_view_get(&task->g, row, task->x.cols) / fmax(xx, cols * min_value);
  return coefficients;
}

// Returns whether x is outside the range of type t, or close enough to underflow to lose digits.
CMX_SHARED bool cmx_is_extreme(double x, CuDtype t) {
  const double min_value = t == kCuFloat ? 0x1p-110 : 0x1p-1000,
               max_value = t == kCuFloat ? FLT_MAX : DBL_MAX;
  return x != 0 && !(fabs(x) >= min_value && fabs(x) <= max_value);
}

// Returns whether a row needs the fallback below. Tiny squares are harmless, because of the floor.
CMX_SHARED bool cmx_normalize_needs_double(CuDtype t, double xx, double xg,
                                           cmx_row_coefficients coefficients) {
  return !isnan(xx) && (isinf(xx) || cmx_is_extreme(xg, t) || cmx_is_extreme(coefficients.of_x, t));
}

// The fallback: recomputes a row one element at a time, in double.
CMX_SHARED void cmx_normalize_in_double(const cmx_normalize_task *task, int64_t row) {
  const bool forward = task->form == kCmxNormalizeForward;
  const int64_t n = task->x.cols;
  const cmx_moments m = cmx_row_moments(&task->x, row, false, 1);
  const double unit = m.unit, xx = m.variance * (double)n;
  double xg = 0;
  for (int64_t i = 0; i < n && !forward; i++)
    xg += cmx_centred_at(&m, &task->x, row, i) * cmx_view_get(&task->g, row, i);
  const cmx_row_coefficients coefficients = cmx_normalize_row(task, row, xx, xg, true);
  for (int64_t i = 0; i < n; i++) {
    double y = coefficients.of_x * cmx_centred_at(&m, &task->x, row, i);
    if (!forward) y = (y + coefficients.of_g * cmx_view_get(&task->g, row, i)) / unit;
    if (task->form == kCmxNormalizeAddBackward) y += cmx_view_get(&task->out, row, i);
    cmx_view_set(&task->out, row, i, y);
  }
  if (task->out.cols > n)
    cmx_view_set(&task->out, row, n, cmx_view_get(&task->out, row, n) + log(unit));
}
