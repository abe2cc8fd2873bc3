// Prepares a program for replay, and replays it.
#include "cudamatrix/graph/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "base/task/small.h"
#include "cudamatrix/device/generator.h"
#include "cudamatrix/run/measure.h"
#include "matrix/cpu.h"

// ---- The user's objects ----

static int by_value(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

static CuStatus list_handles(cmx_plan *plan) {
  const cmx_program *program = &plan->program;
  size_t count = 0;
  for (int64_t i = 0; i < program->count; i++) count += (size_t)cmx_node_uses(program->nodes[i]);
  uint64_t *handles = plan->handles = cmx_calloc(count + 1, sizeof *handles);
  if (handles == NULL) return cmx_no_memory();
  count = 0;
  for (int64_t i = 0; i < program->count; i++) {
    plan->has_indexes |= cmx_takes_indexes(program->nodes[i]->task);
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      if (access.view->handle != 0) handles[count++] = access.view->handle;
    }
  }
  qsort(handles, count, sizeof *handles, by_value);
  for (size_t i = 0; i < count; i++) {
    if (i == 0 || handles[i] != handles[plan->handle_count - 1])
      handles[plan->handle_count++] = handles[i];
  }
  return kCuOk;
}

static CuStatus report_stale_operand(const cmx_program *program, uint64_t handle) {
  for (int64_t i = 0; i < program->count; i++) {
    CMX_FOR_EACH_ACCESS(access, program->nodes[i]) {
      if (access.view->handle != handle) continue;
      cmx_set_cause("an operand of node %" PRId64 " (%s) has been freed or reallocated", i,
                    cmx_task_name(program->nodes[i]->task));
      cmx_describe_operands(access.view, 1);
      return kCuErrorLifetime;
    }
  }
  return kCuErrorLifetime;
}

static CuStatus check_handles(const cmx_plan *plan) {
  for (int64_t i = 0; i < plan->handle_count; i++) {
    if (cmx_storage_find(plan->handles[i]) == NULL)
      return report_stale_operand(&plan->program, plan->handles[i]);
  }
  return kCuOk;
}

// ---- Running ----

// Lists the tasks of the small nodes that start at `first`, and returns how many should share a
// launch. After other kernels, the long code of that launch is not in the instruction cache, and
// fetching it takes longer than a few launches within a graph.
static int list_small_tasks(const cmx_program *program, int64_t first, cmx_task *tasks) {
  enum { kShortestRun = 4 };
  int count = 0;
  for (int64_t i = first; i < program->count && count < kCmxMaxSmallTasks; i++) {
    if (!cmx_task_is_small(program->nodes[i]->task)) break;
    tasks[count++] = program->nodes[i]->task;
  }
  return count < kShortestRun && count < program->count ? 1 : count;
}

// As with eager calls, the nodes after an out-of-range index still run.
static CuStatus run_nodes(const cmx_program *program, cmx_queue queue, cmx_random_key key,
                          bool timed) {
  cmx_failure skipped;
  skipped.status = kCuOk;
  const bool on_gpu = program->device != kCuHost;
  for (int64_t i = 0, count = 0; i < program->count; i += count) {
    cmx_task tasks[kCmxMaxSmallTasks];
    tasks[0] = program->nodes[i]->task;
    count = on_gpu && !timed ? list_small_tasks(program, i, tasks) : 1;
    cmx_random_task keyed;
    if (tasks->primitive == kCmxRandom) {
      keyed = *tasks->random;
      keyed.key = (cmx_random_key){key.seed, key.fill + keyed.key.fill, key.base};
      tasks->random = &keyed;
    }
    const CuTimer timer = timed ? cmx_start_measuring() : (CuTimer){0};
    const CuStatus status = on_gpu ? cmx_gpu->run(queue, tasks, (int)count) : cmx_cpu_run(*tasks);
    if (timed) cmx_end_measuring(timer, *tasks, NULL);
    if (status != kCuErrorRange) CMX_TRY(status);
    if (status != kCuOk && skipped.status == kCuOk) cmx_save_failure(&skipped, status);
  }
  return cmx_restore_failure(&skipped);
}

