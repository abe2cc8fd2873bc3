// Works out the times at which each layer exists and is needed.
#pragma once

#include "speech/nnet3/network.h"

// The times from `first` to `last`. It is empty if last < first.
typedef struct {
  int64_t first, last;
} nnet3_span;

// Planning divides for every stream and term, and nearly always by a small step. A division by a
// constant is much quicker.
static inline int64_t nnet3_divide(int64_t t, int64_t step) {
  if (step > 3) return t / step;
  return step == 3 ? t / 3 : step == 2 ? t / 2 : t;
}

static inline int64_t nnet3_round_down(int64_t t, int64_t step) {
  const int64_t rest = t - nnet3_divide(t, step) * step;
  return t - (rest < 0 ? rest + step : rest);
}

static inline int64_t nnet3_round_up(int64_t t, int64_t step) {
  return -nnet3_round_down(-t, step);
}

static inline int64_t nnet3_source_time(const nnet3_term *term, int64_t t) {
  return nnet3_round_down(t + term->before, term->round) + term->after;
}

// What a stream has been given of an utterance.
typedef struct {
  int64_t frames;  // without the context, so the last frame's time is frames - 1
  int64_t context_before, context_after;
  bool has_ended, is_xvector;
} nnet3_utterance;

// Sets spans[i] to the times of layer i that the utterance's outputs so far need. For the input,
// these are the times that exist, including the padding. `spans` has room for two spans for each
// layer.
//
// As the utterance goes on, each span's `first` stays the same and its `last` does not decrease. No
// later frame can change a value within a span. That is why the cuts never change a result.
void cmx_nnet3_find_spans(const nnet3_network *net, const nnet3_utterance *u, nnet3_span *spans);

// Sets each layer's step and phase, the model's context, and the history that a stream keeps.
void cmx_nnet3_analyse_times(speech_loader *l, nnet3_network *net);
