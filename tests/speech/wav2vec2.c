// wav2vec2 and HuBERT: their results against transformers', their settings, and long audio.
#include <unistd.h>

#include "speech/wav2vec2/model.h"
#include "tests/speech/support.h"

enum { kFrameShift = 80, kFrameLength = 40, kWindowFrames = 1500 };

static transcript *transcribe_here(CuWeightFormat format, CuAudioClip clip) {
  CuSpeechModel *model;
  CHECK_OK(open_here(&model, format));
  transcript *t = transcribe(model, clip);
  CHECK_OK(CuSpeechModel_Close(model));
  return t;
}

static void check_against_transformers(int64_t rate) {
  const transcript *t = transcribe_here(kCuWeightsFloat, chirp(kChirpSamples, rate));
  CHECK_NEAR(logit_error(t, read_matrix(CuFile_Path("logits.txt"), kCuFloat)), 0, 1e-4);
  CHECK_TEXT(format("%s\n", t->text), load("transcript.txt").data);
}

// tests/scripts/speech.sh checks the base form, on speech.
TEST(large_wav2vec2_and_hubert_match_transformers_in_every_format, kOnEachDevice) {
  static const double kTolerances[] = {
      [kCuWeightsHalf] = 1e-2, [kCuWeightsBFloat16] = 1e-1, [kCuWeightsInt8] = 1e-1};
  for (int i = 0; i < 2; i++) {
    const int64_t rate = i == 0 ? 8000 : 16000;
    copy_model(i == 0 ? "wav2vec2/large" : "wav2vec2/hubert");
    check_against_transformers(rate);
    for (CuWeightFormat f = kCuWeightsHalf; f <= kCuWeightsInt8; f++) {
      const transcript *t = transcribe_here(f, chirp(kChirpSamples, rate));
      CHECK_NEAR(logit_error(t, read_matrix(CuFile_Path("logits.txt"), kCuFloat)), 0,
                 kTolerances[f]);
    }
  }
}

TEST(ctc_settings_are_obeyed_in_each_file_that_may_hold_them, kOnHost) {
  copy_model("wav2vec2/large");
  set_json("preprocessor_config.json", "sampling_rate", "16000");  // processor_config.json wins
  check_against_transformers(8000);

  CHECK(unlink("processor_config.json") == 0);
  set_json("preprocessor_config.json", "sampling_rate", "8000");
  set_json("preprocessor_config.json", "do_normalize", "false");
  check_against_transformers(8000);

  CHECK(unlink("added_tokens.json") == 0);
  set_json("config.json", "pad_token_id", "2");
  set_json("tokenizer_config.json", "pad_token", "{\"content\": \"[PAD]\"}");
  set_json("tokenizer_config.json", "word_delimiter_token", "\"/\"");
  SAVE("vocab.json", "{\"A\": 0, \"B\": 1, \"C\": 2, \"/\": 3, \"D\": 4, \"[PAD]\": 5}");
  check_against_transformers(8000);
}

TEST(other_ctc_settings_are_refused_by_name, kOnHost) {
  static const struct {
    const char *file, *key, *value;
    CuStatus status;
  } kCases[] = {
      {"config.json", "model_type", "\"wavlm\"", kCuErrorUnsupported},
      {"config.json", "model_type", "null", kCuErrorFormat},
      {"config.json", "add_adapter", "true", kCuErrorUnsupported},
      {"config.json", "adapter_attn_dim", "16", kCuErrorUnsupported},
      {"config.json", "conv_pos_batch_norm", "true", kCuErrorUnsupported},
      {"config.json", "quantization_config", "{}", kCuErrorUnsupported},
      {"config.json", "hidden_act", "\"mish\"", kCuErrorUnsupported},
      {"config.json", "feat_extract_norm", "\"batch\"", kCuErrorUnsupported},
      {"config.json", "conv_stride", "[1000, 1000, 1]", kCuErrorUnsupported},
      {"config.json", "conv_kernel", "[10, 3]", kCuErrorFormat},
      {"config.json", "conv_dim", "[16, 0, 12]", kCuErrorFormat},
      {"config.json", "conv_bias", "1", kCuErrorFormat},
      {"config.json", "hidden_size", "16.5", kCuErrorFormat},
      {"config.json", "num_attention_heads", "3", kCuErrorFormat},
      {"config.json", "num_conv_pos_embedding_groups", "5", kCuErrorFormat},
      {"config.json", "layer_norm_eps", "-1", kCuErrorFormat},
      {"preprocessor_config.json", "feature_size", "80", kCuErrorUnsupported},
      {"preprocessor_config.json", "sampling_rate", "0", kCuErrorFormat},
      {"processor_config.json", "processor_class", "\"Wav2Vec2ProcessorWithLM\"",
       kCuErrorUnsupported},
      {"tokenizer_config.json", "tokenizer_class", "\"Wav2Vec2PhonemeCTCTokenizer\"",
       kCuErrorUnsupported},
      {"tokenizer_config.json", "target_lang", "\"fra\"", kCuErrorUnsupported},
      {"tokenizer_config.json", "replace_word_delimiter_char", "\"_\"", kCuErrorUnsupported},
      {"vocab.json", "eng", "{}", kCuErrorFormat},
  };
  for (int i = 0; i < COUNT(kCases); i++) {
    CuSpeechModel *model;
    copy_model("wav2vec2");
    set_json(kCases[i].file, kCases[i].key, kCases[i].value);
    CHECK_ERROR(open_here(&model, kCuWeightsFloat), kCases[i].status, kCases[i].key);
    CHECK(model == NULL && strstr(CuError_Message(), kCases[i].file) != NULL);
  }
}

