// The objects that are created during a recording. Those that are also freed during it become its
// temporaries. Their memory is released at once, so several may have had the same address, and only
// their handles distinguish them.
#pragma once

#include "cudamatrix/graph/program.h"

typedef struct {
  struct cmx_creation *newest;
  void *live;  // a search tree of those not yet freed, by address
  int64_t freed_count;
} cmx_creations;

CuStatus cmx_creations_add(cmx_creations *all, const cmx_view *v, int64_t bytes);

// Ignores memory that was not created during the recording.
void cmx_creations_note_release(cmx_creations *all, uint64_t handle);

// Gives each wrapped view in the node the handle of the created object that contains it, if any.
void cmx_creations_adopt_views(const cmx_creations *all, cmx_node *node);

// Allocates program->temporaries, and moves the program's views to the placeholder addresses there.
// It empties `all`, whatever the status.
CuStatus cmx_creations_finish(cmx_creations *all, cmx_program *program);
