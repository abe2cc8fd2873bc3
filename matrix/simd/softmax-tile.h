// The arithmetic of softmax on one tile, which is part of one line or of several lines.
// Summarising a tile gives each line's maximum and sum (see base/task/softmax.h). Finishing a tile
// writes its output, from the summaries of the whole lines. For a gradient, the summary is a plain
// sum, and the maximum is 0.
#pragma once

#include "base/task/softmax.h"
#include "matrix/simd/log.h"
#include "matrix/simd/span.h"

// ---- One line, with vectors along it ----

CMX_INLINE real line_max(span a, int64_t n) {
  enum { kChains = 4, kSweep = kChains * kLanes };
  vec maxima[kChains];
  UNROLLED for (int u = 0; u < kChains; u++) maxima[u] = vec_splat(-REAL_MAX);
  const int64_t swept = n - n % kSweep;
  for (int64_t i = 0; i < swept; i += kSweep) {
    UNROLLED for (int64_t u = 0; u < kChains; u++) {
      maxima[u] = vec_max(span_load(a, i + u * kLanes, kLanes, 0), maxima[u]);
    }
  }
  vec maximum = vec_max(vec_max(maxima[0], maxima[1]), vec_max(maxima[2], maxima[3]));
  FOR_EACH_VECTOR(swept, n, maximum = vec_max(span_load(a, i, count, -REAL_MAX), maximum););
  const real highest = vec_lane_max(maximum);
  return highest < REAL_MAX ? highest : REAL_MAX;
}

CMX_INLINE vec line_term(cmx_softmax_form form, span a, span b, int64_t i, int64_t count,
                         real maximum) {
  if (form == kCmxSoftmaxDiffLog) return span_load(b, i, count, 0);
  if (form == kCmxSoftmaxDiff) return span_load(a, i, count, 0) * span_load(b, i, count, 0);
  return vec_exp(span_load(a, i, count, -INFINITY) - maximum);
}

// Unless `kept` is NULL, the terms are also stored there.
CMX_INLINE real line_sum(cmx_softmax_form form, span a, span b, int64_t n, real maximum,
                         real *kept) {
  enum { kBlock = 32 * kLanes };  // bounds the rounding error before the sum moves to double
  double total = 0;
  for (int64_t start = 0; start < n; start += kBlock) {
    const int64_t end = cmx_min(start + kBlock, n);
    vec sum = vec_splat(0);
    FOR_EACH_VECTOR(start, end, {
      const vec term = line_term(form, a, b, i, count, maximum);
      if (kept != NULL) vec_store(kept + i, count, term);
      sum += term;
    });
    if (n <= kBlock) return vec_lane_sum(sum);  // a short line is bound by latency
    total += vec_lane_sum(sum);
  }
  return (real)total;
}

// Returns the value that each element of a line is multiplied by, or that is subtracted from it.
CMX_INLINE real normaliser(cmx_softmax_form form, real sum) {
  if (cmx_softmax_is_diff(form)) return sum;
  const real divisor = CMX_SOFTMAX_DIVISOR(sum);
  return form == kCmxSoftmaxLog ? _Generic(sum, float : logf, default : log)(divisor) : 1 / divisor;
}

CMX_INLINE vec normalised(cmx_softmax_form form, vec x, vec maximum, vec norm) {
  return form == kCmxSoftmaxLog ? (x - maximum) - norm : vec_exp(x - maximum) * norm;
}

CMX_INLINE void line_finish(cmx_softmax_form form, span out, span a, span b, int64_t n,
                            real maximum, real sum) {
  const vec maxima = vec_splat(maximum), norm = vec_splat(normaliser(form, sum));
  FOR_EACH_VECTOR(0, n, {
    const vec x = span_load(a, i, count, maximum);
    vec y;
    if (form == kCmxSoftmaxDiff) {
      y = x * (span_load(b, i, count, 0) - norm);
    } else if (form == kCmxSoftmaxDiffLog) {
      y = span_load(b, i, count, 0) - vec_exp(x) * norm;
    } else {
      y = normalised(form, x, maxima, norm);
    }
    span_store(out, i, count, y);
  });
}

// ---- Lines side by side, with vectors across them ----

