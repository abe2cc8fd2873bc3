// Builds a model's graph from its config lines, such as
// "component-node name=a component=a input=Append(b, c)". It works back from the output node, so
// branches that are used only in training are never visited.
#include "speech/nnet3/graph.h"

#include <stdlib.h>
#include <string.h>

#include "speech/nnet3/connect.h"

// A node's line or a component, which can be found by its name.
typedef struct {
  const char *name;
  size_t length;
  const char *line;
  nnet3_stored_component *stored;
  nnet3_term output;  // of a node that has been visited; until then it has no columns
} entry;

typedef struct {
  nnet3_graph *graph;
  speech_loader *loader;
  entry *nodes, *components;  // sorted by name
  int64_t node_count, component_count;
  entry **queue;  // the visited nodes that have an input
  int64_t queued;
} builder;

// ---- Config lines ----

// `key` includes the space before it and the equals sign, as in " dim=".
static const char *value_of(speech_loader *l, const char *line, const char *key) {
  const char *found = strstr(line, key);
  if (found != NULL) return found + strlen(key);
  cmx_speech_load_fail(l, kCuErrorFormat, "'%s' is missing from the model's line: %s", key + 1,
                       line);
  return "";
}

static int64_t size_of(speech_loader *l, const char *line, const char *key, int64_t min) {
  const int64_t size = strtoll(value_of(l, line, key), NULL, 10);
  if (size >= min && size <= kNnet3MaxDim) return size;
  cmx_speech_load_fail(l, kCuErrorFormat, "a dimension is out of range in the line: %s", line);
  return min;
}

static bool starts_with(const char *text, const char *word) {
  return strncmp(text, word, strlen(word)) == 0 && strcspn(text, " ") == strlen(word);
}

// ---- Names ----

static entry named(const char *text) { return (entry){text, .length = strcspn(text, " ")}; }

static int compare_names(const void *first, const void *second) {
  const entry *a = first, *b = second;
  return a->length == b->length ? memcmp(a->name, b->name, a->length)
                                : (a->length > b->length) - (a->length < b->length);
}

static void sort_names(speech_loader *l, entry *entries, int64_t count) {
  qsort(entries, (size_t)count, sizeof *entries, compare_names);
  for (const entry *e = entries + 1; e < entries + count; e++) {
    if (compare_names(e - 1, e) == 0)
      cmx_speech_load_fail(l, kCuErrorFormat, "the name '%.*s' is used twice", (int)e->length,
                           e->name);
  }
}

static entry *look_up(speech_loader *l, entry *entries, int64_t count, entry key,
                      const char *what) {
  entry *found = bsearch(&key, entries, (size_t)count, sizeof key, compare_names);
  if (found == NULL) {
    cmx_speech_load_fail(l, kCuErrorFormat, "the model has no %s named '%.*s'", what,
                         (int)key.length, key.name);
  }
  return l->status == kCuOk ? found : NULL;
}

static entry *node_named(builder *b, entry key) {
  return look_up(b->loader, b->nodes, b->node_count, key, "node");
}

static bool list_names(builder *b, const nnet3_stored_model *model) {
  speech_loader *l = b->loader;
  b->node_count = model->lines.count, b->component_count = model->components.count;
  b->nodes = cmx_speech_load_temporary(l, (size_t)b->node_count * sizeof(entry), NULL);
  b->queue = cmx_speech_load_temporary(l, (size_t)b->node_count * sizeof(entry *), NULL);
  b->components = cmx_speech_load_temporary(l, (size_t)b->component_count * sizeof(entry), NULL);
  if (b->nodes == NULL || b->queue == NULL || b->components == NULL) return false;
  for (int64_t i = 0; i < b->node_count; i++) {
    const char *line = ((const char **)model->lines.items)[i];
    b->nodes[i] = named(value_of(l, line, " name="));
    b->nodes[i].line = line;
  }
  for (int64_t i = 0; i < b->component_count; i++) {
    nnet3_stored_component *stored = ((nnet3_stored_component **)model->components.items)[i];
    b->components[i] = named(stored->name);
    b->components[i].stored = stored;
  }
  sort_names(l, b->nodes, b->node_count), sort_names(l, b->components, b->component_count);
  return l->status == kCuOk;
}

// ---- Vertices ----

static nnet3_term add_vertex(nnet3_graph *g, const char *name, nnet3_node node) {
  cmx_speech_append(g->loader, &g->vertices, &(nnet3_vertex){node, .name = name},
                    sizeof(nnet3_vertex));
  return nnet3_whole(g->vertices.count - 1, node.dim);
}

nnet3_term cmx_nnet3_add_sum(nnet3_graph *g, const char *name, int64_t first_term, int64_t dim) {
  return add_vertex(g, name, (nnet3_node){NULL, first_term, g->terms.count, dim, .dim = dim});
}

static void visit_input(builder *b, entry *e) {
  nnet3_graph *g = b->graph;
  e->output = nnet3_whole(kNnet3InputNode, size_of(b->loader, e->line, " dim=", 1));
  if (starts_with(e->name, "ivector")) {
    e->output.from_col = g->feature_dim, e->output.is_ivector = true;
    g->ivector_dim = e->output.cols;
  } else if (!starts_with(e->name, "input")) {
    cmx_speech_load_fail(b->loader, kCuErrorUnsupported,
                         "the input %.*s is not supported: only input and ivector are",
                         (int)e->length, e->name);
  }
}

