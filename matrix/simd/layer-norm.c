// Layer norm and RMS norm, and their gradients. The later passes find a row in the cache.
#include "base/parallel.h"
#include "base/task/moments.h"
#include "matrix/simd/simd.h"

typedef struct {
  real first, second;
} two_means;

// Computes the means over a row of two vector expressions in `i` and `count`. Runs of kRun elements
// are summed in `real`, and the runs' sums in double. Several partial sums hide the adder's
// latency.
enum { kPartials = 4, kRun = 32 * kPartials * kLanes };
#define MEANS_OF(n, first_term, second_term)                                               \
  __extension__({                                                                          \
    double totals[2] = {0};                                                                \
    for (int64_t run = 0; run < (n); run += kRun) {                                        \
      const int64_t end = cmx_min(run + kRun, n);                                          \
      vec firsts[kPartials] = {0}, seconds[kPartials] = {0};                               \
      int64_t done = run;                                                                  \
      for (; done + kPartials * kLanes <= end; done += kPartials * kLanes) {               \
        UNROLLED for (int64_t p = 0; p < kPartials; p++) {                                 \
          const int64_t i = done + p * kLanes, count = kLanes;                             \
          firsts[p] += (first_term), seconds[p] += (second_term);                          \
        }                                                                                  \
      }                                                                                    \
      FOR_EACH_VECTOR(done, end, firsts[0] += (first_term), seconds[0] += (second_term);); \
      totals[0] += total_of(firsts), totals[1] += total_of(seconds);                       \
    }                                                                                      \
    (two_means){(real)(totals[0] / (double)(n)), (real)(totals[1] / (double)(n))};         \
  })

CMX_INLINE real total_of(const vec partials[kPartials]) {
  return vec_lane_sum((partials[0] + partials[1]) + (partials[2] + partials[3]));
}

// `native` promises that the parameters are native if they are present.
CMX_INLINE vec parameters(const cmx_view *v, bool native, int64_t i, int64_t count, real absent) {
  const span s = {v->data, v->col_step, v->dtype};
  return cmx_view_is_present(v) ? span_load(native ? span_native(s) : s, i, count, 0)
                                : vec_splat(absent);
}

static bool is_native_or_absent(const cmx_view *v) {
  return !cmx_view_is_present(v) || span_is_native(span_of_row(v, 0, 0));
}

// Returns false, with nothing written, if the row needs the fallback in double.
CMX_INLINE bool normalise_row(const cmx_layer_norm_task *t, span out, span x, span g, bool native) {
  const int64_t n = t->x.cols;
  const real mean = t->centres ? MEANS_OF(n, span_load(x, i, count, 0), 0).first : 0;
#define SHIFTED (span_load(x, i, count, mean) - mean)
  const two_means shifted = MEANS_OF(n, SHIFTED, SHIFTED * SHIFTED);
  const real residual = t->centres ? shifted.first : 0,
             variance = shifted.second - residual * residual, spread = variance + (real)t->epsilon,
             inverse = (real)(1 / sqrt(spread));
#define NORMALISED ((SHIFTED - residual) * inverse)
#define SCALED(v) ((v)*parameters(&t->scale, native, i, count, 1))
#define GRADIENT SCALED(span_load(g, i, count, 0))
  if (!cmx_view_is_present(&t->g)) {
    if (!CMX_MOMENTS_ARE_GOOD(spread, variance, residual, 0)) return false;
    FOR_EACH_VECTOR(0, n,
                    span_store(out, i, count,
                               SCALED(NORMALISED) + parameters(&t->offset, native, i, count, 0)););
    return true;
  }
  const two_means along = MEANS_OF(n, GRADIENT, GRADIENT * NORMALISED);
  const real along_ones = t->centres ? along.first : 0;
  if (!CMX_MOMENTS_ARE_GOOD(spread, variance, residual, along_ones + along.second)) return false;
  FOR_EACH_VECTOR(
      0, n,
      span_store(out, i, count, inverse * (GRADIENT - along_ones - along.second * NORMALISED)););
  return true;
}

static void normalise_rows(void *context, int64_t first, int64_t last) {
  const cmx_layer_norm_task t = *(const cmx_layer_norm_task *)context;
  const bool native = is_native_or_absent(&t.x) && is_native_or_absent(&t.out) &&
                      is_native_or_absent(&t.scale) && is_native_or_absent(&t.offset);
  for (int64_t row = first; row < last; row++) {
    const span out = span_of_row(&t.out, row, 0), x = span_of_row(&t.x, row, 0),
               g = cmx_view_is_present(&t.g) ? span_of_row(&t.g, row, 0) : x;
    const bool is_done =
        native ? normalise_row(&t, span_native(out), span_native(x), span_native(g), true)
               : normalise_row(&t, out, x, g, false);
    if (!is_done) cmx_layer_norm_in_double(context, row);
  }
}

CuStatus CMX_SIMD(layer_norm)(const cmx_layer_norm_task *task) {
  cmx_parallel_for(task->x.rows, 4 * task->x.rows * task->x.cols, normalise_rows, (void *)task);
  return kCuOk;
}
