#include "cudamatrix/run/submit.h"

#include "base/reduce.h"
#include "cudamatrix/ops/gemm.h"
#include "cudamatrix/ops/map.h"
#include "matrix/cpu.h"

static void note_uses(const cmx_task *task, cmx_queue queue) {
  cmx_storage_note_use(task->out.handle, queue);
  cmx_storage_note_use(task->total.handle, queue);
  cmx_storage_note_use(task->a.handle, queue);
  cmx_storage_note_use(task->b.handle, queue);
  for (int i = 0; i < task->listed; i++) cmx_storage_note_use(task->list[i].handle, queue);
}

CuStatus cmx_run_on_gpu(CuDevice gpu, const cmx_task *task) {
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(gpu, &queue));
  if (task->total.flags & kCmxScalar) CMX_TRY(cmx_check_may_wait(queue));
  note_uses(task, queue);
  const cmx_batch *batch = task->primitive == kCmxGemm ? task->gemm.batch : NULL;
  for (int64_t i = 1; batch != NULL && batch->out.list != NULL && i < batch->count; i++) {
    const cmx_task member = cmx_batch_member(task, i);
    note_uses(&member, queue);
  }
  CMX_TRY(cmx_gpu->run(queue, task));
  return task->total.flags & kCmxScalar ? cmx_take_index_error() : kCuOk;
}

CMX_INLINE CuStatus run(CuDevice d, const cmx_task *task) {
  if (cmx_is_recording()) return cmx_record_task(d, task);
  return d == kCuHost ? cmx_cpu_run(task) : cmx_run_on_gpu(d, task);
}

__attribute__((noinline)) static CuStatus fill(const cmx_view *v, double x) {
  if (!cmx_view_is_present(v) || cmx_view_is_empty(v)) return kCuOk;
  return run(v->device, &(cmx_task){.primitive = kCmxFill, .out = *v, .alpha = x});
}

__attribute__((noinline)) static CuStatus reduce_nothing(const cmx_task *task) {
  const double total = cmx_fold_start(cmx_fold_of(task->variant));
  return fill(&task->total, cmx_reduction_result(task->variant, total, task->alpha, task->beta));
}

// What is left of a diagonal product that has no terms.
__attribute__((noinline)) static CuStatus scale(const cmx_view *v, double beta) {
  if (beta == 0 || cmx_view_is_empty(v)) return fill(v, 0);
  const cmx_task task = CMX_MAP_TASK(Scale, beta, 0, *v, *v);
  return run(v->device, &task);
}

__attribute__((noinline)) static CuStatus draw(const cmx_task *task) {
  cmx_task keyed = *task;
  keyed.random = cmx_take_random_keys(!cmx_is_recording());
  return run(task->out.device, &keyed);
}

// Tasks with nothing to read or write are settled here, so that no back end needs a case for them.
CuStatus cmx_dispatch(const cmx_task *task) {
  const cmx_view *out = &task->out, *a = &task->a;
  switch (task->primitive) {
    case kCmxRandom: return cmx_view_is_empty(out) ? kCuOk : draw(task);
    case kCmxCopy:
      if (cmx_view_is_empty(a) || cmx_views_coincide(out, a)) return kCuOk;
      if (out->device != a->device) return cmx_copy_between_devices(task);
      break;
    case kCmxMap:
      if (task->lead->cols == 0 || (task->lead->rows == 0 && task->lead == task->list))
        return kCuOk;
      return run(task->lead->device, task);
    case kCmxReduce:
      if (cmx_view_is_empty(a)) return reduce_nothing(task);
      break;
    case kCmxRank:
      if (cmx_view_is_empty(a) || cmx_view_is_empty(out)) return fill(out, -1);
      break;
    case kCmxSoftmax:
      if (cmx_view_is_empty(a)) return fill(&task->total, -INFINITY);
      break;
    case kCmxScatter:
      if (cmx_view_is_empty(a)) return kCuOk;
      break;
    case kCmxElements:
      if (cmx_view_is_empty(&task->b)) return kCuOk;
      break;
    case kCmxDiagProduct:
      if (cmx_view_is_empty(a) || cmx_view_is_empty(out) || task->alpha == 0)
        return scale(out, task->beta);
      break;
    case kCmxGemm:
      if (cmx_view_is_empty(a) || cmx_view_is_empty(out) || !cmx_reads_factors(task))
        return cmx_gemm_without_terms(task);
      break;
    default: return cmx_view_is_empty(out) ? kCuOk : run(out->device, task);
  }
  return run(a->device, task);
}

CuStatus cmx_execute(const cmx_task *task) {
  CMX_TRY(cmx_check_task(task));
  return cmx_dispatch(task);
}

CuStatus cmx_execute_if(const cmx_task *task, bool fits, const char *rule) {
  CMX_TRY(cmx_check_task(task));
  return fits ? cmx_dispatch(task) : cmx_fail(kCuErrorShape, "%s", rule);
}

CuStatus cmx_submit_map(const char *function, cmx_map formula, double alpha, double beta,
                        const cmx_view *operands) {
  const cmx_task task = cmx_map_task(formula, alpha, beta, operands);
  return cmx_submit(function, &task);
}

CuStatus cmx_in_two_steps(cmx_task first, int64_t rows, int64_t cols, cmx_task *second,
                          cmx_view *input) {
  CMX_TRY(cmx_create_scratch(&first.out, rows, cols, first.a.dtype, first.a.device));
  *input = first.out;
  CuStatus status = cmx_execute(&first);
  if (status == kCuOk) status = cmx_execute(second);
  return cmx_release_scratch(&first.out, status);
}

CuStatus cmx_stage(cmx_view *scratch, const cmx_view *from, CuDtype t, CuDevice d) {
  CMX_TRY(cmx_create_scratch(scratch, from->rows, from->cols, t, d));
  return cmx_execute(&(cmx_task){kCmxCopy, .out = *scratch, .a = *from});
}

CuStatus cmx_refuse(const char *function, const cmx_task *task, CuStatus status) {
  if ((task->total.flags & kCmxScalar) && task->total.data != NULL)
    *(double *)task->total.data = NAN;
  const cmx_view fixed[] = {task->out, task->total, task->a, task->b};
  cmx_describe_operands(task->listed > 0 ? task->list : fixed,
                        task->listed > 0 ? task->listed : CMX_COUNT(fixed));
  return cmx_report(function, status);
}
