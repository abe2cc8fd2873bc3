// Expresses the way in which a component takes its input as the terms of its node.
#pragma once

#include "speech/nnet3/graph.h"

// The graph's terms from `first_term` on are the descriptor of the vertex's input. This replaces or
// extends them, and returns the index of the first of the vertex's own terms, which come last.
int64_t cmx_nnet3_connect(nnet3_graph *g, int64_t vertex, const nnet3_stored_component *stored,
                          int64_t first_term);
