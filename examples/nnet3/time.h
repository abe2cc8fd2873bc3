// Works out the times at which a layer's input and output exist. A time is an input frame's index.
#pragma once

#include "examples/nnet3/nnet3.h"

typedef struct {
  int64_t first, last;
} span;

static const int64_t kInfiniteTime = INT64_C(1) << 60;

static inline int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t round_down(int64_t t, int64_t step) { return t - (t % step + step) % step; }
static inline int64_t round_up(int64_t t, int64_t step) { return -round_down(-t, step); }

static inline bool computes_statistics(const nnet3_layer *layer) {
  return layer->settings.kind == kStatsExtraction || layer->settings.kind == kStatsPooling;
}

static inline int64_t source_time(const nnet3_term *term, int64_t t) {
  return round_down(t + term->before, term->round) + term->after;
}

// The times at which all of a layer's input exists, given the times that each layer has computed.
static inline span input_span(const nnet3_layer *layer, const span *computed) {
  span s = {-kInfiniteTime, kInfiniteTime};
  for (const nnet3_term *t = layer->input.terms; t < layer->input.terms + layer->input.count; t++) {
    s.first = later(s.first, round_up(computed[t->source].first - t->after, t->round) - t->before);
    s.last = earlier(s.last,
                     round_up(computed[t->source].last - t->after + 1, t->round) - 1 - t->before);
  }
  const int64_t period = layer->settings.input_period;
  return (span){round_up(s.first, period), round_down(s.last, period)};
}

// A statistics layer accepts a partial window at the ends of the utterance. Until the last chunk,
// it waits for the whole window.
static inline span output_span(const nnet3_layer *layer, span input, bool is_last) {
  const nnet3_component *c = &layer->settings;
  const int64_t first = input.first - c->right_context;
  if (input.last < input.first) return (span){first, first - 1};
  return (span){first, is_last ? input.last + c->left_context : input.last - c->right_context};
}
