// Random fills, and sampling from a categorical distribution.
#include "cumatrix/random.h"

#include "cudamatrix/run/submit.h"

static CuStatus draw(const char *function, cmx_view out, cmx_random_form form) {
  return cmx_submit(function, &(cmx_random_task){.out = out, .form = form});
}

CuStatus CuVector_SetRandn(CuVector v) { return draw(__func__, VEC(v), kCmxNormal); }
CuStatus CuMatrix_SetRandn(CuMatrix m) { return draw(__func__, MAT(m), kCmxNormal); }

CuStatus CuVector_SetRandUniform(CuVector v) { return draw(__func__, VEC(v), kCmxUniform); }

CuStatus CuMatrix_SetRandUniform(CuMatrix m) { return draw(__func__, MAT(m), kCmxUniform); }

CuStatus CuRand_AddGaussNoise(CuMatrix m, double scale) {
  return cmx_submit(
      __func__,
      &(cmx_random_task){.out = MAT(m), .in = MAT(m), .form = kCmxAddNoise, .scale = scale});
}

CuStatus CuRand_BinarizeProbs(CuMatrix states, CuMatrix probs) {
  return cmx_submit(__func__,
                    &(cmx_random_task){.out = MAT(states), .in = MAT(probs), .form = kCmxBinarize});
}

// Samples an index from weights on the host, using the uniform value *share in (0, 1]. It then sets
// *share to its position within that index's weight. If *share is 0, a value is drawn first.
static CuStatus pick_weight(const cmx_view *weights, double *share, int64_t *index) {
  double total = 0;
  for (int64_t i = 0; i < weights->cols; i++) total += cmx_view_get(weights, 0, i);
  if (!(total > 0 && total < INFINITY))
    return cmx_fail(kCuErrorArgument, "v must have no negative element, and a finite sum above 0");
  if (*share == 0)
    CMX_TRY(
        cmx_execute(&(cmx_random_task){.out = cmx_scalar("share", share), .form = kCmxUniform}));
  int64_t last = weights->cols - 1, i = 0;
  while (cmx_view_get(weights, 0, last) == 0) last--;  // rounding must not end the search on a zero
  double left = *share * total, weight = cmx_view_get(weights, 0, 0);
  while (i < last && (left > weight || weight == 0)) {
    left -= weight;
    weight = cmx_view_get(weights, 0, ++i);
  }
  *index = i;
  *share = fmin(1, left / weight);
  return kCuOk;
}

static CuStatus pick_from(const cmx_view *weights, double *share, int64_t *index) {
  cmx_view seen;
  const CuStatus status = cmx_stage(&seen, weights, weights->dtype, kCuHost);
  return cmx_release_scratch(&seen, status == kCuOk ? pick_weight(&seen, share, index) : status);
}

// The device sums pieces of v, so that only those sums and then one piece are copied to the host.
static CuStatus draw_category(const cmx_view *v, int64_t *index) {
  CMX_TRY(cmx_require_pointer(index, "index"));
  *index = -1;
  CMX_TRY(cmx_check_pair(v, v, kCmxArithmeticTypes));
  CMX_TRY(cmx_require_eager(kCmxResultToHost));
  const int64_t piece = cmx_round_up((int64_t)sqrt((double)v->cols) + 1, 256);
  cmx_pool_task sums = {.in = *v,
                        .formula = kCmxReduceWeight,
                        .index = {kCmxGroups, .shift = piece, .limit = v->cols}};
  CMX_TRY(cmx_create_scratch(&sums.out, 1, cmx_ceil_div(v->cols, piece), v->dtype, v->device));
  double share = 0;
  int64_t chosen = 0, within = 0;
  CuStatus status = cmx_execute(&sums);
  if (status == kCuOk) status = pick_from(&sums.out, &share, &chosen);
  CMX_TRY(cmx_release_scratch(&sums.out, status));
  const int64_t first = chosen * piece;
  const cmx_view part =
      cmx_view_block(v, (cmx_block){0, 1, first, cmx_min(piece, v->cols - first)});
  CMX_TRY(pick_from(&part, &share, &within));
  *index = first + within;
  return kCuOk;
}

CuStatus CuVector_RandCategorical(CuVector v, int64_t *index) {
  const cmx_view operand[] = {VEC(v)};
  return CMX_OPERATION_ON(__func__, operand, draw_category(operand, index));
}
