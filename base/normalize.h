// What follows from a row's sums in kCmxNormalize. With x the row of a and g that of b, both forms
// write of_x * x + of_g * g. Operands with the log column are one wider than a.
#pragma once

#include <float.h>

#include "base/task.h"

typedef struct {
  double of_x, of_g;
} cmx_row_factors;

typedef struct {
  cmx_view out, x, g;
  double target_rms;
  cmx_normalize_form form;
} cmx_normalize_job;

static inline cmx_normalize_job cmx_normalize_job_of(const cmx_task *task) {
  const cmx_normalize_job job = {task->out, task->a, task->b, task->alpha,
                                 (cmx_normalize_form)task->variant};
  return job;
}

// One caller for each row is the leader, and writes the log column.
CMX_SHARED_INLINE cmx_row_factors cmx_normalize_row(const cmx_normalize_job *job, int64_t row,
                                                    double xx, double xg, bool leader) {
  const double least = 0x1p-66, cols = (double)job->x.cols;
  const double wanted = cols * job->target_rms * job->target_rms;
  const bool floored = xx <= least * wanted;
  const double scale = floored ? 0x1p33 : sqrt(wanted / xx);
  cmx_row_factors factors = {scale, 0};
  if (job->form == kCmxNormalizeForward) {
    if (leader && job->out.cols > job->x.cols)
      cmx_view_set(&job->out, row, job->x.cols, log(job->target_rms / scale));
    return factors;
  }
  factors.of_g = scale;
  factors.of_x = floored ? 0 : -scale * xg / xx;
  if (job->g.cols > job->x.cols)
    factors.of_x += cmx_view_get(&job->g, row, job->x.cols) / fmax(xx, cols * least);
  return factors;
}

// Whether a number has left the range of its type, or comes near enough to have lost digits.
CMX_SHARED bool cmx_is_extreme(double x, CuDtype t) {
  const double least = t == kCuFloat ? 0x1p-110 : 0x1p-1000,
               most = t == kCuFloat ? FLT_MAX : DBL_MAX;
  return x != 0 && !(fabs(x) >= least && fabs(x) <= most);
}

// Whether a row is beyond the kernels' arithmetic. Tiny squares do no harm, because of the floor.
CMX_SHARED bool cmx_normalize_needs_care(CuDtype t, double xx, double xg, cmx_row_factors factors) {
  return !isnan(xx) && (isinf(xx) || cmx_is_extreme(xg, t) || cmx_is_extreme(factors.of_x, t));
}

// Does such a row an element at a time, in double. If even that is too narrow, x is taken in
// units of its largest element.
CMX_SHARED void cmx_normalize_with_care(const cmx_normalize_job *job, int64_t row) {
  const bool forward = job->form == kCmxNormalizeForward;
  const int64_t n = job->x.cols;
  double peak = 0, xx = 0, xg = 0;
  for (int64_t i = 0; i < n; i++) peak = fmax(peak, fabs(cmx_view_get(&job->x, row, i)));
  const double unit = peak > FLT_MAX && peak <= DBL_MAX ? peak : 1;
  for (int64_t i = 0; i < n; i++) {
    const double x = cmx_view_get(&job->x, row, i) / unit;
    xx += x * x;
    if (!forward) xg += x * cmx_view_get(&job->g, row, i);
  }
  const cmx_row_factors factors = cmx_normalize_row(job, row, xx, xg, true);
  for (int64_t i = 0; i < n; i++) {
    double y = factors.of_x * (cmx_view_get(&job->x, row, i) / unit);
    if (!forward) y = (y + factors.of_g * cmx_view_get(&job->g, row, i)) / unit;
    if (job->form == kCmxNormalizeAddBackward) y += cmx_view_get(&job->out, row, i);
    cmx_view_set(&job->out, row, i, y);
  }
  if (job->out.cols > n)
    cmx_view_set(&job->out, row, n, cmx_view_get(&job->out, row, n) + log(unit));
}
