// From frames to an i-vector: the Gaussians' posteriors, the statistics, and the solve.
#include "speech/ivector/estimator.h"

#include <math.h>

enum { kRightSide, kResidual, kDirection, kImage, kSolverVectors };

CuStatus cmx_ivector_estimator_init(ivector_estimator *s, const CuIvectorExtractor *e) {
  const int64_t n = e->info.ivector_dim, frames = e->info.period, count = e->ubm.weights.rows,
                best = speech_min(e->settings.num_gselect, count),
                selected = speech_min(frames * best, count);
  s->extractor = e;
  SPEECH_TRY(ivector_init_vector(&s->linear, n, kCuDouble));
  SPEECH_TRY(ivector_init_vector(&s->quadratic, e->quadratic.cols, kCuDouble));
  SPEECH_TRY(ivector_init_vector(&s->ivector, n, kCuDouble));
  SPEECH_TRY(ivector_init_matrix(&s->log_likelihoods, frames, count, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->best, frames, best, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->best_ids, frames, best, kCuInt32));
  SPEECH_TRY(ivector_init_vector(&s->gaussians, selected, kCuInt32));
  SPEECH_TRY(ivector_init_vector(&s->occupancies, selected, kCuDouble));
  SPEECH_TRY(ivector_init_matrix(&s->posteriors, selected, frames, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->sums, selected, e->lda.weights.rows, kCuFloat));
  SPEECH_TRY(ivector_init_vector(&s->new_linear, n, kCuFloat));
  SPEECH_TRY(ivector_init_vector(&s->new_quadratic, e->quadratic.cols, kCuFloat));
  // Rows that start on a cache line make the solver's products faster.
  const int64_t padded = (n + 7) / 8 * 8;
  SPEECH_TRY(ivector_init_matrix(&s->solver_memory, n + kSolverVectors, padded, kCuDouble));
  s->system.full = CuMatrix_Range(s->solver_memory, 0, n, 0, n);
  s->solver_vectors = CuMatrix_Range(s->solver_memory, n, kSolverVectors, 0, n);
  return kCuOk;
}

void cmx_ivector_estimator_free(ivector_estimator *s) {
  CuVector *vectors[] = {&s->linear,      &s->quadratic,  &s->ivector,      &s->gaussians,
                         &s->occupancies, &s->new_linear, &s->new_quadratic};
  CuMatrix *matrices[] = {&s->log_likelihoods, &s->best, &s->best_ids,
                          &s->posteriors,      &s->sums, &s->solver_memory};
  for (int i = 0; i < SPEECH_COUNT(vectors); i++) CuVector_Free(vectors[i]);
  for (int i = 0; i < SPEECH_COUNT(matrices); i++) CuMatrix_Free(matrices[i]);
}

// ---- Posteriors ----

// Turns descending log-likelihoods into posteriors, pruned in two stages as Kaldi prunes them:
// against the best, and then against the total. Returns how many are left.
static int64_t prune(float *x, int64_t count, float min_post) {
  const float best = x[0];
  float total = 0;
  int64_t kept = 0;
  for (; kept < count && (kept == 0 || expf(x[kept] - best) > min_post); kept++)
    total += x[kept] = expf(x[kept] - best);
  const float cutoff = min_post * total;
  while (kept > 1 && x[kept - 1] < cutoff) total -= x[--kept];
  for (int64_t i = 0; i < kept; i++) x[i] /= total;
  return kept;
}

