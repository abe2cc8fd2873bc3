// Reads generation_config.json, with the meanings that transformers gives its settings.
#include "speech/whisper/generation.h"

#include <stdio.h>
#include <string.h>

// Turns either "<|en|>" or "en" into "en".
static void copy_code(char *code, size_t size, const char *name) {
  if (strncmp(name, "<|", 2) == 0) name += 2;
  snprintf(code, size, "%.*s", (int)strcspn(name, "|"), name);
}

// transformers takes the special tokens from this file, so it must agree with the tokenizer.
static void expect_token(speech_loader *l, speech_config c, const char *key, int32_t token) {
  cmx_speech_config_int(l, c, key, token, token, token);
}

// Older folders give the default language and task as a list of [position, token].
static void read_forced_prompt(speech_loader *l, speech_config c, whisper_generation *g) {
  const whisper_tokenizer *t = &g->tokens;
  const json_t *pairs = cmx_speech_config_get(c, "forced_decoder_ids");
  for (size_t i = 0; i < json_array_size(pairs); i++) {
    const json_t *value = json_array_get(json_array_get(pairs, i), 1);
    if (json_is_null(value)) continue;
    const int64_t token = json_integer_value(value);
    if (token >= t->first_language && token < t->first_language + t->language_count) {
      copy_code(g->language, sizeof g->language, t->languages[token - t->first_language].code);
    } else if (token == t->translate) {
      g->translates = true;
    } else if (token != t->transcribe && token != t->no_timestamps) {
      cmx_speech_load_fail(l, kCuErrorUnsupported,
                           "%s: forced_decoder_ids may only hold a language and a task", c.file);
    }
  }
}

static void read_defaults(speech_loader *l, speech_config c, speech_config model_config,
                          whisper_generation *g) {
  if (cmx_speech_config_get(c, "language") || cmx_speech_config_get(c, "task")) {
    copy_code(g->language, sizeof g->language, cmx_speech_config_string(l, c, "language", ""));
    g->translates = cmx_speech_config_choice(
        l, c, "task", (const char *const[]){"transcribe", "translate", NULL});
  } else {
    read_forced_prompt(l, cmx_speech_config_get(c, "forced_decoder_ids") ? c : model_config, g);
  }
  g->has_timestamps = cmx_speech_config_bool(l, c, "return_timestamps", false);
  g->beams = (int)cmx_speech_config_int(l, c, "num_beams", 1, kWhisperMaxBeams, 1);
}

static void read_suppression(speech_loader *l, speech_config c, whisper_generation *g) {
  const int32_t last = g->vocabulary - 1;
  const speech_int_list always = cmx_speech_config_ints(l, c, "suppress_tokens", 0, last),
                        at_start = cmx_speech_config_ints(l, c, "begin_suppress_tokens", 0, last);
  uint8_t *flags = cmx_speech_load_array(l, g->vocabulary, sizeof *flags);
  if (!flags) return;
  for (int64_t i = 0; i < always.count; i++) flags[always.values[i]] |= kWhisperSuppressAlways;
  for (int64_t i = 0; i < at_start.count; i++) {
    flags[at_start.values[i]] |= kWhisperSuppressAtStart;
    g->suppressed_at_start += at_start.values[i] < g->tokens.end_of_text;
  }
  g->suppression = flags;
}

static void refuse_other_searches(speech_loader *l, speech_config c) {
  static const char *const kDefaults[][2] = {
      {"do_sample", "false"},
      {"early_stopping", "false"},
      {"num_beam_groups", "1"},
      {"condition_on_prev_tokens", "false"},
      {"renormalize_logits", "false"},
      {"repetition_penalty", "1.0"},
      {"encoder_repetition_penalty", "1.0"},
      {"no_repeat_ngram_size", "0"},
      {"min_length", "0"},
      {"min_new_tokens", "0"},
      {"bad_words_ids", "null"},
      {"force_words_ids", "null"},
      {"sequence_bias", "null"},
      {"forced_bos_token_id", "null"},
      {"forced_eos_token_id", "null"},
      {"exponential_decay_length_penalty", "null"},
      {"penalty_alpha", "null"},
      {"guidance_scale", "null"},
      {"stop_strings", "null"},
      {"watermarking_config", "null"},
  };
  for (int i = 0; i < SPEECH_COUNT(kDefaults); i++) {
    cmx_speech_config_expect(l, c, kDefaults[i][0], kDefaults[i][1]);
  }
}

whisper_generation cmx_whisper_load_generation(speech_loader *l, speech_config model_config,
                                               int vocabulary, int context) {
  enum { kMultilingualVocabulary = 51865 };
  const speech_config c = cmx_speech_read_config(l, "generation_config.json");
  whisper_generation g = {.tokens = cmx_whisper_load_tokenizer(l, vocabulary),
                          .vocabulary = vocabulary,
                          .context = context};
  expect_token(l, c, "eos_token_id", g.tokens.end_of_text);
  expect_token(l, c, "decoder_start_token_id", g.tokens.start_of_transcript);
  expect_token(l, c, "no_timestamps_token_id", g.tokens.no_timestamps);
  g.is_multilingual =
      cmx_speech_config_bool(l, c, "is_multilingual", vocabulary >= kMultilingualVocabulary) &&
      g.tokens.language_count > 0;
  read_defaults(l, c, model_config, &g);
  read_suppression(l, c, &g);
  refuse_other_searches(l, c);

  g.max_initial_timestamp =
      (int)cmx_speech_config_int(l, c, "max_initial_timestamp_index", 0, vocabulary, vocabulary);
  // For Whisper, transformers does not count the prompt in max_length.
  const int64_t max_length = cmx_speech_config_int(l, c, "max_length", 1, INT32_MAX, context);
  g.max_new_tokens = (int)cmx_speech_config_int(l, c, "max_new_tokens", 1, INT32_MAX, max_length);
  g.length_penalty = cmx_speech_config_number(l, c, "length_penalty", 1);
  // The defaults are the paper's (section 4.5).
  g.no_speech_threshold = cmx_speech_config_number(l, c, "no_speech_threshold", 0.6);
  g.log_prob_threshold = cmx_speech_config_number(l, c, "logprob_threshold", -1);
  return g;
}
