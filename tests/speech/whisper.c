// Whisper, with the tiny model that tests/data/whisper/make.py trains on a language of tones.
#include "speech/whisper/decoder.h"
#include "tests/speech/support.h"

// Each character of the spelling stands for 0.2 s, as make.py describes.
static CuAudioClip tones(const char *spelling) {
  enum { kSamples = 3200 };
  static const char kTones[] = ".~abcdABCDzef";
  static const double kHertz[] = {0,    60,   300,  500,  700, 900, 1500,
                                  2000, 2600, 3300, 5000, 600, 1150};
  const int64_t count = (int64_t)strlen(spelling) * kSamples;
  float *samples = new_memory((size_t)(count + 1) * sizeof *samples);
  for (int64_t i = 0; i < count; i++) {
    const double hertz = kHertz[strchr(kTones, spelling[i / kSamples]) - kTones],
                 t = (double)(i % kSamples);
    samples[i] =
        (float)(0.25 * sin(M_PI * t / kSamples) * sin(2 * M_PI * hertz * t / kWhisperRate));
  }
  return (CuAudioClip){.samples = samples, .count = count, .rate = kWhisperRate};
}

// Unlike a CuSpeechModel, this can be inspected and changed.
typedef struct {
  whisper_model *model;
  speech_resource *resources;
} tiny_whisper;

static tiny_whisper open_whisper(CuWeightFormat format, CuDtype activations) {
  speech_loader l = {.folder = ".", .device = CuDevice_Selected()};
  l.format = format, l.activations = activations;
  const void *model = kCmxSpeechWhisper.load(&l, cmx_speech_read_config(&l, "config.json"));
  speech_resource *resources = cmx_speech_loader_end(&l);
  CHECK_OK(l.status);
  return (tiny_whisper){(whisper_model *)model, resources};
}

static tiny_whisper open_fixture(void) {
  copy_model("whisper");
  return open_whisper(kCuWeightsFloat, kCuFloat);
}

// What each clip was heard to say: the words alone, and with their languages and times.
enum { kMaxClips = 16, kMaxText = 512 };
typedef struct {
  char words[kMaxText], segments[kMaxText];
} heard;

static void take_segment(void *context, const CuSpeechSegment *s) {
  heard *h = (heard *)context + s->clip;
  const size_t words = strlen(h->words), segments = strlen(h->segments);
  snprintf(h->words + words, kMaxText - words, "%s%s", words ? " " : "", s->text);
  snprintf(h->segments + segments, kMaxText - segments, "[%s %.1f-%.1f %s]", s->language, s->start,
           s->end, s->text);
}

static heard *hear_all(tiny_whisper w, const char *const *spellings, int count,
                       CuTranscribeOptions options) {
  CuAudioClip clips[kMaxClips];
  for (int i = 0; i < count; i++) clips[i] = tones(spellings[i]);
  options.on_segment = take_segment;
  options.context = new_memory((size_t)count * sizeof(heard));
  CHECK_OK(cmx_whisper_transcribe(w.model, &(speech_job){clips, count, options, 0}));
  return options.context;
}

#define HEAR(w, spelling, ...) \
  hear_all(w, &(const char *){spelling}, 1, (CuTranscribeOptions){__VA_ARGS__})

// ---- Against transformers ----