// Lists the Gaussians that the frames select, with their posteriors and occupancies.
static CuStatus select_gaussians(ivector_estimator *s, CuMatrix ubm_input, int64_t *selected) {
  const ivector_settings *settings = &s->extractor->settings;
  const int64_t frames = ubm_input.rows;
  const CuMatrix log_likelihoods = CuMatrix_RowRange(s->log_likelihoods, 0, frames);
  SPEECH_TRY(ivector_apply(log_likelihoods, ubm_input, &s->extractor->ubm));
  SPEECH_TRY(CuMatrix_TopKPerRow(CuMatrix_RowRange(s->best, 0, frames),
                                 CuMatrix_RowRange(s->best_ids, 0, frames), log_likelihoods));
  SPEECH_TRY(CuMatrix_SetZero(s->posteriors));
  SPEECH_TRY(CuVector_SetZero(s->occupancies));
  SPEECH_TRY(CuDefer_Flush());
  int32_t *gaussians = s->gaussians.data;
  for (int64_t t = 0; t < frames; t++) {
    float *best = (float *)s->best.data + t * s->best.stride;
    const int32_t *ids = (const int32_t *)s->best_ids.data + t * s->best_ids.stride;
    if (!isfinite(best[0]))
      return CuError_Report(kCuErrorNotFinite, kIvectorAccept,
                            "a frame's log-likelihood under the UBM is not finite");
    const int64_t kept = prune(best, s->best.cols, (float)settings->min_post);
    for (int64_t k = 0; k < kept; k++) {
      int64_t row = 0;
      while (row < *selected && gaussians[row] != ids[k]) row++;
      if (row == *selected) gaussians[(*selected)++] = ids[k];
      ((float *)s->posteriors.data)[row * s->posteriors.stride + t] = best[k];
      ((double *)s->occupancies.data)[row] += best[k];
    }
  }
  return kCuOk;
}

// ---- Statistics ----

// One period's terms are summed in float, and the periods in double.
static CuStatus accumulate(ivector_estimator *s, CuMatrix frames, int64_t selected) {
  const CuIvectorExtractor *e = s->extractor;
  const double scale = e->settings.posterior_scale;
  SPEECH_TRY(ivector_multiply(CuMatrix_RowRange(s->sums, 0, selected),
                              CuMatrix_Range(s->posteriors, 0, selected, 0, frames.rows),
                              kCuNoTrans, frames));
  for (int64_t i = 0; i < selected; i++) {
    const int64_t g = ((const int32_t *)s->gaussians.data)[i];
    const double occupancy = ((const double *)s->occupancies.data)[i], beta = i > 0;
    SPEECH_TRY(CuVector_AddMatVec(s->new_linear, 1,
                                  CuMatrix_RowRange(e->linear, g * frames.cols, frames.cols),
                                  kCuTrans, CuMatrix_Row(s->sums, i), beta));
    SPEECH_TRY(CuVector_AddVec(s->new_quadratic, occupancy, CuMatrix_Row(e->quadratic, g), beta));
  }
  s->count += scale * (double)frames.rows;
  SPEECH_TRY(CuVector_AddVec(s->linear, scale, s->new_linear, 1));
  return CuVector_AddVec(s->quadratic, scale, s->new_quadratic, 1);
}

CuStatus cmx_ivector_begin_utterance(ivector_estimator *s) {
  const CuIvectorExtractor *e = s->extractor;
  const double limit = e->settings.max_remembered_frames * e->settings.posterior_scale;
  if (s->count > limit) {
    SPEECH_TRY(CuVector_Scale(s->linear, limit / s->count));
    SPEECH_TRY(CuVector_Scale(s->quadratic, limit / s->count));
    s->count = limit;
  }
  SPEECH_TRY(CuVector_SetZero(s->ivector));
  return CuVector_SetElement(s->ivector, 0, e->prior_offset);
}

// ---- The solve ----

// Squared norms of the right side, and of the residual before and after some iterations.
typedef struct {
  double right_side, before, after;
} squared_norms;

// y = system * x. The usual system is nearly twice the size of an L1 cache, so each step begins
// with the half of it that the last step ended with.
static CuStatus apply_system(const ivector_estimator *s, CuVector y, CuVector x, int64_t step) {
  const int64_t bounds[] = {0, y.dim / 8 * 4, y.dim};
  for (int64_t i = step; i < step + 2; i++) {
    const int64_t first = bounds[i % 2], rows = bounds[i % 2 + 1] - first;
    SPEECH_TRY(CuVector_AddMatVec(CuVector_Range(y, first, rows), 1,
                                  CuMatrix_RowRange(s->system.full, first, rows), kCuNoTrans, x,
                                  0));
  }
  return kCuOk;
}

