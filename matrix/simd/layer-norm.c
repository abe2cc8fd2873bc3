// Layer norm and RMS norm, and their gradients. The later passes find a row in the cache.
#include "base/parallel.h"
#include "base/task/moments.h"
#include "matrix/simd/simd.h"

typedef struct {
  real first, second;
} two_means;

// Computes the means over a row of two vector expressions in `i` and `count`. Runs of kRun elements
// are summed in `real`, and the runs' sums in double.
enum { kRun = 32 * kLanes };
#define MEANS_OF(n, first_term, second_term)                                       \
  __extension__({                                                                  \
    double totals[2] = {0};                                                        \
    for (int64_t run = 0; run < (n); run += kRun) {                                \
      vec sums[2] = {0};                                                           \
      FOR_EACH_VECTOR(run, cmx_min(run + kRun, n), sums[0] += (first_term);        \
                      sums[1] += (second_term););                                  \
      totals[0] += vec_lane_sum(sums[0]), totals[1] += vec_lane_sum(sums[1]);      \
    }                                                                              \
    (two_means){(real)(totals[0] / (double)(n)), (real)(totals[1] / (double)(n))}; \
  })

CMX_INLINE vec parameters(const cmx_view *v, int64_t i, int64_t count, real absent) {
  return cmx_view_is_present(v) ? span_load((span){v->data, v->col_step, v->dtype}, i, count, 0)
                                : vec_splat(absent);
}

// Returns false, with nothing written, if the row needs the fallback in double.
CMX_INLINE bool normalise_row(const cmx_layer_norm_task *t, span out, span x, span g) {
  const int64_t n = t->x.cols;
  const real mean = t->centres ? MEANS_OF(n, span_load(x, i, count, 0), 0).first : 0;
#define SHIFTED (span_load(x, i, count, mean) - mean)
  const two_means shifted = MEANS_OF(n, SHIFTED, SHIFTED * SHIFTED);
  const real residual = t->centres ? shifted.first : 0,
             variance = shifted.second - residual * residual, spread = variance + (real)t->epsilon,
             inverse = (real)(1 / sqrt(spread));
#define NORMALISED ((SHIFTED - residual) * inverse)
#define SCALED(v) ((v)*parameters(&t->scale, i, count, 1))
#define GRADIENT SCALED(span_load(g, i, count, 0))
  if (!cmx_view_is_present(&t->g)) {
    if (!CMX_MOMENTS_ARE_GOOD(spread, variance, residual, 0)) return false;
    FOR_EACH_VECTOR(
        0, n, span_store(out, i, count, SCALED(NORMALISED) + parameters(&t->offset, i, count, 0)););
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
  for (int64_t row = first; row < last; row++) {
    const span out = span_of_row(&t.out, row, 0), x = span_of_row(&t.x, row, 0),
               g = cmx_view_is_present(&t.g) ? span_of_row(&t.g, row, 0) : x;
    const bool is_done = span_is_native(x) && span_is_native(out)
                             ? normalise_row(&t, span_native(out), span_native(x), span_native(g))
                             : normalise_row(&t, out, x, g);
    if (!is_done) cmx_layer_norm_in_double(context, row);
  }
}

CuStatus CMX_SIMD(layer_norm)(const cmx_layer_norm_task *task) {
  cmx_parallel_for(task->x.rows, 4 * task->x.rows * task->x.cols, normalise_rows, (void *)task);
  return kCuOk;
}
