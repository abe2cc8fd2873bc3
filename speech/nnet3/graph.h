// An nnet3 model's graph while it is being compiled.
#pragma once

#include "speech/nnet3/network.h"

typedef struct {
  nnet3_node node;
  const char *name;
  bool is_constant;       // it depends on nothing but the i-vector
  bool must_be_constant;  // ReplaceIndex reads it
  bool has_optional_sum;  // its input has a Sum within an IfDefined
} nnet3_vertex;

typedef struct {
  speech_loader *loader;
  speech_list vertices;  // of nnet3_vertex
  speech_list terms;     // of nnet3_term
  int64_t output, feature_dim, ivector_dim;
} nnet3_graph;

static inline nnet3_vertex *nnet3_vertex_at(const nnet3_graph *g, int64_t i) {
  return (nnet3_vertex *)g->vertices.items + i;
}

static inline nnet3_term *nnet3_term_at(const nnet3_graph *g, int64_t i) {
  return (nnet3_term *)g->terms.items + i;
}

static inline void nnet3_add_term(nnet3_graph *g, nnet3_term term) {
  cmx_speech_append(g->loader, &g->terms, &term, sizeof term);
}

// Returns a term for all the columns of a node.
static inline nnet3_term nnet3_whole(int64_t source, int64_t dim) {
  return (nnet3_term){source, .cols = dim, .round = 1, .scale = 1};
}

// Adds a node that only sums the terms from `first_term` to the last. Returns a term for its
// output.
nnet3_term cmx_nnet3_add_sum(nnet3_graph *g, const char *name, int64_t first_term, int64_t dim);

// Returns the graph of the nodes that the output needs, as a temporary resource, or NULL if the
// loader has failed.
nnet3_graph *cmx_nnet3_build_graph(speech_loader *l, const nnet3_stored_model *model,
                                   bool use_priors);

// Fills in the network's nodes, terms and layers.
void cmx_nnet3_schedule(nnet3_graph *g, nnet3_network *net);

// ---- Descriptors ----

// Returns a term for the whole output of the node whose name is the first `length` bytes of `name`.
typedef nnet3_term (*nnet3_finder)(void *context, const char *name, size_t length);

// Appends the terms of the descriptor at the start of `text`, which is the input of the vertex
// `reader`. Returns its width.
int64_t cmx_nnet3_parse(nnet3_graph *g, int64_t reader, const char *text, nnet3_finder find,
                        void *context);
