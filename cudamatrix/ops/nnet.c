#include "cumatrix/nnet.h"

#include "cudamatrix/ops/index.h"
#include "cudamatrix/ops/map.h"
#include "cudamatrix/ops/norm.h"

CuStatus CuMatrix_Sigmoid(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Sigmoid, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_DiffSigmoid(CuMatrix dst, CuMatrix value, CuMatrix diff) {
  return CMX_APPLY(DiffSigmoid, 0, 0, MAT(dst), MAT(value), MAT(diff));
}

CuStatus CuMatrix_Tanh(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Tanh, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_DiffTanh(CuMatrix dst, CuMatrix value, CuMatrix diff) {
  return CMX_APPLY(DiffTanh, 0, 0, MAT(dst), MAT(value), MAT(diff));
}

CuStatus CuMatrix_SoftHinge(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(SoftHinge, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_Gelu(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Gelu, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_DiffGelu(CuMatrix dst, CuMatrix input, CuMatrix diff) {
  return CMX_APPLY(DiffGelu, 0, 0, MAT(dst), MAT(input), MAT(diff));
}

CuStatus CuMatrix_GeluTanh(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(GeluTanh, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_DiffGeluTanh(CuMatrix dst, CuMatrix input, CuMatrix diff) {
  return CMX_APPLY(DiffGeluTanh, 0, 0, MAT(dst), MAT(input), MAT(diff));
}

CuStatus CuMatrix_Silu(CuMatrix dst, CuMatrix src) {
  return CMX_APPLY(Silu, 0, 0, MAT(dst), MAT(src));
}

CuStatus CuMatrix_DiffSilu(CuMatrix dst, CuMatrix input, CuMatrix diff) {
  return CMX_APPLY(DiffSilu, 0, 0, MAT(dst), MAT(input), MAT(diff));
}

CuStatus CuMatrix_ParametricRelu(CuMatrix dst, CuMatrix src, CuVector alpha, CuVector beta) {
  return CMX_APPLY(ScaleBySign, 0, 0, MAT(dst), MAT(src), MAT(src), cmx_in_each_row(VEC(alpha)),
                   cmx_in_each_row(VEC(beta)));
}

CuStatus CuMatrix_DiffParametricRelu(CuMatrix dst, CuMatrix value, CuMatrix diff, CuVector alpha,
                                     CuVector beta) {
  return CMX_APPLY(ScaleBySign, 0, 0, MAT(dst), MAT(value), MAT(diff), cmx_in_each_row(VEC(alpha)),
                   cmx_in_each_row(VEC(beta)));
}

CuStatus CuMatrix_RegularizeL1(CuMatrix weights, CuMatrix gradient, double l1,
                               double learning_rate) {
  return CMX_APPLY(RegularizeL1, l1, learning_rate, MAT(weights), MAT(gradient), MAT(weights),
                   MAT(gradient));
}

// ---- Groups ----

static CuStatus pool_groups(const char *function, cmx_reduction formula, double alpha, CuMatrix dst,
                            CuMatrix src) {
  const int64_t group = cmx_group_size(src.cols, dst.cols);
  cmx_pool_task task = {.out = MAT(dst),
                        .in = MAT(src),
                        .formula = formula,
                        .alpha = alpha,
                        .index = {kCmxGroups, .shift = group, .limit = src.cols}};
  return CMX_SUBMIT_INDEXED(function, &task, dst.rows == src.rows && group > 0,
                            "src must be as tall as dst, and a whole number of times as wide");
}

CuStatus CuMatrix_GroupPnorm(CuMatrix dst, CuMatrix src, double p) {
  CMX_TRY(cmx_report(__func__, cmx_check_norm_power(p)));
  return pool_groups(__func__, cmx_norm_formula(p), cmx_norm_alpha(p), dst, src);
}

CuStatus CuMatrix_DiffGroupPnorm(CuMatrix dst, CuMatrix input, CuMatrix output, CuMatrix diff,
                                 double p) {
  const cmx_map formula = p == 1          ? kCmxMapDiffGroupNorm1
                          : p == 2        ? kCmxMapDiffGroupNorm2
                          : p == INFINITY ? kCmxMapDiffGroupPeak
                                          : kCmxMapDiffGroupNormP;
  const cmx_view operands[] = {MAT(dst), MAT(input), cmx_in_groups(MAT(output)),
                               cmx_in_groups(MAT(diff))};
  const cmx_map_task task = cmx_map_of(formula, p - 1, 0, operands);
  CMX_TRY(cmx_report(__func__, cmx_check_norm_power(p)));
  return CMX_OPERATION(
      __func__, &task,
      cmx_execute_if(&task, output.cols == diff.cols, "output and diff have different sizes"));
}

CuStatus CuMatrix_GroupMax(CuMatrix dst, CuMatrix src) {
  return pool_groups(__func__, kCmxReduceMax, 0, dst, src);
}

CuStatus CuMatrix_GroupMaxDeriv(CuMatrix dst, CuMatrix input, CuMatrix output) {
  return CMX_APPLY(DiffGroupMax, 0, 0, MAT(dst), MAT(input), cmx_in_groups(MAT(output)));
}

// ---- Normalising rows ----

// An input with no columns has no root mean square.
static bool is_output_for(CuMatrix output, CuMatrix input, bool add_log_stddev) {
  return output.rows == input.rows && output.cols - add_log_stddev == input.cols &&
         (input.cols > 0 || !add_log_stddev);
}

CuStatus CuMatrix_NormalizePerRow(CuMatrix dst, CuMatrix src, double target_rms,
                                  bool add_log_stddev) {
  const cmx_normalize_task task = {
      .out = MAT(dst), .x = MAT(src), .form = kCmxNormalizeForward, .target_rms = target_rms};
  return CMX_OPERATION(
      __func__, &task,
      cmx_execute_if(&task, is_output_for(dst, src, add_log_stddev),
                     "dst must have the shape of src, plus any log column, which needs others"));
}

CuStatus CuMatrix_DiffNormalizePerRow(CuMatrix dst, CuMatrix input, CuMatrix diff,
                                      double target_rms, bool add_log_stddev) {
  const cmx_normalize_task task = {
      .out = MAT(dst),
      .x = MAT(input),
      .g = MAT(diff),
      .form = dst.data == diff.data ? kCmxNormalizeBackward : kCmxNormalizeAddBackward,
      .target_rms = target_rms};
  const bool fits = is_output_for(dst, input, false) && is_output_for(diff, input, add_log_stddev);
  return CMX_OPERATION(
      __func__, &task,
      cmx_execute_if(&task, fits,
                     "dst and diff must have the shape of input, plus any log column in diff"));
}

// ---- Cross-entropy ----

CuStatus CuMatrix_DiffXent(CuMatrix m, CuVector labels, CuVector log_posteriors) {
  cmx_elements_task task = {.out = VEC(log_posteriors),
                            .matrix = MAT(m),
                            .indexes = VEC(labels),
                            .form = kCmxCrossEntropy,
                            .addend = -1,
                            .index = cmx_singles(m.cols, kCmxNoNegatives)};
  return CMX_SUBMIT_INDEXED(__func__, &task, labels.dim == m.rows && log_posteriors.dim == m.rows,
                            "labels and log_posteriors must have an element for each row");
}

// The scatter comes after all else that could run out of memory.
static CuStatus sum_and_scatter(const cmx_move_task *scatter, const cmx_view *terms,
                                const cmx_view *sums, double *const totals[2]) {
  double seen[2] = {0};
  for (int k = 0; k < 2; k++) {
    CMX_TRY(cmx_dispatch(
        &(cmx_reduce_task){.total = cmx_view_block(sums, (cmx_block){0, 1, k, 1}),
                           .a = cmx_view_block(terms, (cmx_block){k, 1, 0, terms->cols}),
                           .formula = kCmxReduceSum}));
  }
  CMX_TRY(cmx_dispatch(scatter));
  CMX_TRY(cmx_dispatch(
      &(cmx_copy_task){.to = cmx_view_tight(seen, 1, 2, kCuDouble, kCuHost), .from = *sums}));
  *totals[0] = seen[0];
  *totals[1] = seen[1];
  return kCuOk;
}

// The rows of `terms` get each pair's part in the objective, the total weight and the gradient.
static CuStatus add_terms(cmx_move_task *scatter, const cmx_view *posteriors, const cmx_view *terms,
                          double *const totals[2]) {
  CMX_TRY(cmx_require_eager(kCmxResultToHost));
  const int64_t count = terms->cols;
  const cmx_elements_task look_up = {.out = *terms,
                                     .weights = cmx_view_transposed(scatter->from),
                                     .matrix = *posteriors,
                                     .indexes = scatter->indexes,
                                     .form = kCmxWeightedCrossEntropy,
                                     .index = scatter->index};
  const CuStatus status = cmx_dispatch(&look_up);
  if (status != kCuErrorRange) CMX_TRY(status);  // the scatter meets the same pairs
  scatter->from = cmx_column(cmx_view_block(terms, (cmx_block){2, 1, 0, count}));
  cmx_view sums;
  CMX_TRY(cmx_create_scratch(&sums, 1, 2, kCuDouble, terms->device));
  return cmx_release_scratch(&sums, sum_and_scatter(scatter, terms, &sums, totals));
}

static CuStatus cross_entropy(const char *function, const cmx_view operands[4], double *objective,
                              double *total_weight) {
  const cmx_view *deriv = &operands[0], *pairs = &operands[1], *weights = &operands[2],
                 *posteriors = &operands[3];
  cmx_move_task scatter = {.to = *deriv,
                           .from = cmx_column(*weights),
                           .indexes = *pairs,
                           .form = kCmxScatter,
                           .update = kCmxAdd,
                           .alpha = 1,
                           .index = cmx_cells_of(deriv)};
  scatter.index.function = function;
  CMX_TRY(cmx_require_pointer(objective, "objective"));
  CMX_TRY(cmx_require_pointer(total_weight, "total_weight"));
  CMX_TRY(cmx_check(&scatter));
  CMX_TRY(cmx_check_arithmetic(posteriors, deriv));
  CMX_TRY(cmx_check_elementwise(deriv, posteriors));
  if (weights->cols != pairs->rows)
    return cmx_fail(kCuErrorShape, "there must be a weight for each pair");
  *objective = *total_weight = 0;
  if (pairs->rows == 0) return kCuOk;
  cmx_view terms = cmx_view_tight(NULL, 3, pairs->rows, deriv->dtype, deriv->device);
  CMX_TRY(cmx_create(&terms, kCuSetZero));
  return cmx_release_scratch(
      &terms, add_terms(&scatter, posteriors, &terms, (double *[]){objective, total_weight}));
}

static CuStatus nan_unless_ok(CuStatus status, double *first, double *second) {
  if (status != kCuOk && first != NULL) *first = NAN;
  if (status != kCuOk && second != NULL) *second = NAN;
  return status;
}

CuStatus CuMatrix_CompObjfAndDeriv(CuMatrix deriv, CuMatrix pairs, CuVector weights,
                                   CuMatrix posteriors, double *objective, double *total_weight) {
  const cmx_view list[] = {MAT(deriv), MAT(pairs), VEC(weights), MAT(posteriors)};
  return CMX_OPERATION_ON(__func__, list,
                          nan_unless_ok(cross_entropy(__func__, list, objective, total_weight),
                                        objective, total_weight));
}
