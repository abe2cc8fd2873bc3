// The one place through which every operation runs.
#pragma once

#include "cudamatrix/operand.h"

// Checks a task and runs it where its operands are, leaving any error unpublished. It is for
// operations made of several tasks.
CuStatus cmx_execute(const cmx_task *task);

// Publishes a failure with the task's operands described, and sets its scalar result to NaN.
CuStatus cmx_refuse(const char *function, const cmx_task *task, CuStatus status);

static inline CuStatus cmx_conclude(const char *function, const cmx_task *task, CuStatus status) {
  return status == kCuOk ? kCuOk : cmx_refuse(function, task, status);
}

static inline CuStatus cmx_submit(const char *function, const cmx_task *task) {
  return cmx_conclude(function, task, cmx_execute(task));
}

// Whether two operands are usable, on one device, and both float or both double.
CuStatus cmx_check_arithmetic(const cmx_view *v, const cmx_view *w);

// The steps of cmx_execute.
CuStatus cmx_check_task(const cmx_task *task);
CuStatus cmx_copy_between_devices(const cmx_task *task);
CuStatus cmx_run_on_gpu(CuDevice gpu, const cmx_task *task);
cmx_random_key cmx_take_random_key(void);

// Whether any byte belongs to an element of both.
bool cmx_views_overlap(const cmx_view *a, const cmx_view *b);

// Whether two views of one shape are the same elements in the same order.
static inline bool cmx_views_coincide(const cmx_view *a, const cmx_view *b) {
  return a->data == b->data && a->dtype == b->dtype && a->device == b->device &&
         (a->rows == 1 || a->row_step == b->row_step) &&
         (a->cols == 1 || a->col_step == b->col_step);
}
