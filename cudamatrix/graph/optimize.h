// The optimiser, for a whole program or for one node at a time.
#pragma once

#include "cudamatrix/graph/program.h"

// On failure the program is fit only to be freed.
CuStatus cmx_program_optimize(cmx_program *program);

// Whether the order of two nodes matters.
bool cmx_nodes_conflict(const cmx_node *earlier, const cmx_node *later);

// The passes, in the order that a node meets them. Each may join node i to an earlier one. The node
// that goes leaves NULL until the gaps are closed. They cannot fail on nodes that have a room.
typedef CuStatus cmx_pass(cmx_program *program, int64_t i);
cmx_pass cmx_join_product, cmx_fold_earlier_fill, cmx_join_map;
void cmx_close_gaps(cmx_program *program);

// Which memory nothing reads once the program has run.
typedef struct {
  cmx_program *program;
  const cmx_lifetime *lifetimes;  // of its temporaries, if it has any
  const uint64_t *freed;          // handles
  int freed_count;
} cmx_liveness;

bool cmx_is_freed(const cmx_liveness *liveness, const cmx_view *v);

// Drops node i's stores that nothing reads, and says whether any is left.
bool cmx_prune_node(const cmx_liveness *liveness, int64_t i);
