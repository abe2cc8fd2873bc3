// What follows from a row's sums in kCmxNormalize. With x the row of a and g that of b, both forms
// write of_x * x + of_g * g. Operands with the log column are one wider than a.
#pragma once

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
