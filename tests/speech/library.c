// What the speech library does for every type of model: folders, clips, callbacks and threads.
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "speech/common.h"
#include "tests/speech/support.h"

static CuSpeechModel *open_tiny_model(void) {
  CuSpeechModel *model;
  copy_model("wav2vec2/large");
  CHECK_OK(open_here(&model, kCuWeightsFloat));
  return model;
}

// ---- Folders ----

#define CHECK_REFUSED(status, phrase) \
  CHECK_ERROR(open_here(&(CuSpeechModel *){0}, kCuWeightsFloat), status, phrase)

TEST(a_damaged_folder_gives_an_error_that_names_the_file, kOnEachDevice) {
  copy_model("wav2vec2/large");
  CHECK(unlink("model-00002-of-00002.safetensors") == 0);
  CHECK_REFUSED(kCuErrorIo, "model-00002-of-00002.safetensors");
  SAVE("model.safetensors.index.json",
       "{\"weight_map\": {\"lm_head.weight\": \"../a.safetensors\"}}");
  CHECK_REFUSED(kCuErrorFormat, "not a safetensors file in that folder");
  SAVE("model.safetensors.index.json", "{\"weight_map\": {}}");
  CHECK_REFUSED(kCuErrorFormat, "index.json has no tensor 'lm_head.weight'");
  CHECK(rename("model.safetensors.index.json", "pytorch_model.bin") == 0);
  CHECK_REFUSED(kCuErrorUnsupported, "save_pretrained");
  const CuNamedTensor quantised = {"lm_head.weight", .matrix = new_matrix(8, 16, kCuInt8)};
  CHECK_OK(CuSafetensors_Write(&quantised, 1, CuFile_Path("model.safetensors")));
  CHECK_REFUSED(kCuErrorUnsupported, "'lm_head.weight' has the unsupported type I8");
  set_json("config.json", "vocab_size", "9");
  CHECK_REFUSED(kCuErrorFormat, "'lm_head.weight' is 8 x 16, but config.json implies 9 x 16");
  set_json("tokenizer_config.json", "pad_token", "\"none\"");
  CHECK_REFUSED(kCuErrorFormat, "vocab.json lacks the pad_token 'none'");
  CHECK(symlink("gone", "special_tokens_map.json") == 0 && unlink("tokenizer_config.json") == 0);
  CHECK_REFUSED(kCuErrorIo, "special_tokens_map.json");
  SAVE("adapter_config.json", "{}");
  CHECK_REFUSED(kCuErrorUnsupported, "adapter_config.json");
  SAVE("config.json", "{\n\"model_type\": ");
  CHECK_REFUSED(kCuErrorFormat, "config.json, line 2");
  SAVE("config.json", "[]");
  CHECK_REFUSED(kCuErrorFormat, "config.json is not a JSON object");
  CHECK(truncate("config.json", 1 << 24) == 0);
  CHECK_REFUSED(kCuErrorFormat, "config.json is larger");
  CHECK(unlink("config.json") == 0 && mkfifo("config.json", 0600) == 0);
  CHECK_REFUSED(kCuErrorIo, "config.json: it is not a regular file");
}

// Each digit, quote and bracket of the settings may become another. The harness checks for leaks.
static void damage_settings(const char *folder, const char *const *files, int count, int trials) {
  static const char kBytes[] = "0123456789-.e\"[]{}";
  copy_model(folder);
  const CuAudioClip clip = chirp(500, 8000);
  int refused = 0;
  for (int trial = 0; trial < trials; trial++) {
    const char *file = files[trial % count];
    const blob original = load(file), damaged = load(file);
    char *byte = strpbrk(damaged.data + random_below((int64_t)damaged.size - 1), kBytes);
    *byte = kBytes[random_below(COUNT(kBytes) - 1)];
    save(file, damaged.data, damaged.size);
    CuSpeechModel *model;
    const CuStatus status = open_here(&model, kCuWeightsFloat);
    CHECK(status == kCuOk || status == kCuErrorFormat || status == kCuErrorUnsupported ||
          status == kCuErrorIo);
    if (status == kCuOk) transcribe(model, clip);
    refused += status != kCuOk;
    CHECK_OK(CuSpeechModel_Close(model));
    save(file, original.data, original.size);
  }
  CHECK(refused > 0 && refused < trials);
}

