// Loads an i-vector extractor's model files, and precomputes what its streams need.
#include "speech/ivector/extractor.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// The precomputed terms grow with the square of this.
enum { kMaxIvectorDim = 2048 };

// What loading holds for a while. The matrices are double.
enum {
  kLda,
  kMeansInvVars,
  kInvVars,
  kUbm,
  kProjection,
  kProjections,
  kProduct,
  kSquare,
  kTemporaries
};

typedef struct {
  CuIvectorExtractor *extractor;
  ivector_paths paths;
  CuTokenReader *in;
  CuMatrix m[kTemporaries];
  CuVector v;
  CuSpMatrix precision;
} loader;

// Refuses values that are not finite as floats.
static CuStatus check_values(loader *l, CuMatrix m, const char *name) {
  bool is_finite = false;
  SPEECH_TRY(CuMatrix_IsZero(m, FLT_MAX, &is_finite));
  if (is_finite) return kCuOk;
  return CuTokenReader_Refuse(l->in, "%s has a value that is too large, or is NaN", name);
}

static CuStatus check_matrix(loader *l, CuMatrix m, const char *name, int64_t rows, int64_t cols) {
  if (m.rows == rows && m.cols == cols) return check_values(l, m, name);
  return CuTokenReader_Refuse(l->in,
                              "%s is %" PRId64 " x %" PRId64
                              ", but the rest of the extractor "
                              "needs %" PRId64 " x %" PRId64,
                              name, m.rows, m.cols, rows, cols);
}

static CuStatus read_global_stats(loader *l) {
  CuIvectorExtractor *e = l->extractor;
  SPEECH_TRY(ivector_init_matrix(&e->global_stats, 0, 0, kCuDouble));
  SPEECH_TRY(CuTokenReader_ReadMatrix(l->in, &e->global_stats));
  const int64_t dim = e->info.feature_dim = e->global_stats.cols - 1;
  double count = 0;
  if (e->global_stats.rows != 2 || dim < 1)
    return CuTokenReader_Refuse(l->in, "CMVN statistics must have 2 rows and at least 2 columns");
  SPEECH_TRY(check_values(l, e->global_stats, "the matrix"));
  SPEECH_TRY(CuMatrix_GetElement(e->global_stats, 0, dim, &count));
  return count > 0 ? kCuOk : CuTokenReader_Refuse(l->in, "the count of frames is %g", count);
}

// The bias starts as zeros.
static CuStatus init_affine(ivector_affine *a, CuMatrix weights) {
  SPEECH_TRY(CuWeights_Init(&a->weights, weights, kCuWeightsFloat));
  return ivector_init_vector(&a->bias, weights.rows, kCuFloat);
}

// The matrix may have an extra column, which is the bias.
static CuStatus read_lda(loader *l) {
  CuIvectorExtractor *e = l->extractor;
  SPEECH_TRY(CuTokenReader_ReadMatrix(l->in, &l->m[kLda]));
  const CuMatrix lda = l->m[kLda];
  const int64_t inputs = e->info.feature_dim * ivector_spliced_frames(&e->settings);
  const bool has_bias = lda.cols == inputs + 1;
  SPEECH_TRY(check_matrix(l, lda, "the LDA matrix", speech_max(1, lda.rows), inputs + has_bias));
  SPEECH_TRY(init_affine(&e->lda, CuMatrix_ColRange(lda, 0, inputs)));
  return has_bias ? CuVector_CopyColFromMat(e->lda.bias, lda, inputs) : kCuOk;
}

// Sets each Gaussian's bias to its log-likelihood at zero, less a constant that all of them share.
static CuStatus find_gconsts(loader *l, CuVector gconsts, CuVector weights) {
  const CuMatrix means = l->m[kMeansInvVars], precisions = l->m[kInvVars];
  SPEECH_TRY(CuVector_ApplyLog(weights));
  SPEECH_TRY(CuMatrix_MulElements(means, means));
  SPEECH_TRY(CuMatrix_DivElements(means, precisions));
  SPEECH_TRY(CuVector_AddColSumMat(weights, -0.5, means, 1));
  SPEECH_TRY(CuMatrix_ApplyLog(precisions));
  SPEECH_TRY(CuVector_AddColSumMat(weights, 0.5, precisions, 1));
  return CuVector_CopyFromVec(gconsts, weights);
}

