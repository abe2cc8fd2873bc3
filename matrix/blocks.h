// Shares an elementwise job among threads by cutting its output into rectangles.
#pragma once

#include "base/parallel.h"
#include "base/task/view.h"

typedef void (*cmx_block_body)(const void *context, cmx_block block);

// Covers a shape with calls to `body`. `max_cols` bounds the width of a block, unless it is
// kCmxBlockElements.
void cmx_share_blocks(int64_t rows, int64_t cols, int64_t max_cols, int64_t element_cost,
                      cmx_block_body body, const void *context);

// Blocks of this many elements fit in a core's cache and are many enough to share out.
enum { kCmxBlockElements = 1 << 14 };

CMX_INLINE void cmx_for_each_block(int64_t rows, int64_t cols, int64_t max_cols,
                                   int64_t element_cost, cmx_block_body body, const void *context) {
  if (rows * cols <= kCmxBlockElements) {
    body(context, (cmx_block){0, rows, 0, cols});
  } else {
    cmx_share_blocks(rows, cols, max_cols, element_cost, body, context);
  }
}
