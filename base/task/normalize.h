// What follows from a row's sums in kCmxNormalize. With x a row of the input and g its gradient,
// both forms write of_x * x + of_g * g. Operands with the log column are one wider than x.
#pragma once

#include "base/task/moments.h"

typedef struct {
  double of_x, of_g;
} cmx_row_factors;

// One caller for each row is the leader, and writes the log column.
CMX_SHARED_INLINE cmx_row_factors cmx_normalize_row(const cmx_normalize_task *task, int64_t row,
                                                    double xx, double xg, bool leader) {
  const double least = 0x1p-66, cols = (double)task->x.cols;
  const double wanted = cols * task->target_rms * task->target_rms;
  const bool floored = xx <= least * wanted;
  const double scale = floored ? 0x1p33 : sqrt(wanted / xx);
  cmx_row_factors factors = {scale, 0};
  if (task->form == kCmxNormalizeForward) {
    if (leader && task->out.cols > task->x.cols)
      cmx_view_set(&task->out, row, task->x.cols, log(task->target_rms / scale));
    return factors;
  }
  factors.of_g = scale;
  factors.of_x = floored ? 0 : -scale * xg / xx;
  if (task->g.cols > task->x.cols)
    factors.of_x += cmx_view_get(&task->g, row, task->x.cols) / fmax(xx, cols * least);
  return factors;
}

// Whether a number has left the range of its type, or comes near enough to have lost digits.
CMX_SHARED bool cmx_is_extreme(double x, CuDtype t) {
  const double least = t == kCuFloat ? 0x1p-110 : 0x1p-1000,
               most = t == kCuFloat ? FLT_MAX : DBL_MAX;
  return x != 0 && !(fabs(x) >= least && fabs(x) <= most);
}

// Whether a row is beyond the kernels' arithmetic. Tiny squares do no harm, because of the floor.
CMX_SHARED bool cmx_normalize_needs_double(CuDtype t, double xx, double xg,
                                           cmx_row_factors factors) {
  return !isnan(xx) && (isinf(xx) || cmx_is_extreme(xg, t) || cmx_is_extreme(factors.of_x, t));
}

// Does such a row an element at a time, in double.
CMX_SHARED void cmx_normalize_in_double(const cmx_normalize_task *task, int64_t row) {
  const bool forward = task->form == kCmxNormalizeForward;
  const int64_t n = task->x.cols;
  const cmx_moments m = cmx_row_moments(&task->x, row, false, 1);
  const double unit = m.unit, xx = m.variance * (double)n;
  double xg = 0;
  for (int64_t i = 0; i < n && !forward; i++)
    xg += cmx_centred_at(&m, &task->x, row, i) * cmx_view_get(&task->g, row, i);
  const cmx_row_factors factors = cmx_normalize_row(task, row, xx, xg, true);
  for (int64_t i = 0; i < n; i++) {
    double y = factors.of_x * cmx_centred_at(&m, &task->x, row, i);
    if (!forward) y = (y + factors.of_g * cmx_view_get(&task->g, row, i)) / unit;
    if (task->form == kCmxNormalizeAddBackward) y += cmx_view_get(&task->out, row, i);
    cmx_view_set(&task->out, row, i, y);
  }
  if (task->out.cols > n)
    cmx_view_set(&task->out, row, n, cmx_view_get(&task->out, row, n) + log(unit));
}
