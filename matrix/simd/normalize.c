// Scales rows to a given root mean square, and computes the gradient. The second pass over a row
// finds it in the cache.
#include "base/task/normalize.h"

#include "base/parallel.h"
#include "matrix/simd/simd.h"

static void normalize_rows(void *context, int64_t first, int64_t last) {
  const cmx_normalize_task *task = context;
  const int64_t n = task->x.cols;
  const bool forward = task->form == kCmxNormalizeForward;
  const real keeps = (real)(task->form == kCmxNormalizeAddBackward);
  for (int64_t row = first; row < last; row++) {
    const span x = span_native(span_of_row(&task->x, row, 0));
    const span g = forward ? x : span_native(span_of_row(&task->g, row, 0));
    const double xx =
        CMX_SIMD(reduce_run)(kCmxReduceNorm2, &(reduce_operands){.a = x, .alpha = 1}, n);
    const double xg =
        forward ? 0 : CMX_SIMD(reduce_run)(kCmxReduceDot, &(reduce_operands){.a = x, .b = g}, n);
    const cmx_row_coefficients coefficients = cmx_normalize_row(task, row, xx, xg, true);
    if (cmx_normalize_needs_double(kRealType, xx, xg, coefficients)) {
      cmx_normalize_in_double(task, row);
      continue;
    }
    const real of_x = (real)coefficients.of_x, of_g = (real)coefficients.of_g;
    real *out = (real *)cmx_view_at(&task->out, row, 0);
    if (forward) {
      FOR_EACH_VECTOR(0, n, vec_store(out + i, count, of_x * span_load(x, i, count, 0)););
    } else {
      FOR_EACH_VECTOR(
          0, n,
          vec_update(out + i, count,
                     of_x * span_load(x, i, count, 0) + of_g * span_load(g, i, count, 0), keeps););
    }
  }
}

CuStatus CMX_SIMD(normalize)(const cmx_normalize_task *task) {
  cmx_parallel_for(task->x.rows, 4 * task->x.rows * task->x.cols, normalize_rows, (void *)task);
  return kCuOk;
}
