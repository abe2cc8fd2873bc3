// Hands a task to a GPU, and notes which stream then uses its memory.
#include "cudamatrix/device/storage.h"

static void note_members(const cmx_batch *batch, cmx_queue queue) {
  for (int64_t i = 1; i < batch->count; i++) {
    cmx_storage_note_use(batch->out.list[i].private_handle, queue);
    cmx_storage_note_use(batch->a.list[i].private_handle, queue);
    cmx_storage_note_use(batch->b.list[i].private_handle, queue);
  }
}

CuStatus cmx_run_on_gpu(CuDevice gpu, cmx_task task) {
  const bool awaited = cmx_task_is_awaited(task);
  const cmx_batch *batch = cmx_batch_of(task);
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(gpu, &queue));
  if (awaited) CMX_TRY(cmx_check_may_wait(queue));
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) cmx_storage_note_use(v->handle, queue);
  if (batch != NULL && batch->out.list != NULL) note_members(batch, queue);
  CMX_TRY(cmx_gpu->run(queue, task));
  return awaited ? cmx_take_index_error() : kCuOk;
}
