// Layer norm and RMS norm, and their gradients. The later passes find a row in the cache.
#include "base/parallel.h"
#include "matrix/simd/simd.h"

// The sum of a vector of terms in i and count. Runs of this many are added in `real`.
enum { kRun = 32 * kLanes };
#define MEAN_OF(n, ...)                                                     \
  __extension__({                                                           \
    double total = 0;                                                       \
    for (int64_t run = 0; run < (n); run += kRun) {                         \
      vec sums = {0};                                                       \
      FOR_EACH_VECTOR(run, cmx_min(run + kRun, n), sums += (__VA_ARGS__);); \
      total += vec_lane_sum(sums);                                          \
    }                                                                       \
    (real)(total / (double)(n));                                            \
  })

CMX_INLINE vec parameters(const cmx_view *v, int64_t i, int64_t count, real absent) {
  return cmx_view_is_present(v) ? span_load((span){v->data, v->col_step, v->dtype}, i, count, 0)
                                : vec_splat(absent);
}

CMX_INLINE void normalise_row(const cmx_layer_norm_task *t, span out, span x, span g) {
  const int64_t n = t->x.cols;
  const real mean = t->centres ? MEAN_OF(n, span_load(x, i, count, 0)) : 0;
#define CENTRED (span_load(x, i, count, mean) - mean)
#define SCALED(v) ((v)*parameters(&t->scale, i, count, 1))
  const real inverse = (real)(1 / sqrt(MEAN_OF(n, CENTRED * CENTRED) + t->epsilon));
  if (!cmx_view_is_present(&t->g)) {
    FOR_EACH_VECTOR(0, n,
                    span_store(out, i, count,
                               SCALED(CENTRED * inverse) + parameters(&t->offset, i, count, 0)););
    return;
  }
#define GRADIENT SCALED(span_load(g, i, count, 0))
  const real along_ones = t->centres ? MEAN_OF(n, GRADIENT) : 0,
             along_x = MEAN_OF(n, GRADIENT * (CENTRED * inverse));
  FOR_EACH_VECTOR(0, n,
                  span_store(out, i, count,
                             inverse * (GRADIENT - along_ones - along_x * (CENTRED * inverse))););
}

static void normalise_rows(void *context, int64_t first, int64_t last) {
  const cmx_layer_norm_task t = *(const cmx_layer_norm_task *)context;
  for (int64_t row = first; row < last; row++) {
    const span out = span_of_row(&t.out, row, 0), x = span_of_row(&t.x, row, 0),
               g = cmx_view_is_present(&t.g) ? span_of_row(&t.g, row, 0) : x;
    span_is_native(x) ? normalise_row(&t, span_native(out), span_native(x), span_native(g))
                      : normalise_row(&t, out, x, g);
  }
}

CuStatus CMX_SIMD(layer_norm)(const cmx_layer_norm_task *task) {
  cmx_parallel_for(task->x.rows, 4 * task->x.rows * task->x.cols, normalise_rows, (void *)task);
  return kCuOk;
}
