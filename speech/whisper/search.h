// Beam search over one window's tokens, on the host. A width of 1 is greedy search. The rules for
// timestamps and for ending the search are those of transformers.
#pragma once

#include "speech/whisper/generation.h"

// What the search needs from one row of logits. It is small enough to leave a GPU at every step.
typedef struct {
  double log_sum;            // of the whole row; subtracting it gives log probabilities
  const float *special;      // the logits of the tokens from the end of text on
  const float *text_logits;  // the largest logits of the text tokens that are not suppressed
  const float *text_tokens;  // their tokens
  int text_count;
} whisper_scores;

// A token of a hypothesis.
typedef struct {
  int32_t token;
  int32_t likeliest_timestamp;  // of those that could have come instead, or kWhisperNoToken
  int32_t beam;                 // the beam whose KV cache holds the token
} whisper_entry;

typedef struct {
  whisper_entry *entries;  // the prompt, and then the generated tokens
  int length;
  double log_prob;  // of the generated tokens
} whisper_hypothesis;

typedef struct {
  int32_t language;  // kWhisperNoToken to detect it, or in an English-only model
  bool translates, has_timestamps;
} whisper_prompt;

typedef enum { kWhisperEnded, kWhisperTooLong, kWhisperLooped } whisper_ending;

typedef struct {
  const whisper_generation *generation;
  int width;
  whisper_prompt prompt;  // the language is filled in by the first step
  int prompt_length;
  double no_speech_prob;

  // The next step feeds the last token of each of these to the decoder. None remain at the end.
  whisper_hypothesis beams[kWhisperMaxBeams];
  int beam_count;

  // The best finished hypothesis. Its entries[length] is the token that finished it: the end of
  // text, the first repeated token of a loop, or the last token that there was room for.
  whisper_hypothesis best;
  whisper_ending ending;
  double mean_log_prob;

  double finished_scores[kWhisperMaxBeams];  // the best ones, in descending order
  int finished_count;
  whisper_entry *storage;
  int32_t *text_positions;  // scratch memory for finding loops
} whisper_search;

// On failure, as after success, *s must be freed.
CuStatus cmx_whisper_search_init(whisper_search *s, const whisper_generation *g, int width);
void cmx_whisper_search_free(whisper_search *s);

// Returns the `text_count` that a search of this width needs.
int cmx_whisper_search_text_count(const whisper_generation *g, int width);

void cmx_whisper_search_start(whisper_search *s, whisper_prompt prompt);

// Extends the beams by one token. `scores` has one element for each beam.
CuStatus cmx_whisper_search_advance(whisper_search *s, const whisper_scores *scores);
