// Sums. Eight accumulators hide the latency of addition. Each takes at most 16 terms before the
// total moves to double, which bounds the error at any length. Large inputs are cut into pieces by
// their size alone, so the thread count does not change the result.
#include "base/parallel.h"
#include "matrix/simd/simd.h"

enum {
  kAccumulators = 8,
  kSweep = kAccumulators * kLanes,
  kBlock = 16 * kSweep,
  kSmallestPiece = 1 << 16,
  kMaxPieces = 256,
};

CMX_INLINE vec term_at(cmx_reduction formula, span first, span second, int64_t i, int64_t count,
                       real alpha) {
  const vec a = span_load(first, i, count, 0);
  switch (formula) {
#define TERM(name, inputs, term)                                      \
  case kCmxReduce##name: {                                            \
    const vec b = (inputs) == 2 ? span_load(second, i, count, 0) : a; \
    (void)b;                                                          \
    return term;                                                      \
  }
    CMX_REDUCTIONS(TERM)
#undef TERM
    default: __builtin_unreachable();
  }
}

CMX_INLINE double add_terms(cmx_reduction formula, span a, span b, int64_t n, real alpha) {
  double total = 0;
  const int64_t swept = n - n % kSweep;
  for (int64_t start = 0; start < swept; start += kBlock) {
    vec sums[kAccumulators];
    UNROLLED for (int u = 0; u < kAccumulators; u++) sums[u] = vec_splat(0);
    const int64_t end = cmx_min(start + kBlock, swept);
    for (int64_t i = start; i < end; i += kSweep) {
      UNROLLED for (int64_t u = 0; u < kAccumulators; u++) {
        sums[u] += term_at(formula, a, b, i + u * kLanes, kLanes, alpha);
      }
    }
    total += vec_lane_sum(((sums[0] + sums[1]) + (sums[2] + sums[3])) +
                          ((sums[4] + sums[5]) + (sums[6] + sums[7])));
  }
  if (swept == n) return total;
  vec rest = vec_splat(0);
  FOR_EACH_VECTOR(swept, n, rest += term_at(formula, a, b, i, count, alpha););
  return total + vec_lane_sum(rest);
}

// Gathering the elements is all the cost here, so one loop serves every formula.
static double add_strided_terms(cmx_reduction formula, span a, span b, int64_t n, real alpha) {
  double total = 0;
  FOR_EACH_VECTOR(0, n, total += vec_lane_sum(term_at(formula, a, b, i, count, alpha)););
  return total;
}

double CMX_SIMD(reduce_run)(cmx_reduction formula, const span *a, const span *b, int64_t n,
                            real alpha) {
  if (!span_is_native(*a) || !span_is_native(*b)) {
    return add_strided_terms(formula, *a, *b, n, alpha);
  }
  switch (formula) {
#define RUN(name, inputs, term) \
  case kCmxReduce##name:        \
    return add_terms(kCmxReduce##name, span_native(*a), span_native(*b), n, alpha);
    CMX_REDUCTIONS(RUN)
#undef RUN
    default: __builtin_unreachable();
  }
}

typedef struct {
  const cmx_task *task;
  cmx_view a, b;
  int64_t piece_size;
  double sums[kMaxPieces];
} reduction;

// A piece is a range of the elements in row-major order.
static void add_pieces(void *context, int64_t first, int64_t last) {
  reduction *job = context;
  const int64_t cols = job->a.cols;
  for (int64_t piece = first; piece < last; piece++) {
    const int64_t start = piece * job->piece_size;
    int64_t left = cmx_min(job->piece_size, job->a.rows * cols - start);
    double sum = 0;
    for (int64_t row = start / cols, col = start % cols; left > 0; row++, col = 0) {
      const int64_t n = cmx_min(left, cols - col);
      const span a = span_of_row(&job->a, row, col), b = span_of_row(&job->b, row, col);
      sum += CMX_SIMD(reduce_run)(job->task->variant, &a, &b, n, (real)job->task->alpha);
      left -= n;
    }
    job->sums[piece] = sum;
  }
}

__attribute__((noinline)) static double add_in_pieces(const cmx_task *task, const cmx_view *b) {
  reduction job;  // not zeroed: that would cost more than a small sum
  job.task = task;
  job.a = task->a;
  job.b = *b;
  cmx_view_join_rows(&job.a, &job.b);
  const int64_t elements = job.a.rows * job.a.cols;
  job.piece_size = cmx_round_up(cmx_ceil_div(elements, kMaxPieces), kSmallestPiece);
  const int64_t pieces = cmx_ceil_div(elements, job.piece_size);
  cmx_parallel_for(pieces, elements, add_pieces, &job);
  double total = 0;
  for (int64_t piece = 0; piece < pieces; piece++) total += job.sums[piece];
  return total;
}

void CMX_SIMD(reduce)(const cmx_task *task) {
  const cmx_view *a = &task->a, *b = cmx_view_is_present(&task->b) ? &task->b : a;
  double total = 0;
  if (a->rows == 1 && a->cols <= kSmallestPiece) {
    const span first = {a->data, a->col_step, kRealType},
               second = {b->data, b->col_step, kRealType};
    total = CMX_SIMD(reduce_run)(task->variant, &first, &second, a->cols, (real)task->alpha);
  } else {
    total = add_in_pieces(task, b);
  }
  cmx_store_real(task->total.data, task->total.dtype, total);
}
