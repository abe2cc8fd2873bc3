// Reductions. Eight accumulators hide the latency of addition. Each takes at most 16 terms before
// the total moves to double, which bounds the error at any length. Large inputs are cut into pieces
// by their size alone, so the thread count does not change the result.
#include "base/parallel.h"
#include "matrix/simd/number.h"

enum {
  kAccumulators = 8,
  kSweep = kAccumulators * kLanes,
  kBlock = 16 * kSweep,
  kStaged = 512,
  kMinPiece = 1 << 16,
  kMaxPieces = 256,
};

// Returns 1 in the given lane, if it exists, and 0 in the others.
CMX_INLINE vec one_at(int64_t lane) {
  static const real kOne[2 * kLanes] = {[kLanes] = 1};
  return (uint64_t)lane < kLanes ? vec_load(kOne + kLanes - lane, kLanes, 0) : vec_splat(0);
}

CMX_INLINE vec term_at(cmx_reduction formula, reduce_operands o, int64_t i, int64_t count) {
  const vec a = span_load(span_native(o.a), i, count, 1);
  const vec b = cmx_reduction_inputs(formula) == 2      ? span_load(span_native(o.b), i, count, 1)
                : cmx_reduction_marks_diagonal(formula) ? one_at(o.diagonal - i)
                                                        : vec_splat(o.beta);
  const vec terms = terms_of(formula, a, b, o.alpha, count);
  if (cmx_reduction_clips(formula))
    span_store(span_native(o.out), i, count, cmx_clipped(a, b, terms));
  return terms;
}

CMX_INLINE real fold_lanes(cmx_fold fold, vec v) {
  UNROLLED for (int distance = 8; distance > 0; distance /= 2) {
    if (distance < kLanes) v = cmx_fold_terms(fold, v, vec_swap(v, distance));
  }
  return v[0];
}

CMX_INLINE void sweep(vec parts[kAccumulators], cmx_reduction formula, reduce_operands o, int64_t i,
                      bool meets_diagonal) {
  if (!meets_diagonal) o.diagonal = i - 1;  // the compiler can see that this is in no lane
  UNROLLED for (int64_t u = 0; u < kAccumulators; u++) {
    parts[u] =
        cmx_fold_terms(cmx_fold_of(formula), parts[u], term_at(formula, o, i + u * kLanes, kLanes));
  }
}

// Folds fewer terms than a sweep.
CMX_INLINE real fold_few(cmx_reduction formula, reduce_operands o, int64_t first, int64_t end) {
  const cmx_fold fold = cmx_fold_of(formula);
  vec total = vec_splat((real)cmx_fold_start(fold));
  FOR_EACH_VECTOR(first, end, total = cmx_fold_terms(fold, total, term_at(formula, o, i, count)););
  return fold_lanes(fold, total);
}

CMX_INLINE double fold_terms(cmx_reduction formula, reduce_operands o, int64_t n) {
  const cmx_fold fold = cmx_fold_of(formula);
  double total = cmx_fold_start(fold);
  const vec start = vec_splat((real)total);
  const int64_t swept = n & -kSweep;
  for (int64_t first = 0; first < swept; first += kBlock) {
    vec parts[kAccumulators];
    UNROLLED for (int u = 0; u < kAccumulators; u++) parts[u] = start;
    const int64_t end = cmx_min(first + kBlock, swept);
    for (int64_t i = first; i < end; i += kSweep) {
      // With two inputs, software prefetches cost more cache bandwidth than they save.
      if (cmx_reduction_inputs(formula) == 1) prefetch_ahead((const real *)o.a.data + i, kSweep);
      if (cmx_reduction_marks_diagonal(formula) && (uint64_t)(o.diagonal - i) < kSweep) {
        sweep(parts, formula, o, i, true);
      } else {
        sweep(parts, formula, o, i, false);
      }
    }
    UNROLLED for (int u = 0; u < kAccumulators; u += 2) parts[u] =
        cmx_fold_terms(fold, parts[u], parts[u + 1]);
    const vec all = cmx_fold_terms(fold, cmx_fold_terms(fold, parts[0], parts[2]),
                                   cmx_fold_terms(fold, parts[4], parts[6]));
    total = cmx_fold_totals(fold, total, fold_lanes(fold, all));
  }
  return swept == n ? total : cmx_fold_totals(fold, total, fold_few(formula, o, swept, n));
}