TEST(randomly_damaged_settings_load_or_are_refused, kOnHost) {
  static const char *const kCtcFiles[] = {"config.json", "vocab.json", "tokenizer_config.json",
                                          "processor_config.json", "model.safetensors.index.json"},
                           *const kWhisperFiles[] = {"config.json", "generation_config.json",
                                                     "preprocessor_config.json"};
  damage_settings("wav2vec2/large", kCtcFiles, COUNT(kCtcFiles), 200);
  damage_settings("whisper", kWhisperFiles, COUNT(kWhisperFiles), 120);
}

// ---- Misuse ----

TEST(misuse_of_the_speech_library_is_an_error, kOnHost) {
  CuSpeechModel *model = open_tiny_model(), *other = model;
#define OPEN(...) CuSpeechModel_Open(&other, ".", &(CuSpeechModelOptions){__VA_ARGS__})
  CHECK_ERROR(CuSpeechModel_Open(NULL, ".", NULL), kCuErrorArgument, "model");
  CHECK_ERROR(CuSpeechModel_Open(&other, NULL, NULL), kCuErrorArgument, "folder");
  CHECK(other == NULL);
  CHECK_ERROR(CuSpeechModel_Open(&other, "none", NULL), kCuErrorIo, "none/config.json");
  CHECK_ERROR(OPEN(.weight_format = &(CuWeightFormat){4}), kCuErrorArgument, "format");
  CHECK_ERROR(OPEN(.reserved[7] = 1), kCuErrorArgument, "reserved");
  CHECK(OPEN(.device = CuDevice_Gpu(99)) != kCuOk && other == NULL);

  const CuAudioClip clip = chirp(100, 8000);
#define CLIP(...) CuSpeechModel_Transcribe(model, &(CuAudioClip){__VA_ARGS__}, 1, NULL)
  CHECK_ERROR(CuSpeechModel_Transcribe(NULL, &clip, 1, NULL), kCuErrorArgument, "model");
  CHECK_ERROR(CuSpeechModel_Transcribe(model, NULL, 1, NULL), kCuErrorArgument, "clips");
  CHECK_ERROR(CuSpeechModel_Transcribe(model, &clip, -1, NULL), kCuErrorShape, "count");
  CHECK_ERROR(CuSpeechModel_Transcribe(model, &clip, 1, &(CuTranscribeOptions){.beams = -1}),
              kCuErrorArgument, "beams");
  CHECK_ERROR(CLIP(.samples = clip.samples, .count = 100), kCuErrorArgument, "0 Hz");
  CHECK_ERROR(CLIP(.count = 100, .rate = 8000), kCuErrorArgument, "no samples");
  CHECK_ERROR(CLIP(.count = -1, .rate = 8000), kCuErrorShape, "negative");
  CHECK_ERROR(CLIP(.samples = (float[]){0, NAN}, .count = 2, .rate = 8000), kCuErrorNotFinite,
              "sample 1 of clip 0");
  CHECK_OK(CLIP(.rate = 44100));
  CHECK_OK(CuSpeechModel_Transcribe(model, NULL, 0, NULL));

  float huge[100];
  for (int i = 0; i < COUNT(huge); i++) huge[i] = 3e38f;
  CHECK_ERROR(CLIP(.samples = huge, .count = COUNT(huge), .rate = 8000), kCuErrorNotFinite,
              "output");

  CuGraph graph;
  CHECK_OK(CuGraph_Begin());
  CHECK_ERROR(CLIP(.rate = 8000), kCuErrorRecording, "graph");
  CHECK_ERROR(OPEN(0), kCuErrorRecording, "graph");
  CHECK_OK(CuGraph_End(&graph) || CuGraph_Free(&graph));
  CHECK_OK(CuSpeechModel_Close(model) || CuSpeechModel_Close(NULL));
}

// ---- Clips and callbacks ----

typedef struct {
  CuAudioClip whole;
  int64_t position, at_end;  // `at_end` is what to return when no sample is left
} source;

static int64_t read_a_few(void *context, float *samples, int64_t capacity) {
  source *s = context;
  const int64_t count =
      speech_min(speech_min(capacity, 1 + random_below(700)), s->whole.count - s->position);
  memcpy(samples, s->whole.samples + s->position, (size_t)count * sizeof *samples);
  s->position += count;
  return count > 0 ? count : s->at_end;
}

