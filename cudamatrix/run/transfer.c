// Copies between devices. The bus carries the host's elements unchanged. Any conversion or
// transposition happens on the GPU, which is much faster at it.
#include "cudamatrix/run/convert.h"
#include "cudamatrix/run/measure.h"

static CuStatus move(cmx_queue queue, const cmx_view *to, const cmx_view *from) {
  cmx_storage_note_use((to->device != kCuHost ? to : from)->handle, queue);
  return cmx_gpu->transfer(queue, to, from);
}

static CuStatus rearrange(const cmx_view *to, const cmx_view *from) {
  return cmx_run_on_gpu(to->device, CMX_TASK(&(cmx_copy_task){.to = *to, .from = *from}));
}

static CuStatus move_through_scratch(cmx_queue queue, const cmx_view *to, const cmx_view *from) {
  const bool upload = from->device == kCuHost;
  cmx_view scratch;
  CMX_TRY(cmx_create_scratch(&scratch, to->rows, to->cols, (upload ? from : to)->dtype, queue.gpu));
  CuStatus status = upload ? move(queue, &scratch, from) : rearrange(&scratch, from);
  if (status == kCuOk) status = upload ? rearrange(to, &scratch) : move(queue, to, &scratch);
  return cmx_release_scratch(&scratch, status);
}

static bool is_movable(const cmx_view *v) {
  return v->rows == 1 || (v->col_step == 1 && v->row_step >= v->cols);
}

static CuStatus copy_with_host(cmx_view to, cmx_view from, bool async) {
  const cmx_view *host = to.device == kCuHost ? &to : &from;
  const cmx_view *gpu = to.device == kCuHost ? &from : &to;
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(gpu->device, &queue));
  if (!async) CMX_TRY(cmx_check_may_wait(queue));
  if (!is_movable(host)) {
    to = cmx_view_transposed(to);
    from = cmx_view_transposed(from);
  }
  if (async) cmx_storage_note_use(host->handle, queue);
  CMX_TRY(to.dtype == from.dtype && is_movable(gpu) ? move(queue, &to, &from)
                                                    : move_through_scratch(queue, &to, &from));
  return async ? kCuOk : cmx_gpu->synchronize(queue);
}

static CuStatus transfer(const cmx_copy_task *task) {
  const cmx_view *to = &task->to, *from = &task->from;
  if (to->device == kCuHost || from->device == kCuHost) {
    CMX_TRY(copy_with_host(*to, *from, task->async));
    return task->async ? kCuOk : cmx_take_index_error();
  }

  // Staging through the host works between any two GPUs, with or without peer access.
  cmx_view relay;
  CMX_TRY(cmx_create_scratch(&relay, from->rows, from->cols, from->dtype, kCuHost));
  CuStatus status = copy_with_host(relay, *from, false);
  if (status == kCuOk) status = copy_with_host(*to, relay, false);
  return cmx_release_scratch(&relay, status == kCuOk ? cmx_take_index_error() : status);
}

CuStatus cmx_copy_between_devices(const cmx_copy_task *task) {
  CMX_TRY(
      cmx_require_eager(task->to.flags & kCmxScalar ? kCmxResultToHost : "a copy between devices"));
  if (!cmx_is_profiling()) return transfer(task);
  const CuTimer timer = cmx_start_measuring();
  const CuStatus status = transfer(task);
  cmx_end_measuring(timer, CMX_TASK(task), NULL);
  return status;
}
