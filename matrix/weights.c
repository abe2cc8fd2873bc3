#include "base/weights.h"

#include "base/parallel.h"
#include "matrix/cpu.h"

// A thread takes whole panels, since the rows of one share cache lines.
static void move_panels(void *context, int64_t first, int64_t last) {
  const cmx_weights_task task = *(const cmx_weights_task *)context;
  for (int64_t row = first * kCmxPanel; row < cmx_min(last * kCmxPanel, task.to.rows); row++) {
    if (task.stores)
      cmx_weights_scales(&task.to)[row] = cmx_scale_of_row(&task.from, row, task.to.dtype);
    for (int64_t col = 0; col < task.to.cols; col++) cmx_move_weight(&task, row, col);
  }
}

CuStatus cmx_cpu_weights(const cmx_weights_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->to.rows, kCmxPanel), 32 * task->to.rows * task->to.cols,
                   move_panels, (void *)task);
  return kCuOk;
}
