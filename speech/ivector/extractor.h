// An online i-vector extractor, and its settings. All of its matrices are on the host.
#pragma once

#include <limits.h>

#include "cumatrix/ivector.h"
#include "speech/common.h"

enum {
  kSpliceConfig,
  kCmvnConfig,
  kGlobalCmvnStats,
  kLdaMatrix,
  kDiagUbm,
  kIvectorModel,
  kIvectorFiles
};

typedef struct {
  char of[kIvectorFiles][PATH_MAX];
} ivector_paths;

// The fields have the names of Kaldi's options.
typedef struct {
  int64_t left_context, right_context;
  CuOnlineCmvnOptions cmvn;
  bool online_cmvn_iextractor;  // the statistics use normalised features, as the UBM always does
  int64_t ivector_period, num_gselect;
  double min_post, posterior_scale, max_count, max_remembered_frames;
} ivector_settings;

// Reads a config and the two that it names, and finds the model's files.
CuStatus cmx_ivector_read_config(ivector_settings *s, ivector_paths *paths, const char *config);

typedef struct {
  CuWeights weights;
  CuVector bias;
} ivector_affine;

// Under an i-vector w, Gaussian g has the mean M[g] * w and the covariance S[g]. The prior of w has
// unit covariance, and the mean (prior_offset, 0, 0, ...).
struct CuIvectorExtractor {
  CuIvectorExtractorInfo info;
  ivector_settings settings;
  CuMatrix global_stats;
  ivector_affine lda;
  ivector_affine ubm;  // gives the log-likelihoods from a frame followed by its squares
  CuMatrix linear;     // a block of rows for each Gaussian: inverse(S[g]) * M[g]
  CuMatrix quadratic;  // a row for each Gaussian: M[g]' * inverse(S[g]) * M[g], packed
  double prior_offset;
};

static inline int64_t ivector_spliced_frames(const ivector_settings *s) {
  return s->left_context + 1 + s->right_context;
}

static inline CuStatus ivector_init_matrix(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t) {
  return CuMatrix_InitOn(m, rows, cols, t, kCuHost, kCuSetZero);
}

static inline CuStatus ivector_init_vector(CuVector *v, int64_t dim, CuDtype t) {
  return CuVector_InitOn(v, dim, t, kCuHost, kCuSetZero);
}

// c = op(a) * b, in full precision whatever the thread's math mode.
static inline CuStatus ivector_multiply(CuMatrix c, CuMatrix a, CuTranspose ta, CuMatrix b) {
  return CuMatrix_AddMatMatEx(c, (CuComplex){1, 0}, a, ta, b, kCuNoTrans, (CuComplex){0, 0},
                              kCuMathFull);
}

static inline CuStatus ivector_apply(CuMatrix y, CuMatrix x, const ivector_affine *a) {
  SPEECH_TRY(CuMatrix_AddVecToRows(y, 1, a->bias, 0));
  return CuMatrix_AddMatWeights(y, 1, x, a->weights, 1);
}

static inline CuStatus ivector_require_eager(const char *function) {
  if (!CuGraph_IsRecording()) return kCuOk;
  return CuError_Report(kCuErrorRecording, function, "the call cannot be recorded in a graph");
}

static const char kIvectorOpen[] = "CuIvectorExtractor_Open";
static const char kIvectorAccept[] = "CuIvectorStream_Accept";