TEST(ctc_models_refuse_the_options_of_other_models, kOnHost) {
  CuSpeechModel *model;
  copy_model("wav2vec2");
  CHECK_OK(open_here(&model, kCuWeightsFloat));
  const CuAudioClip clip = chirp(100, 16000);
#define TRANSCRIBE(...) \
  CuSpeechModel_Transcribe(model, &clip, 1, &(CuTranscribeOptions){__VA_ARGS__})
  CHECK_ERROR(TRANSCRIBE(.language = "fr"), kCuErrorUnsupported, "language");
  CHECK_ERROR(TRANSCRIBE(.translate = true), kCuErrorUnsupported, "translate");
  CHECK_ERROR(TRANSCRIBE(.beams = 2), kCuErrorUnsupported, "beams");
  CHECK_OK(TRANSCRIBE(.language = "", .beams = 1, .timestamps = true));
  CHECK_OK(CuSpeechModel_Close(model));
}

// ---- Long audio ----

// Without attention, a frame of the large form depends only on nearby samples. The chirp has a
// whole number of frames, so each frame must then equal the one that is a chirp earlier.
static CuSpeechModel *open_local_model(void) {
  CuSpeechModel *model;
  copy_model("wav2vec2/large");
  set_json("config.json", "num_hidden_layers", "0");
  CHECK_OK(open_here(&model, kCuWeightsFloat));
  return model;
}

TEST(windows_keep_every_frame_once, kOnEachDevice) {
  enum { kPeriod = kChirpSamples / kFrameShift, kPositionReach = 4 };
  static const int64_t kFrames[] = {0, 1, kWindowFrames, kWindowFrames + 1, 4321};
  CuSpeechModel *model = open_local_model();
  for (int i = 0; i < 2 * COUNT(kFrames); i++) {
    // The fewest and the most samples that give this many frames
    const int64_t frames = kFrames[i / 2], most = frames * kFrameShift + kFrameLength - 1;
    const transcript *t =
        transcribe(model, chirp(i % 2 == 1 ? most : speech_max(most - kFrameShift + 1, 0), 8000));
    CHECK_EQUAL(t->frames, frames);
    for (int64_t f = kPositionReach + kPeriod; f < frames - kPositionReach; f++) {
      for (int s = 0; s < kSymbols; s++)
        CHECK_NEAR(t->logits[f][s], t->logits[f - kPeriod][s], 1e-4);
    }
    for (int64_t s = 0; s < t->segment_count; s++) {
      CHECK(t->segments[s].start >= (s > 0 ? t->segments[s - 1].end : 0));
      CHECK(t->segments[s].end > t->segments[s].start && t->segments[s].end <= (double)most / 8000);
    }
  }
  CHECK_OK(CuSpeechModel_Close(model));
}

static void note_memory(void *context, int64_t clip, CuMatrix logits) {
  (void)clip;
  CuMemoryUsage usage;
  int64_t *most = context;
  if (CuDevice_GetMemoryUsage(logits.device, &usage) == kCuOk)
    *most = speech_max(*most, speech_max(usage.used_bytes, 1));
}

TEST(long_audio_needs_no_more_memory, kOnEachDevice) {
  CuSpeechModel *model = open_local_model();
  int64_t most[2] = {0};
  for (int i = 0; i < 2; i++) {
    const CuAudioClip clip = chirp((int64_t)(i == 0 ? 2 : 8) * kWindowFrames * kFrameShift, 8000);
    const CuTranscribeOptions options = {.on_logits = note_memory, .context = &most[i]};
    CHECK_OK(CuSpeechModel_Transcribe(model, &clip, 1, &options));
  }
  CHECK(most[0] > 0 && most[1] == most[0]);
  CHECK_OK(CuSpeechModel_Close(model));
}

// ---- Decoding ----

// `frames` has a character for each tenth of a second, where _ is the blank and | ends a word.
static transcript *decode(const char *frames, bool cleans_up_spaces) {
  static const char kCharacters[] = "_|as'.";
  static const char *symbols[] = {"", " ", "a", "s", "'", "."};
  transcript *t = new_transcript();
  const speech_job job = {.options = collect_into(t)};
  const ctc_vocabulary vocabulary = {symbols, cleans_up_spaces};
  ctc_decoder d = {.vocabulary = &vocabulary, .job = &job, .frame_seconds = 0.1};
  for (const char *c = frames; *c != '\0'; c++)
    cmx_ctc_accept(&d, &(int32_t){(int32_t)(strchr(kCharacters, *c) - kCharacters)}, 1);
  cmx_ctc_flush(&d);
  CHECK(!t->is_broken);
  return t;
}

TEST(ctc_segments_end_at_pauses_between_words, kOnHost) {
  const transcript *t = decode("|_aa_a||_|s________ss_|______a__", false);
  CHECK_TEXT(t->text, "aa ss a");
  CHECK_EQUAL(t->segment_count, 2);
  CHECK_NEAR(t->segments[0].start, 0.2, 1e-12), CHECK_NEAR(t->segments[0].end, 2.1, 1e-12);
  CHECK_NEAR(t->segments[1].start, 2.9, 1e-12), CHECK_NEAR(t->segments[1].end, 3.0, 1e-12);
  CHECK_EQUAL(decode("__||__", false)->segment_count, 0);
  CHECK_TEXT(decode("a|'s|a|'|a|.", true)->text, "a's a'a.");

  char endless[1001] = "";
  for (int i = 0; i < 1000; i++) endless[i] = "as"[i % 2];
  CHECK_EQUAL(decode(endless, false)->segment_count, 4);
  for (int i = 9; i < 1000; i += 10) endless[i] = '|';
  CHECK_EQUAL(decode(endless, false)->segment_count, 15);
}
