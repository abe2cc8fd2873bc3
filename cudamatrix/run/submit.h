// Every operation runs through these functions. The macros take a pointer to any type of task.
#pragma once

#include "cudamatrix/device/observe.h"
#include "cudamatrix/primitives/rules.h"
#include "cudamatrix/run/create.h"

// ---- Steps of an operation. They leave any error unpublished. ----

CMX_INLINE CuStatus cmx_check_task(cmx_task task) { return cmx_rules_of(task)->check(task); }
#define cmx_check(...) cmx_check_task(CMX_TASK(__VA_ARGS__))

// Runs a dispatched task on its back end now. If the task was deferred, `deferred_by` names the
// operation that the profile should charge.
CuStatus cmx_run_task(CuDevice d, cmx_task task, const char *deferred_by);

// Runs a checked task where its operands are, or records or defers it.
CuStatus cmx_dispatch_task(cmx_task task);
#define cmx_dispatch(...) cmx_dispatch_task(CMX_TASK(__VA_ARGS__))

// Checks and dispatches.
CuStatus cmx_execute_task(cmx_task task);
#define cmx_execute(...) cmx_execute_task(CMX_TASK(__VA_ARGS__))

// The same, but it also fails with the message `rule` unless `fits`. This is for shape constraints
// that only the operation knows.
CuStatus cmx_execute_task_if(cmx_task task, bool fits, const char *rule);
#define cmx_execute_if(task, fits, rule) cmx_execute_task_if(CMX_TASK(task), fits, rule)

// Executes two tasks with a temporary between them. `output` is an operand of the first task that
// has a shape but no memory. It is given scratch memory, and is copied to `input` in the second
// task.
CuStatus cmx_in_two_steps(cmx_task first, cmx_view *output, cmx_task second, cmx_view *input);

// Copies `from` to scratch memory, which the caller releases whatever the status.
CuStatus cmx_stage(cmx_view *scratch, const cmx_view *from, CuDtype t, CuDevice d);

// ---- Whole operations ----

// Publishes a failure with a description of the operands, and sets any scalar result to NaN.
CuStatus cmx_report_with_operands(const char *function, cmx_operands operands, CuStatus status);

static inline CuStatus cmx_finish_operation(const char *function, cmx_operands operands,
                                            CuStatus status) {
  cmx_observe_end();
  return status == kCuOk ? kCuOk : cmx_report_with_operands(function, operands, status);
}

// The body of a public operation, where the expression `work` does it and gives its status. An
// error describes the task's operands, or an array of views. These are macros so that the profile's
// timer starts before `work` is evaluated.
#define CMX_OPERATION(function, task, work) \
  (cmx_observe_begin(function),             \
   cmx_finish_operation(function, cmx_operands_of(CMX_TASK(task)), work))
#define CMX_OPERATION_ON(function, views, work) \
  (cmx_observe_begin(function),                 \
   cmx_finish_operation(function, (cmx_operands){views, CMX_COUNT(views)}, work))

// The body of a public operation that only executes one task.
#define cmx_submit(function, ...) \
  _Generic (*(__VA_ARGS__)CMX_PRIMITIVES(CMX_SUBMIT_OF_TYPE))(function, (__VA_ARGS__))
#define CMX_SUBMIT_OF_TYPE(Name, name, kind) , cmx_##name##_task : cmx_submit_##name##_task

#define CMX_DECLARE(Name, name, kind) \
  CuStatus cmx_submit_##name##_task(const char *function, const cmx_##name##_task *given);
CMX_PRIMITIVES(CMX_DECLARE)
#undef CMX_DECLARE

// The same for a task whose shapes the operation checks: see cmx_execute_if.
#define cmx_submit_if(function, task, fits, rule) \
  CMX_OPERATION(function, task, cmx_execute_if(task, fits, rule))