TEST(clips_are_resampled_alike_from_memory_and_from_a_callback, kOnEachDevice) {
  static const int64_t kRates[] = {44100, 8001, 3000};
  CuSpeechModel *model = open_tiny_model();
  for (int i = 0; i < COUNT(kRates); i++) {
    const CuAudioClip clip = chirp(kRates[i] * 3 / 2, kRates[i]);
    CuResampler resampler;
    CHECK_OK(CuResampler_Init(&resampler, clip.rate, 8000, NULL, kCuHost));
    const CuMatrix row =
        new_matrix_on(kCuHost, 1, CuResampler_NumSamples(&resampler, clip.count), kCuFloat);
    const CuVector input = CuVector_WrapConst(clip.samples, clip.count, 1, kCuFloat, kCuHost);
    CHECK_OK(CuVector_Resample(CuMatrix_Row(row, 0), input, &resampler) ||
             CuResampler_Free(&resampler));
    const CuMatrix wanted = logits_of(
        transcribe(model, (CuAudioClip){.samples = row.data, .count = row.cols, .rate = 8000}));
    CHECK_EQUAL(logit_error(transcribe(model, clip), wanted), 0);

    source s = {.whole = clip};
    const CuAudioClip pulled = {.rate = clip.rate, .read = read_a_few, .context = &s};
    CHECK_OK(CuDefer_Begin());
    const transcript *t = transcribe(model, pulled);
    CHECK_OK(CuDefer_End());
    CHECK_EQUAL(logit_error(t, wanted), 0);
    s = (source){.whole = clip, .at_end = -1};
    CHECK_ERROR(CuSpeechModel_Transcribe(model, &pulled, 1, NULL), kCuErrorIo, "read callback");
  }
  CHECK_OK(CuSpeechModel_Close(model));
}

TEST(many_clips_report_progress_and_can_be_cancelled_at_any_point, kOnEachDevice) {
  CuSpeechModel *model = open_tiny_model();
  const CuAudioClip clips[] = {chirp(3000, 8000), chirp(0, 8000), chirp(2000, 8000)};
  const transcript *first = transcribe(model, clips[0]), *last = transcribe(model, clips[2]);
  transcript *all = new_transcript();
  CuTranscribeOptions options = collect_into(all);
  CHECK_OK(CuSpeechModel_Transcribe(model, clips, COUNT(clips), &options));
  CHECK(!all->is_broken && all->progress == 1);
  CHECK_TEXT(all->text, format("%s %s", first->text, last->text));
  CHECK(all->segments[0].clip == 0 && all->segments[all->segment_count - 1].clip == 2);

  for (int64_t call = 1; call <= all->progress_calls; call++) {
    transcript *t = new_transcript();
    t->cancel_at = call, options = collect_into(t);
    CHECK_OK(CuSpeechModel_Transcribe(model, clips, COUNT(clips), &options));
    CHECK(!t->is_broken && t->progress_calls == call);
    CHECK(strncmp(t->text, all->text, strlen(t->text)) == 0);
  }
  CHECK_OK(CuSpeechModel_Close(model));
}

// ---- Threads ----

typedef struct {
  const CuSpeechModel *model;
  CuAudioClip clip;
  transcript *result;
  CuStatus status;
  pthread_t thread;
} worker;

static void *work(void *context) {
  worker *w = context;
  const CuTranscribeOptions options = collect_into(w->result);
  w->status = CuSpeechModel_Transcribe(w->model, &w->clip, 1, &options);
  return NULL;
}

// The workers do not select the model's device.
TEST(threads_share_one_model, kOnEachDevice) {
  CuSpeechModel *model = open_tiny_model();
  worker workers[4];
  for (int i = 0; i < COUNT(workers); i++)
    workers[i] =
        (worker){model, chirp(20000 + 1000 * i, 8000 + 8000 * (i % 2)), .result = new_transcript()};
  for (int i = 0; i < COUNT(workers); i++)
    CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
  for (int i = 0; i < COUNT(workers); i++) CHECK(pthread_join(workers[i].thread, NULL) == 0);
  for (const worker *w = workers; w < workers + COUNT(workers); w++) {
    CHECK_OK(w->status);
    CHECK_EQUAL(logit_error(w->result, logits_of(transcribe(model, w->clip))), 0);
  }
  CHECK_OK(CuSpeechModel_Close(model));
}
