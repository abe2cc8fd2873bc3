// Finds which of many views may overlap a given one, without testing each. It is a k-d tree over
// the views' addresses and columns.
#pragma once

#include "cudamatrix/operand/overlap.h"

typedef struct {
  struct cmx_view_tree_node *nodes;
  int64_t *places;  // each view's index in `nodes`
  int64_t count;
} cmx_view_tree;

// The views are numbered from 0, and none may be empty. All start hidden from searches. Free the
// tree whatever the status.
CuStatus cmx_view_tree_create(cmx_view_tree *tree, int64_t count,
                              cmx_view (*view_at)(const void *context, int64_t i),
                              const void *context);
void cmx_view_tree_free(cmx_view_tree *tree);

// Shows a hidden view, or hides one that is shown.
void cmx_view_tree_show(cmx_view_tree *tree, int64_t i, bool shown);

// Lists the shown views whose bounds intersect those of `v`, and returns their number. `found` must
// have room for every view.
int64_t cmx_view_tree_search(const cmx_view_tree *tree, const cmx_view *v, int64_t *found);
