// The one place through which every operation runs. The macros take a pointer to any kind of task.
#pragma once

#include "cudamatrix/device/observe.h"
#include "cudamatrix/primitives/rules.h"
#include "cudamatrix/run/create.h"

// ---- Steps of an operation. They leave any error unpublished. ----

CMX_INLINE CuStatus cmx_check_task(cmx_task task) { return cmx_rules_of(task)->check(task); }
#define cmx_check(...) cmx_check_task(CMX_TASK(__VA_ARGS__))

// Hands a back end a task that has been dispatched. If it was kept, the profile needs to know by
// which function.
CuStatus cmx_run_task(CuDevice d, cmx_task task, const char *deferred_by);

// Runs a checked task where its operands are, or records or defers it.
CuStatus cmx_dispatch_task(cmx_task task);
#define cmx_dispatch(...) cmx_dispatch_task(CMX_TASK(__VA_ARGS__))

// Checks and dispatches.
CuStatus cmx_execute_task(cmx_task task);
#define cmx_execute(...) cmx_execute_task(CMX_TASK(__VA_ARGS__))

// The same for a task whose shapes only the operation can judge. `rule` says what it asks of them.
CuStatus cmx_execute_task_if(cmx_task task, bool fits, const char *rule);
#define cmx_execute_if(task, fits, rule) cmx_execute_task_if(CMX_TASK(task), fits, rule)

// Executes two tasks. `output` is an operand of the first that has a shape but no memory. It gets
// some for the while, and becomes `input` of the second.
CuStatus cmx_in_two_steps(cmx_task first, cmx_view *output, cmx_task second, cmx_view *input);

// Copies `from` to scratch memory, which the caller releases whatever the status.
CuStatus cmx_stage(cmx_view *scratch, const cmx_view *from, CuDtype t, CuDevice d);

// ---- Whole operations ----

// Publishes a failure with the operands described, and sets a scalar result among them to NaN.
CuStatus cmx_refuse(const char *function, cmx_operands operands, CuStatus status);

static inline CuStatus cmx_conclude(const char *function, cmx_operands operands, CuStatus status) {
  cmx_observe_end();
  return status == kCuOk ? kCuOk : cmx_refuse(function, operands, status);
}

// The body of a public operation, whose status `work` gives. It is about a task's operands, or
// about an array of views. These are macros so that the profile's clock starts before the work.
#define CMX_OPERATION(function, task, work) \
  (cmx_observe_begin(function), cmx_conclude(function, cmx_operands_of(CMX_TASK(task)), work))
#define CMX_OPERATION_ON(function, views, work) \
  (cmx_observe_begin(function),                 \
   cmx_conclude(function, (cmx_operands){views, CMX_COUNT(views)}, work))

// The body of one that only executes a task.
CuStatus cmx_submit_task(const char *function, cmx_task task);
#define cmx_submit(function, ...) cmx_submit_task(function, CMX_TASK(__VA_ARGS__))

// The same for a task whose shapes the operation checks: see cmx_execute_if.
#define cmx_submit_if(function, task, fits, rule) \
  CMX_OPERATION(function, task, cmx_execute_if(task, fits, rule))