static double logit_distance(tiny_whisper w) {
  static const int32_t kTokens[] = {11, 12, 15, 30, 9, 0, 1, 2};
  const CuAudioClip clip = tones(".abc.da.");
  const CuMatrix wanted = read_matrix(CuFile_Path("logits.txt"), kCuFloat),
                 got = new_matrix(wanted.rows, wanted.cols, kCuFloat);
  // The tokens are fed as one long prompt, in the second of two slots.
  whisper_entry entries[COUNT(kTokens) + 1] = {0};
  for (int i = 0; i < COUNT(kTokens); i++) entries[i].token = kTokens[i];
  whisper_search searches[2] = {[1] = {.generation = &w.model->generation,
                                       .prompt.language = kTokens[1],
                                       .prompt_length = COUNT(entries),
                                       .beams = {{.entries = entries, .length = 1}},
                                       .beam_count = 1}};
  whisper_decoder d;
  CHECK_OK(cmx_whisper_decoder_init(&d, w.model, 2, 1));
  CHECK_OK(cmx_whisper_decoder_listen(
      &d, 1, CuVector_WrapConst(clip.samples, clip.count, 1, kCuFloat, kCuHost)));
  for (int i = 0; i < COUNT(kTokens); i++) {
    CHECK_OK(cmx_whisper_decoder_step(&d, searches));
    CHECK_OK(CuMatrix_CopyRowFromVec(got, CuMatrix_Row(d.logits, 1), i));
  }
  cmx_whisper_decoder_free(&d);
  double distance = 0, size = 0;
  CHECK_OK(CuMatrix_AddMat(got, -1, wanted, kCuNoTrans));
  CHECK_OK(CuMatrix_FrobeniusNorm(got, &distance) || CuMatrix_FrobeniusNorm(wanted, &size));
  return distance / size;
}

// Each device also runs the other's types of activations.
TEST(whisper_logits_match_transformers_in_every_format, kOnEachDevice) {
  static const struct {
    CuWeightFormat format;
    CuDtype activations;
    double tolerance;
  } kCases[] = {{kCuWeightsFloat, kCuFloat, 1e-4},       {kCuWeightsHalf, kCuFloat, 5e-3},
                {kCuWeightsHalf, kCuHalf, 5e-3},         {kCuWeightsBFloat16, kCuFloat, 5e-2},
                {kCuWeightsBFloat16, kCuBFloat16, 5e-2}, {kCuWeightsInt8, kCuFloat, 5e-2},
                {kCuWeightsInt8, kCuHalf, 5e-2}};
  copy_model("whisper");
  for (int i = 0; i < COUNT(kCases); i++) {
    const tiny_whisper w = open_whisper(kCases[i].format, kCases[i].activations);
    for (int as_graph = 0; as_graph < 2; as_graph++) {
      w.model->uses_graph = as_graph;
      CHECK_NEAR(logit_distance(w), 0, kCases[i].tolerance);
    }
    CHECK_TEXT(HEAR(w, ".abc.da.", .beams = 2)->words, "abc da");
    cmx_speech_free_resources(w.resources);
  }
}

TEST(whisper_transcripts_match_transformers_deferred_and_as_a_graph, kOnEachDevice) {
  const tiny_whisper w = open_fixture();
  int count = 0;
  for (char *rest = load("transcripts.txt").data, *line; *(line = strsep(&rest, "\n")); count++) {
    const char *spelling = strsep(&line, " "), *language = strsep(&line, " ");
    CuTranscribeOptions options = {.language = *language == '-' ? NULL : language};
    options.translate = strcmp(strsep(&line, " "), "translate") == 0;
    options.beams = *strsep(&line, " ") - '0';
    options.timestamps = *strsep(&line, " ") == '1';
    for (int as_graph = 0; as_graph < 2; as_graph++) {
      w.model->uses_graph = as_graph;
      CHECK_TEXT(hear_all(w, &spelling, 1, options)->words, line);
    }
  }
  CHECK_EQUAL(count, 30);
  cmx_speech_free_resources(w.resources);
}

// ---- Windows and batches ----

TEST(whisper_gives_times_and_languages_across_windows, kOnEachDevice) {
  const tiny_whisper w = open_fixture();
  CHECK_TEXT(HEAR(w, "DB..CAD.", 0)->segments, "[de 0.0-1.6 DB CAD]");
  CHECK_TEXT(HEAR(w, "DB..CAD.", .timestamps = true)->segments, "[de 0.0-0.4 DB][de 0.8-1.4 CAD]");
  // The first window ends within the third word, and two later windows are silent.
  CHECK_TEXT(HEAR(w, ".ab.cd..dcb.a......................ba.", 0)->segments,
             "[en 0.2-0.6 ab][en 0.8-1.2 cd][en 1.6-2.2 dcb][en 2.4-2.6 a][en 7.0-7.4 ba]");
  cmx_speech_free_resources(w.resources);
}

