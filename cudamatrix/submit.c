#include "cudamatrix/submit.h"

#include "cudamatrix/gemm.h"
#include "matrix/cpu.h"

static void note_uses(const cmx_task *task, cmx_queue queue) {
  cmx_storage_note_use(task->out.handle, queue);
  cmx_storage_note_use(task->total.handle, queue);
  cmx_storage_note_use(task->a.handle, queue);
  cmx_storage_note_use(task->b.handle, queue);
}

CuStatus cmx_run_on_gpu(CuDevice gpu, const cmx_task *task) {
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(gpu, &queue));
  note_uses(task, queue);
  const cmx_batch *batch = task->primitive == kCmxGemm ? task->gemm.batch : NULL;
  for (int64_t i = 1; batch != NULL && batch->out.list != NULL && i < batch->count; i++) {
    const cmx_task member = cmx_batch_member(task, i);
    note_uses(&member, queue);
  }
  return cmx_gpu->run(queue, task);
}

CMX_INLINE CuStatus run(CuDevice d, const cmx_task *task) {
  return d == kCuHost ? cmx_cpu_run(task) : cmx_run_on_gpu(d, task);
}

__attribute__((noinline)) static CuStatus fill(const cmx_view *v, double x) {
  if (!cmx_view_is_present(v) || cmx_view_is_empty(v)) return kCuOk;
  return run(v->device, &(cmx_task){.primitive = kCmxFill, .out = *v, .alpha = x});
}

// What is left of a diagonal product that has no terms.
__attribute__((noinline)) static CuStatus scale(const cmx_view *v, double beta) {
  if (beta == 0 || cmx_view_is_empty(v)) return fill(v, 0);
  const cmx_task task = {
      .primitive = kCmxMap, .variant = kCmxMapScale, .out = *v, .a = *v, .alpha = beta};
  return run(v->device, &task);
}

__attribute__((noinline)) static CuStatus draw(const cmx_task *task) {
  cmx_task keyed = *task;
  keyed.random = cmx_take_random_key();
  return run(task->out.device, &keyed);
}

// Tasks with nothing to read are settled here, so that no back end needs a case for them.
CuStatus cmx_execute(const cmx_task *task) {
  CMX_TRY(cmx_check_task(task));
  const cmx_view *out = &task->out, *a = &task->a;
  switch (task->primitive) {
    case kCmxVerify:
    case kCmxFill: return cmx_view_is_empty(out) ? kCuOk : run(out->device, task);
    case kCmxRandom: return cmx_view_is_empty(out) ? kCuOk : draw(task);
    case kCmxCopy:
      if (cmx_view_is_empty(a) || cmx_views_coincide(out, a)) return kCuOk;
      if (out->device != a->device) return cmx_copy_between_devices(task);
      break;
    case kCmxMap:
    case kCmxReduce:
      if (cmx_view_is_empty(a)) return fill(&task->total, 0);
      break;
    case kCmxSoftmax:
      if (cmx_view_is_empty(a)) return fill(&task->total, -INFINITY);
      break;
    case kCmxGemm:
      if (cmx_view_is_empty(a) || cmx_view_is_empty(out) || !cmx_reads_factors(task))
        return cmx_gemm_without_terms(task);
      break;
    default:
      if (cmx_view_is_empty(a) || cmx_view_is_empty(out) || task->alpha == 0) {
        return scale(out, task->beta);
      }
  }
  return run(a->device, task);
}

CuStatus cmx_refuse(const char *function, const cmx_task *task, CuStatus status) {
  if ((task->total.flags & kCmxScalar) && task->total.data != NULL)
    *(double *)task->total.data = NAN;
  const cmx_view *const operands[] = {&task->out, &task->total, &task->a, &task->b};
  cmx_describe_operands(operands, CMX_COUNT(operands));
  return cmx_report(function, status);
}
