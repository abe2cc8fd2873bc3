// The built-in matrix product, for builds without a BLAS and for what a BLAS cannot take.
//
// Each thread takes blocks of the output and packs the operands for them into its own buffers: a
// block of a that stays in the L2 cache, and strips of b as wide as the register tile. Every
// element is summed in the same order whoever computes it.
#include <stdatomic.h>
#include <stdlib.h>

#include "cumatrix/cpu.h"
#include "matrix/blocks.h"
#include "matrix/simd/simd.h"

enum {
  kTileRows = 6,
  kTileVectors = VECTOR_BITS == 512 ? 4 : 2,  // AVX-512 has twice the registers
  kTileCols = kTileVectors * kLanes,
  kBlockRows = 64 * kTileRows,
  kBlockCols = 512,
  kBlockDepth = 1024 / sizeof(real),
  kPackedStep = kBlockDepth + kLanes,  // not a power of two, which would crowd the cache's sets
};

typedef struct {
  const cmx_task *task;
  int64_t blocks, blocks_across;
  int64_t a_size, worker_size;  // in reals
  real *buffers;
  _Atomic int64_t next_block;
} product;

// c = alpha * a * b + beta * c on one register tile, of which `rows` x `cols` lie within c.
static void multiply_tile(real *c, int64_t c_step, int64_t rows, int64_t cols, const real *a,
                          const real *b, int64_t depth, real alpha, real beta) {
  vec sums[kTileRows][kTileVectors];
  UNROLLED for (int r = 0; r < kTileRows; r++) {
    UNROLLED for (int v = 0; v < kTileVectors; v++) sums[r][v] = vec_splat(0);
  }
  for (int64_t k = 0; k < depth; k++) {
    UNROLLED for (int64_t r = 0; r < kTileRows; r++) {
      UNROLLED for (int64_t v = 0; v < kTileVectors; v++) {
        sums[r][v] += a[r * kPackedStep + k] * vec_load(b + k * kTileCols + v * kLanes, kLanes, 0);
      }
    }
  }
  UNROLLED for (int64_t r = 0; r < kTileRows; r++) {
    UNROLLED for (int64_t v = 0; v < kTileVectors; v++) {
      const int64_t count = cmx_min(kLanes, cols - v * kLanes);
      if (r >= rows || count <= 0) continue;
      real *to = c + r * c_step + v * kLanes;
      const vec scaled = alpha * sums[r][v];
      vec_store(to, count, beta == 0 ? scaled : scaled + beta * vec_load(to, count, 0));
    }
  }
}

// Copies a block to rows `step` apart, and zeroes the rest of the register tiles that it reaches.
static void pack(real *buffer, int64_t step, int64_t padded_rows, bool pad_cols,
                 const cmx_view *matrix, cmx_block block) {
  const int64_t clean_rows = pad_cols ? 0 : block.rows;
  memset(buffer + clean_rows * step, 0, (size_t)((padded_rows - clean_rows) * step) * sizeof(real));
  cmx_view to = cmx_view_tight(buffer, block.rows, block.cols, kRealType, kCuHost);
  to.row_step = step;
  const cmx_view from = cmx_view_block(matrix, block);
  CMX_SIMD(copy_block)(&to, &from);
}

static void multiply_block(const cmx_task *task, cmx_block block, real *a, real *b) {
  const cmx_view *c = &task->out;
  for (int64_t k = 0; k < task->a.cols; k += kBlockDepth) {
    const int64_t depth = cmx_min(kBlockDepth, task->a.cols - k);
    const real beta = k == 0 ? (real)task->beta : 1;
    pack(a, kPackedStep, cmx_round_up(block.rows, kTileRows), false, &task->a,
         (cmx_block){block.row, block.rows, k, depth});
    for (int64_t col = block.col; col < block.col + block.cols; col += kTileCols) {
      const int64_t cols = cmx_min(kTileCols, c->cols - col);
      pack(b, kTileCols, depth, cols < kTileCols, &task->b, (cmx_block){k, depth, col, cols});
      for (int64_t row = 0; row < block.rows; row += kTileRows) {
        multiply_tile((real *)cmx_view_at(c, block.row + row, col), c->row_step, block.rows - row,
                      cols, a + row * kPackedStep, b, depth, (real)task->alpha, beta);
      }
    }
  }
}

static void work(void *context, int64_t worker, int64_t last_worker) {
  (void)last_worker;  // one buffer will do, since the blocks are dealt out here
  product *p = context;
  const cmx_view *c = &p->task->out;
  real *a = p->buffers + worker * p->worker_size;
  for (int64_t i = p->next_block++; i < p->blocks; i = p->next_block++) {
    const int64_t row = i / p->blocks_across * kBlockRows, col = i % p->blocks_across * kBlockCols;
    const cmx_block block = {row, cmx_min(kBlockRows, c->rows - row), col,
                             cmx_min(kBlockCols, c->cols - col)};
    multiply_block(p->task, block, a, a + p->a_size);
  }
}

CuStatus CMX_SIMD(gemm)(const cmx_task *task) {
  const int64_t m = task->out.rows, n = task->out.cols, k = task->a.cols;
  product p = {.task = task, .blocks_across = cmx_ceil_div(n, kBlockCols)};
  p.blocks = cmx_ceil_div(m, kBlockRows) * p.blocks_across;
  p.a_size = cmx_round_up(cmx_min(m, kBlockRows), kTileRows) * kPackedStep;
  p.worker_size = p.a_size + cmx_min(k, kBlockDepth) * kTileCols;
  const int64_t workers = cmx_min(CuCpu_NumThreads(), p.blocks);
  p.buffers = aligned_alloc(sizeof(vec), (size_t)(workers * p.worker_size) * sizeof(real));
  if (p.buffers == NULL) return cmx_no_workspace();
  cmx_parallel_for(workers, m * n * cmx_clamp(k / 2, 1, kCmxParallelCost), work, &p);
  free(p.buffers);
  return kCuOk;
}