#define DEFINE_LOOP(name, ...)                                     \
  static double fold_##name(const reduce_operands *o, int64_t n) { \
    return fold_terms(kCmxReduce##name, *o, n);                    \
  }
CMX_REDUCTIONS(DEFINE_LOOP)

#define LOOP(name, ...) fold_##name,
static double (*const kLoops[])(const reduce_operands *, int64_t) = {CMX_REDUCTIONS(LOOP)};

CMX_INLINE cmx_view view_of(span s, int64_t first, int64_t n) {
  return (cmx_view){span_moved(s, first * s.step).data, 1, n, 0, s.step, .dtype = s.dtype};
}

CMX_INLINE span staged(span from, int64_t first, int64_t n, real *stage) {
  const cmx_view given = view_of(from, first, n),
                 copy = view_of((span){(char *)stage, 1, kRealType}, 0, n);
  if (!span_is_native(from)) CMX_SIMD(copy_block)(&copy, &given);
  return (span){span_is_native(from) ? given.data : copy.data, 1, kRealType};
}

__attribute__((noinline)) static double fold_staged(cmx_reduction formula, const reduce_operands *o,
                                                    int64_t n) {
  const cmx_fold fold = cmx_fold_of(formula);
  double total = cmx_fold_start(fold);
  for (int64_t first = 0; first < n; first += kStaged) {
    real a[kStaged], b[kStaged];
    const int64_t count = cmx_min(kStaged, n - first);
    reduce_operands part = *o;
    part.diagonal -= first;
    part.a = staged(o->a, first, count, a);
    if (cmx_reduction_inputs(formula) == 2) part.b = staged(o->b, first, count, b);
    part.out = (span){(char *)a, 1, kRealType};
    total = cmx_fold_totals(fold, total, kLoops[formula](&part, count));
    if (!cmx_reduction_clips(formula)) continue;
    const cmx_view clipped = view_of(part.out, 0, count), out = view_of(o->out, first, count);
    CMX_SIMD(copy_block)(&out, &clipped);
  }
  return total;
}

double CMX_SIMD(reduce_run)(cmx_reduction formula, const reduce_operands *o, int64_t n) {
  const bool native = span_is_native(o->a) && (o->b.data == NULL || span_is_native(o->b)) &&
                      (o->out.data == NULL || span_is_native(o->out));
  return native ? kLoops[formula](o, n) : fold_staged(formula, o, n);
}

CMX_INLINE span span_if_present(const cmx_view *v, int64_t row, int64_t col) {
  return cmx_view_is_present(v) ? span_of_row(v, row, col) : (span){NULL, 0, kRealType};
}

CMX_INLINE double fold_run(const cmx_reduce_task *t, int64_t row, int64_t col, int64_t n) {
  const reduce_operands o = {span_of_row(&t->a, row, col),
                             span_if_present(&t->b, row, col),
                             span_if_present(&t->clipped, row, col),
                             (real)t->alpha,
                             (real)t->beta,
                             row - col};
  return CMX_SIMD(reduce_run)(t->formula, &o, n);
}

// Folds short rows together, through a copy that has no padding.
static double fold_rows(const cmx_reduce_task *t, int64_t row, int64_t rows) {
  real stages[2][kStaged];
  const cmx_view *inputs[] = {&t->a, &t->b};
  span flattened[2] = {{NULL, 0, kRealType}, {NULL, 0, kRealType}};
  for (int k = 0; k < 2 && cmx_view_is_present(inputs[k]); k++) {
    const cmx_view given = cmx_view_block(inputs[k], (cmx_block){row, rows, 0, t->a.cols}),
                   copy = cmx_view_tight(stages[k], rows, t->a.cols, kRealType, kCuHost);
    CMX_SIMD(copy_block)(&copy, &given);
    flattened[k] = span_of_row(&copy, 0, 0);
  }
  const reduce_operands o = {flattened[0], flattened[1], .alpha = (real)t->alpha,
                             .beta = (real)t->beta, .diagonal = -1};
  return kLoops[t->formula](&o, rows * t->a.cols);
}

typedef struct {
  cmx_reduce_task task;
  int64_t piece_size;
  double totals[kMaxPieces];
} reduction;

