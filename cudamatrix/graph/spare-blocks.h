// Small blocks of GPU memory that a deferring thread has freed, kept for its next objects. Freeing
// a block to CUDA's pool and allocating another would take longer than the small tasks that use it.
#pragma once

#include "cudamatrix/device/storage.h"

enum { kCmxMaxSpareBlocks = 32, kCmxMaxSpareBytes = 32 << 10 };

typedef struct {
  cmx_queue queue;  // the only one that has used the block
  void *data;
  int64_t bytes;
} cmx_spare_block;

// They must be released before the thread's stream changes. Like the pool's free memory, they do
// not count as in use.
typedef struct {
  int count;
  cmx_spare_block at[kCmxMaxSpareBlocks];  // the oldest first
} cmx_spare_blocks;

// Makes the handle stale, and either keeps its memory or releases it.
CuStatus cmx_spare_or_release(cmx_spare_blocks *spares, uint64_t handle);

// Gives v a block of exactly that size on its device. Returns false if there is none.
bool cmx_take_spare_block(cmx_spare_blocks *spares, cmx_view *v, int64_t bytes);

void cmx_release_spare_blocks(cmx_spare_blocks *spares);
