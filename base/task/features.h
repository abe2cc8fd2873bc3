// The parts of framing and of filterbanks that both back ends share.
#pragma once

#include <float.h>

#include "base/task/primitives.h"

// Returns sample i of a frame, with dither added.
CMX_SHARED float cmx_frame_sample(const cmx_frames_task *task, int64_t frame, int64_t i) {
  const cmx_view *samples = &task->samples;
  int64_t at = task->first + frame * task->shift + i;
  while (at < 0 || at >= samples->cols) at = at < 0 ? -at - 1 : 2 * samples->cols - 1 - at;
  at *= samples->col_step;
  const float x = samples->dtype == kCuInt16 ? (float)((const int16_t *)samples->data)[at]
                                             : ((const float *)samples->data)[at];
  if (!cmx_view_is_present(&task->noise)) return x;
  return x + task->dither * ((const float *)task->noise.data)[frame * task->noise.row_step + i];
}

CMX_SHARED void cmx_store_log_energy(const cmx_frames_task *task, int64_t frame, float energy) {
  if (!cmx_view_is_present(&task->log_energies)) return;
  cmx_view_set(&task->log_energies, 0, frame,
               logf(energy < task->least_energy ? task->least_energy : energy));
}

typedef struct {
  int64_t first, count;
} cmx_band;

CMX_SHARED cmx_band cmx_band_at(const cmx_bands_task *task, int64_t j) {
  const cmx_band whole = {0, task->in.cols};
  if (!cmx_view_is_present(&task->ranges)) return whole;
  const int32_t *range = (const int32_t *)task->ranges.data + j * task->ranges.row_step;
  const cmx_band band = {range[0], range[1] - range[0]};
  return band;
}