// The online softmax: adds `rows` more rows to the summaries of one vector of columns. Taking
// several rows at a time amortises the rescaling of the old sums.
CMX_INLINE void columns_absorb(span a, int64_t step, int64_t rows, int64_t i, int64_t count,
                               real *maxima, real *sums) {
  const vec old_max = vec_load(maxima + i, count, 0);
  vec maximum = old_max;
  for (int64_t row = 0; row < rows; row++) {
    maximum = vec_max(span_load(span_moved(a, row * step), i, count, 0), maximum);
  }
  maximum = vec_min(maximum, vec_splat(REAL_MAX));
  vec sum = vec_splat(0);
  for (int64_t row = 0; row < rows; row++) {
    sum += vec_exp(span_load(span_moved(a, row * step), i, count, 0) - maximum);
  }
  vec_store(sums + i, count, vec_load(sums + i, count, 0) * vec_exp(old_max - maximum) + sum);
  vec_store(maxima + i, count, maximum);
}

CMX_INLINE void columns_summarise(span a, int64_t step, int64_t length, int64_t width, real *maxima,
                                  real *sums) {
  enum { kRowsAtOnce = 8 };
  FOR_EACH_VECTOR(0, width, {
    vec_store(maxima + i, count, vec_splat(-REAL_MAX));
    vec_store(sums + i, count, vec_splat(0));
  });
  for (int64_t row = 0; row < length; row += kRowsAtOnce) {
    const span first = span_moved(a, row * step);
    const int64_t rows = cmx_min(kRowsAtOnce, length - row);
    FOR_EACH_VECTOR(0, width, columns_absorb(first, step, rows, i, count, maxima, sums););
  }
}

CMX_INLINE void columns_finish(cmx_softmax_form form, span out, int64_t out_step, span a,
                               int64_t a_step, int64_t length, int64_t width, const real *maxima,
                               const real *norms) {
  for (int64_t row = 0; row < length; row++) {
    const span from = span_moved(a, row * a_step), to = span_moved(out, row * out_step);
    FOR_EACH_VECTOR(0, width, {
      span_store(to, i, count,
                 normalised(form, span_load(from, i, count, 0), vec_load(maxima + i, count, 0),
                            vec_load(norms + i, count, 0)));
    });
  }
}

// ---- Short lines, transposed so that each lane holds one ----

enum { kShortLine = 2 * kLanes };

// `lines` lines that are `step` apart become one vector for each of their `length` elements.
CMX_INLINE void load_short_lines(vec x[kShortLine], span first, int64_t step, int64_t lines,
                                 int64_t length) {
  for (int64_t i = 0; i < length; i += kLanes) {
    span_load_tile(x + i, span_moved(first, i * first.step), step, lines,
                   cmx_min(kLanes, length - i));
    vec_transpose(x + i);
  }
}

CMX_INLINE void store_short_lines(span first, int64_t step, int64_t lines, int64_t length,
                                  vec x[kShortLine]) {
  for (int64_t i = 0; i < length; i += kLanes) {
    vec_transpose(x + i);
    for (int64_t line = 0; line < lines; line++)
      span_store(span_moved(first, line * step), i, cmx_min(kLanes, length - i), x[i + line]);
  }
}

// Replaces x with its softmax or log-softmax, and gives the lines' summaries.
CMX_INLINE void short_lines_forward(cmx_softmax_form form, vec *x, int64_t length, vec *maxima,
                                    vec *sums) {
  vec maximum = vec_splat(-REAL_MAX), sum = vec_splat(0);
  for (int64_t i = 0; i < length; i++) maximum = vec_max(x[i], maximum);
  maximum = vec_min(maximum, vec_splat(REAL_MAX));
  for (int64_t i = 0; i < length; i++) {
    const vec shifted = x[i] - maximum, term = vec_exp(shifted);
    sum += term;
    x[i] = form == kCmxSoftmaxLog ? shifted : term;
  }
  const vec divisor = CMX_SOFTMAX_DIVISOR(sum);
  const vec norm = form == kCmxSoftmaxLog ? vec_log(divisor) : 1 / divisor;
  for (int64_t i = 0; i < length; i++) x[i] = form == kCmxSoftmaxLog ? x[i] - norm : x[i] * norm;
  *maxima = maximum, *sums = sum;
}

// Replaces the softmax's output x with the gradient of its input, given that of its output.
CMX_INLINE void short_lines_backward(cmx_softmax_form form, vec *x, const vec *g, int64_t length) {
  vec sum = vec_splat(0);
  for (int64_t i = 0; i < length; i++) sum += form == kCmxSoftmaxDiff ? x[i] * g[i] : g[i];
  for (int64_t i = 0; i < length; i++)
    x[i] = form == kCmxSoftmaxDiff ? x[i] * (g[i] - sum) : g[i] - vec_exp(x[i]) * sum;
}
