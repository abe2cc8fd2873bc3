// The built-in matrix product: for weights, for few rows, for the types that a BLAS lacks, and for
// builds without one. This file cuts the result into blocks, which threads take in turn.
#include <stdatomic.h>

#include "base/allocate.h"
#include "base/host-pool.h"
#include "base/parallel.h"
#include "base/task/fusion.h"
#include "base/task/gemm.h"
#include "matrix/simd/gemm/block.h"

enum { kMaxRows = 64 * kMaxTileRows, kMinSide = 96 };

// The width of a block whose sums are kept apart, or are updated often. They must stay in the
// cache.
enum { kCachedCols = 512, kCachedSums = 128 * kCachedCols };

typedef struct {
  sum_of_products sum;
  const cmx_view *out;
  const cmx_gemm_task *task;  // for a complex product
  int64_t block_rows, block_cols, blocks, blocks_across;
  int64_t a_size, b_size, worker_size;  // in reals
  real *memory;
  _Atomic int64_t next_block;
} product;

// ---- A block ----

// The real parts of a complex matrix, or the imaginary ones.
static cmx_view part_of(cmx_view v, int imaginary) {
  v.dtype = cmx_dtype_part(v.dtype);
  v.data += imaginary * cmx_dtype_size(v.dtype);
  v.row_step *= 2;
  v.col_step *= 2;
  return v;
}

static void multiply_complex(const product *p, const cmx_view *out, cmx_block block,
                             const packing_space *space, real *sums) {
  const cmx_gemm_task *t = p->task;
  const real *re = sums, *im = sums + block.rows * block.cols;
  const double a_sign = cmx_view_is_conjugated(&t->a) ? -1 : 1,
               b_sign = cmx_view_is_conjugated(&t->b) ? -1 : 1;
  const double signs[2][2] = {{1, b_sign}, {a_sign, -a_sign * b_sign}};
  for (int i = 0; i < 2; i++) {
    for (int j = 0; j < 2; j++) {
      const cmx_view c =
          cmx_view_tight((real *)(i == j ? re : im), block.rows, block.cols, kRealType, kCuHost);
      const cmx_view parts[] = {part_of(t->a, i), part_of(t->b, j)};
      const sum_of_products sum = {p->sum.how, 1, parts, .alpha = signs[i][j], .beta = i};
      CMX_SIMD(sum_block)(&sum, &c, block, space);
    }
  }
  for (int64_t row = 0; row < block.rows; row++) {
    real *to = (real *)cmx_view_at(out, row, 0);
    for (int64_t col = 0; col < block.cols; col++) {
      const CuComplex z = cmx_scale_and_add(cmx_alpha_of(t), (CuComplex){*re++, *im++},
                                            cmx_beta_of(t), out, row, col);
      *to++ = (real)z.re;
      *to++ = (real)z.im;
    }
  }
}

static bool holds_its_own_sums(CuDtype t) { return t == kRealType || t == kCuInt32; }

static void multiply_block(const product *p, cmx_block block, const packing_space *space,
                           real *sums) {
  const cmx_view out = cmx_view_block(p->out, block);
  if (holds_its_own_sums(out.dtype)) {
    CMX_SIMD(sum_block)(&p->sum, &out, block, space);
  } else if (cmx_dtype_is_complex(out.dtype)) {
    multiply_complex(p, &out, block, space, sums);
  } else {
    const cmx_view c = cmx_view_tight(sums, out.rows, out.cols, kRealType, kCuHost);
    if (p->sum.beta != 0) CMX_SIMD(copy_block)(&c, &out);
    CMX_SIMD(sum_block)(&p->sum, &c, block, space);
    CMX_SIMD(copy_block)(&out, &c);
  }
}

// ---- Sharing the blocks ----

static void work(void *context, int64_t worker, int64_t last_worker) {
  (void)last_worker;  // one workspace will do, since the blocks are dealt out here
  product *p = context;
  real *a = p->memory + worker * p->worker_size, *b = a + p->a_size;
  const packing_space space = {a, b, b + p->b_size};
  for (int64_t i = p->next_block++; i < p->blocks; i = p->next_block++) {
    const int64_t row = i / p->blocks_across * p->block_rows,
                  col = i % p->blocks_across * p->block_cols;
    const cmx_block block = {row, cmx_min(p->block_rows, p->out->rows - row), col,
                             cmx_min(p->block_cols, p->out->cols - col)};
    multiply_block(p, block, &space, space.spare + kSpareReals);
  }
}

static bool has_weights(const product *p) { return cmx_view_is_prepacked(&p->sum.factors[1]); }

