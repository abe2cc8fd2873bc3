// The decoding settings in generation_config.json.
#pragma once

#include "speech/config.h"
#include "speech/whisper/tokenizer.h"

enum { kWhisperNoToken = -1, kWhisperMaxBeams = 64 };

// When a token may not be generated.
enum { kWhisperSuppressAlways = 1, kWhisperSuppressAtStart = 2 };

typedef struct {
  whisper_tokenizer tokens;
  int32_t vocabulary;
  bool is_multilingual;  // if not, the prompt has no language and no task

  const uint8_t *suppression;  // flags for each token
  int suppressed_at_start;     // the number of text tokens with that flag
  int max_initial_timestamp;   // counted from first_timestamp
  int context;                 // the most tokens in a sequence, with its prompt
  int max_new_tokens;
  double length_penalty;
  double no_speech_threshold, log_prob_threshold;

  // The defaults for CuTranscribeOptions.
  char language[32];  // "" to detect the language
  bool translates, has_timestamps;
  int beams;
} whisper_generation;

whisper_generation cmx_whisper_load_generation(speech_loader *l, speech_config model_config,
                                               int vocabulary, int context);
