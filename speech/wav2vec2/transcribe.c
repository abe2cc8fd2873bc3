// Runs wav2vec2 over a clip in overlapping windows, so that memory is bounded and time is linear.
//
// A clip that fits in one window is processed whole, exactly as in transformers. Otherwise a window
// keeps only frames that have a margin of context on both sides. Two windows may place a symbol on
// different frames, which could drop or double it, so they are joined in a run of blanks.
#include <math.h>

#include "speech/wav2vec2/model.h"

// In frames, of which the published models have 50 a second.
enum { kWindow = 1500, kMargin = 150, kJoinSearch = 100 };

typedef struct {
  const wav2vec2_model *model;
  speech_audio *audio;
  ctc_decoder decoder;
  int64_t start;  // the window's first frame within the clip
  CuMatrix logits;
  int32_t best[kWindow];  // the best output of each of the window's frames
} transcription;

static CuStatus compute_logits(const wav2vec2_model *m, CuVector samples, CuMatrix *logits) {
  const double epsilon = 1e-7;  // as in Wav2Vec2FeatureExtractor
  speech_pass p = {.device = kCuHost};
  CuMatrix row = {0};
  SPEECH_TRY(CuDefer_Begin());
  SPEECH_RUN(&p, CuMatrix_InitOn(&row, 1, samples.dim, kCuFloat, kCuHost, kCuUndefined));
  SPEECH_RUN(&p, CuVector_CopyFromVec(CuMatrix_Row(row, 0), samples));
  if (m->normalises_samples)
    SPEECH_RUN(&p, CuMatrix_LayerNormPerRow(row, row, (CuVector){0}, (CuVector){0}, epsilon));
  SPEECH_RUN(&p, cmx_wav2vec2_forward(&m->network, CuMatrix_Reshape(row, samples.dim, 1), logits));
  const CuStatus ended = CuDefer_End();
  CuMatrix_Free(&row);
  return p.status != kCuOk ? p.status : ended;
}

static CuStatus find_best_outputs(transcription *t) {
  double sum;
  SPEECH_TRY(CuMatrix_Sum(t->logits, &sum));
  if (!isfinite(sum))
    return speech_fail(kCuErrorNotFinite, "the model's output for clip %lld is not finite",
                       (long long)t->decoder.clip);
  CuVector best;
  SPEECH_TRY(CuVector_InitOn(&best, t->logits.rows, kCuInt32, t->logits.device, kCuUndefined));
  CuStatus status = CuMatrix_FindRowMaxId(best, t->logits);
  if (status == kCuOk)
    status = CuVector_CopyFromVec(CuVector_Wrap(t->best, best.dim, 1, kCuInt32, kCuHost), best);
  CuVector_Free(&best);
  return status;
}

// Returns the middle of the longest run of blanks among the last frames that a window may keep.
static int64_t find_join(const transcription *t) {
  const int64_t end = kWindow - kMargin;
  int64_t join = end, run = 0, longest = 0;
  for (int64_t i = end - kJoinSearch; i < end; i++) {
    run = t->model->vocabulary.symbols[t->best[i]][0] == '\0' ? run + 1 : 0;
    if (run > longest) longest = run, join = i - run / 2;
  }
  return join;
}

// Decodes the window's frames from the first one that is new up to `end`.
static void keep_frames(transcription *t, int64_t end) {
  const CuTranscribeOptions *options = &t->decoder.job->options;
  const int64_t first = t->decoder.frames - t->start;
  if (options->on_logits != NULL)
    options->on_logits(options->context, t->decoder.clip,
                       CuMatrix_RowRange(t->logits, first, end - first));
  cmx_ctc_accept(&t->decoder, t->best + first, end - first);
}

static CuStatus transcribe_windows(transcription *t) {
  const wav2vec2_model *m = t->model;
  // This is enough for one more frame than a window has, and so shows whether the window is last.
  const int64_t lookahead = kWindow * m->frame_shift + m->frame_length;
  for (bool is_last = false; !is_last;) {
    CuVector samples;
    SPEECH_TRY(cmx_speech_audio_progress(t->audio, t->decoder.frames * m->frame_shift));
    SPEECH_TRY(cmx_speech_audio_window(t->audio, t->start * m->frame_shift, lookahead, &samples));
    if (samples.dim < m->frame_length) break;
    is_last = samples.dim < lookahead;
    if (!is_last) samples = CuVector_Range(samples, 0, lookahead - 1);

    CuMatrix_Free(&t->logits);
    SPEECH_TRY(compute_logits(m, samples, &t->logits));
    SPEECH_TRY(find_best_outputs(t));
    keep_frames(t, is_last ? t->logits.rows : find_join(t));
    t->start = t->decoder.frames - kMargin;
  }
  cmx_ctc_flush(&t->decoder);
  return cmx_speech_audio_progress(t->audio, INT64_MAX);
}

static CuStatus transcribe_clip(const wav2vec2_model *m, speech_job *job, int64_t clip) {
  transcription t = {.model = m,
                     .decoder = {.vocabulary = &m->vocabulary,
                                 .job = job,
                                 .clip = clip,
                                 .frame_seconds = (double)m->frame_shift / (double)m->rate}};
  SPEECH_TRY(cmx_speech_audio_open(&t.audio, job, clip, m->rate));
  const CuStatus status = transcribe_windows(&t);
  CuMatrix_Free(&t.logits);
  cmx_speech_audio_close(t.audio);
  return status;
}

CuStatus cmx_wav2vec2_transcribe(const void *model, speech_job *job) {
  if (job->options.language != NULL)
    return speech_fail(kCuErrorUnsupported, "a CTC model has no choice of language");
  if (job->options.translate)
    return speech_fail(kCuErrorUnsupported, "a CTC model cannot translate");
  if (job->options.beams > 1)
    return speech_fail(kCuErrorUnsupported, "a CTC model is decoded greedily, so beams must be 1");
  for (int64_t clip = 0; clip < job->count; clip++) SPEECH_TRY(transcribe_clip(model, job, clip));
  return kCuOk;
}