// Large blocks need less packing. They are made equal, and smaller until the threads can share them
// evenly.
static void cut_into_blocks(product *p, int64_t threads) {
  const int64_t m = p->out->rows, n = p->out->cols;
  // With no b to pack for each block, it is better that a's rows should fit any cache.
  const int64_t most_rows = kMaxRows / (has_weights(p) ? 2 : 1) / p->sum.products;
  const int64_t most_cols = !holds_its_own_sums(p->out->dtype) ? kCachedCols
                            : p->sum.b_in_place                ? kCachedSums / m
                                                               : n;
  int64_t down = cmx_ceil_div(m, most_rows), across = cmx_ceil_div(n, most_cols);
  while (8 * cmx_round_up(down * across, threads) > 9 * down * across &&
         cmx_max(m / down, n / across) > kMinSide) {
    *(m / down > n / across ? &down : &across) += 1;
  }
  p->block_rows = cmx_min(m, cmx_round_up(cmx_ceil_div(m, down), kMaxTileRows));
  p->block_cols =
      cmx_round_up(cmx_ceil_div(n, across), p->sum.epilogue != NULL ? kEpilogueCols : kPanelCols);
  if (p->sum.taps.groups > 1) p->block_cols = n / p->sum.taps.groups;
  p->blocks_across = cmx_ceil_div(n, p->block_cols);
  p->blocks = cmx_ceil_div(m, p->block_rows) * p->blocks_across;
}

// To read a word of b takes about as long as to use it for eight rows.
static int64_t cost_of(const product *p) {
  double words = 0;
  for (int i = 0; i < p->sum.products; i++)
    words += (double)p->sum.factors[2 * (int64_t)i + 1].rows;
  words *= (double)p->out->cols / p->sum.how->a_terms;
  return (int64_t)fmin(words * (1 + (double)p->out->rows / 8), 0x1p60);
}

static void multiply_members(const product *first, int64_t workers, int64_t cost) {
  for (int64_t i = 0; i < first->task->batch->count; i++) {
    const cmx_gemm_task member = cmx_batch_member(first->task, i);
    product p = *first;
    p.task = &member, p.out = &member.out, p.sum.factors = &member.a;
    cmx_parallel_for(workers, cost, work, &p);
  }
}

// A small product touches little of its workspace, so the pool would save it few page faults, and
// would keep a whole one for each thread that ever multiplied at once.
static bool uses_the_pool(int64_t cost) { return cost > 1 << 16; }

static void *take_workspace(int64_t cost, int64_t bytes, char **memory) {
  if (uses_the_pool(cost)) return cmx_host_allocate(bytes, false, memory);
  char *allocation = cmx_malloc((size_t)bytes + kCmxHostAlignment);
  if (allocation != NULL) *memory = allocation + -(uintptr_t)allocation % kCmxHostAlignment;
  return allocation;
}

static CuStatus multiply(product *p) {
  const int64_t cost = cost_of(p), threads = cmx_parallel_threads(cost);
  cut_into_blocks(p, threads);
  p->a_size = p->sum.products * p->block_rows * kPackedStep;
  p->b_size = !has_weights(p) ? kStripReals : p->sum.taps.count > 0 ? kPatchReals : 0;
  p->worker_size = p->a_size + p->b_size + kSpareReals +
                   (holds_its_own_sums(p->out->dtype) ? 0 : 2 * p->block_rows * p->block_cols);
  const int64_t workers = cmx_min(threads, p->blocks);
  const int64_t bytes = workers * p->worker_size * (int64_t)sizeof(real);
  char *memory = NULL;
  void *allocation = take_workspace(cost, bytes, &memory);
  if (allocation == NULL) return cmx_no_workspace();
  p->memory = (real *)memory;
  if (p->task != NULL && p->task->batch != NULL) {
    multiply_members(p, workers, cost);
  } else {
    cmx_parallel_for(workers, cost, work, p);
  }
  uses_the_pool(cost) ? cmx_host_release(allocation, bytes) : free(allocation);
  return kCuOk;
}

CuStatus CMX_SIMD(gemm)(const cmx_gemm_task *task) {
  const cmx_view *b = &task->b;
  product p = {{CMX_SIMD(method_for)(b), 1, &task->a, task->alpha, task->beta,
                .b_in_place = task->out.rows <= kCmxFewRows && b->dtype == kRealType &&
                              b->col_step == 1 && !cmx_view_is_prepacked(b),
                .taps = task->taps},
               &task->out,
               .task = task};
  return multiply(&p);
}

CuStatus CMX_SIMD(layer)(const cmx_fused_task *task, bool with_steps, int64_t *finished_cols) {
  const cmx_view *factors = cmx_fused_a_and_b(task, 0);
  product p = {{CMX_SIMD(method_for)(&factors[1]), task->products, factors, task->alpha, task->beta,
                .epilogue = with_steps ? task : NULL, .taps = task->taps},
               .out = cmx_fused_sum(task)};
  *finished_cols = with_steps ? p.out->cols - p.out->cols % kEpilogueCols : 0;
  return multiply(&p);
}