// Like Kaldi, this ignores the stored gconsts.
static CuStatus read_ubm(loader *l) {
  CuIvectorExtractor *e = l->extractor;
  CuTokenReader_ExpectToken(l->in, "<DiagGMM>");
  if (CuTokenReader_AcceptToken(l->in, "<GCONSTS>")) CuTokenReader_ReadVector(l->in, &l->v);
  CuTokenReader_ExpectToken(l->in, "<WEIGHTS>");
  CuTokenReader_ReadVector(l->in, &l->v);
  CuTokenReader_ExpectToken(l->in, "<MEANS_INVVARS>");
  CuTokenReader_ReadMatrix(l->in, &l->m[kMeansInvVars]);
  CuTokenReader_ExpectToken(l->in, "<INV_VARS>");
  CuTokenReader_ReadMatrix(l->in, &l->m[kInvVars]);
  SPEECH_TRY(CuTokenReader_ExpectToken(l->in, "</DiagGMM>"));

  const int64_t count = l->v.dim, dim = e->lda.weights.rows;
  double least_weight = 0, total_weight = 0, least_precision = 0;
  SPEECH_TRY(CuVector_Min(l->v, &least_weight));
  SPEECH_TRY(CuVector_Sum(l->v, &total_weight));
  if (!(least_weight >= 0 && total_weight > 0 && isfinite(total_weight)))
    return CuTokenReader_Refuse(l->in, "<WEIGHTS> must be at least 0, with a positive, finite sum");
  SPEECH_TRY(check_matrix(l, l->m[kMeansInvVars], "<MEANS_INVVARS>", count, dim));
  SPEECH_TRY(check_matrix(l, l->m[kInvVars], "<INV_VARS>", count, dim));
  SPEECH_TRY(CuMatrix_Min(l->m[kInvVars], &least_precision));
  if (least_precision <= 0) return CuTokenReader_Refuse(l->in, "<INV_VARS> must be positive");

  SPEECH_TRY(CuMatrix_Resize(&l->m[kUbm], count, 2 * dim, kCuSetZero));
  const CuMatrix ubm = l->m[kUbm];
  SPEECH_TRY(CuMatrix_AddMat(CuMatrix_ColRange(ubm, 0, dim), 1, l->m[kMeansInvVars], kCuNoTrans));
  SPEECH_TRY(CuMatrix_AddMat(CuMatrix_ColRange(ubm, dim, dim), -0.5, l->m[kInvVars], kCuNoTrans));
  SPEECH_TRY(init_affine(&e->ubm, ubm));
  return find_gconsts(l, e->ubm.bias, l->v);
}

// Reads every M[g], and learns the i-vectors' dimension from the first.
static CuStatus read_projections(loader *l, int64_t count, int64_t dim) {
  int64_t *ivector_dim = &l->extractor->info.ivector_dim;
  for (int64_t g = 0; g < count; g++) {
    SPEECH_TRY(CuTokenReader_ReadMatrix(l->in, &l->m[kProjection]));
    const CuMatrix m = l->m[kProjection];
    if (g == 0) *ivector_dim = m.cols;
    if (m.cols < 1 || m.cols > kMaxIvectorDim)
      return CuTokenReader_Refuse(l->in, "<M> must have 1 to %d columns", kMaxIvectorDim);
    SPEECH_TRY(check_matrix(l, m, "<M>", dim, *ivector_dim));
    if (g == 0) SPEECH_TRY(CuMatrix_Resize(&l->m[kProjections], count * dim, m.cols, kCuUndefined));
    SPEECH_TRY(
        CuMatrix_CopyFromMat(CuMatrix_RowRange(l->m[kProjections], g * dim, dim), m, kCuNoTrans));
  }
  return kCuOk;
}

// Reads every inverse(S[g]), and combines it with M[g]. The results are kept as floats, because
// the time that a stream takes to read them is much of its work.
static CuStatus read_precisions(loader *l, int64_t count, int64_t dim) {
  CuIvectorExtractor *e = l->extractor;
  const int64_t n = e->info.ivector_dim;
  SPEECH_TRY(ivector_init_matrix(&e->linear, count * dim, n, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&e->quadratic, count, n * (n + 1) / 2, kCuFloat));
  SPEECH_TRY(CuMatrix_Resize(&l->m[kProduct], dim, n, kCuUndefined));
  SPEECH_TRY(CuMatrix_Resize(&l->m[kSquare], n, n, kCuUndefined));
  const CuMatrix product = l->m[kProduct], square = l->m[kSquare];
  for (int64_t g = 0; g < count; g++) {
    const CuMatrix m = CuMatrix_RowRange(l->m[kProjections], g * dim, dim);
    SPEECH_TRY(CuTokenReader_ReadSpMatrix(l->in, &l->precision));
    SPEECH_TRY(check_matrix(l, l->precision.full, "<SigmaInv>", dim, dim));
    SPEECH_TRY(ivector_multiply(product, l->precision.full, kCuNoTrans, m));
    SPEECH_TRY(ivector_multiply(square, m, kCuTrans, product));
    SPEECH_TRY(
        CuMatrix_CopyFromMat(CuMatrix_RowRange(e->linear, g * dim, dim), product, kCuNoTrans));
    SPEECH_TRY(CuVector_CopyFromPacked(CuMatrix_Row(e->quadratic, g), square));
  }
  return check_values(l, e->quadratic, "the product of <M> and <SigmaInv>");
}

