// Fuses nodes. optimize.c decides which nodes may be reordered; these functions decide which can
// share a kernel.
#pragma once

#include "base/task/fusion.h"
#include "cudamatrix/graph/node.h"

// Whether the task is of a kind that any of the functions below accepts.
bool cmx_can_fuse(cmx_task task);

// Whether `later` is a product that adds to the result of `group`, which has only products so far.
bool cmx_can_add_product(const cmx_node *group, const cmx_node *later);
CuStatus cmx_add_product(cmx_node *group, const cmx_node *later);

// Whether `group` has only products so far, and adds them to its output.
bool cmx_accumulates(const cmx_node *group);

// Whether `fill` only sets that output, to a constant or to a multiple of another operand. If so,
// the products can overwrite the output, and a later step can add the fill's value.
bool cmx_can_fold_fill(const cmx_node *group, const cmx_node *fill);
CuStatus cmx_fold_fill(cmx_node *group, const cmx_node *fill);

// Whether `later` is a map that can be done element by element along with `group`.
bool cmx_can_add_step(const cmx_node *group, const cmx_node *later);
CuStatus cmx_add_step(cmx_node *group, const cmx_node *later);
