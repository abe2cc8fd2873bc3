// Availability flows forwards through the layers, and need flows backwards. A layer is computed at
// the times that are both.
#include "speech/nnet3/times.h"

enum {
  kMaxContext = 100000,
  // Past this many rows of history for one node, a stream keeps its frames instead.
  kMaxHistory = 1000,
};

static const int64_t kForever = INT64_C(1) << 60;
static const int64_t kLongUtterance = INT64_C(1) << 50;  // longer than any context

static int64_t layer_of(const nnet3_network *net, const nnet3_term *t) {
  return net->nodes[t->source].layer;
}

// Runs over the terms of layer i that read an earlier layer.
#define FOR_EACH_INPUT(t, net, i)                                        \
  for (const nnet3_term *t = (net)->terms + (net)->layers[i].first_term; \
       t < (net)->terms + (net)->layers[i].end_term; t++)                \
    if (t->source != kNnet3Constant && layer_of(net, t) != (i))

static nnet3_span intersect(nnet3_span a, nnet3_span b) {
  return (nnet3_span){speech_max(a.first, b.first), speech_min(a.last, b.last)};
}

// ---- Spans ----

// Returns the times at which a term can be computed, given the times at which its source exists.
// Until the utterance ends, a term waits even for the frames that it could do without.
static nnet3_span available(const nnet3_term *t, nnet3_span source, bool has_ended) {
  if (t->period > 0) {
    const int64_t first = nnet3_round_up(source.first, t->period),
                  last = nnet3_round_down(source.last, t->period);
    source.first = first - t->right;
    source.last = !has_ended ? last - t->right : last < first ? source.first - 1 : last + t->left;
  }
  if (t->is_optional || t->is_ivector)
    source = (nnet3_span){-kForever, has_ended ? kForever : source.last};
  return (nnet3_span){nnet3_round_up(source.first - t->after, t->round) - t->before,
                      nnet3_round_up(source.last - t->after + 1, t->round) - 1 - t->before};
}

static void find_available(const nnet3_network *net, nnet3_span input, bool has_ended,
                           nnet3_span *spans) {
  spans[0] = input;
  for (int64_t i = 1; i < net->layer_count; i++) {
    spans[i] = (nnet3_span){-kForever, kForever};
    FOR_EACH_INPUT(t, net, i)
    spans[i] = intersect(spans[i], available(t, spans[layer_of(net, t)], has_ended));
  }
}

// As in nnet3-compute, the input stops at the last output's right context, even if subsampling
// leaves frames after that. A window or a backward recurrence would otherwise see them.
static nnet3_span input_span(const nnet3_network *net, const nnet3_utterance *u,
                             int64_t last_output) {
  if (u->is_xvector) return (nnet3_span){-u->context_before, u->frames - 1 + u->context_after};
  const int64_t last = last_output + speech_max(net->info.right_context, u->context_after);
  return (nnet3_span){-speech_max(net->info.left_context, u->context_before),
                      u->has_ended ? last : speech_min(last, u->frames - 1)};
}

void cmx_nnet3_find_spans(const nnet3_network *net, const nnet3_utterance *u, nnet3_span *spans) {
  const int64_t count = net->layer_count,
                last_output = nnet3_round_down(u->frames - 1, net->subsampling);
  find_available(net, input_span(net, u, last_output), u->has_ended, spans);
  nnet3_span *needed = spans + count;
  for (int64_t i = 0; i < count; i++) needed[i] = (nnet3_span){kForever, -kForever};
  needed[count - 1] = (nnet3_span){0, u->is_xvector ? speech_min(last_output, 0) : last_output};

  for (int64_t i = count - 1; i > 0; i--) {
    const nnet3_layer *layer = &net->layers[i];
    // A recurrence starts as soon as it can.
    if (layer->direction > 0) needed[i].first = -kForever;
    if (layer->direction < 0) needed[i].last = kForever;
    const nnet3_span s = intersect(spans[i], needed[i]);
    spans[i] = (nnet3_span){layer->phase + nnet3_round_up(s.first - layer->phase, layer->step),
                            layer->phase + nnet3_round_down(s.last - layer->phase, layer->step)};
    FOR_EACH_INPUT(t, net, i) {
      nnet3_span *source = &needed[layer_of(net, t)];
      source->first = speech_min(source->first, nnet3_source_time(t, spans[i].first) - t->left);
      source->last = speech_max(source->last, nnet3_source_time(t, spans[i].last) + t->right);
    }
  }
}

// ---- Properties of the model ----

// Gives each layer the coarsest grid of times that covers every time that its readers need. In a
// chain model, this saves two thirds of the work in the upper layers.
static void choose_grids(nnet3_network *net) {
  net->layers[net->layer_count - 1].step = net->subsampling;
  for (int64_t i = net->layer_count - 1; i > 0; i--) {
    nnet3_layer *layer = &net->layers[i];
    for (const nnet3_term *t = net->terms + layer->first_term; t < net->terms + layer->end_term;
         t++) {
      if (t->source != kNnet3Constant && layer_of(net, t) == i)
        layer->step = nnet3_gcd(layer->step, t->before);
    }
    FOR_EACH_INPUT(t, net, i) {
      nnet3_layer *source = &net->layers[layer_of(net, t)];
      const int64_t step = t->period > 0  ? t->period
                           : t->round > 1 ? t->round
                                          : layer->step,
                    phase = t->period > 0 ? 0 : nnet3_source_time(t, layer->phase);
      if (source->step == 0) source->phase = phase;
      source->step = nnet3_gcd(nnet3_gcd(source->step, step), phase - source->phase);
    }
  }
  net->layers[0].step = 1;
}

