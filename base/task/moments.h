// The mean and variance of a row, for layer norm, RMS norm and NormalizePerRow.
//
// The kernels compute them in float or double. A row that exceeds the range of that type is
// recomputed by the fallback here, one element at a time and in double.
#pragma once

#include <float.h>

#include "base/task/primitives.h"

// The moments of the row divided by `unit`, a power of two that keeps the squares in range.
// `residual` is the rounding error of `mean`.
typedef struct {
  double unit, mean, residual, variance;
} cmx_moments;

// Returns an element minus the mean, divided by `unit`.
CMX_SHARED double cmx_centred_at(const cmx_moments *m, const cmx_view *x, int64_t row,
                                 int64_t col) {
  return cmx_view_get(x, row, col) / m->unit - m->mean - m->residual;
}

CMX_SHARED double cmx_centred_mean(const cmx_moments *m, const cmx_view *x, int64_t row) {
  double sum = 0;
  for (int64_t i = 0; i < x->cols; i++) sum += cmx_centred_at(m, x, row, i);
  return sum / (double)x->cols;
}

// Without `centres` the mean is taken as zero. The unit is at least `min_unit`.
CMX_SHARED cmx_moments cmx_row_moments(const cmx_view *x, int64_t row, bool centres,
                                       double min_unit) {
  double absmax = min_unit;
  for (int64_t i = 0; i < x->cols; i++) absmax = fmax(absmax, fabs(cmx_view_get(x, row, i)));
  cmx_moments m = {isinf(absmax) ? 1 : ldexp(1.0, ilogb(absmax)), 0, 0, 0};
  if (centres) m.mean = cmx_centred_mean(&m, x, row);
  if (centres) m.residual = cmx_centred_mean(&m, x, row);
  for (int64_t i = 0; i < x->cols; i++) {
    const double centred = cmx_centred_at(&m, x, row, i);
    m.variance += centred * centred;
  }
  m.variance /= (double)x->cols;
  return m;
}

// ---- Layer norm and RMS norm ----

// Whether the moments that a kernel computed are accurate to its precision. `spread` is the
// variance plus epsilon. The square of the residual was subtracted to get the variance, so it must
// not be much larger. `gradient_sums` is any value that overflows if the gradient does.
#define CMX_MOMENTS_ARE_GOOD(spread, variance, residual, gradient_sums) \
  ((spread) >= 0x1p-60F && isfinite((spread) + 0 * (gradient_sums)) &&  \
   ((variance) == 0 || (residual) * (residual) <= 64 * (spread)))

CMX_SHARED double cmx_parameter_at(const cmx_view *parameters, int64_t col, double absent) {
  return cmx_view_is_present(parameters) ? cmx_view_get(parameters, 0, col) : absent;
}

CMX_SHARED double cmx_scaled_gradient_at(const cmx_layer_norm_task *t, int64_t row, int64_t col) {
  return cmx_view_get(&t->g, row, col) * cmx_parameter_at(&t->scale, col, 1);
}

CMX_SHARED void cmx_layer_norm_in_double(const cmx_layer_norm_task *t, int64_t row) {
  const bool backward = cmx_view_is_present(&t->g);
  const int64_t n = t->x.cols;
  const cmx_moments m = cmx_row_moments(&t->x, row, t->centres, DBL_MIN);
  const double deviation = hypot(sqrt(m.variance) * m.unit, sqrt(t->epsilon)),
               in_units = m.variance == 0 ? deviation : deviation / m.unit;
  double along_ones = 0, along_y = 0;
  for (int64_t i = 0; i < n && backward; i++) {
    const double term = cmx_scaled_gradient_at(t, row, i) / (double)n;
    if (t->centres) along_ones += term;
    along_y += term * (cmx_centred_at(&m, &t->x, row, i) / in_units);
  }
  for (int64_t i = 0; i < n; i++) {
    const double y = cmx_centred_at(&m, &t->x, row, i) / in_units;
    cmx_view_set(&t->out, row, i,
                 backward
                     ? (cmx_scaled_gradient_at(t, row, i) - along_ones - along_y * y) / deviation
                     : y * cmx_parameter_at(&t->scale, i, 1) + cmx_parameter_at(&t->offset, i, 0));
  }
}
