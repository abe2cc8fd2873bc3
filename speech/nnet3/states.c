// Each new block is as large as all the others together. So there are few blocks, and while streams
// are being added at most half of the rows are spare.
#include "speech/nnet3/states.h"

#include <stdlib.h>

enum { kMaxBlockRows = 1024 };

static CuStatus add_block(nnet3_states *states, nnet3_state_block **end, int64_t rows) {
  nnet3_state_block *block =
      cmx_speech_realloc(NULL, 1, sizeof *block + (size_t)rows * sizeof(int32_t));
  if (block == NULL)
    return CuError_Report(kCuErrorOutOfMemory, "CuNnet3Stream_Advance", "the host has no memory");
  *block = (nnet3_state_block){.free_count = rows};
  for (int64_t i = 0; i < rows; i++) block->free_rows[i] = (int32_t)(rows - 1 - i);
  CuStatus status =
      CuMatrix_InitOn(&block->rows, rows, states->dim, kCuFloat, states->device, kCuUndefined);
  // Other threads will use the block on other CUDA streams.
  if (status == kCuOk && states->device != kCuHost) status = CuDevice_Synchronize();
  if (status == kCuOk) return *end = block, kCuOk;
  CuMatrix_Free(&block->rows), free(block);
  return status;
}

CuStatus cmx_nnet3_acquire_slot(nnet3_states *states, nnet3_slot *slot) {
  pthread_mutex_lock(&states->lock);
  nnet3_state_block **at = &states->blocks;
  int64_t rows = 0;
  for (; *at != NULL && (*at)->free_count == 0; at = &(*at)->next) rows += (*at)->rows.rows;
  const CuStatus status =
      *at != NULL ? kCuOk : add_block(states, at, speech_min(speech_max(rows, 1), kMaxBlockRows));
  if (*at != NULL) *slot = (nnet3_slot){*at, (*at)->free_rows[--(*at)->free_count]};
  pthread_mutex_unlock(&states->lock);
  return status;
}

CuStatus cmx_nnet3_release_slot(nnet3_states *states, nnet3_slot slot) {
  nnet3_state_block *block = slot.block;
  if (block == NULL) return kCuOk;
  // The row's next owner may write it from another CUDA stream.
  const CuStatus status = states->device == kCuHost ? kCuOk : CuDevice_Synchronize();
  pthread_mutex_lock(&states->lock);
  block->free_rows[block->free_count++] = slot.row;
  const bool is_unused = block->free_count == block->rows.rows;
  nnet3_state_block **at = &states->blocks;
  while (*at != block) at = &(*at)->next;
  if (is_unused) *at = block->next;
  pthread_mutex_unlock(&states->lock);
  if (is_unused) CuMatrix_Free(&block->rows), free(block);
  return status;
}
