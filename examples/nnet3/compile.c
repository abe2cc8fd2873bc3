// Compiles a model's graph into layers. It works back from the output node, so branches that are
// used only in training are never visited.
#include "examples/nnet3/time.h"

typedef struct {
  enum { kUnvisited, kVisiting, kDone } state;
  nnet3_term output;
} node;

typedef struct {
  const nnet3_model *model;
  CuWeightFormat format;
  node *nodes;  // one for each config line
  nnet3_network net;
} compiler;

// ---- Config lines, such as "component-node name=a component=a input=Append(b, c)" ----

// `key` includes the space before it and the equals sign, as in " dim=".
static const char *value_of(const char *line, const char *key) {
  const char *found = strstr(line, key);
  if (found == NULL) program_fail("'%s' is missing from the model's line: %s", key + 1, line);
  return found + strlen(key);
}

static bool starts_with(const char *text, const char *word) {
  return strncmp(text, word, strlen(word)) == 0 && strcspn(text, " ") == strlen(word);
}

static int64_t size_of(const char *line, const char *key) {
  const int64_t size = strtoll(value_of(line, key), NULL, 10);
  if (size < 0 || size > INT32_MAX)
    program_fail("a dimension is out of range in the line: %s", line);
  return size;
}

static const nnet3_component *component_of(const nnet3_model *model, const char *line) {
  for (int i = 0; i < model->component_count; i++) {
    if (starts_with(value_of(line, " component="), model->components[i].name))
      return &model->components[i];
  }
  program_fail("the model lacks the component of the line: %s", line);
}

// ---- Nodes ----

// NOLINTBEGIN(misc-no-recursion): a node is compiled after the nodes that it reads
static nnet3_term find(void *context, const char *text, bool must_be_constant);

static nnet3_term add_layer(compiler *c, const char *name, const char *line) {
  nnet3_layer layer = {{.kind = kIdentity, .input_period = 1}, .is_constant = true};
  if (starts_with(line, "input-node")) {
    layer.is_constant = strcmp(name, "ivector") == 0;
    if (!layer.is_constant && strcmp(name, "input") != 0)
      program_fail("the input %s is not supported: only input and ivector are", name);
    layer.settings.kind = layer.is_constant ? kIvector : kFeatures;
    layer.dim = *(layer.is_constant ? &c->net.ivector_dim : &c->net.feature_dim) =
        size_of(line, " dim=");
    layer.step = 1;
  } else {
    layer.input = nnet3_parse(value_of(line, " input="), find, c);
    layer.dim = layer.input.dim;
    if (starts_with(line, "component-node"))
      nnet3_prepare(&layer, component_of(c->model, line), c->format);
  }
  for (int i = 0; i < layer.input.count; i++) {
    nnet3_layer *source = &c->net.layers[layer.input.terms[i].source];
    source->readers++, source->last_reader = c->net.count;
    layer.is_constant &= source->is_constant;
  }
  PROGRAM_APPEND(c->net.layers, c->net.count, layer);
  return (nnet3_term){c->net.count - 1, .cols = layer.dim, .round = 1, .scale = 1};
}

static nnet3_term dim_range(compiler *c, const char *line) {
  nnet3_term term = find(c, value_of(line, " input-node="), false);
  const int64_t col = size_of(line, " dim-offset="), cols = size_of(line, " dim=");
  if (col + cols > term.cols) program_fail("the range is too wide in the line: %s", line);
  term.from_col += col, term.cols = cols;
  return term;
}

// Compiles the node that `text` names, up to the first space, and returns a term for its output.
static nnet3_term find(void *context, const char *text, bool must_be_constant) {
  compiler *c = context;
  char *name = program_format("%.*s", (int)strcspn(text, " "), text);
  int i = 0;
  while (i < c->model->line_count && !starts_with(value_of(c->model->lines[i], " name="), name))
    i++;
  if (i == c->model->line_count) program_fail("the model has no node named '%s'", name);
  const char *line = c->model->lines[i];
  node *n = &c->nodes[i];
  if (n->state == kVisiting) program_fail("the node %s is recurrent, which is not supported", name);
  if (n->state == kUnvisited) {
    n->state = kVisiting;
    n->output = starts_with(line, "dim-range-node") ? dim_range(c, line) : add_layer(c, name, line);
    n->state = kDone;
  }
  if (must_be_constant && !c->net.layers[n->output.source].is_constant)
    program_fail("ReplaceIndex is supported only for the i-vector, not for %s", name);
  free(name);
  return n->output;
}
// NOLINTEND(misc-no-recursion)

// ---- Times ----

static int64_t gcd(int64_t a, int64_t b) {
  while (b != 0) {
    const int64_t rest = a % b;
    a = b, b = rest;
  }
  return llabs(a);
}

// Gives each layer the coarsest grid of times that covers every time that its readers need. In a
// chain model, this saves two thirds of the work in the upper layers.
static void choose_grids(nnet3_network *net) {
  net->layers[net->count - 1].step = net->subsampling;
  for (const nnet3_layer *l = net->layers + net->count - 1; l > net->layers; l--) {
    const int64_t step = computes_statistics(l) ? l->settings.input_period : l->step,
                  phase = computes_statistics(l) ? 0 : l->phase;
    for (const nnet3_term *t = l->input.terms; t < l->input.terms + l->input.count; t++) {
      nnet3_layer *source = &net->layers[t->source];
      if (source->step == 0) source->phase = source_time(t, phase);
      source->step = gcd(gcd(source->step, t->round > 1 ? t->round : step),
                         source_time(t, phase) - source->phase);
    }
  }
}

// Finds the model's left and right context. With Round descriptors the context depends on the first
// frame's time, so this takes the maximum over one period of start times.
static void measure_context(nnet3_network *net) {
  int64_t period = 1;
  for (const nnet3_layer *l = net->layers; l < net->layers + net->count; l++) {
    for (const nnet3_term *t = l->input.terms; t < l->input.terms + l->input.count; t++)
      period = earlier(period / gcd(period, t->round) * t->round, kMaxTimeOffset);
  }
  span *available = program_calloc(net->count, sizeof *available);
  for (int64_t start = 0; start < period; start++) {
    const span frames = {start, start + INT32_MAX};
    for (int i = 0; i < net->count; i++) {
      const nnet3_layer *l = &net->layers[i];
      available[i] =
          l->settings.kind == kFeatures ? frames : output_span(l, input_span(l, available), true);
    }
    net->left_context = later(net->left_context, available[net->count - 1].first - frames.first);
    net->right_context = later(net->right_context, frames.last - available[net->count - 1].last);
  }
  free(available);
}

nnet3_network nnet3_compile(const nnet3_model *model, CuWeightFormat format, int64_t subsampling) {
  compiler c = {
      model, format, program_calloc(model->line_count, sizeof(node)), {.subsampling = subsampling}};
  if (find(&c, "output", false).source == 0) program_fail("the model has no layers");
  free(c.nodes);
  choose_grids(&c.net);
  measure_context(&c.net);
  return c.net;
}

void nnet3_network_free(nnet3_network *net) {
  for (nnet3_layer *l = net->layers; l < net->layers + net->count; l++) {
    for (int i = 0; i < l->input.count; i++) CuWeights_Free(&l->input.terms[i].weights);
    free(l->input.terms);
    CuVector_Free(&l->scale), CuVector_Free(&l->offset);
  }
  free(net->layers);
}