static cmx_random_key *key_on_gpu(const cmx_plan *plan) {
  return plan->program.draws > 0 ? (cmx_random_key *)(plan->arena.data + plan->temporary_bytes)
                                 : NULL;
}

static CuStatus queue_nodes(cmx_queue queue, void *context) {
  const cmx_plan *plan = context;
  return run_nodes(&plan->program, queue, (cmx_random_key){.base = key_on_gpu(plan)}, false);
}

static uint64_t this_thread(void) {
  static _Thread_local uint64_t identity;
  return identity != 0 ? identity : (identity = cmx_new_identity());
}

static CuStatus capture(cmx_plan *plan) {
  void *captured = NULL;
  CMX_TRY(cmx_gpu->capture((cmx_queue){plan->program.device, NULL, cmx_new_identity()}, queue_nodes,
                           plan, &captured));
  if (plan->captured != NULL) cmx_gpu->release_captured(plan->program.device, plan->captured);
  plan->captured = captured;
  plan->thread = this_thread();
  return kCuOk;
}

static CuStatus run_on_gpu(cmx_plan *plan) {
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(plan->program.device, &queue));
  cmx_storage_note_use(plan->arena.handle, queue);
  for (int64_t i = 0; i < plan->handle_count; i++) cmx_storage_note_use(plan->handles[i], queue);
  const bool in_hosts_capture = cmx_gpu->is_capturing(queue);
  if (in_hosts_capture || cmx_is_profiling())
    return run_nodes(&plan->program, queue, cmx_take_random_keys(plan->program.draws),
                     !in_hosts_capture);
  if (plan->has_indexes && plan->thread != this_thread()) CMX_TRY(capture(plan));
  return cmx_gpu->replay(queue, plan->captured, key_on_gpu(plan),
                         cmx_take_random_keys(plan->program.draws));
}

CuStatus cmx_plan_run(cmx_plan *plan) {
  if (plan->program.count == 0) return kCuOk;
  CMX_TRY(check_handles(plan));
  if (plan->program.device != kCuHost) return run_on_gpu(plan);
  return run_nodes(&plan->program, (cmx_queue){0}, cmx_take_random_keys(plan->program.draws),
                   cmx_is_profiling());
}

// ---- Lifetime ----

CuStatus cmx_plan_check(const cmx_plan *plan) {
  CMX_TRY(check_handles(plan));
  if (plan->program.device == kCuHost || plan->program.count == 0) return kCuOk;
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(plan->program.device, &queue));
  return cmx_check_may_wait(queue);
}

static CuStatus prepare(cmx_plan *plan, const cmx_program *program) {
  const bool on_gpu = program->device != kCuHost && program->count > 0;
  CMX_TRY(cmx_program_copy(&plan->program, program));
  CMX_TRY(cmx_place_temporaries(
      plan, on_gpu && program->draws > 0 ? (int64_t)sizeof(cmx_random_key) : 0));
  CMX_TRY(list_handles(plan));
  CMX_TRY(cmx_plan_check(plan));
  if (!on_gpu) return kCuOk;
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(program->device, &queue));
  CMX_TRY(capture(plan));
  return cmx_gpu->synchronize(queue);  // so that any stream may use the arena
}

CuStatus cmx_plan_create(cmx_plan *plan, const cmx_program *program) {
  *plan = (cmx_plan){0};
  const CuStatus status = prepare(plan, program);
  if (status != kCuOk) cmx_plan_free(plan);
  return status;
}

CuStatus cmx_plan_free(cmx_plan *plan) {
  if (plan->captured != NULL) cmx_gpu->release_captured(plan->program.device, plan->captured);
  const CuStatus status = cmx_release_scratch(&plan->arena, kCuOk);
  cmx_program_free(&plan->program);
  free(plan->handles);
  *plan = (cmx_plan){0};
  return status;
}
