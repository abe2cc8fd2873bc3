#include "base/weights.h"

#include "base/parallel.h"
#include "matrix/cpu.h"

static float scale_of_row(const cmx_view *m, int64_t row, CuDtype t) {
  if (t != kCuInt8 && t != kCuHalf) return 1;
  double peak = 0;
  for (int64_t col = 0; col < m->cols && peak <= FLT_MAX; col++) {
    const double size = fabs(cmx_load_real(cmx_view_at(m, row, col), m->dtype));
    if (!(size <= peak) && (size <= FLT_MAX || t == kCuInt8)) peak = size;
  }
  return cmx_scale_of_peak(peak, t);
}

// Does one element of a task, once the scales are there.
CMX_INLINE void move_weight(const cmx_weights_task *task, int64_t row, int64_t col) {
  const cmx_view *w = task->stores ? &task->to : &task->from,
                 *m = task->stores ? &task->from : &task->to;
  char *weight = cmx_weight_at(w, row, col), *element = cmx_view_at(m, row, col);
  const double scale = cmx_weights_scales(w)[row];
  if (!task->stores) {
    const double held =
        w->dtype == kCuInt8 ? *(uint8_t *)weight - kCmxInt8Offset : cmx_load_real(weight, w->dtype);
    cmx_store_real(element, m->dtype, scale * held);
    return;
  }
  const double x = cmx_load_real(element, m->dtype) / scale;
  if (w->dtype == kCuInt8) {
    *(uint8_t *)weight = (uint8_t)(cmx_saturate(x, -INT8_MAX, INT8_MAX) + kCmxInt8Offset);
  } else {
    cmx_store_real(weight, w->dtype, x);
  }
}

// A thread takes whole panels, since the rows of one share cache lines.
static void move_panels(void *context, int64_t first, int64_t last) {
  const cmx_weights_task task = *(const cmx_weights_task *)context;
  for (int64_t row = first * kCmxPanel; row < cmx_min(last * kCmxPanel, task.to.rows); row++) {
    if (task.stores)
      cmx_weights_scales(&task.to)[row] = scale_of_row(&task.from, row, task.to.dtype);
    for (int64_t col = 0; col < task.to.cols; col++) move_weight(&task, row, col);
  }
}

CuStatus cmx_cpu_weights(const cmx_weights_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->to.rows, kCmxPanel), 32 * task->to.rows * task->to.cols,
                   move_panels, (void *)task);
  return kCuOk;
}
