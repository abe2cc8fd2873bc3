// Cuts a matrix into blocks, and distributes them among the threads.
#include "matrix/blocks.h"

typedef struct {
  int64_t rows, cols, block_rows, block_cols, blocks_across;
  cmx_block_body body;
  const void *context;
  bool joins;  // whether consecutive blocks are merged into one call of the body
} grid;

static void run_blocks(void *context, int64_t first, int64_t last) {
  const grid *g = context;
  if (g->joins && (g->rows == 1 || g->blocks_across == 1)) {
    const int64_t step = g->rows == 1 ? g->block_cols : g->block_rows, start = first * step;
    const int64_t count = cmx_min(last * step, g->rows == 1 ? g->cols : g->rows) - start;
    g->body(g->context,
            g->rows == 1 ? (cmx_block){0, 1, start, count} : (cmx_block){start, count, 0, g->cols});
    return;
  }
  for (int64_t i = first; i < last; i++) {
    const int64_t row = i / g->blocks_across * g->block_rows;
    const int64_t col = i % g->blocks_across * g->block_cols;
    g->body(g->context, (cmx_block){row, cmx_min(g->block_rows, g->rows - row), col,
                                    cmx_min(g->block_cols, g->cols - col)});
  }
}

void cmx_parallel_blocks(int64_t rows, int64_t cols, int64_t max_cols, int64_t element_cost,
                         cmx_block_body body, const void *context) {
  grid g = {.rows = rows, .cols = cols, .body = body, .context = context};
  g.joins = max_cols == kCmxBlockElements;
  g.block_cols = cmx_min(cols, max_cols);
  g.block_rows = cmx_max(1, kCmxBlockElements / g.block_cols);
  g.blocks_across = cmx_ceil_div(cols, g.block_cols);
  cmx_parallel_for(cmx_ceil_div(rows, g.block_rows) * g.blocks_across, rows * cols * element_cost,
                   run_blocks, &g);
}