// A piece is a range of the elements in row-major order.
static void fold_pieces(void *context, int64_t first, int64_t last) {
  reduction *job = context;
  const cmx_fold fold = cmx_fold_of(job->task.formula);
  const int64_t cols = job->task.a.cols;
  for (int64_t piece = first; piece < last; piece++) {
    const int64_t start = piece * job->piece_size;
    int64_t left = cmx_min(job->piece_size, job->task.a.rows * cols - start);
    double total = cmx_fold_start(fold);
    for (int64_t row = start / cols, col = start % cols; left > 0; col = 0) {
      const bool joins = cols <= 2 * kLanes && col == 0 && left >= 2 * cols &&
                         (row >= cols || !cmx_reduction_marks_diagonal(job->task.formula));
      const int64_t rows = joins ? cmx_min(left, kStaged) / cols : 1,
                    n = joins ? rows * cols : cmx_min(left, cols - col);
      total = cmx_fold_totals(
          fold, total,
          joins ? fold_rows(&job->task, row, rows) : fold_run(&job->task, row, col, n));
      left -= n, row += rows;
    }
    job->totals[piece] = total;
  }
}

// Only reductions of vectors write `clipped`, so it never needs flattening.
__attribute__((noinline)) static double fold_in_pieces(const cmx_reduce_task *task) {
  reduction job;  // not zeroed: that would cost more than a small sum
  job.task = *task;
  if (!cmx_reduction_marks_diagonal(task->formula))
    cmx_view_join_rows(&job.task.a, cmx_view_is_present(&task->b) ? &job.task.b : NULL);
  const int64_t elements = task->a.rows * task->a.cols;
  job.piece_size = cmx_round_up(cmx_ceil_div(elements, kMaxPieces), kMinPiece);
  const int64_t pieces = cmx_ceil_div(elements, job.piece_size);
  cmx_parallel_for(pieces, elements, fold_pieces, &job);
  const cmx_fold fold = cmx_fold_of(task->formula);
  double total = cmx_fold_start(fold);
  for (int64_t piece = 0; piece < pieces; piece++)
    total = cmx_fold_totals(fold, total, job.totals[piece]);
  return total;
}

static bool is_one_piece(const cmx_view *a) { return a->rows == 1 && a->cols <= kMinPiece; }

static double fold_all(const cmx_reduce_task *task) {
  return is_one_piece(&task->a) ? fold_run(task, 0, 0, task->a.cols) : fold_in_pieces(task);
}

CuStatus CMX_SIMD(reduce)(const cmx_reduce_task *task) {
  const double total = fold_all(task);
  if (CMX_REAL_BITS == 32 && cmx_total_needs_double(task->formula, total))
    return cmx_kernels_for(kCuDouble)->reduce(task);
  double result = cmx_reduction_result(task->formula, total, task->alpha, task->beta);
  if (task->formula == kCmxReduceNorm2 && cmx_scale_for_squares(total, kCuDouble) != 1) {
    cmx_reduce_task scaled = *task;
    scaled.alpha = cmx_scale_for_squares(total, kCuDouble);
    result = sqrt(fold_all(&scaled)) / scaled.alpha;
  }
  cmx_view_set(&task->total, 0, 0, result);
  return kCuOk;
}

__attribute__((cold, noinline)) static double fold_in_double(cmx_reduction formula, const void *a,
                                                             const void *b, int64_t n) {
  double total = 0;
  cmx_reduce_task task = {.total = cmx_view_tight(&total, 1, 1, kCuDouble, kCuHost),
                          .a = cmx_view_tight((void *)a, 1, n, kRealType, kCuHost),
                          .formula = formula};
  if (b != NULL) task.b = cmx_view_tight((void *)b, 1, n, kRealType, kCuHost);
  cmx_kernels_for(kCuDouble)->reduce(&task);
  return total;
}

CMX_INLINE double fold_short(cmx_reduction formula, const void *a, const void *b, int64_t n) {
  const reduce_operands o = {.a.data = (char *)a, .b.data = (char *)b};
  const double total = n < kSweep ? fold_few(formula, o, 0, n) : fold_terms(formula, o, n);
  return CMX_REAL_BITS == 32 && cmx_total_needs_double(formula, total)
             ? fold_in_double(formula, a, b, n)
             : total;
}

double CMX_SIMD(sum_run)(const void *a, int64_t n) { return fold_short(kCmxReduceSum, a, NULL, n); }

double CMX_SIMD(dot_run)(const void *a, const void *b, int64_t n) {
  return fold_short(kCmxReduceDot, a, b, n);
}
