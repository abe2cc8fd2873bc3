// Streams frames through the layers. For each chunk, a layer computes every row whose inputs are
// available, and keeps the rows that its readers will still need. A whole utterance is one chunk.
#include "examples/nnet3/time.h"

typedef struct {
  CuMatrix rows;  // the most recent output rows
  span wanted;
  int64_t needed_from;  // the earliest time that later chunks will read
} layer_state;

struct nnet3_stream {
  const nnet3_network *net;
  bool is_xvector;
  int64_t frames;  // the number of frames before this chunk
  span *computed;  // the times that each layer has computed in this utterance
  layer_state *states;
};

typedef struct {
  int64_t first, step, count;
} times;

// ---- A layer's input ----

static int64_t row_at(const nnet3_stream *s, int layer, int64_t t) {
  return s->states[layer].rows.rows - 1 -
         (s->computed[layer].last - t) / s->net->layers[layer].step;
}

// Returns a copy on the selected device, and frees the original.
static CuMatrix uploaded(CuMatrix on_host) {
  CuMatrix copy;
  CuMatrix_Init(&copy, on_host.rows, on_host.cols, on_host.dtype);
  CuMatrix_CopyFromMat(copy, on_host, kCuNoTrans);
  CuMatrix_Free(&on_host);
  return copy;
}

// Returns a view of a term's rows. With a Round they are not evenly spaced, so they are gathered
// into *gathered.
static CuMatrix rows_of(const nnet3_stream *s, const nnet3_term *term, times at,
                        CuMatrix *gathered) {
  const CuMatrix all = CuMatrix_ColRange(s->states[term->source].rows, term->from_col, term->cols);
  if (term->round == 1) {
    const int64_t row_step = at.step / s->net->layers[term->source].step,
                  first = row_at(s, term->source, source_time(term, at.first));
    return CuMatrix_EveryNthRow(CuMatrix_RowRange(all, first, (at.count - 1) * row_step + 1),
                                row_step);
  }
  CuMatrix indexes;
  CuMatrix_InitOn(&indexes, 1, at.count, kCuInt32, kCuHost, kCuUndefined);
  for (int64_t i = 0; i < at.count; i++)
    ((int32_t *)indexes.data)[i] =
        (int32_t)row_at(s, term->source, source_time(term, at.first + i * at.step));
  indexes = uploaded(indexes);
  CuMatrix_Resize(gathered, at.count, all.cols, kCuUndefined);
  CuMatrix_CopyRows(*gathered, all, CuMatrix_Row(indexes, 0));
  CuMatrix_Free(&indexes);
  return *gathered;
}

// Whether a term covers all of its source's output, and is its only reader. The layer can then work
// in place in the source's matrix.
static bool can_reuse_source(const nnet3_stream *s, const nnet3_layer *l, const nnet3_term *term,
                             times at) {
  const CuMatrix *rows = &s->states[term->source].rows;
  return s->net->layers[term->source].readers == 1 && !computes_statistics(l) && term->scale == 1 &&
         term->round == 1 && term->cols == l->input.dim && rows->cols == term->cols &&
         rows->rows == at.count && row_at(s, term->source, source_time(term, at.first)) == 0;
}

// Working in place lets the deferred calls fuse ReLU, batch norm and a bypass into the product.
static CuMatrix sum_terms(nnet3_stream *s, const nnet3_layer *l, times at) {
  const nnet3_term *end = l->input.terms + l->input.count, *taken = l->input.terms;
  CuMatrix x = {0}, gathered = {0};
  while (taken < end && !can_reuse_source(s, l, taken, at)) taken++;
  taken < end ? CuMatrix_Swap(&x, &s->states[taken->source].rows)
              : CuMatrix_Init(&x, at.count, l->input.dim, kCuFloat);
  for (const nnet3_term *t = l->input.terms; t < end; t++) {
    if (t != taken)
      CuMatrix_AddMat(CuMatrix_ColRange(x, t->to_col, t->cols), t->scale,
                      rows_of(s, t, at, &gathered), kCuNoTrans);
  }
  CuMatrix_Free(&gathered);
  return x;
}