static int64_t lcm(int64_t a, int64_t b) {
  const int64_t common = nnet3_gcd(a, b);
  return b > 0 && common > 0 ? a / common * b : a;
}

// Returns the least multiple of `period` by which time can shift without changing what any term
// reads, or a number past `limit`.
static int64_t find_period(const nnet3_network *net, int64_t period, int64_t limit) {
  for (const nnet3_term *t = net->terms; t < net->terms + net->term_count && period <= limit; t++) {
    period = lcm(lcm(period, t->round), t->period);
  }
  return period;
}

static bool is_bounded(nnet3_span s) { return s.first > -kForever / 2 && s.last < kForever / 2; }

// A recurrence's nodes are all computed at the same times. Kaldi decides for each node, so this
// checks that every node that is delayed, or read from outside, would start and end with the rest.
static bool recurrences_have_one_span(const nnet3_network *net, const nnet3_span *layers,
                                      nnet3_span *nodes) {
  for (int64_t i = 0; i < net->node_count; i++) {
    const nnet3_node *node = &net->nodes[i];
    const bool continues_chain = i > 0 && node[-1].owner == node->owner;
    nodes[i] = continues_chain ? nodes[i - 1] : (nnet3_span){-kForever, kForever};
    for (const nnet3_term *t = net->terms + node->first_term; t < net->terms + node->end_term;
         t++) {
      if (t->source == kNnet3Constant || t->is_optional) continue;
      const bool is_inside = layer_of(net, t) == node->layer;
      nodes[i] = intersect(
          nodes[i], available(t, is_inside ? nodes[t->source] : layers[layer_of(net, t)], true));
    }
  }
  for (const nnet3_node *node = net->nodes; node < net->nodes + net->node_count; node++) {
    for (const nnet3_term *t = net->terms + node->first_term; t < net->terms + node->end_term;
         t++) {
      if (t->source == kNnet3Constant || net->layers[layer_of(net, t)].direction == 0) continue;
      if (layer_of(net, t) == node->layer && !t->is_optional) continue;
      const nnet3_span own = nodes[t->source], all = layers[layer_of(net, t)];
      if (!is_bounded(all) || own.first != all.first || own.last != all.last) return false;
    }
  }
  return true;
}

// With Round descriptors the context depends on the first frame's time, so this takes the maximum
// over one period of start times.
static void measure_context(speech_loader *l, nnet3_network *net, nnet3_span *spans) {
  CuNnet3ModelInfo *info = &net->info;
  const int64_t period = find_period(net, 1, kNnet3MaxOffset);
  const char *problem =
      period > kNnet3MaxOffset ? "Round descriptors with a period past 10000" : NULL;
  for (int64_t start = 0; start < period && problem == NULL; start++) {
    const nnet3_span frames = {start, start + kLongUtterance};
    find_available(net, frames, true, spans);
    const nnet3_span output = spans[net->layer_count - 1];
    info->left_context = speech_max(info->left_context, output.first - frames.first);
    info->right_context = speech_max(info->right_context, frames.last - output.last);
    if (!is_bounded(output)) problem = "an output that needs no features";
    if (info->left_context > kMaxContext || info->right_context > kMaxContext)
      problem = "a context of over 100000 frames";
    if (info->is_recurrent && !recurrences_have_one_span(net, spans, spans + net->layer_count))
      problem = "a recurrence whose nodes do not all need the same frames";
  }
  if (problem != NULL)
    cmx_speech_load_fail(l, kCuErrorUnsupported, "the model has %s, which is not supported",
                         problem);
}

// Finds how many of its latest rows each node must keep for the next piece, over one period in the
// middle of a long utterance. No more are needed near the start.
static void measure_history(nnet3_network *net, nnet3_span *spans) {
  const int64_t period = net->period = find_period(net, net->subsampling, kMaxHistory);
  net->waits_for_end = net->info.is_bidirectional || period > kMaxHistory;
  net->nodes[kNnet3InputNode].history = 1;  // the last frame, for padding
  for (int64_t shift = 0; shift < period && !net->waits_for_end; shift++) {
    const nnet3_utterance u = {.frames = kLongUtterance + shift};
    cmx_nnet3_find_spans(net, &u, spans);
    spans[0].last = u.frames - 1;
    for (int64_t i = 1; i < net->layer_count; i++) {
      const nnet3_layer *layer = &net->layers[i];
      for (const nnet3_term *t = net->terms + layer->first_term; t < net->terms + layer->end_term;
           t++) {
        if (t->source == kNnet3Constant) continue;
        nnet3_node *source = &net->nodes[t->source];
        const int64_t next = nnet3_source_time(t, spans[i].last + layer->step) - t->left,
                      step = net->layers[source->layer].step,
                      rows = (spans[source->layer].last - next + step) / step;
        source->history = speech_max(source->history, rows);
        net->waits_for_end |= rows > kMaxHistory;
      }
    }
  }
  for (nnet3_node *node = net->nodes; node < net->nodes + net->node_count; node++) {
    if (net->waits_for_end) node->history = 0;
    node->history_col = net->state_dim;
    net->state_dim += node->history * node->dim;
  }
}

void cmx_nnet3_analyse_times(speech_loader *l, nnet3_network *net) {
  nnet3_span *spans =
      cmx_speech_load_temporary(l, 2 * (size_t)net->node_count * sizeof *spans, NULL);
  if (spans == NULL) return;
  choose_grids(net);
  measure_context(l, net, spans);
  if (l->status == kCuOk) measure_history(net, spans);
}
