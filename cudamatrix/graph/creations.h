// The objects that are created in a recording. Those that are freed there too are its temporaries.
// Their memory goes back at once, so several may have had one address, and only handles part them.
#pragma once

#include "cudamatrix/graph/program.h"

typedef struct {
  struct cmx_creation *newest;
  void *live;  // a search tree of those not yet freed, by address
  int64_t freed_count;
} cmx_creations;

CuStatus cmx_creations_add(cmx_creations *all, const cmx_view *v, int64_t bytes);

// The memory need not be one of them.
void cmx_creations_note_release(cmx_creations *all, uint64_t handle);

// Gives the node's wrapped views the handles of the creations that they lie in.
void cmx_creations_adopt_views(const cmx_creations *all, cmx_node *node);

// Lists the temporaries in a new array, and moves the program's views to their addresses there.
// It empties `all`, whatever the status.
CuStatus cmx_creations_finish(cmx_creations *all, cmx_program *program);