TEST(whisper_hears_nothing_in_silence_or_a_hum, kOnEachDevice) {
  const tiny_whisper w = open_fixture();
  CHECK_TEXT(HEAR(w, "", 0)->words, "");
  CHECK_TEXT(HEAR(w, "...............", .language = "en")->words, "");
  // A window without speech does not decide the clip's language.
  CHECK_TEXT(HEAR(w, "~~~.~~~~~~.AB.", 0)->segments, "[de 2.2-2.6 AB]");
  // Text is dropped only if speech is unlikely, and the text is unlikely too.
  whisper_generation *g = &w.model->generation;
  g->no_speech_threshold = 0;
  CHECK_TEXT(HEAR(w, "ab.", 0)->words, "ab");
  g->log_prob_threshold = 0;
  CHECK_TEXT(HEAR(w, "ab.", 0)->words, "");
  g->no_speech_threshold = 0.6;
  CHECK_TEXT(HEAR(w, "ab.", 0)->words, "ab");
  cmx_speech_free_resources(w.resources);
}

TEST(whisper_cuts_a_repetition_loop_and_keeps_the_speech_after_it, kOnEachDevice) {
  const tiny_whisper w = open_fixture();
  CHECK_TEXT(HEAR(w, ".z..cd.", 0)->words, "z cd");
  CHECK_TEXT(HEAR(w, "ab.z..cd.", 0)->words, "ab z cd");
  cmx_speech_free_resources(w.resources);
}

TEST(whisper_gives_each_clip_of_a_batch_its_own_transcript, kOnEachDevice) {
  static const char *const kClips[] = {".ab.cd..dcb.a..", "DB.", "",      ".z..cd.", "....", "c.",
                                       "AB.CD.DC.BA.AD.", "~~~", "dd.a.", "..B.",    "bca."};
  const tiny_whisper w = open_fixture();
  for (int beams = 1; beams <= 3; beams += 2) {
    for (int as_graph = 0; as_graph < 2; as_graph++) {
      w.model->uses_graph = as_graph;
      w.model->encoder_batch = as_graph ? 3 : 1;
      const heard *all = hear_all(w, kClips, COUNT(kClips), (CuTranscribeOptions){.beams = beams});
      for (int i = 0; i < COUNT(kClips); i++)
        CHECK_TEXT(all[i].segments, HEAR(w, kClips[i], .beams = beams)->segments);
    }
  }
  cmx_speech_free_resources(w.resources);
}

TEST(whisper_reports_progress_and_can_be_cancelled_at_any_point, kOnHost) {
  copy_model("whisper");
  CuSpeechModel *model;
  CHECK_OK(CuSpeechModel_Open(&model, ".", NULL));
  const CuAudioClip clip = tones(".ab.cd..dcb.");
  const transcript *whole = transcribe(model, clip);
  CHECK_TEXT(whole->text, "ab cd dcb");
  for (int64_t call = 1; call <= whole->progress_calls; call++) {
    transcript *t = new_transcript();
    t->cancel_at = call;
    const CuTranscribeOptions options = collect_into(t);
    CHECK_OK(CuSpeechModel_Transcribe(model, &clip, 1, &options));
    CHECK(!t->is_broken && t->progress_calls == call);
  }
  CHECK_OK(CuSpeechModel_Close(model));
}

// ---- Settings ----

