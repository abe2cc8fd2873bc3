// What a CuGraph names.
#pragma once

#include "cudamatrix/graph/plan.h"
#include "cumatrix/graph.h"

typedef struct {
  cmx_program program;
  cmx_temporary_block *temporaries;
  cmx_plan plan;
  CuGraphStats stats;  // the figures that are not worked out on demand
  bool optimized;
} cmx_graph;

// Ends the thread's recording, and fills in all of a zeroed graph but its plan.
CuStatus cmx_end_recording(cmx_graph *graph);

// `{0}` gives a graph with no nodes.
CuStatus cmx_find_graph(CuGraph name, cmx_graph **graph);
