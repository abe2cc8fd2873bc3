// The cross-entropy losses of cumatrix/nnet.h, and their gradients.
#include "cudamatrix/ops/index.h"
#include "cumatrix/nnet.h"

CuStatus CuMatrix_DiffXent(CuMatrix m, CuVector labels, CuVector log_posteriors) {
  cmx_elements_task task = {.out = VEC(log_posteriors),
                            .matrix = MAT(m),
                            .indexes = VEC(labels),
                            .form = kCmxCrossEntropy,
                            .addend = -1,
                            .index = cmx_single_indexes(m.cols, kCmxNoNegatives)};
  return CMX_SUBMIT_INDEXED(__func__, &task, labels.dim == m.rows && log_posteriors.dim == m.rows,
                            "labels and log_posteriors must have an element for each row");
}

// The scatter modifies the user's matrix, so it comes after everything else that could run out of
// memory.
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

// The three rows of `terms` get each pair's contribution to the objective, the total weight and the
// gradient.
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
  if (status != kCuErrorRange) CMX_TRY(status);  // the scatter reports the same bad pairs
  scatter->from = cmx_column(cmx_view_block(terms, (cmx_block){2, 1, 0, count}));
  cmx_view sums;
  CMX_TRY(cmx_create_scratch(&sums, 1, 2, kCuDouble, terms->device));
  return cmx_release_scratch(&sums, sum_and_scatter(scatter, terms, &sums, totals));
}

static CuStatus cross_entropy(const char *function, const cmx_view operands[4], double *objective,
                              double *total_weight) {
  const cmx_view *deriv = &operands[0], *pairs = &operands[1], *weights = &operands[2],
                 *posteriors = &operands[3];
  cmx_move_task scatter = cmx_scatter_of(*deriv, kCmxAdd, 1, *weights, *pairs);
  scatter.index.function = function;
  CMX_TRY(cmx_require_pointer(objective, "objective"));
  CMX_TRY(cmx_require_pointer(total_weight, "total_weight"));
  CMX_TRY(cmx_check(&scatter));
  CMX_TRY(cmx_check_pair(posteriors, deriv, kCmxArithmeticTypes));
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
