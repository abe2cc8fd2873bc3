// Reductions over parts of rows. For kLanes rows at a time, the same part of each row is folded
// into one vector, and one tree of shuffles then finishes all their horizontal reductions.
#include "base/parallel.h"
#include "base/task/index.h"
#include "matrix/simd/number.h"

enum { kLongPart = 64 };

// Up to kLanes rows. Unused entries repeat the last row.
typedef struct {
  const real *rows[kLanes];
  int64_t count, step;
} band;

static real fold_run(cmx_reduction formula, const band *b, int r, int64_t first, int64_t n,
                     real alpha, real maximum) {
  const reduce_operands part = {{(char *)(b->rows[r] + first * b->step), b->step, kRealType},
                                .alpha = alpha,
                                .beta = maximum};
  return (real)CMX_SIMD(reduce_run)(formula, &part, n);
}

// Folds the lanes that are `distance` apart, which packs two vectors into one.
#define FOLD_PAIRS(tile, distance)                                           \
  UNROLLED for (int r = 0; r < kLanes; r += 2 * (distance)) {                \
    const vec a = (tile)[r], b = (tile)[r + (distance)];                     \
    (tile)[r] = cmx_fold_terms(fold, VEC_SHUFFLE(a, b, UPPER_ROW, distance), \
                               VEC_SHUFFLE(a, b, LOWER_ROW, distance));      \
  }

// Lane r of the result is the fold of the lanes of tile[r].
CMX_INLINE vec fold_each_vector(cmx_fold fold, vec tile[kLanes]) {
  FOLD_PAIRS(tile, 1)
#if LANES > 2
  FOLD_PAIRS(tile, 2)
#endif
#if LANES > 4
  FOLD_PAIRS(tile, 4)
#endif
#if LANES > 8
  FOLD_PAIRS(tile, 8)
#endif
  return tile[0];
}

CMX_INLINE vec fold_part(cmx_reduction formula, const band *b, int64_t first, int64_t n, real alpha,
                         vec maxima) {
  const cmx_fold fold = cmx_fold_of(formula);
  const vec start = vec_splat((real)cmx_fold_start(fold));
  if (n > kLongPart || b->step != 1) {
    vec totals = start;
    for (int r = 0; r < b->count && n > 0; r++)
      totals[r] = fold_run(formula, b, r, first, n, alpha, maxima[r]);
    return totals;
  }
  vec tile[kLanes];
  UNROLLED for (int r = 0; r < kLanes; r++) tile[r] = start;
  if (cmx_reduction_needs_max(formula)) {  // its terms are too costly to leave lanes idle
    vec totals = start;
    for (int64_t i = first; i < first + n; i++) {
      vec column = start;
      UNROLLED for (int r = 0; r < kLanes; r++) column[r] = b->rows[r][i];
      totals += terms_of(formula, column, maxima, alpha, kLanes);
    }
    return totals;
  }
  FOR_EACH_VECTOR(
      first, first + n, UNROLLED for (int r = 0; r < kLanes; r++) {
        tile[r] = cmx_fold_terms(
            fold, tile[r],
            terms_of(formula, vec_load(b->rows[r] + i, count, 0), start, alpha, count));
      });
  return fold_each_vector(fold, tile);
}

// Recomputes, with a scale, the 2-norms whose squares overflowed or underflowed.
static void recompute_norms(real *out, int64_t out_step, const band *b, cmx_entry part,
                            vec totals) {
  for (int r = 0; r < b->count && part.second > part.first; r++) {
    const double scale = cmx_scale_for_squares(totals[r], kRealType);
    if (scale == 1) continue;
    const double total =
        fold_run(kCmxReduceNorm2, b, r, part.first, part.second - part.first, (real)scale, 0);
    out[r * out_step] = (real)(sqrt(total) / scale);
  }
}

// Only the extremes are tested, which avoids a loop over the lanes.
CMX_INLINE bool squares_are_in_range(vec totals) {
  return cmx_scale_for_squares(vec_lane_max(totals), kRealType) == 1 &&
         cmx_scale_for_squares(-vec_lane_max(-totals), kRealType) == 1 &&
         !isnan(vec_lane_sum(totals));
}

CMX_INLINE void pool_rows(cmx_reduction formula, const cmx_pool_task *task, int64_t first,
                          int64_t last) {
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const real alpha = (real)task->alpha;
  const int64_t out_step = task->out.row_step;
  for (int64_t top = first * kLanes; top < last * kLanes; top += kLanes) {
    band b = {.count = cmx_min(kLanes, task->in.rows - top), .step = task->in.col_step};
    for (int r = 0; r < kLanes && task->in.cols > 0; r++)
      b.rows[r] = (const real *)cmx_view_at(&task->in, top + cmx_min(r, b.count - 1), 0);
    real *out = (real *)task->out.data + top * out_step;
    for (int64_t col = 0; col < task->out.cols; col++) {
      const cmx_entry part = cmx_entry_at(&indexes, col);
      if (part.validity == kCmxOutOfRange) continue;
      vec maxima = vec_splat(0);
      if (cmx_reduction_needs_max(formula)) {
        maxima = fold_part(cmx_max_reduction_for(formula), &b, part.first, part.second - part.first,
                           alpha, maxima);
        for (int r = 0; r < kLanes; r++)
          maxima[r] = (real)cmx_clamp_max(formula, maxima[r], kRealType);
      }
      const vec totals =
          fold_part(formula, &b, part.first, part.second - part.first, alpha, maxima);
      for (int r = 0; r < b.count; r++)
        out[r * out_step + col] = (real)cmx_reduction_result(formula, totals[r], alpha, maxima[r]);
      if (formula == kCmxReduceNorm2 && !squares_are_in_range(totals))
        recompute_norms(out + col, out_step, &b, part, totals);
    }
  }
}

static void pool_share(void *context, int64_t first, int64_t last) {
  const cmx_pool_task *task = context;
  switch (task->formula) {
#define RUN(name) \
  case kCmxReduce##name: pool_rows(kCmxReduce##name, task, first, last); break;
    CMX_POOLED_REDUCTIONS(RUN)
#undef RUN
    default: break;
  }
}

CuStatus CMX_SIMD(pool)(const cmx_pool_task *task) {
  cmx_parallel_for(cmx_ceil_div(task->out.rows, kLanes),
                   4 * task->out.rows * (task->in.cols + task->out.cols), pool_share, (void *)task);
  return kCuOk;
}
