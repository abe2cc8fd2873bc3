// The one place through which every operation runs.
#pragma once

#include "cudamatrix/device/observe.h"
#include "cudamatrix/run/record.h"
#include "cudamatrix/task/check.h"

// Checks a task and runs it where its operands are, leaving any error unpublished. It is for
// operations made of several tasks.
CuStatus cmx_execute(const cmx_task *task);

// The same for a task whose shapes only the operation can judge. `rule` says what it asks of them.
CuStatus cmx_execute_if(const cmx_task *task, bool fits, const char *rule);

// Publishes a failure with the task's operands described, and sets its scalar result to NaN.
CuStatus cmx_refuse(const char *function, const cmx_task *task, CuStatus status);

static inline CuStatus cmx_conclude(const char *function, const cmx_task *task, CuStatus status) {
  cmx_observe_end();
  return status == kCuOk ? kCuOk : cmx_refuse(function, task, status);
}

// The body of a public operation: `work` gives its status, and `task` lists its operands. A macro,
// so that the profile's clock starts before the work does.
#define CMX_OPERATION(function, task, work) \
  (cmx_observe_begin(function), cmx_conclude(function, task, work))

static inline CuStatus cmx_submit(const char *function, const cmx_task *task) {
  return CMX_OPERATION(function, task, cmx_execute(task));
}

// Gives the first task a temporary output, which becomes `input` of the second, and runs both.
CuStatus cmx_in_two_steps(cmx_task first, int64_t rows, int64_t cols, cmx_task *second,
                          cmx_view *input);

// Copies `from` to scratch memory, which the caller releases whatever the status.
CuStatus cmx_stage(cmx_view *scratch, const cmx_view *from, CuDtype t, CuDevice d);

// The steps of cmx_execute.
CuStatus cmx_check_task(const cmx_task *task);
CuStatus cmx_dispatch(const cmx_task *task);
CuStatus cmx_copy_between_devices(const cmx_task *task);
CuStatus cmx_run_on_gpu(CuDevice gpu, const cmx_task *task);

// Gives the first of as many keys in a row.
cmx_random_key cmx_take_random_keys(int64_t fills);
