#include "base/task/weights.h"

#include "base/parallel.h"
#include "matrix/cpu.h"

CMX_INLINE float scale_of_row(const cmx_view *m, int64_t row, CuDtype t) {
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

CMX_INLINE void move_rows(cmx_weights_task task, int64_t first, int64_t end) {
  for (int64_t row = first; row < end; row++) {
    if (task.stores)
      cmx_weights_scales(&task.to)[row] = scale_of_row(&task.from, row, task.to.dtype);
    for (int64_t col = 0; col < task.to.cols; col++) move_weight(&task, row, col);
  }
}

// The usual task, with its types made constants: a model's loading waits for it.
CMX_INLINE void store_floats(cmx_weights_task task, CuDtype t, int64_t first, int64_t end) {
  task.stores = true, task.from.dtype = kCuFloat, task.to.dtype = t, task.to.device = kCuHost;
  move_rows(task, first, end);
}

// A thread takes whole panels, since the rows of one share cache lines.
static void move_panels(void *context, int64_t first_panel, int64_t end_panel) {
  const cmx_weights_task task = *(const cmx_weights_task *)context;
  const int64_t first = first_panel * kCmxPanel, end = cmx_min(end_panel * kCmxPanel, task.to.rows);
  if (!task.stores || task.from.dtype != kCuFloat) {
    move_rows(task, first, end);
    return;
  }
  switch (task.to.dtype) {
    case kCuHalf: store_floats(task, kCuHalf, first, end); break;
    case kCuBFloat16: store_floats(task, kCuBFloat16, first, end); break;
    case kCuInt8: store_floats(task, kCuInt8, first, end); break;
    default: store_floats(task, kCuFloat, first, end);
  }
}

CuStatus cmx_cpu_weights(const cmx_weights_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->to.rows, kCmxPanel), 32 * task->to.rows * task->to.cols,
                   move_panels, (void *)task);
  return kCuOk;
}
