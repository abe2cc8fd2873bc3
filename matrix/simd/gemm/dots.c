// A GEMM of a few rows by a transposed matrix. A and B are both contiguous along K, so each result
// is a dot product. Nothing is packed, because packing would take longer than the arithmetic.
#include "base/parallel.h"
#include "matrix/simd/simd.h"

enum {
  kMaxRows = kVectorRegisters == 32 ? 6 : 3,
  kCols = kLanes < 4 ? kLanes : 4,
  kGroupCols = 8 * kCols,  // columns of B that stay in the cache for all the rows of A
  kTileBytes = 16 << 10,   // bytes of A that stay in the L1 cache for a group of columns
};

typedef real totals __attribute__((vector_size(kCols * sizeof(real))));

CMX_INLINE totals add_lanes(const vec sums[kCols]) {
  vec v = ADD_LANE_PAIRS(sums[0], sums[1], 1);
#if LANES > 2
  const vec others = ADD_LANE_PAIRS(sums[2], sums[3], 1);
  v = ADD_LANE_PAIRS(v, others, 2);
#endif
  UNROLLED for (int distance = kCols; distance < kLanes; distance *= 2) v += vec_swap(v, distance);
  totals first;
  memcpy(&first, &v, sizeof first);
  return first;
}

// One K block of one tile of the result.
typedef struct {
  const cmx_gemm_task *task;
  cmx_block place;
  int64_t first, kc;
  int64_t prefetch;  // the prefetch distance in B, in elements
} piece;

CMX_INLINE void update(real *to, int64_t step, int64_t cols, totals sums, real beta) {
  if (step == 1 && cols == kCols) {
    totals old = {0};
    if (beta != 0) memcpy(&old, to, sizeof old);
    sums += beta * old;
    memcpy(to, &sums, sizeof sums);
    return;
  }
  for (int64_t c = 0; c < cols; c++) to[c * step] = sums[c] + (beta != 0 ? beta * to[c * step] : 0);
}

CMX_INLINE void multiply_rows(const piece *p, int rows) {
  const cmx_view *out = &p->task->out;
  const int64_t a_step = p->task->a.row_step, b_step = p->task->b.col_step;
  const int64_t row_step = out->row_step, col_step = out->col_step, kc = p->kc;
  const real alpha = (real)p->task->alpha, beta = p->first == 0 ? (real)p->task->beta : 1;
  const real *a = (const real *)p->task->a.data + p->place.row * a_step + p->first;
  real *to = (real *)out->data + p->place.row * row_step;
  for (int64_t col = p->place.col, end = col + p->place.cols; col < end; col += kCols) {
    const real *b[kCols];
    vec sums[kMaxRows][kCols];
    UNROLLED for (int c = 0; c < kCols; c++) {
      b[c] = (const real *)p->task->b.data + cmx_min(col + c, end - 1) * b_step + p->first;
      UNROLLED for (int r = 0; r < rows; r++) sums[r][c] = vec_splat(0);
    }
    const uintptr_t prefetch = (uintptr_t)b[0] + (uintptr_t)p->prefetch * sizeof(real);
    FOR_EACH_VECTOR(0, kc, {
      vec x[kMaxRows];
      prefetch_outer(prefetch + (uintptr_t)i * sizeof(real));
      UNROLLED for (int r = 0; r < rows; r++) x[r] = vec_load(a + r * a_step + i, count, 0);
      UNROLLED for (int c = 0; c < kCols; c++) {
        const vec y = vec_load(b[c] + i, count, 0);
        UNROLLED for (int r = 0; r < rows; r++) sums[r][c] = vec_multiply_add(x[r], y, sums[r][c]);
      }
    });
    UNROLLED for (int r = 0; r < rows; r++) {
      update(to + r * row_step + col * col_step, col_step, cmx_min(kCols, end - col),
             alpha * add_lanes(sums[r]), beta);
    }
  }
}

#define ROWS(n)                               \
  case n:                                     \
    if ((n) <= kMaxRows) multiply_rows(p, n); \
    break;

static void multiply_piece(const piece *p) {
  switch (p->place.rows) { ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6) default : break; }
}

static void multiply_groups(void *context, int64_t first, int64_t last) {
  const cmx_gemm_task *task = context;
  const int64_t m = task->out.rows, n = task->out.cols, k = task->a.cols, b_step = task->b.col_step;
  const int64_t tiles = cmx_ceil_div(m, kMaxRows), max_rows = cmx_ceil_div(m, tiles);
  const int64_t pieces = cmx_ceil_div(max_rows * k * (int64_t)sizeof(real), kTileBytes);
  const int64_t length = cmx_round_up(cmx_ceil_div(k, pieces), kLanes);
  for (int64_t col = first * kGroupCols; col < cmx_min(n, last * kGroupCols); col += kGroupCols) {
    for (int64_t first_k = 0; first_k < k; first_k += length) {
      piece p = {task,
                 {0, 0, col, cmx_min(kGroupCols, n - col)},
                 first_k,
                 cmx_min(length, k - first_k),
                 0};
      const int64_t next = first_k + length < k ? length : kGroupCols * b_step - first_k;
      for (int64_t i = 0; i < tiles; i++, p.place.row += p.place.rows) {
        p.place.rows = m / tiles + (i < m % tiles);
        p.prefetch = next + i % kCols * b_step;  // the tiles divide the next piece among them
        multiply_piece(&p);
      }
    }
  }
}

CuStatus CMX_SIMD(dot_gemm)(const cmx_gemm_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->out.cols, kGroupCols),
                   task->b.rows * task->b.cols * (8 + task->out.rows) / 8, multiply_groups,
                   (void *)task);
  return kCuOk;
}
