// Keeps freed blocks of GPU memory, and hands them out again.
#include "cudamatrix/graph/spare-blocks.h"

static cmx_spare_block remove_at(cmx_spare_blocks *spares, int i) {
  const cmx_spare_block block = spares->at[i];
  memmove(spares->at + i, spares->at + i + 1, (size_t)(--spares->count - i) * sizeof block);
  return block;
}

// An exiting thread has gone back to the default stream.
static CuStatus release(cmx_spare_block block) {
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(block.queue.gpu, &queue));
  return cmx_gpu->release(queue, block.data, queue.identity != block.queue.identity);
}

CuStatus cmx_spare_or_release(cmx_spare_blocks *spares, uint64_t handle) {
  const cmx_slot *slot = cmx_storage_find(handle);
  if (slot == NULL || slot->device == kCuHost || slot->bytes > kCmxMaxSpareBytes)
    return cmx_storage_release(handle);
  cmx_spare_block block = {.data = slot->allocation, .bytes = slot->bytes};
  if (cmx_thread_queue(slot->device, &block.queue) != kCuOk ||
      slot->stream != block.queue.identity || !cmx_storage_detach(handle))
    return cmx_storage_release(handle);
  const CuStatus status =
      spares->count == kCmxMaxSpareBlocks ? release(remove_at(spares, 0)) : kCuOk;
  spares->at[spares->count++] = block;
  return status;
}

bool cmx_take_spare_block(cmx_spare_blocks *spares, cmx_view *v, int64_t bytes) {
  for (int i = spares->count - 1; i >= 0; i--) {
    const cmx_spare_block *block = &spares->at[i];
    if (block->queue.gpu != v->device || block->bytes != bytes) continue;
    v->handle = cmx_storage_adopt(block->queue, block->data, bytes);
    if (v->handle != 0) v->data = remove_at(spares, i).data;
    return v->handle != 0;
  }
  return false;
}

// A GPU that fails here fails the next call too.
void cmx_release_spare_blocks(cmx_spare_blocks *spares) {
  while (spares->count > 0) release(spares->at[--spares->count]);
}
