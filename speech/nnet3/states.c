// Each new slab is as large as all the others together. So there are few slabs, and while streams
// are being added at most half of the rows are spare.
#include "speech/nnet3/states.h"

#include <stdlib.h>

enum { kMaxSlabRows = 1024 };

static CuStatus add_slab(nnet3_states *states, nnet3_slab **end, int64_t rows) {
  nnet3_slab *slab = cmx_speech_realloc(NULL, 1, sizeof *slab + (size_t)rows * sizeof(int32_t));
  if (slab == NULL)
    return CuError_Report(kCuErrorOutOfMemory, "CuNnet3Stream_Advance", "the host has no memory");
  *slab = (nnet3_slab){.free_count = rows};
  for (int64_t i = 0; i < rows; i++) slab->free_rows[i] = (int32_t)(rows - 1 - i);
  CuStatus status =
      CuMatrix_InitOn(&slab->rows, rows, states->dim, kCuFloat, states->device, kCuUndefined);
  // Other threads will use the slab on other CUDA streams.
  if (status == kCuOk && states->device != kCuHost) status = CuDevice_Synchronize();
  if (status == kCuOk) return *end = slab, kCuOk;
  CuMatrix_Free(&slab->rows), free(slab);
  return status;
}

CuStatus cmx_nnet3_acquire_slot(nnet3_states *states, nnet3_slot *slot) {
  pthread_mutex_lock(&states->lock);
  nnet3_slab **at = &states->slabs;
  int64_t rows = 0;
  for (; *at != NULL && (*at)->free_count == 0; at = &(*at)->next) rows += (*at)->rows.rows;
  const CuStatus status =
      *at != NULL ? kCuOk : add_slab(states, at, speech_min(speech_max(rows, 1), kMaxSlabRows));
  if (*at != NULL) *slot = (nnet3_slot){*at, (*at)->free_rows[--(*at)->free_count]};
  pthread_mutex_unlock(&states->lock);
  return status;
}

CuStatus cmx_nnet3_release_slot(nnet3_states *states, nnet3_slot slot) {
  nnet3_slab *slab = slot.slab;
  if (slab == NULL) return kCuOk;
  // The row's next owner may write it from another CUDA stream.
  const CuStatus status = states->device == kCuHost ? kCuOk : CuDevice_Synchronize();
  pthread_mutex_lock(&states->lock);
  slab->free_rows[slab->free_count++] = slot.row;
  const bool is_unused = slab->free_count == slab->rows.rows;
  nnet3_slab **at = &states->slabs;
  while (*at != slab) at = &(*at)->next;
  if (is_unused) *at = slab->next;
  pthread_mutex_unlock(&states->lock);
  if (is_unused) CuMatrix_Free(&slab->rows), free(slab);
  return status;
}
