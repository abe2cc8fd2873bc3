// What a CuGraph names.
#pragma once

#include "cudamatrix/graph/plan.h"
#include "cumatrix/graph.h"

typedef struct {
  cmx_program program;
  cmx_plan plan;
  CuGraphStats stats;  // the figures that are not worked out on demand
  bool optimized;
} cmx_graph;

// Ends the calling thread's recording, and says how long it lasted. The caller zeroes *program
// first, and frees it and its temporaries whatever the status.
CuStatus cmx_end_recording(cmx_program *program, double *seconds);

// `{0}` gives a graph with no nodes.
CuStatus cmx_find_graph(CuGraph name, cmx_graph **graph);

// Calls `visit`, if it is not NULL, with each node and each earlier one whose result it reads.
// Gives the number of such pairs.
CuStatus cmx_visit_edges(const cmx_program *program,
                         void (*visit)(void *context, int64_t from, int64_t to), void *context,
                         int64_t *count);
