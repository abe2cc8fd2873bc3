// A TDNN layer, a convolution and attention each become one term for each time offset, and
// statistics become a term with a window. So nothing after this knows how a component uses time.
#include "speech/nnet3/connect.h"

typedef struct {
  nnet3_graph *graph;
  const nnet3_component *component;
  const nnet3_stored_component *stored;
  int64_t first_term;
} connection;

static nnet3_term at_offset(connection *c, nnet3_term term, int64_t offset) {
  cmx_nnet3_require(c->graph->loader, c->stored,
                    offset >= -kNnet3MaxOffset && offset <= kNnet3MaxOffset,
                    "has a time offset past 10000");
  term.before += offset;
  return term;
}

// Moves the terms so far into a node of their own, and returns a term for its output.
static nnet3_term take_sum(connection *c, int64_t dim) {
  const nnet3_term sum = cmx_nnet3_add_sum(c->graph, c->stored->name, c->first_term, dim);
  c->first_term = c->graph->terms.count;
  return sum;
}

// Removes the descriptor's terms, and returns one term for the whole output of a node that equals
// their sum.
static nnet3_term take_input(connection *c) {
  nnet3_graph *g = c->graph;
  const nnet3_term t = *nnet3_term_at(g, c->first_term);
  if (g->terms.count == c->first_term + 1 && t.source > kNnet3InputNode && t.before == 0 &&
      t.round == 1 && t.scale == 1 && !t.is_optional &&
      t.cols == nnet3_vertex_at(g, t.source)->node.dim) {
    g->terms.count--;
    return t;
  }
  return take_sum(c, c->component->input_dim);
}

// Each term is multiplied by its own columns of the weights, so an Append is never built.
static void connect_product(connection *c, CuWeightFormat format) {
  nnet3_graph *g = c->graph;
  bool is_append = true;
  for (int64_t i = c->first_term; i < g->terms.count; i++)
    is_append &= !nnet3_term_at(g, i)->accumulates && nnet3_term_at(g, i)->source != kNnet3Constant;
  if (!is_append) nnet3_add_term(g, take_input(c));
  for (int64_t i = c->first_term; i < g->terms.count; i++) {
    nnet3_term *t = nnet3_term_at(g, i);
    const CuMatrix columns = CuMatrix_ColRange(c->stored->params, t->to_col, t->cols);
    t->weights = cmx_nnet3_prepack(g->loader, columns, format);
    t->to_col = 0, t->accumulates = i > c->first_term;
  }
}

// The time offsets are spliced before the product or, in a bottleneck, summed after it.
static void connect_tdnn(connection *c) {
  const CuWeights weights = c->component->weights;
  const CuVector offsets = c->stored->integers;
  const bool is_spliced = weights.cols > c->component->input_dim;
  nnet3_term term = take_input(c);
  if (!is_spliced) {
    term.weights = weights;
    nnet3_add_term(c->graph, term);
    term = take_sum(c, weights.rows), term.cols = c->component->output_dim;
  }
  for (int64_t i = 0; i < offsets.dim; i++) {
    *(is_spliced ? &term.to_col : &term.from_col) = i * term.cols;
    term.accumulates = !is_spliced && i > 0;
    nnet3_add_term(c->graph, at_offset(c, term, ((const int32_t *)offsets.data)[i]));
  }
  if (is_spliced) {
    term = take_sum(c, weights.cols), term.weights = weights;
    nnet3_add_term(c->graph, term);
  }
}

// ---- Convolution ----

enum { kTime, kHeight };

static int32_t tap_offset(const connection *c, int64_t tap, int axis) {
  return ((const int32_t *)c->stored->taps.data)[tap * c->stored->taps.stride + axis];
}

static bool is_required(const connection *c, int32_t time_offset) {
  for (int64_t i = 0; i < c->stored->integers.dim; i++) {
    if (((const int32_t *)c->stored->integers.data)[i] == time_offset) return true;
  }
  return false;
}

