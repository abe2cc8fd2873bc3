// The built-in matrix product, for the types that a BLAS lacks and for builds without one.
//
// Each thread takes blocks of the output and packs the operands for them into its own buffers: a
// block of a that stays in the L2 cache, and strips of b as wide as the register tile. Packing also
// converts and transposes. Every element is summed in the same order whoever computes it.
#include <stdatomic.h>
#include <stdlib.h>

#include "base/gemm.h"
#include "base/parallel.h"
#include "cumatrix/cpu.h"
#include "matrix/simd/gemm-tile.h"

enum { kMostRows = 64 * kTileRows, kMostCols = 512, kLeastSide = 96 };

// Rows `step` apart that take a block of a factor.
typedef struct {
  real *data, *spare;  // the second is as large, and takes the later terms of pairs
  int64_t step;
} buffer;

typedef struct {
  buffer a, b;
  real *sums;  // for an output that cannot hold its own
} workspace;

// Copies a block in, and zeroes the rest of `rows` x `cols`.
static void pack_terms(real *data, int64_t step, int64_t rows, int64_t cols, const cmx_view *from) {
  const int64_t clean_rows = from->cols < cols ? 0 : from->rows;
  memset(data + clean_rows * step, 0, (size_t)((rows - clean_rows) * step) * sizeof(real));
  cmx_view to = cmx_view_tight(data, from->rows, from->cols, kRealType, kCuHost);
  to.row_step = step;
  if (!cmx_view_is_empty(from)) CMX_SIMD(copy_block)(&to, from);
}

// The sum runs along the block's rows if it is of a, and down its columns if of b. An int8 term is
// paired with the one half way further on.
static void pack(buffer to, int64_t rows, int64_t cols, const cmx_view *factor, cmx_block block,
                 bool of_a) {
  cmx_view first = cmx_view_block(factor, block), second = first;
  if (factor->dtype != kCuInt8) {
    pack_terms(to.data, to.step, rows, cols, &first);
    return;
  }
  *(of_a ? &first.cols : &first.rows) = of_a ? cols : rows;
  *(of_a ? &second.cols : &second.rows) -= of_a ? cols : rows;
  if (!cmx_view_is_empty(&second))
    second.data = cmx_view_at(&first, of_a ? 0 : rows, of_a ? cols : 0);
  pack_terms(to.data, to.step, rows, cols, &first);
  pack_terms(to.spare, to.step, rows, cols, &second);
  for (int64_t row = 0; row < rows; row++) {
    real *x = to.data + row * to.step, *y = to.spare + row * to.step;
    FOR_EACH_VECTOR(
        0, cols,
        vec_store(x + i, count, pair_up(vec_load(x + i, count, 0), vec_load(y + i, count, 0))););
  }
}

// c = alpha * a * b + beta * c on one block. The factors are real, and c is `real` or int32.
static void accumulate(const workspace *w, const cmx_view *c, double alpha, const cmx_view *a,
                       const cmx_view *b, double beta) {
  const arithmetic how = a->dtype != kCuInt8    ? kRealsToReal
                         : c->dtype == kCuInt32 ? kPairsToInt32
                                                : kPairsToReal;
  const int64_t terms_in_word = how == kRealsToReal ? 1 : 2;
  for (int64_t k = 0; k < a->cols; k += terms_in_word * kBlockDepth) {
    const int64_t terms = cmx_min(terms_in_word * kBlockDepth, a->cols - k),
                  depth = cmx_ceil_div(terms, terms_in_word);
    pack(w->a, cmx_round_up(c->rows, kTileRows), depth, a, (cmx_block){0, c->rows, k, terms}, true);
    for (int64_t col = 0; col < c->cols; col += kTileCols) {
      const int64_t cols = cmx_min(kTileCols, c->cols - col);
      pack(w->b, depth, kTileCols, b, (cmx_block){k, terms, col, cols}, false);
      for (int64_t row = 0; row < c->rows; row += kTileRows) {
        const tile_target target = {(real *)c->data + row * c->row_step + col,
                                    c->row_step,
                                    c->rows - row,
                                    cols,
                                    alpha,
                                    k == 0 ? beta : 1};
        multiply_tile(how, &target, w->a.data + row * kPackedStep, w->b.data, depth);
      }
    }
  }
}

// The real parts of a complex matrix, or the imaginary ones.
static cmx_view part_of(cmx_view v, int imaginary) {
  v.dtype = cmx_dtype_part(v.dtype);
  v.data += imaginary * cmx_dtype_size(v.dtype);
  v.row_step *= 2;
  v.col_step *= 2;
  return v;
}

