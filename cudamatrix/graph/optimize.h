// The optimiser, for a whole program or for one node at a time.
#pragma once

#include "cudamatrix/graph/program.h"

// After a failure, the program can only be freed.
CuStatus cmx_program_optimize(cmx_program *program);

// Whether the order of two nodes matters.
bool cmx_nodes_conflict(const cmx_node *earlier, const cmx_node *later);

// The fusion passes, in the order that they are applied. Each may fuse node i with an earlier node,
// and leaves NULL in place of the node that it removes. They cannot fail on nodes that use a
// buffer.
typedef CuStatus cmx_pass(cmx_program *program, int64_t i);
cmx_pass cmx_fuse_product, cmx_fold_earlier_fill, cmx_fuse_map;
void cmx_remove_null_nodes(cmx_program *program);

// Describes the memory that is dead once the program has run.
typedef struct {
  cmx_program *program;
  const cmx_lifetime *lifetimes;  // of its temporaries, if it has any
  const uint64_t *freed;          // the handles of freed objects
  int freed_count;
} cmx_liveness;

bool cmx_is_freed(const cmx_liveness *liveness, const cmx_view *v);

// Removes the dead stores of node i, and returns whether the node is still needed.
bool cmx_prune_node(const cmx_liveness *liveness, int64_t i);