// ---- A layer's output ----

static CuMatrix multiply(const nnet3_stream *s, const nnet3_layer *l, times at) {
  CuMatrix y = program_matrix(at.count, l->dim), gathered = {0};
  for (int i = 0; i < l->input.count; i++) {
    const nnet3_term *t = &l->input.terms[i];
    CuMatrix_AddMatWeights(y, t->scale, rows_of(s, t, at, &gathered), t->weights, i > 0);
  }
  if (l->offset.dim > 0) CuMatrix_AddVecToRows(y, 1, l->offset, 1);
  CuMatrix_Free(&gathered);
  return y;
}

// Fills *windows with the range of input rows for each output time, and returns the times of the
// input rows.
static times find_windows(CuMatrix *windows, const nnet3_component *c, times at, span input) {
  const int64_t period = c->input_period, last_time = at.first + (at.count - 1) * at.step,
                first = later(input.first, round_up(at.first - c->left_context, period)),
                last = earlier(input.last, last_time + c->right_context);
  CuMatrix_InitOn(windows, at.count, 2, kCuInt32, kCuHost, kCuStrideEqualNumCols);
  int32_t(*window)[2] = windows->data;
  for (int64_t i = 0, t = at.first; i < at.count; i++, t += at.step) {
    window[i][0] = (int32_t)(round_up(later(t - c->left_context - first, 0), period) / period);
    window[i][1] = (int32_t)((earlier(t + c->right_context, last) - first) / period + 1);
  }
  *windows = uploaded(*windows);
  return (times){first, period, (last - first) / period + 1};
}

static CuMatrix compute(nnet3_stream *s, const nnet3_layer *l, times at) {
  if (l->settings.kind == kAffine) return multiply(s, l, at);
  CuMatrix windows = {0};
  if (computes_statistics(l))
    at = find_windows(&windows, &l->settings, at, input_span(l, s->computed));
  CuMatrix x = sum_terms(s, l, at);
  nnet3_apply(l, &x, windows);
  CuMatrix_Free(&windows);
  return x;
}

// Returns the rows of `given` at these times, where its first row is at time `origin`. The first
// and last rows are repeated as needed.
static CuMatrix padded_rows(CuMatrix given, int64_t origin, times at) {
  const CuMatrix x = program_matrix(at.count, given.cols);
  CuMatrix_CopyRangeFromMatClamped(x, given, at.first - origin, at.first - origin + at.count, 0,
                                   given.rows - 1);
  return x;
}

// ---- The rows that a layer keeps ----

static void append(nnet3_stream *s, int i, CuMatrix fresh) {
  layer_state *state = &s->states[i];
  const int64_t step = s->net->layers[i].step, old = state->rows.rows,
                kept =
                    earlier(old, later(s->computed[i].last - state->needed_from + step, 0) / step);
  if (kept > 0) {
    const CuMatrix joined = program_matrix(kept + fresh.rows, fresh.cols);
    CuMatrix_CopyFromMat(CuMatrix_RowRange(joined, 0, kept),
                         CuMatrix_RowRange(state->rows, old - kept, kept), kCuNoTrans);
    CuMatrix_CopyFromMat(CuMatrix_RowRange(joined, kept, fresh.rows), fresh, kCuNoTrans);
    CuMatrix_Free(&fresh);
    fresh = joined;
  }
  CuMatrix_Free(&state->rows);
  state->rows = fresh;
}

