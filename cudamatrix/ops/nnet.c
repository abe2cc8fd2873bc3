// Activation functions, group pooling and row normalisation, and their gradients.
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
  return cmx_submit_if(__func__, &task, output.cols == diff.cols,
                       "output and diff have different sizes");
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
  return cmx_submit_if(
      __func__, &task, is_output_for(dst, src, add_log_stddev),
      "dst must have the shape of src, plus any log column, which needs src to have columns");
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
  return cmx_submit_if(__func__, &task, fits,
                       "dst and diff must have the shape of input, plus any log column in diff");
}
