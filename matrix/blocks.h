// Shares an elementwise job among threads by cutting its output into rectangles.
#pragma once

#include "base/parallel.h"
#include "base/task/view.h"

typedef void (*cmx_block_body)(const void *context, cmx_block block);

// Calls `body` on blocks that cover a matrix. `max_cols` limits the width of a block, unless it is
// kCmxBlockElements.
void cmx_parallel_blocks(int64_t rows, int64_t cols, int64_t max_cols, int64_t element_cost,
                         cmx_block_body body, const void *context);

// A block of this size fits in a core's cache, and is small enough to balance the threads' loads.
enum { kCmxBlockElements = 1 << 14 };

CMX_INLINE void cmx_for_each_block(int64_t rows, int64_t cols, int64_t max_cols,
                                   int64_t element_cost, cmx_block_body body, const void *context) {
  if (rows * cols <= kCmxBlockElements) {
    body(context, (cmx_block){0, rows, 0, cols});
  } else {
    cmx_parallel_blocks(rows, cols, max_cols, element_cost, body, context);
  }
}