// Notes which rows layer i will still need from its sources, and frees any that are finished with.
static void release_sources(nnet3_stream *s, int i, bool is_last) {
  const nnet3_layer *l = &s->net->layers[i];
  const int64_t next = s->computed[i].last + l->step - l->settings.left_context;
  for (const nnet3_term *t = l->input.terms; t < l->input.terms + l->input.count; t++) {
    layer_state *source = &s->states[t->source];
    source->needed_from = earlier(source->needed_from, source_time(t, next));
    if (is_last && s->net->layers[t->source].last_reader == i) CuMatrix_Free(&source->rows);
  }
}

// ---- One chunk ----

static void find_wanted(nnet3_stream *s, int64_t last_output) {
  const int count = s->net->count;
  for (int i = 0; i < count; i++) s->states[i].wanted = (span){kInfiniteTime, -kInfiniteTime};
  s->states[count - 1].wanted = (span){0, last_output};
  for (int i = count - 1; i > 0; i--) {
    const nnet3_layer *l = &s->net->layers[i];
    const span wanted = s->states[i].wanted;
    for (const nnet3_term *t = l->input.terms; t < l->input.terms + l->input.count; t++) {
      span *source = &s->states[t->source].wanted;
      source->first =
          earlier(source->first, source_time(t, wanted.first - l->settings.left_context));
      source->last = later(source->last, source_time(t, wanted.last + l->settings.right_context));
    }
  }
}

// Returns the times that layer i can now compute. `frames` is the span of the features, including
// any padding.
static times next_times(nnet3_stream *s, int i, span frames, bool is_last) {
  const nnet3_layer *l = &s->net->layers[i];
  const span possible = output_span(l, input_span(l, s->computed), is_last),
             wanted = s->states[i].wanted,
             reach = l->settings.kind == kFeatures ? frames
                                                   : (span){later(possible.first, wanted.first),
                                                            earlier(possible.last, wanted.last)};
  if (s->frames == 0) {
    const int64_t first = l->phase + round_up(reach.first - l->phase, l->step);
    s->computed[i] = (span){first, first - l->step};
  }
  return (times){s->computed[i].last + l->step, l->step,
                 later(reach.last - s->computed[i].last, 0) / l->step};
}

CuMatrix nnet3_stream_accept(nnet3_stream *s, CuMatrix features, CuMatrix ivector, bool is_last) {
  const nnet3_network *net = s->net;
  const int64_t last_frame = s->frames + features.rows - 1,
                last_output = s->is_xvector ? 0 : round_down(last_frame, net->subsampling);
  span frames = {0, last_frame};
  if (!s->is_xvector) frames.first = -net->left_context;
  if (!s->is_xvector && is_last) frames.last = last_output + net->right_context;
  find_wanted(s, last_output);

  CuDefer_Begin();
  for (int i = 0; i < net->count; i++) {
    const nnet3_layer *l = &net->layers[i];
    const times at = next_times(s, i, frames, is_last);
    if (at.count > 0) {
      append(s, i,
             l->settings.kind == kFeatures  ? padded_rows(features, s->frames, at)
             : l->settings.kind == kIvector ? padded_rows(ivector, 0, at)
                                            : compute(s, l, at));
    }
    s->computed[i].last += at.count * at.step;
    s->states[i].needed_from = kInfiniteTime;
    release_sources(s, i, is_last);
  }
  CuDefer_End();

  s->frames = is_last ? 0 : last_frame + 1;
  CuMatrix output = {0};
  CuMatrix_Swap(&output, &s->states[net->count - 1].rows);
  return output;
}

nnet3_stream *nnet3_stream_create(const nnet3_network *net, bool is_xvector) {
  nnet3_stream *s = program_calloc(1, sizeof *s);
  *s = (nnet3_stream){net, is_xvector, 0, program_calloc(net->count, sizeof(span)),
                      program_calloc(net->count, sizeof(layer_state))};
  return s;
}

void nnet3_stream_free(nnet3_stream *s) {
  for (int i = 0; i < s->net->count; i++) CuMatrix_Free(&s->states[i].rows);
  free(s->computed), free(s->states), free(s);
}