static CuStatus read_model(loader *l) {
  CuIvectorExtractor *e = l->extractor;
  const int64_t count = e->ubm.weights.rows, dim = e->lda.weights.rows;
  int64_t stored_count = 0;
  CuTokenReader_ExpectToken(l->in, "<IvectorExtractor>");
  CuTokenReader_ExpectToken(l->in, "<w>");
  SPEECH_TRY(CuTokenReader_ReadMatrix(l->in, &l->m[kProjection]));
  if (l->m[kProjection].rows > 0)
    return CuError_Report(kCuErrorUnsupported, kIvectorOpen,
                          "%s: online extraction needs a model trained with --use-weights=false",
                          l->paths.of[kIvectorModel]);
  CuTokenReader_ExpectToken(l->in, "<w_vec>");
  CuTokenReader_ReadVector(l->in, &l->v);
  CuTokenReader_ExpectToken(l->in, "<M>");
  SPEECH_TRY(CuTokenReader_ReadInt64(l->in, &stored_count));
  if (stored_count != count)
    return CuTokenReader_Refuse(l->in, "there are %" PRId64 " Gaussians, but the UBM has %" PRId64,
                                stored_count, count);
  SPEECH_TRY(read_projections(l, count, dim));
  SPEECH_TRY(CuTokenReader_ExpectToken(l->in, "<SigmaInv>"));
  SPEECH_TRY(read_precisions(l, count, dim));
  CuTokenReader_ExpectToken(l->in, "<IvectorOffset>");
  SPEECH_TRY(CuTokenReader_ReadDouble(l->in, &e->prior_offset));
  if (!(fabs(e->prior_offset) <= FLT_MAX))
    return CuTokenReader_Refuse(l->in, "<IvectorOffset> is too large, or is NaN");
  return CuTokenReader_ExpectToken(l->in, "</IvectorExtractor>");
}

static CuStatus read_file(loader *l, int file, CuStatus (*read)(loader *)) {
  SPEECH_TRY(CuTokenReader_Open(&l->in, CuFile_Path(l->paths.of[file]), 0));
  const CuStatus status = read(l), closed = CuTokenReader_Close(l->in);
  return status != kCuOk ? status : closed;
}

static CuStatus load(loader *l, const char *config) {
  CuIvectorExtractor *e = l->extractor;
  SPEECH_TRY(cmx_ivector_read_config(&e->settings, &l->paths, config));
  e->info.period = e->settings.ivector_period;
  e->info.right_context = e->settings.right_context;
  for (int i = 0; i < kTemporaries; i++) SPEECH_TRY(ivector_init_matrix(&l->m[i], 0, 0, kCuDouble));
  SPEECH_TRY(ivector_init_matrix(&l->precision.full, 0, 0, kCuDouble));
  SPEECH_TRY(ivector_init_vector(&l->v, 0, kCuDouble));
  SPEECH_TRY(read_file(l, kGlobalCmvnStats, read_global_stats));
  SPEECH_TRY(read_file(l, kLdaMatrix, read_lda));
  SPEECH_TRY(read_file(l, kDiagUbm, read_ubm));
  return read_file(l, kIvectorModel, read_model);
}

CuStatus CuIvectorExtractor_Open(CuIvectorExtractor **extractor, const char *config) {
  if (extractor != NULL) *extractor = NULL;
  if (extractor == NULL || config == NULL)
    return CuError_Report(kCuErrorArgument, __func__, "extractor or config is NULL");
  SPEECH_TRY(ivector_require_eager(__func__));
  loader l = {.extractor = cmx_speech_realloc(NULL, 1, sizeof **extractor)};
  if (l.extractor == NULL) return CuError_Report(kCuErrorOutOfMemory, __func__, "out of memory");
  *l.extractor = (CuIvectorExtractor){0};
  const CuStatus status = load(&l, config);
  for (int i = 0; i < kTemporaries; i++) CuMatrix_Free(&l.m[i]);
  CuVector_Free(&l.v);
  CuSpMatrix_Free(&l.precision);
  if (status == kCuOk) {
    *extractor = l.extractor;
  } else {
    CuIvectorExtractor_Close(l.extractor);
  }
  return status;
}

static void free_affine(ivector_affine *a) {
  CuWeights_Free(&a->weights);
  CuVector_Free(&a->bias);
}

CuStatus CuIvectorExtractor_Close(CuIvectorExtractor *extractor) {
  if (extractor == NULL) return kCuOk;
  CuMatrix_Free(&extractor->global_stats);
  free_affine(&extractor->lda);
  free_affine(&extractor->ubm);
  CuMatrix_Free(&extractor->linear);
  CuMatrix_Free(&extractor->quadratic);
  free(extractor);
  return kCuOk;
}

CuStatus CuIvectorExtractor_GetInfo(const CuIvectorExtractor *extractor,
                                    CuIvectorExtractorInfo *info) {
  if (extractor == NULL || info == NULL)
    return CuError_Report(kCuErrorArgument, __func__, "extractor or info is a null pointer");
  *info = extractor->info;
  return kCuOk;
}
