// Which times a layer can give, and which it needs. A time is the number of an input frame.
#pragma once

#include "examples/nnet3/nnet3.h"

typedef struct {
  int64_t first, last;
} span;

static const int64_t kForever = INT64_C(1) << 60;

static inline int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t round_down(int64_t t, int64_t step) { return t - (t % step + step) % step; }
static inline int64_t round_up(int64_t t, int64_t step) { return -round_down(-t, step); }

static inline bool takes_windows(const nnet3_layer *layer) {
  return layer->settings.kind == kStatsExtraction || layer->settings.kind == kStatsPooling;
}

static inline int64_t source_time(const nnet3_term *term, int64_t t) {
  return round_down(t + term->before, term->round) + term->after;
}

// When a layer has its input, given when each layer has its output.
static inline span input_span(const nnet3_layer *layer, const span *has) {
  span s = {-kForever, kForever};
  for (const nnet3_term *t = layer->input.terms; t < layer->input.terms + layer->input.count; t++) {
    s.first = later(s.first, round_up(has[t->source].first - t->after, t->round) - t->before);
    s.last =
        earlier(s.last, round_up(has[t->source].last - t->after + 1, t->round) - 1 - t->before);
  }
  const int64_t period = layer->settings.input_period;
  return (span){round_up(s.first, period), round_down(s.last, period)};
}

// Statistics make do with any part of their window, but wait for the rest while it may yet come.
static inline span output_span(const nnet3_layer *layer, span input, bool is_last) {
  const nnet3_component *c = &layer->settings;
  const int64_t first = input.first - c->right_context;
  if (input.last < input.first) return (span){first, first - 1};
  return (span){first, is_last ? input.last + c->left_context : input.last - c->right_context};
}
