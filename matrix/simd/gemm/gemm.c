// The built-in GEMM, which serves prepacked weights, skinny products, types that a BLAS lacks, and
// builds without a BLAS. It is organised like BLIS. This file cuts the result into MC x NC blocks,
// which the threads take in turn.
#include <stdatomic.h>

#include "base/allocate.h"
#include "base/host-pool.h"
#include "base/parallel.h"
#include "base/task/fusion.h"
#include "base/task/gemm.h"
#include "matrix/simd/gemm/macro-kernel.h"

enum { kMaxMc = 64 * kMaxMr, kMinSide = 96 };

// Limits on NC for a block that accumulates in a separate buffer, or is updated after every short K
// block. Such a block must stay in the cache.
enum { kCachedCols = 512, kCachedSums = 128 * kCachedCols };

typedef struct {
  sum_of_products sum;
  const cmx_view *out;
  const cmx_gemm_task *task;  // for a complex product
  int64_t mc, nc, blocks, blocks_across;
  int64_t a_size, b_size, worker_size;  // in units of `real`
  real *memory;
  _Atomic int64_t next_block;
} product;

// ---- A block ----

// Returns a view of a complex matrix's real parts, or of its imaginary parts.
static cmx_view part_of(cmx_view v, int imaginary) {
  v.dtype = cmx_dtype_part(v.dtype);
  v.data += imaginary * cmx_dtype_size(v.dtype);
  v.row_step *= 2;
  v.col_step *= 2;
  return v;
}

static void multiply_complex(const product *p, const cmx_view *out, cmx_block block,
                             const pack_buffers *space, real *sums) {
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
      const sum_of_products sum = {p->sum.kernel, 1, parts, .alpha = signs[i][j], .beta = i};
      CMX_SIMD(macro_kernel)(&sum, &c, block, space);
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

static bool accumulates_in_place(CuDtype t) { return t == kRealType || t == kCuInt32; }

static void multiply_block(const product *p, cmx_block block, const pack_buffers *space,
                           real *sums) {
  const cmx_view out = cmx_view_block(p->out, block);
  if (accumulates_in_place(out.dtype)) {
    CMX_SIMD(macro_kernel)(&p->sum, &out, block, space);
  } else if (cmx_dtype_is_complex(out.dtype)) {
    multiply_complex(p, &out, block, space, sums);
  } else {
    const cmx_view c = cmx_view_tight(sums, out.rows, out.cols, kRealType, kCuHost);
    if (p->sum.beta != 0) CMX_SIMD(copy_block)(&c, &out);
    CMX_SIMD(macro_kernel)(&p->sum, &c, block, space);
    CMX_SIMD(copy_block)(&out, &c);
  }
}

// ---- Threading ----

static void work(void *context, int64_t worker, int64_t last_worker) {
  (void)last_worker;  // one workspace is enough, because the loop below takes blocks dynamically
  product *p = context;
  real *a = p->memory + worker * p->worker_size, *b = a + p->a_size;
  const pack_buffers space = {a, b, b + p->b_size};
  for (int64_t i = p->next_block++; i < p->blocks; i = p->next_block++) {
    const int64_t row = i / p->blocks_across * p->mc, col = i % p->blocks_across * p->nc;
    const cmx_block block = {row, cmx_min(p->mc, p->out->rows - row), col,
                             cmx_min(p->nc, p->out->cols - col)};
    multiply_block(p, block, &space, space.scratch + kScratchReals);
  }
}

static bool has_weights(const product *p) { return cmx_view_is_prepacked(&p->sum.operands[1]); }

// Chooses MC and NC. Large blocks need less packing, so the blocks start large and equal, and
// shrink until the threads can share them evenly.
static void cut_into_blocks(product *p, int64_t threads) {
  const int64_t m = p->out->rows, n = p->out->cols;
  // Prepacked B is not packed again for each block, so a smaller MC, which fits any L2 cache, is
  // better.
  const int64_t max_rows = kMaxMc / (has_weights(p) ? 2 : 1) / p->sum.products;
  const int64_t max_cols = !accumulates_in_place(p->out->dtype) ? kCachedCols
                           : p->sum.b_in_place                  ? kCachedSums / m
                                                                : n;
  int64_t down = cmx_ceil_div(m, max_rows), across = cmx_ceil_div(n, max_cols);
  while (8 * cmx_round_up(down * across, threads) > 9 * down * across &&
         cmx_max(m / down, n / across) > kMinSide) {
    *(m / down > n / across ? &down : &across) += 1;
  }
  p->mc = cmx_min(m, cmx_round_up(cmx_ceil_div(m, down), kMaxMr));
  p->nc =
      cmx_round_up(cmx_ceil_div(n, across), p->sum.epilogue != NULL ? kEpilogueCols : kPanelCols);
  if (p->sum.taps.groups > 1) p->nc = n / p->sum.taps.groups;
  p->blocks_across = cmx_ceil_div(n, p->nc);
  p->blocks = cmx_ceil_div(m, p->mc) * p->blocks_across;
}

// Reading a word of B takes about as long as multiplying it with eight rows of A.
static int64_t cost_of(const product *p) {
  double words = 0;
  for (int i = 0; i < p->sum.products; i++)
    words += (double)p->sum.operands[2 * (int64_t)i + 1].rows;
  words *= (double)p->out->cols / p->sum.kernel->a_k_per_word;
  return (int64_t)fmin(words * (1 + (double)p->out->rows / 8), 0x1p60);
}

static void multiply_members(const product *first, int64_t workers, int64_t cost) {
  for (int64_t i = 0; i < first->task->batch->count; i++) {
    const cmx_gemm_task member = cmx_batch_member(first->task, i);
    product p = *first;
    p.task = &member, p.out = &member.out, p.sum.operands = &member.a;
    cmx_parallel_for(workers, cost, work, &p);
  }
}

// A small product touches little of its workspace. The pool would save it few page faults, and
// would retain a whole workspace for every thread that ever multiplied concurrently.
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
  p->a_size = p->sum.products * p->mc * kPackedStride;
  p->b_size = !has_weights(p) ? kMicroPanelReals : p->sum.taps.count > 0 ? kPatchReals : 0;
  p->worker_size = p->a_size + p->b_size + kScratchReals +
                   (accumulates_in_place(p->out->dtype) ? 0 : 2 * p->mc * p->nc);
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
  product p = {{CMX_SIMD(micro_kernel_for)(b), 1, &task->a, task->alpha, task->beta,
                .b_in_place = task->out.rows <= kCmxFewRows && b->dtype == kRealType &&
                              b->col_step == 1 && !cmx_view_is_prepacked(b),
                .taps = task->taps},
               &task->out,
               .task = task};
  return multiply(&p);
}

CuStatus CMX_SIMD(fused_gemm)(const cmx_fused_task *task, bool with_steps, int64_t *finished_cols) {
  const cmx_view *operands = cmx_fused_a_and_b(task, 0);
  product p = {{CMX_SIMD(micro_kernel_for)(&operands[1]), task->products, operands, task->alpha,
                task->beta, .epilogue = with_steps ? task : NULL, .taps = task->taps},
               .out = cmx_fused_sum(task)};
  *finished_cols = with_steps ? p.out->cols - p.out->cols % kEpilogueCols : 0;
  return multiply(&p);
}