TEST(whisper_obeys_generation_settings, kOnHost) {
  static const struct {
    const char *key, *value, *spelling, *segments;
  } kCases[] = {
      {"language", "\"<|de|>\"", "abc.", "[de 0.0-0.8 ABC]"},
      {"task", "\"translate\"", "DB.", "[de 0.0-0.6 db]"},
      {"forced_decoder_ids", "[[1, 13], [2, 15], [3, 19]]", "abc.", "[de 0.0-0.8 ABC]"},
      {"forced_decoder_ids", "[[1, null], [2, 14]]", "DB.", "[de 0.0-0.6 db]"},
      {"return_timestamps", "true", ".ab.", "[en 0.2-0.6 ab]"},
      {"num_beams", "5", "e.faaee.", "[en 0.0-1.6 c aaac]"},
      {"suppress_tokens", "[0, 1, 2, 3, 4, 5, 6, 7, 8]", "ab.", ""},
      {"max_new_tokens", "5", "ab.cd.", "[en 0.0-0.4 ab][en 0.6-1.0 cd]"},
  };
  for (int i = 0; i < COUNT(kCases); i++) {
    copy_model("whisper");
    set_json("generation_config.json", kCases[i].key, kCases[i].value);
    const tiny_whisper w = open_whisper(kCuWeightsFloat, kCuFloat);
    CHECK_TEXT(HEAR(w, kCases[i].spelling, 0)->segments, kCases[i].segments);
    cmx_speech_free_resources(w.resources);
  }
}

TEST(whisper_refuses_other_settings_by_name, kOnHost) {
  static const struct {
    const char *file, *key, *value;
    CuStatus status;
  } kCases[] = {
      {"config.json", "scale_embedding", "true", kCuErrorUnsupported},
      {"config.json", "decoder_attention_heads", "5", kCuErrorFormat},
      {"generation_config.json", "do_sample", "true", kCuErrorUnsupported},
      {"generation_config.json", "repetition_penalty", "1.2", kCuErrorUnsupported},
      {"generation_config.json", "forced_decoder_ids", "[[1, 3]]", kCuErrorUnsupported},
      {"generation_config.json", "eos_token_id", "9", kCuErrorFormat},
      {"generation_config.json", "suppress_tokens", "[121]", kCuErrorFormat},
      {"preprocessor_config.json", "hop_length", "200", kCuErrorUnsupported},
      {"preprocessor_config.json", "feature_size", "128", kCuErrorFormat},
  };
  for (int i = 0; i < COUNT(kCases); i++) {
    copy_model("whisper");
    set_json(kCases[i].file, kCases[i].key, kCases[i].value);
    CHECK_ERROR(open_here(&(CuSpeechModel *){0}, kCuWeightsFloat), kCases[i].status, kCases[i].key);
  }
}

TEST(whisper_refuses_options_that_it_cannot_obey, kOnHost) {
  const tiny_whisper w = open_fixture();
  CuAudioClip clip = tones("ab.");
#define TRY(...) cmx_whisper_transcribe(w.model, &(speech_job){&clip, 1, {__VA_ARGS__}, 0})
  CHECK_ERROR(TRY(.language = "fr"), kCuErrorUnsupported, "\"fr\"");
  CHECK_ERROR(TRY(.beams = 65), kCuErrorUnsupported, "64 beams");
  CHECK_OK(TRY(.beams = 64));
  strcpy(w.model->generation.language, "german");
  CHECK_ERROR(TRY(0), kCuErrorUnsupported, "generation_config.json");
  CHECK_OK(TRY(.language = "de"));
  w.model->generation.is_multilingual = false;
  CHECK_ERROR(TRY(.language = "de"), kCuErrorUnsupported, "English-only");
  CHECK_ERROR(TRY(.translate = true), kCuErrorUnsupported, "English-only");
  CHECK_OK(TRY(.language = "en"));
  clip = (CuAudioClip){.samples = (float[]){3e38f, -3e38f}, .count = 2, .rate = kWhisperRate};
  CHECK_ERROR(TRY(0), kCuErrorNotFinite, "not finite");
  cmx_speech_free_resources(w.resources);
}
