// Each kind of small task as a device function. The arithmetic is that of the ordinary kernels;
// only the division of the work differs. S is the LineShare.
#pragma once

#include "base/task/index.h"
#include "base/task/normalize.h"
#include "cudamatrix/cuda/kernels/layer-norm.cuh"
#include "cudamatrix/cuda/kernels/softmax.cuh"
#include "cudamatrix/cuda/small/lines.cuh"

namespace cmx {

// ---- Fills, copies and maps ----

// A list holds only the first `count` of the steps.
template <class S>
__device__ void run_small(const S &share, const Steps<typename S::Number> &steps) {
  typename S::Values values[1] = {};
  steps.run(share, values);
}

// ---- Reductions and products, which accumulate in double ----

template <cmx_reduction kFormula, class S, class Values = typename S::Values>
__device__ double fold_terms(const S &share, const Values &a, const Values &b, double alpha) {
  constexpr cmx_fold kFold = cmx_fold_of(kFormula);
  double total = cmx_fold_start(kFold);
  share.for_each_value([&](int i) {
    total = cmx_fold_terms(kFold, total, term_of<kFormula, double>(a.at[i], b.at[i], alpha));
  });
  return total;
}

template <class S, class Values = typename S::Values>
__device__ double reduce_all(const S &share, cmx_reduction formula, const Values &a,
                             const Values &b, double alpha, int number) {
  double total[] = {0};
  bool adds = true;
  switch (formula) {
#define FOLD(name, inputs, fold, ...)                              \
  case kCmxReduce##name:                                           \
    if constexpr (cmx_reduction_may_be_small(kCmxReduce##name))    \
      total[0] = fold_terms<kCmxReduce##name>(share, a, b, alpha), \
      adds = kCmxFold##fold == kCmxFoldAdd;                        \
    break;
    CMX_REDUCTIONS(FOLD)
#undef FOLD
  }
  const auto among_all = [&](auto op) {
    among_threads(total, share.threads, share.threads, number, op);
  };
  adds ? among_all([](double x, double y) { return x + y; })
       : among_all([](double x, double y) { return cmx_fold_totals(kCmxFoldMax, x, y); });
  return total[0];
}

// The squares of doubles can leave the range, and are then scaled and summed again.
template <class S, class T = typename S::Number>
__device__ void run_small(const S &share, const cmx_reduce_task &task) {
  const typename S::Values a = share.load(task.a, T(0)), b = share.load(task.b, T(task.beta));
  const bool may_scale = std::is_same_v<T, double> && task.formula == kCmxReduceNorm2;
  double total, scale = 1;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    total = reduce_all(share, task.formula, a, b, pass == 0 ? task.alpha : scale, pass);
    if (!may_scale || pass == 1 || (scale = cmx_scale_for_squares(total, kCuDouble)) == 1) break;
  }
  if (threadIdx.y != 0) return;
  const double result = cmx_reduction_result(task.formula, total, task.alpha, task.beta);
  cmx_store_real(task.total.data, task.total.dtype, scale == 1 ? result : result / scale);
}

// Here b has been transposed, so that its rows are the lines.
template <class S, class T = typename S::Number>
__device__ void run_small(const S &share, const cmx_diag_product_task &task) {
  const typename S::Values a = share.load(task.a, T(0)), b = share.load(task.b, T(1));
  T *out = in_global<T>(task.out.data) + share.line * int(task.out.col_step);
  const T old = share.leads_a_line() && task.beta != 0 ? *out : 0;
  double sum[] = {fold_terms<kCmxReduceDot>(share, a, b, 1)};
  share.sum_along_line(0, sum);
  if (share.leads_a_line()) *out = T(task.alpha * sum[0] + task.beta * old);
}

// ---- Softmax ----

template <class S, class T = typename S::Number>
__device__ void run_softmax_gradient(const S &share, const cmx_softmax_task &task) {
  const bool is_log = cmx_softmax_is_log(task.form);
  const typename S::Values value = share.load(task.in, T(0));
  typename S::Values diff = share.load(task.gradient, T(0));
  T sum[] = {gradient_sum(is_log, value.at, diff.at)};
  share.sum_along_line(0, sum);
  share.for_each_value(
      [&](int i) { diff.at[i] = gradient(is_log, value.at[i], diff.at[i], sum[0]); });
  share.store(task.out, diff);
}

// Finding the maximum first costs a second reduction, but online softmax would put three more
// exponentials on the critical path.
template <class S, class T = typename S::Number>
__device__ void run_small(const S &share, const cmx_softmax_task &task) {
  if (cmx_softmax_is_diff(task.form)) return run_softmax_gradient(share, task);
  const bool is_log = cmx_softmax_is_log(task.form);
  typename S::Values x = share.load(task.in, T(-INFINITY));
  T peak[] = {-kLargest<T>}, sum[] = {0};
  for (const T value : x.at) peak[0] = fmax(peak[0], value);
  share.reduce_along_line(0, peak, [](T a, T b) { return fmax(a, b); });
  peak[0] = fmin(peak[0], kLargest<T>);
  share.for_each_value([&](int i) {
    const T shifted = x.at[i] - peak[0], term = quick_exp(shifted);
    sum[0] += term, x.at[i] = is_log ? shifted : term;
  });
  share.sum_along_line(1, sum);
  if (cmx_view_is_present(&task.out)) {
    const T norm = normaliser(is_log, sum[0]);
    for (T &value : x.at) value = is_log ? value - norm : value * norm;
    share.store(task.out, x);
  }
  if (cmx_view_is_present(&task.log_sums) && share.leads_a_line())
    cmx_view_set(&task.log_sums, 0, share.line, double(peak[0]) + double(log(sum[0])));
}

// ---- Norms ----

// The fallbacks are not inlined, so that there is one copy of each.
__device__ __noinline__ inline void recompute_line(const cmx_normalize_task &task, int line) {
  cmx_normalize_in_double(&task, line);
}
__device__ __noinline__ inline void recompute_line(const cmx_layer_norm_task &task, int line) {
  cmx_layer_norm_in_double(&task, line);
}

template <class S, class T = typename S::Number>
__device__ void run_small(const S &share, const cmx_normalize_task &task) {
  typename S::Values x = share.load(task.x, T(0));
  const typename S::Values g = share.load(task.g, T(0)), old = task.form == kCmxNormalizeAddBackward
                                                                   ? share.load(task.out, T(0))
                                                                   : typename S::Values{};
  double sums[] = {
      fold_terms<kCmxReduceDot>(share, x, x, 1),
      task.form == kCmxNormalizeForward ? 0 : fold_terms<kCmxReduceDot>(share, x, g, 1)};
  share.sum_along_line(0, sums);
  if (share.count == 0) return;
  const cmx_row_coefficients factors =
      cmx_normalize_row(&task, share.line, sums[0], sums[1], share.lane == 0);
  if (cmx_normalize_needs_double(task.x.dtype, sums[0], sums[1], factors) ||
      cmx_is_extreme(factors.of_g, task.x.dtype)) {
    if (share.lane == 0) recompute_line(task, share.line);
    return;
  }
  share.for_each_value(
      [&](int i) { x.at[i] = T(factors.of_x) * x.at[i] + T(factors.of_g) * g.at[i] + old.at[i]; });
  share.store(task.out, x);
}

template <bool kBackward, class S, class T = typename S::Number>
__device__ void run_layer_norm(const S &share, const cmx_layer_norm_task &task) {
  typename S::Values x = share.load(task.x, T(0));
  typename S::Values other = share.load(kBackward ? task.g : task.offset, T(0));
  const typename S::Values scale = share.load(task.scale, T(1));
  const LayerNormSettings<T> settings(task);
  LayerNormRow<T, kBackward> row;
  for (int i = 0; i < S::kValues; i++) {
    if (kBackward) other.at[i] *= scale.at[i];
    row.add_to_mean(x.at[i], other.at[i]);
  }
  if (task.centres) share.sum_along_line(0, row.plain.at);
  row.find_mean(settings);
  share.for_each_value([&](int i) { row.add_to_variance(x.at[i] - row.mean, other.at[i]); });
  share.sum_along_line(1, row.shifted.at);
  if (!row.find_variance(settings)) {
    if (share.leads_a_line()) recompute_line(task, share.line);
    return;
  }
  for (int i = 0; i < S::kValues; i++) {
    x.at[i] = kBackward ? row.gradient(x.at[i], other.at[i])
                        : row.normalised(x.at[i]) * scale.at[i] + other.at[i];
  }
  share.store(task.out, x);
}

template <class S>
__device__ void run_small(const S &share, const cmx_layer_norm_task &task) {
  cmx_view_is_present(&task.g) ? run_layer_norm<true>(share, task)
                               : run_layer_norm<false>(share, task);
}

// ---- Gathers ----

struct SmallGather {
  cmx_move_task move;
  cmx_index_alarm alarm;
};

template <class S, class T = typename S::Number>
__device__ void run_small(const S &share, const SmallGather &task) {
  const cmx_move_task &t = task.move;
  const bool picks_rows = t.form == kCmxGatherRows;
  const int32_t *indexes = in_global<int32_t>(t.indexes.data);
  int32_t picked[S::kValues];
#pragma unroll
  for (int i = 0; i < S::kValues; i++) {
    const int entry = picks_rows ? share.line : share.column(i);
    picked[i] = i < share.count ? indexes[entry * int(t.indexes.col_step)] : 0;
  }
  typename S::Values result = share.load(t.to, T(0));
  const typename S::Values x = share.gather(
      t.from.data, t.from.dtype, T(0),
      [&](int i) {
        return (picks_rows ? picked[i] : share.line) * int(t.from.row_step) +
               (picks_rows ? share.column(i) : picked[i]) * int(t.from.col_step);
      },
      [&](int i) { return cmx_classify_index(&t.index, picked[i]) == kCmxIndexValid; });
  bool skipped = false;
  share.for_each_value([&](int i) {
    const cmx_index_status validity = cmx_classify_index(&t.index, picked[i]);
    skipped |= validity == kCmxOutOfRange;
    if (cmx_skips_target(validity, t.update)) return;
    result.at[i] = t.update == kCmxSet   ? x.at[i]
                   : t.update == kCmxAdd ? result.at[i] + T(t.alpha) * x.at[i]
                                         : result.at[i] * x.at[i];
  });
  share.store(t.to, result);
  raise_alarm(task.alarm, skipped);
}

}  // namespace cmx