// A node's width follows from its component alone, so its input can wait in the queue. That allows
// recurrences, and graphs of any depth.
static void visit_component(builder *b, entry *e) {
  speech_loader *l = b->loader;
  entry *c = look_up(l, b->components, b->component_count,
                     named(value_of(l, e->line, " component=")), "component");
  const nnet3_component *component = c != NULL ? cmx_nnet3_prepare(l, c->stored) : NULL;
  if (component == NULL) return;
  const int64_t dim = component->output_dim;
  if (component->type->input == kNnet3NoInput) {
    e->output = nnet3_whole(kNnet3Constant, dim);
    e->output.scale = component->settings.scale;
    return;
  }
  e->stored = c->stored;
  e->output = add_vertex(b->graph, e->name, (nnet3_node){component, .dim = dim});
  b->queue[b->queued++] = e;
}

static nnet3_term visit(builder *b, entry *e) {
  if (e == NULL) return (nnet3_term){0};
  if (e->output.cols > 0) return e->output;
  if (starts_with(e->line, "input-node")) {
    visit_input(b, e);
  } else if (starts_with(e->line, "component-node")) {
    visit_component(b, e);
  } else {
    cmx_speech_load_fail(b->loader, kCuErrorFormat, "another node cannot read this one: %s",
                         e->line);
  }
  return e->output;
}

static nnet3_term find(void *context, const char *name, size_t length) {
  builder *b = context;
  speech_loader *l = b->loader;
  entry *e = node_named(b, (entry){name, .length = length});
  if (e == NULL || !starts_with(e->line, "dim-range-node")) return visit(b, e);
  nnet3_term term = visit(b, node_named(b, named(value_of(l, e->line, " input-node="))));
  const int64_t col = size_of(l, e->line, " dim-offset=", 0),
                cols = size_of(l, e->line, " dim=", 1);
  if (col + cols > term.cols)
    cmx_speech_load_fail(l, kCuErrorFormat, "the range is too wide in the line: %s", e->line);
  term.from_col += col, term.cols = cols;
  return term;
}

static void add_input(builder *b, const entry *e) {
  nnet3_graph *g = b->graph;
  const int64_t vertex = e->output.source;
  int64_t first_term = g->terms.count;
  const int64_t dim = cmx_nnet3_parse(g, vertex, value_of(b->loader, e->line, " input="), find, b);
  if (b->loader->status != kCuOk) return;
  nnet3_vertex *v = nnet3_vertex_at(g, vertex);
  if (e->stored == NULL) {
    v->node.sum_dim = v->node.dim = dim;
  } else if (cmx_nnet3_require(b->loader, e->stored, dim == v->node.component->input_dim,
                               "does not fit its input")) {
    const int64_t vertices = g->vertices.count;
    first_term = cmx_nnet3_connect(g, vertex, e->stored, first_term);
    v = nnet3_vertex_at(g, vertex);
    if (g->vertices.count > vertices) {  // the descriptor now belongs to a vertex of its own
      nnet3_vertex_at(g, vertices)->has_optional_sum = v->has_optional_sum;
      v->has_optional_sum = false;
    }
  }
  v->node.first_term = first_term, v->node.end_term = g->terms.count;
}

// Adds a node after the output that subtracts the log priors.
static void subtract_priors(nnet3_graph *g, CuVector priors) {
  speech_loader *l = g->loader;
  const int64_t dim = nnet3_vertex_at(g, g->output)->node.dim;
  if (priors.dim != dim) {
    cmx_speech_load_fail(l, kCuErrorFormat, "the model has %lld priors for %lld outputs",
                         (long long)priors.dim, (long long)dim);
  }
  const nnet3_component *bias = cmx_nnet3_prepare(
      l, &(nnet3_stored_component){"priors", "<FixedBiasComponent>", .offsets = priors});
  if (bias == NULL) return;
  SPEECH_RUN(l, CuVector_ApplyLog(bias->offsets));
  SPEECH_RUN(l, CuVector_Scale(bias->offsets, -1));
  nnet3_add_term(g, nnet3_whole(g->output, dim));
  const nnet3_node node = {bias, g->terms.count - 1, g->terms.count, dim, .dim = dim};
  g->output = add_vertex(g, "output", node).source;
}

static void free_graph(void *resource) {
  nnet3_graph *g = resource;
  free(g->vertices.items), free(g->terms.items);
}

nnet3_graph *cmx_nnet3_build_graph(speech_loader *l, const nnet3_stored_model *model,
                                   bool use_priors) {
  nnet3_graph *g = cmx_speech_load_temporary(l, sizeof *g, free_graph);
  builder b = {g, .loader = l};
  if (g == NULL || !list_names(&b, model)) return NULL;
  g->loader = l;
  const entry *input = node_named(&b, named("input")), *output = node_named(&b, named("output"));
  if (input == NULL || output == NULL) return NULL;
  if (!starts_with(output->line, "output-node"))
    cmx_speech_load_fail(l, kCuErrorFormat, "this is not an output node: %s", output->line);
  g->feature_dim = size_of(l, input->line, " dim=", 1);
  add_vertex(g, "input", (nnet3_node){0});

  entry root = *output;
  root.output = add_vertex(g, "output", (nnet3_node){0});
  g->output = root.output.source;
  add_input(&b, &root);
  for (int64_t i = 0; i < b.queued && l->status == kCuOk; i++) add_input(&b, b.queue[i]);
  if (l->status != kCuOk) return NULL;
  nnet3_vertex_at(g, kNnet3InputNode)->node.dim = g->feature_dim + g->ivector_dim;
  if (use_priors && model->priors.dim > 0) subtract_priors(g, model->priors);
  return l->status == kCuOk ? g : NULL;
}
