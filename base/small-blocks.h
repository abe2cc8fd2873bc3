// Caches a few freed host blocks of each small size, because malloc and free cost more than the
// arithmetic on a short vector. The table of objects' lock guards the cache too, so that creating
// or freeing an object takes only one lock. No block belongs to a thread, so a thread's exit or a
// fork loses none.
#pragma once

#include "base/asan.h"
#include "base/host-pool.h"

enum { kCmxMaxSmallBytes = 8 << 10, kCmxBlocksPerClass = 3 };

typedef struct {
  void *allocation;
  char *data;  // the aligned address within `allocation`
} cmx_small_block;

typedef struct {
  _Alignas(64) int count;
  cmx_small_block blocks[kCmxBlocksPerClass];
} cmx_size_class;

extern cmx_size_class cmx_size_classes[kCmxMaxSmallBytes / kCmxHostAlignment];

static inline bool cmx_is_small_block(int64_t bytes) {
  return bytes > 0 && bytes <= kCmxMaxSmallBytes && !cmx_under_asan();
}

// Returns the size to allocate, so that a small block can later serve any request of its class.
static inline int64_t cmx_block_capacity(int64_t bytes) {
  return cmx_is_small_block(bytes) ? cmx_round_up(bytes, kCmxHostAlignment) : bytes;
}

static inline cmx_size_class *cmx_size_class_of(int64_t bytes) {
  return &cmx_size_classes[(uint64_t)(bytes - 1) / kCmxHostAlignment];
}

// These two need a small size, and the caller holds kCmxLockStorage. They return false if the class
// is empty or full.
static inline bool cmx_take_small_block(int64_t bytes, cmx_small_block *block) {
  cmx_size_class *size_class = cmx_size_class_of(bytes);
  if (size_class->count == 0) return false;
  *block = size_class->blocks[--size_class->count];
  return true;
}

static inline bool cmx_keep_small_block(int64_t bytes, cmx_small_block block) {
  cmx_size_class *size_class = cmx_size_class_of(bytes);
  if (size_class->count == kCmxBlocksPerClass) return false;
  size_class->blocks[size_class->count++] = block;
  return true;
}

// These two take the lock themselves.
int64_t cmx_small_idle_bytes(void);
void cmx_trim_small_blocks(void);
