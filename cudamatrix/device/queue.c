// Hands tasks to a GPU, and notes which stream then uses their memory.
#include "cudamatrix/device/storage.h"

static void note_members(const cmx_batch *batch, cmx_queue queue) {
  for (int64_t i = 1; i < batch->count; i++) {
    cmx_storage_note_use(batch->out.list[i].private_handle, queue);
    cmx_storage_note_use(batch->a.list[i].private_handle, queue);
    cmx_storage_note_use(batch->b.list[i].private_handle, queue);
  }
}

static void note_uses(cmx_task task, cmx_queue queue) {
  const cmx_batch *batch = cmx_batch_of(task);
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) cmx_storage_note_use(v->handle, queue);
  if (batch != NULL && batch->out.list != NULL) note_members(batch, queue);
}

CuStatus cmx_run_all_on_gpu(CuDevice gpu, const cmx_task *tasks, int count) {
  const bool awaited = cmx_task_is_awaited(tasks[count - 1]);
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(gpu, &queue));
  if (awaited) CMX_TRY(cmx_check_may_wait(queue));
  for (int i = 0; i < count; i++) note_uses(tasks[i], queue);
  CMX_TRY(cmx_gpu->run(queue, tasks, count));
  return awaited ? cmx_take_index_error() : kCuOk;
}

CuStatus cmx_run_on_gpu(CuDevice gpu, cmx_task task) { return cmx_run_all_on_gpu(gpu, &task, 1); }
