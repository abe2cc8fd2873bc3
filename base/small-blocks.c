// Holds the cache of small host blocks, and measures and empties it.
#include "base/small-blocks.h"

#include <stdlib.h>

#include "base/lock.h"

cmx_size_class cmx_size_classes[kCmxMaxSmallBytes / kCmxHostAlignment];

int64_t cmx_small_idle_bytes(void) {
  int64_t idle = 0;
  cmx_lock(kCmxLockStorage);
  for (int64_t bytes = kCmxHostAlignment; bytes <= kCmxMaxSmallBytes; bytes += kCmxHostAlignment)
    idle += bytes * cmx_size_class_of(bytes)->count;
  cmx_unlock(kCmxLockStorage);
  return idle;
}

void cmx_trim_small_blocks(void) {
  cmx_lock(kCmxLockStorage);
  for (int64_t bytes = kCmxHostAlignment; bytes <= kCmxMaxSmallBytes; bytes += kCmxHostAlignment) {
    for (cmx_small_block block; cmx_take_small_block(bytes, &block);) free(block.allocation);
  }
  cmx_unlock(kCmxLockStorage);
}