// Adds a convolution over height for the taps from `first` to end - 1, which share a time offset.
// Any gaps between their height offsets are filled with zeros.
static void add_height_convolution(connection *c, nnet3_term term, int64_t first, int64_t end) {
  speech_loader *l = c->graph->loader;
  const nnet3_settings *f = &c->component->settings;
  const int64_t low = speech_min(tap_offset(c, first, kHeight), 0),
                high = tap_offset(c, end - 1, kHeight),
                spare = f->height_in - 1 - ((int64_t)(f->height_out - 1) * f->height_stride + high);
  if (!cmx_nnet3_require(l, c->stored,
                         low > -f->height_in && high < f->height_in && spare > -kNnet3MaxDim,
                         "has a height offset past its input"))
    return;
  // Zero taps at the top keep the number of outputs down to height_out.
  const int64_t taps = high - low + 1 + (spare >= f->height_stride ? spare : 0);
  CuMatrix filters = {0};
  SPEECH_RUN(l, CuMatrix_InitOn(&filters, f->filters_out, taps * f->filters_in, kCuFloat, kCuHost,
                                kCuSetZero));
  for (int64_t i = first; i < end; i++) {
    const int64_t col = (tap_offset(c, i, kHeight) - low) * f->filters_in;
    const CuMatrix tap = CuMatrix_ColRange(c->stored->params, i * f->filters_in, f->filters_in);
    SPEECH_RUN(
        l, CuMatrix_CopyFromMat(CuMatrix_ColRange(filters, col, f->filters_in), tap, kCuNoTrans));
  }
  term.weights = cmx_nnet3_prepack(l, filters, l->format);
  CuMatrix_Free(&filters);
  term.height = f->height_in;
  term.convolution = (CuConv1dOptions){
      .stride = f->height_stride, .pad_before = -low, .pad_after = speech_max(-spare, 0)};
  term.accumulates = first > 0;
  term.is_optional = !is_required(c, tap_offset(c, first, kTime));
  nnet3_add_term(c->graph, at_offset(c, term, tap_offset(c, first, kTime)));
}

static void connect_convolution(connection *c) {
  const nnet3_term input = take_input(c);
  const int64_t count = c->stored->taps.rows;
  for (int64_t first = 0, end = 1; end <= count && c->graph->loader->status == kCuOk; end++) {
    if (end < count && tap_offset(c, end, kTime) == tap_offset(c, first, kTime)) {
      cmx_nnet3_require(c->graph->loader, c->stored,
                        tap_offset(c, end, kHeight) > tap_offset(c, end - 1, kHeight),
                        "has offsets that are not sorted");
    } else {
      add_height_convolution(c, input, first, end);
      first = end;
    }
  }
}

// ---- Attention and statistics ----

static void connect_neighbours(connection *c) {
  const nnet3_settings *f = &c->component->settings;
  nnet3_term input = take_input(c);
  for (int64_t i = -f->left_inputs; i <= f->right_inputs; i++) {
    input.is_optional = i < -f->left_required || i > f->right_required;
    nnet3_add_term(c->graph, at_offset(c, input, i * f->time_stride));
  }
}

static void connect_window(connection *c) {
  const nnet3_settings *f = &c->component->settings;
  nnet3_term input = take_input(c);
  input.round = f->output_period;
  input.period = f->input_period, input.left = f->left_context, input.right = f->right_context;
  nnet3_add_term(c->graph, input);
}

int64_t cmx_nnet3_connect(nnet3_graph *g, int64_t vertex, const nnet3_stored_component *stored,
                          int64_t first_term) {
  nnet3_node *node = &nnet3_vertex_at(g, vertex)->node;
  const nnet3_input_form form = node->component->type->input;
  connection c = {g, node->component, stored, first_term};
  node->sum_dim = nnet3_has_weights(form) ? c.component->output_dim : c.component->input_dim;
  switch (form) {
    case kNnet3Product: connect_product(&c, g->loader->format); break;
    case kNnet3FloatProduct: connect_product(&c, kCuWeightsFloat); break;
    case kNnet3Tdnn: connect_tdnn(&c); break;
    case kNnet3Convolution: connect_convolution(&c); break;
    case kNnet3Neighbours: connect_neighbours(&c); break;
    case kNnet3Window: connect_window(&c); break;
    default: break;
  }
  return c.first_term;
}
