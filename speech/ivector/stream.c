// Buffers a speaker's features, and takes them through CMVN, splicing and LDA to the estimator.
// The work is divided at fixed frames, so the cuts in the input do not change how it rounds.
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "speech/ivector/estimator.h"

// Each call of CMVN sums its whole window anew, so it takes up to this many frames.
enum { kCmvnBlock = 128 };

struct CuIvectorStream {
  const CuIvectorExtractor *extractor;
  ivector_estimator estimator;
  CuStatus failure;
  CuMatrix speaker_stats;  // for CMVN, from the earlier utterances

  // The current utterance. When the buffers are full, their older halves are dropped.
  CuMatrix raw, normalised, dropped_stats;
  int64_t dropped, received, normalised_end, ivectors;

  // Scratch memory for one period and its context.
  CuVector offsets;
  CuMatrix spliced, frames, ubm_input;
};

static CuStatus init(CuIvectorStream *s, const CuIvectorExtractor *e) {
  const int64_t dim = e->info.feature_dim, period = e->info.period, lda_dim = e->lda.weights.rows,
                splice = ivector_spliced_frames(&e->settings), span = period + splice,
                buffered = 2 * (e->settings.cmvn.cmn_window + kCmvnBlock + span);
  SPEECH_TRY(ivector_init_matrix(&s->speaker_stats, 2, dim + 1, kCuDouble));
  SPEECH_TRY(ivector_init_matrix(&s->raw, buffered, dim, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->normalised, buffered, dim, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->dropped_stats, 2, dim + 1, kCuDouble));
  SPEECH_TRY(ivector_init_vector(&s->offsets, splice, kCuInt32));
  SPEECH_TRY(CuVector_Sequence(s->offsets, (int32_t)-e->settings.left_context));
  SPEECH_TRY(ivector_init_matrix(&s->spliced, span, splice * dim, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->frames, period, lda_dim, kCuFloat));
  SPEECH_TRY(ivector_init_matrix(&s->ubm_input, period, 2 * lda_dim, kCuFloat));
  SPEECH_TRY(cmx_ivector_estimator_init(&s->estimator, e));
  return cmx_ivector_begin_utterance(&s->estimator);
}

CuStatus CuIvectorStream_Create(CuIvectorStream **stream, const CuIvectorExtractor *extractor) {
  if (stream != NULL) *stream = NULL;
  if (stream == NULL || extractor == NULL)
    return CuError_Report(kCuErrorArgument, __func__, "stream or extractor is NULL");
  SPEECH_TRY(ivector_require_eager(__func__));
  CuIvectorStream *s = cmx_speech_realloc(NULL, 1, sizeof *s);
  if (s == NULL) return CuError_Report(kCuErrorOutOfMemory, __func__, "out of memory");
  *s = (CuIvectorStream){.extractor = extractor};
  const CuStatus status = init(s, extractor);
  if (status == kCuOk) {
    *stream = s;
  } else {
    CuIvectorStream_Free(s);
  }
  return status;
}

CuStatus CuIvectorStream_Free(CuIvectorStream *stream) {
  if (stream == NULL) return kCuOk;
  CuMatrix *matrices[] = {&stream->speaker_stats, &stream->raw,     &stream->dropped_stats,
                          &stream->normalised,    &stream->spliced, &stream->frames,
                          &stream->ubm_input};
  for (int i = 0; i < SPEECH_COUNT(matrices); i++) CuMatrix_Free(matrices[i]);
  CuVector_Free(&stream->offsets);
  cmx_ivector_estimator_free(&stream->estimator);
  free(stream);
  return kCuOk;
}

// The utterance's frames from `first` to end - 1, in either buffer.
static CuMatrix buffered(const CuIvectorStream *s, CuMatrix buffer, int64_t first, int64_t end) {
  return CuMatrix_RowRange(buffer, first - s->dropped, end - first);
}

static CuStatus normalise_received(CuIvectorStream *s) {
  const CuOnlineCmvnOptions *cmvn = &s->extractor->settings.cmvn;
  while (s->normalised_end < s->received) {
    const int64_t block = s->normalised_end / kCmvnBlock * kCmvnBlock,
                  window = speech_max(0, block - cmvn->cmn_window),
                  end = speech_min(block + kCmvnBlock, s->received);
    SPEECH_TRY(CuMatrix_OnlineCmvn(buffered(s, s->normalised, s->normalised_end, end),
                                   buffered(s, s->raw, window, end), s->extractor->global_stats,
                                   s->speaker_stats, cmvn));
    s->normalised_end = end;
  }
  return kCuOk;
}

// Splices `input`, and applies the LDA to the rows from `first` on.
static CuStatus splice_and_project(CuIvectorStream *s, CuMatrix dst, CuMatrix input,
                                   int64_t first) {
  SPEECH_TRY(CuMatrix_Splice(CuMatrix_RowRange(s->spliced, 0, input.rows), input, s->offsets));
  return ivector_apply(dst, CuMatrix_RowRange(s->spliced, first, dst.rows), &s->extractor->lda);
}