static void multiply_complex(const workspace *w, const cmx_gemm_task *t) {
  const int64_t rows = t->out.rows, cols = t->out.cols;
  const real *re = w->sums, *im = w->sums + rows * cols;
  const double a_sign = cmx_view_is_conjugated(&t->a) ? -1 : 1,
               b_sign = cmx_view_is_conjugated(&t->b) ? -1 : 1;
  const double signs[2][2] = {{1, b_sign}, {a_sign, -a_sign * b_sign}};
  for (int i = 0; i < 2; i++) {
    for (int j = 0; j < 2; j++) {
      const cmx_view sums =
          cmx_view_tight((real *)(i == j ? re : im), rows, cols, kRealType, kCuHost);
      const cmx_view a = part_of(t->a, i), b = part_of(t->b, j);
      accumulate(w, &sums, signs[i][j], &a, &b, i);
    }
  }
  for (int64_t row = 0; row < rows; row++) {
    real *to = (real *)cmx_view_at(&t->out, row, 0);
    for (int64_t col = 0; col < cols; col++) {
      const CuComplex z = cmx_scale_and_add(cmx_alpha_of(t), (CuComplex){*re++, *im++},
                                            cmx_beta_of(t), &t->out, row, col);
      *to++ = (real)z.re;
      *to++ = (real)z.im;
    }
  }
}

static bool holds_its_own_sums(CuDtype t) { return t == kRealType || t == kCuInt32; }

static void multiply_block(const workspace *w, const cmx_gemm_task *t) {
  if (holds_its_own_sums(t->out.dtype)) {
    accumulate(w, &t->out, t->alpha, &t->a, &t->b, t->beta);
  } else if (cmx_dtype_is_complex(t->out.dtype)) {
    multiply_complex(w, t);
  } else {
    const cmx_view sums = cmx_view_tight(w->sums, t->out.rows, t->out.cols, kRealType, kCuHost);
    if (t->beta != 0) CMX_SIMD(copy_block)(&sums, &t->out);
    accumulate(w, &sums, t->alpha, &t->a, &t->b, t->beta);
    CMX_SIMD(copy_block)(&t->out, &sums);
  }
}

typedef struct {
  const cmx_gemm_task *task;
  int64_t block_rows, block_cols, blocks, blocks_across;
  int64_t a_size, b_size, worker_size;  // in reals
  real *memory;
  _Atomic int64_t next_block;
} product;

static void work(void *context, int64_t worker, int64_t last_worker) {
  (void)last_worker;  // one workspace will do, since the blocks are dealt out here
  product *p = context;
  const cmx_gemm_task *whole = p->task;
  real *a = p->memory + worker * p->worker_size, *b = a + 2 * p->a_size;
  const workspace w = {
      {a, a + p->a_size, kPackedStep}, {b, b + p->b_size, kTileCols}, b + 2 * p->b_size};
  for (int64_t i = p->next_block++; i < p->blocks; i = p->next_block++) {
    const int64_t row = i / p->blocks_across * p->block_rows,
                  col = i % p->blocks_across * p->block_cols;
    const int64_t rows = cmx_min(p->block_rows, whole->out.rows - row),
                  cols = cmx_min(p->block_cols, whole->out.cols - col);
    cmx_gemm_task part = *whole;
    part.out = cmx_view_block(&whole->out, (cmx_block){row, rows, col, cols});
    part.a = cmx_view_block(&whole->a, (cmx_block){row, rows, 0, whole->a.cols});
    part.b = cmx_view_block(&whole->b, (cmx_block){0, whole->b.rows, col, cols});
    multiply_block(&w, &part);
  }
}

// Large blocks need less packing. They are made equal, and smaller until the threads can share them
// evenly.
static void cut_into_blocks(product *p, int64_t threads) {
  const int64_t m = p->task->out.rows, n = p->task->out.cols;
  int64_t down = cmx_ceil_div(m, kMostRows), across = cmx_ceil_div(n, kMostCols);
  while (8 * cmx_round_up(down * across, threads) > 9 * down * across &&
         cmx_max(m / down, n / across) > kLeastSide) {
    *(m / down > n / across ? &down : &across) += 1;
  }
  p->block_rows = cmx_round_up(cmx_ceil_div(m, down), kTileRows);
  p->block_cols = cmx_round_up(cmx_ceil_div(n, across), kTileCols);
  p->blocks_across = cmx_ceil_div(n, p->block_cols);
  p->blocks = cmx_ceil_div(m, p->block_rows) * p->blocks_across;
}

CuStatus CMX_SIMD(gemm)(const cmx_gemm_task *task) {
  const int64_t m = task->out.rows, n = task->out.cols, k = task->a.cols;
  product p = {.task = task};
  cut_into_blocks(&p, CuCpu_NumThreads());
  const int64_t rows = p.block_rows, cols = p.block_cols;
  p.a_size = rows * kPackedStep;
  p.b_size = cmx_min(k, kBlockDepth) * kTileCols;
  p.worker_size =
      2 * (p.a_size + p.b_size + (holds_its_own_sums(task->out.dtype) ? 0 : rows * cols));
  const int64_t workers = cmx_min(CuCpu_NumThreads(), p.blocks);
  p.memory = aligned_alloc(sizeof(vec), (size_t)(workers * p.worker_size) * sizeof(real));
  if (p.memory == NULL) return cmx_no_workspace();
  cmx_parallel_for(workers, m * n * cmx_clamp(k / 2, 1, kCmxParallelCost), work, &p);
  free(p.memory);
  return kCuOk;
}
