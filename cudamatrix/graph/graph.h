// The state behind a CuGraph.
#pragma once

#include "cudamatrix/graph/plan.h"
#include "cumatrix/graph.h"

typedef struct {
  cmx_program program;
  cmx_plan plan;
  CuGraphStats stats;  // the statistics that are not computed on demand
  bool optimized;
} cmx_graph;

// Ends the calling thread's recording, and says how long it lasted. The caller zeroes *program
// first, and frees it and its temporaries whatever the status.
CuStatus cmx_end_recording(cmx_program *program, double *seconds);

// For `{0}`, this finds a graph with no nodes.
CuStatus cmx_find_graph(CuGraph name, cmx_graph **graph);

// Counts the pairs in which a node reads an earlier node's result. Calls `visit` for each pair,
// unless it is NULL.
CuStatus cmx_visit_edges(const cmx_program *program,
                         void (*visit)(void *context, int64_t from, int64_t to), void *context,
                         int64_t *count);
