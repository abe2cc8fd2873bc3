// Fails each of the speech library's allocations in turn.
#include "tests/runtime/starvation.h"

#include <stdlib.h>

#include "config.h"
#include "cumatrix/ivector.h"
#include "cumatrix/nnet3.h"
#include "tests/files/support.h"

#ifdef CMX_HAVE_JANSSON
#include <jansson.h>

#include "cumatrix/speech.h"

typedef struct {
  const char *folder;
  CuSpeechModel *model;
  char wanted[1024], got[1024];
} speech_trial;

static CuStatus attempt_opening(void *context) {
  const speech_trial *t = context;
  const CuSpeechModelOptions options = {.device = CuDevice_Selected()};
  CuSpeechModel *model;
  const CuStatus status = STARVED(CuSpeechModel_Open(&model, t->folder, &options));
  CHECK((model != NULL) == (status == kCuOk));
  CHECK_OK(CuSpeechModel_Close(model));
  return status;
}

static void append_segment(void *text, const CuSpeechSegment *segment) {
  strncat(text, segment->text, sizeof(((speech_trial *)0)->got) - 1 - strlen(text));
}

static CuStatus attempt_transcribing(void *context) {
  speech_trial *t = context;
  float samples[3000];
  for (int i = 0; i < COUNT(samples); i++) samples[i] = sinf(1e-4f * (float)(i * i));
  const CuAudioClip clip = {.samples = samples, .count = COUNT(samples), .rate = 12000};
  const CuTranscribeOptions options = {.on_segment = append_segment, .context = t->got};
  t->got[0] = '\0';
  const CuStatus status = STARVED(CuSpeechModel_Transcribe(t->model, &clip, 1, &options));
  if (t->wanted[0] == '\0') memcpy(t->wanted, t->got, sizeof t->got);
  if (status == kCuOk) CHECK_TEXT(t->got, t->wanted);
  return status;
}

static void starve_speech_model(const char *folder) {
  speech_trial t = {.folder = folder};
  // Jansson's own allocations are only tracked. The library checks for room before Jansson needs
  // it, and it is that check which fails here.
  json_set_alloc_funcs(tracked_malloc, free);
  CHECK(starve("opening a model", attempt_opening, &t) > 50);
  CHECK_OK(
      CuSpeechModel_Open(&t.model, folder, &(CuSpeechModelOptions){.device = CuDevice_Selected()}));
  CHECK(starve("transcribing", attempt_transcribing, &t) > 10 && t.wanted[0] != '\0');
  CHECK_OK(CuSpeechModel_Close(t.model));
}

TEST(whisper_survives_each_failed_allocation, kOnEachDevice) {
  enter_scratch();
  starve_speech_model("whisper");
}

TEST(wav2vec2_survives_each_failed_allocation, kOnEachDevice) {
  enter_scratch();
  starve_speech_model("wav2vec2/large");
}
#endif

static CuStatus extract_ivectors(CuMatrix *ivectors, CuMatrix features) {
  CuIvectorExtractor *extractor;
  CuIvectorStream *stream = NULL;
  CuStatus status = CuIvectorExtractor_Open(&extractor, "ivector/other.conf");
  if (status == kCuOk) status = CuIvectorStream_Create(&stream, extractor);
  if (status == kCuOk) status = CuIvectorStream_Accept(stream, ivectors, features, true);
  CuIvectorStream_Free(stream);
  CuIvectorExtractor_Close(extractor);
  return status;
}

static CuStatus attempt_ivectors(void *features) {
  CuMatrix ivectors = {0};
  const CuStatus status = STARVED(extract_ivectors(&ivectors, *(CuMatrix *)features));
  CHECK_EQUAL(ivectors.rows, status == kCuOk ? 2 : 0);
  CHECK_OK(CuMatrix_Free(&ivectors));
  return status;
}

TEST(ivectors_survive_each_failed_allocation, kOnEachDevice) {
  enter_scratch();
  CuMatrix features = normal_matrix(5, 8);
  CHECK(starve("i-vectors", attempt_ivectors, &features) > 50);
}

typedef struct {
  const char *path;
  CuNnet3Model *model;
  CuMatrix features;
  CuVector ivector;
  double wanted;  // the sum of the outputs
} nnet3_trial;

static CuStatus attempt_nnet3_model(void *context) {
  const nnet3_trial *t = context;
  const CuNnet3ModelOptions options = {.device = CuDevice_Selected(), .use_priors = true};
  CuNnet3Model *model;
  const CuStatus status = STARVED(CuNnet3Model_Open(&model, CuFile_Path(t->path), 0, &options));
  CHECK((model != NULL) == (status == kCuOk));
  CHECK_OK(CuNnet3Model_Close(model));
  return status;
}

static CuStatus advance_twice(const nnet3_trial *t, CuNnet3Stream **stream, CuMatrix *output) {
  CuStatus status = *stream == NULL ? CuNnet3Stream_Create(stream, t->model, NULL) : kCuOk;
  for (int i = 0; i < 2 && status == kCuOk; i++) {
    CuNnet3Piece piece = {*stream, t->features, t->ivector, .is_last = i == 1};
    status = CuNnet3Stream_Advance(&piece, 1, output);
  }
  return status;
}

// After a failure, the stream must be ready for a new utterance.
static CuStatus attempt_nnet3_stream(void *context) {
  nnet3_trial *t = context;
  CuNnet3Stream *stream = NULL;
  CuMatrix output = {0};
  const CuStatus status = STARVED(advance_twice(t, &stream, &output));
  if (status != kCuOk) CHECK_OK(advance_twice(t, &stream, &output));
  if (t->wanted == 0) t->wanted = matrix_sum(output);
  CHECK_NEAR(matrix_sum(output), t->wanted, 1e-3);
  CHECK_OK(CuMatrix_Free(&output) || CuNnet3Stream_Free(stream));
  return status;
}

TEST(nnet3_survives_each_failed_allocation, kOnEachDevice) {
  enter_scratch();
  static const char *const kModels[] = {"gru.raw",   "padding.raw", "columns.raw",
                                        "blstm.raw", "priors.mdl",  "sad-stats.raw"};
  for (int i = 0; i < COUNT(kModels); i++) {
    nnet3_trial t = {format("nnet3/%s", kModels[i]), .features = normal_matrix(3, 8),
                     .ivector = new_vector(4, kCuFloat)};
    CHECK(starve("opening an nnet3 model", attempt_nnet3_model, &t) > 50);
    CHECK_OK(CuNnet3Model_Open(&t.model, CuFile_Path(t.path), 0,
                               &(CuNnet3ModelOptions){.device = CuDevice_Selected()}));
    CHECK(starve("an nnet3 stream", attempt_nnet3_stream, &t) > 20);
    CHECK_OK(CuNnet3Model_Close(t.model));
  }
}