// Improves s->ivector by the conjugate gradient method.
static CuStatus iterate(ivector_estimator *s, int64_t iterations, squared_norms *norms) {
  const CuVector b = CuMatrix_Row(s->solver_vectors, kRightSide),
                 r = CuMatrix_Row(s->solver_vectors, kResidual),
                 p = CuMatrix_Row(s->solver_vectors, kDirection),
                 image = CuMatrix_Row(s->solver_vectors, kImage);
  SPEECH_TRY(CuVector_CopyFromVec(r, b));
  SPEECH_TRY(CuVector_AddMatVec(r, -1, s->system.full, kCuNoTrans, s->ivector, 1));
  SPEECH_TRY(CuVector_VecVec(b, b, &norms->right_side));
  SPEECH_TRY(CuVector_VecVec(r, r, &norms->before));
  norms->after = norms->before;
  const double rounding_error = 1e-28 * norms->right_side;
  double beta = 0;
  for (int64_t i = 0; i < iterations && norms->after > rounding_error; i++) {
    const double previous = norms->after;
    double curvature = 0;
    SPEECH_TRY(CuVector_AddVec(p, 1, r, beta));
    SPEECH_TRY(apply_system(s, image, p, i + 1));
    SPEECH_TRY(CuVector_VecVec(p, image, &curvature));
    if (curvature <= 0)
      return CuError_Report(kCuErrorNotPosDef, kIvectorAccept,
                            "the extractor's <SigmaInv> is not positive definite");
    SPEECH_TRY(CuVector_AddVec(s->ivector, previous / curvature, p, 1));
    SPEECH_TRY(CuVector_AddVec(r, -previous / curvature, image, 1));
    SPEECH_TRY(CuVector_VecVec(r, r, &norms->after));
    beta = norms->after / previous;
  }
  if (isfinite(norms->after)) return kCuOk;
  return CuError_Report(kCuErrorNotFinite, kIvectorAccept, "the i-vector's statistics overflow");
}

// Networks are trained on Kaldi's i-vectors, which are not exact solutions. So this takes the same
// number of iterations from the last i-vector, and converges only if they increase the residual.
static CuStatus solve(ivector_estimator *s) {
  enum { kKaldisIterations = 15, kMaxIterationsPerDim = 10 };
  const CuIvectorExtractor *e = s->extractor;
  // Strengthening the prior has the effect of scaling the statistics down to max_count.
  const double max_count = e->settings.max_count,
               prior = max_count > 0 ? fmax(1, s->count / max_count) : 1;
  const CuVector b = CuMatrix_Row(s->solver_vectors, kRightSide);
  SPEECH_TRY(CuSpMatrix_CopyFromVec(s->system, s->quadratic));
  SPEECH_TRY(CuSpMatrix_AddToDiag(s->system, prior));
  SPEECH_TRY(CuVector_CopyFromVec(b, s->linear));
  SPEECH_TRY(CuVector_Add(CuVector_Range(b, 0, 1), prior * e->prior_offset));
  squared_norms norms;
  SPEECH_TRY(iterate(s, kKaldisIterations, &norms));
  if (norms.after <= norms.before + 1e-10 * norms.right_side) return kCuOk;
  return iterate(s, kMaxIterationsPerDim * b.dim, &norms);
}

CuStatus cmx_ivector_estimate(ivector_estimator *s, CuVector ivector, CuMatrix frames,
                              CuMatrix ubm_input) {
  int64_t selected = 0;
  SPEECH_TRY(select_gaussians(s, ubm_input, &selected));
  SPEECH_TRY(accumulate(s, frames, selected));
  SPEECH_TRY(solve(s));
  // Kaldi rounds to float before it subtracts, which shows in an i-vector near zero.
  double first = 0;
  SPEECH_TRY(CuVector_GetElement(s->ivector, 0, &first));
  SPEECH_TRY(CuVector_CopyFromVec(ivector, s->ivector));
  return CuVector_SetElement(ivector, 0, (float)first - s->extractor->prior_offset);
}