// Adds the frames since the last i-vector, and writes the next one.
static CuStatus next_ivector(CuIvectorStream *s, CuVector ivector) {
  const CuIvectorExtractor *e = s->extractor;
  const ivector_settings *settings = &e->settings;
  const int64_t end = s->ivectors++ * e->info.period + 1,
                first = speech_max(0, end - e->info.period),
                context_first = speech_max(0, first - settings->left_context),
                context_end = speech_min(s->received, end + settings->right_context);
  const CuMatrix normalised = buffered(s, s->normalised, context_first, context_end),
                 frames = CuMatrix_RowRange(s->frames, 0, end - first),
                 ubm_input = CuMatrix_RowRange(s->ubm_input, 0, end - first),
                 x = CuMatrix_ColRange(ubm_input, 0, frames.cols),
                 squares = CuMatrix_ColRange(ubm_input, frames.cols, frames.cols);
  SPEECH_TRY(normalise_received(s));
  SPEECH_TRY(splice_and_project(s, x, normalised, first - context_first));
  SPEECH_TRY(CuMatrix_AddMatMatElements(squares, 1, x, x, 0));
  if (settings->online_cmvn_iextractor)
    return cmx_ivector_estimate(&s->estimator, ivector, x, ubm_input);
  SPEECH_TRY(splice_and_project(s, frames, buffered(s, s->raw, context_first, context_end),
                                first - context_first));
  return cmx_ivector_estimate(&s->estimator, ivector, frames, ubm_input);
}

// How many i-vectors the first `frames` frames of an utterance complete.
static int64_t count_ivectors(const CuIvectorExtractorInfo *info, int64_t frames, bool is_last) {
  const int64_t ready = speech_max(0, is_last ? frames : frames - info->right_context);
  return (ready + info->period - 1) / info->period;
}

static CuStatus drop_older_half(CuIvectorStream *s) {
  const int64_t half = s->raw.rows / 2;
  s->dropped += half;
  SPEECH_TRY(CuMatrix_AccCmvnStats(s->dropped_stats, CuMatrix_RowRange(s->raw, 0, half)));
  const CuMatrix buffers[] = {s->raw, s->normalised};
  for (int i = 0; i < SPEECH_COUNT(buffers); i++) {
    SPEECH_TRY(CuMatrix_CopyFromMat(CuMatrix_RowRange(buffers[i], 0, half),
                                    CuMatrix_RowRange(buffers[i], half, half), kCuNoTrans));
  }
  return kCuOk;
}

// As in Kaldi, the frames after the last i-vector count for CMVN, but not for later i-vectors.
static CuStatus end_utterance(CuIvectorStream *s) {
  const double limit = s->extractor->settings.max_remembered_frames;
  double count = 0;
  SPEECH_TRY(CuMatrix_AccCmvnStats(s->dropped_stats, buffered(s, s->raw, s->dropped, s->received)));
  SPEECH_TRY(CuMatrix_AddMat(s->speaker_stats, 1, s->dropped_stats, kCuNoTrans));
  SPEECH_TRY(CuMatrix_GetElement(s->speaker_stats, 0, s->raw.cols, &count));
  if (count > limit) SPEECH_TRY(CuMatrix_Scale(s->speaker_stats, limit / count));
  s->dropped = s->received = s->normalised_end = s->ivectors = 0;
  SPEECH_TRY(CuMatrix_SetZero(s->dropped_stats));
  return cmx_ivector_begin_utterance(&s->estimator);
}

static CuStatus advance(CuIvectorStream *s, CuMatrix ivectors, CuMatrix features, bool is_last) {
  int64_t taken = 0, written = 0;
  do {
    if (s->received - s->dropped == s->raw.rows) SPEECH_TRY(drop_older_half(s));
    const int64_t count = speech_min(features.rows - taken, s->dropped + s->raw.rows - s->received);
    if (count > 0)
      SPEECH_TRY(CuMatrix_CopyFromMat(buffered(s, s->raw, s->received, s->received + count),
                                      CuMatrix_RowRange(features, taken, count), kCuNoTrans));
    s->received += count, taken += count;
    const int64_t ready =
        count_ivectors(&s->extractor->info, s->received, is_last && taken == features.rows);
    while (s->ivectors < ready) SPEECH_TRY(next_ivector(s, CuMatrix_Row(ivectors, written++)));
  } while (taken < features.rows);
  return is_last ? end_utterance(s) : kCuOk;
}

static CuStatus check_features(CuMatrix features, int64_t dim) {
  if (features.rows > 0 && features.cols != dim)
    return CuError_Report(kCuErrorShape, kIvectorAccept,
                          "the features have %" PRId64 " columns, but the extractor takes %" PRId64,
                          features.cols, dim);
  bool is_finite = false;
  SPEECH_TRY(CuMatrix_IsZero(features, FLT_MAX, &is_finite));
  if (is_finite) return kCuOk;
  return CuError_Report(kCuErrorNotFinite, kIvectorAccept, "a feature is not finite as a float");
}

CuStatus CuIvectorStream_Accept(CuIvectorStream *stream, CuMatrix *ivectors, CuMatrix features,
                                bool is_last) {
  if (stream == NULL || ivectors == NULL)
    return CuError_Report(kCuErrorArgument, __func__, "stream or ivectors is NULL");
  if (stream->failure != kCuOk)
    return CuError_Report(stream->failure, __func__,
                          "the stream has failed, and can only be freed");
  const CuIvectorExtractorInfo *info = &stream->extractor->info;
  SPEECH_TRY(ivector_require_eager(__func__));
  SPEECH_TRY(check_features(features, info->feature_dim));
  // Resizing to the same shape changes nothing, but refuses a view.
  SPEECH_TRY(CuMatrix_Resize(ivectors, ivectors->rows, ivectors->cols, kCuCopyData));

  const int64_t count =
      count_ivectors(info, stream->received + features.rows, is_last) - stream->ivectors;
  CuMatrix made = {0};
  SPEECH_TRY(
      CuMatrix_InitOn(&made, count, info->ivector_dim, kCuFloat, features.device, kCuUndefined));
  stream->failure = advance(stream, made, features, is_last);
  if (stream->failure == kCuOk) CuMatrix_Swap(ivectors, &made);
  CuMatrix_Free(&made);
  return stream->failure;
}
