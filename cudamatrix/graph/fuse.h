// Joining nodes into fused tasks. The optimiser decides which may meet; these say which fit.
#pragma once

#include "base/task/fusion.h"
#include "cudamatrix/graph/node.h"

// Whether the task is of a kind that any of these accepts.
bool cmx_can_fuse(cmx_task task);

// Whether `later` is a product that adds to the result of `group`, which has only products so far.
bool cmx_can_add_product(const cmx_node *group, const cmx_node *later);
CuStatus cmx_add_product(cmx_node *group, const cmx_node *later);

// Whether `group` has only products so far, and adds them to its output.
bool cmx_accumulates(const cmx_node *group);

// Whether `fill` only sets that output, to a constant or a multiple of something else. Then the
// products can replace the output, and a step can add that afterwards.
bool cmx_can_fold_fill(const cmx_node *group, const cmx_node *fill);
CuStatus cmx_fold_fill(cmx_node *group, const cmx_node *fill);

// Whether `later` is a map that can be done element by element along with `group`.
bool cmx_can_add_step(const cmx_node *group, const cmx_node *later);
CuStatus cmx_add_step(cmx_node *group, const cmx_node *later);
