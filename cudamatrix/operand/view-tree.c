// Implements the k-d tree in an array. The root of any range of nodes is its middle element.
#include "cudamatrix/operand/view-tree.h"

#include <stdlib.h>
#include "base/allocate.h"

typedef struct cmx_view_tree_node {
  cmx_bounds own, all;  // the bounds of this node's view, and of its whole subtree
  int64_t view;
  int64_t shown_in_range;
  bool shown;
} node;

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_address(const void *a, const void *b) {
  return compare(((const node *)a)->own.start, ((const node *)b)->own.start);
}

static int by_column(const void *a, const void *b) {
  const cmx_bounds *x = &((const node *)a)->own, *y = &((const node *)b)->own;
  if (x->pitch != y->pitch) return compare(x->pitch, y->pitch);
  const int order = x->pitch != 0 ? compare(x->band % x->pitch, y->band % y->pitch) : 0;
  return order != 0 ? order : by_address(a, b);
}

static cmx_bounds bounds_of_range(const node *nodes, int64_t count) {
  cmx_bounds all = nodes->own;
  for (int64_t i = 1; i < count; i++) all = cmx_bounds_joined(&all, &nodes[i].own);
  return all;
}

static bool halves_meet(const node *nodes, int64_t count) {
  const cmx_bounds low = bounds_of_range(nodes, count / 2),
                   high = bounds_of_range(nodes + count / 2, count - count / 2);
  return cmx_bounds_meet(&low, &high);
}

// NOLINTBEGIN(misc-no-recursion): the depth is the logarithm of the count

// Views usually arrive in an order that already separates them, and then need no sorting.
static const cmx_bounds *build(node *nodes, int64_t count, int depth) {
  if (count == 0) return NULL;
  if (count > 2 && halves_meet(nodes, count))
    qsort(nodes, (size_t)count, sizeof *nodes, depth % 2 == 0 ? by_address : by_column);
  node *root = &nodes[count / 2];
  const cmx_bounds *low = build(nodes, count / 2, depth + 1),
                   *high = build(root + 1, (count - 1) / 2, depth + 1);
  root->all = low != NULL ? cmx_bounds_joined(low, &root->own) : root->own;
  if (high != NULL) root->all = cmx_bounds_joined(&root->all, high);
  return &root->all;
}

static int64_t *search(const node *nodes, int64_t count, const cmx_bounds *wanted, int64_t *found) {
  const node *root = &nodes[count / 2];
  if (count == 0 || root->shown_in_range == 0 || !cmx_bounds_meet(&root->all, wanted)) return found;
  found = search(nodes, count / 2, wanted, found);
  if (root->shown && cmx_bounds_meet(&root->own, wanted)) *found++ = root->view;
  return search(root + 1, (count - 1) / 2, wanted, found);
}

// NOLINTEND(misc-no-recursion)

CuStatus cmx_view_tree_create(cmx_view_tree *tree, int64_t count,
                              cmx_view (*view_at)(const void *context, int64_t i),
                              const void *context) {
  *tree = (cmx_view_tree){cmx_calloc((size_t)count + 1, sizeof(node)),
                          cmx_calloc((size_t)count + 1, sizeof(int64_t)), count};
  if (tree->nodes == NULL || tree->places == NULL) return cmx_no_memory();
  for (int64_t i = 0; i < count; i++) {
    const cmx_view v = view_at(context, i);
    tree->nodes[i] = (node){.own = cmx_bounds_of(&v), .view = i};
  }
  build(tree->nodes, count, 0);
  for (int64_t place = 0; place < count; place++) tree->places[tree->nodes[place].view] = place;
  return kCuOk;
}

void cmx_view_tree_free(cmx_view_tree *tree) {
  free(tree->nodes);
  free(tree->places);
}

void cmx_view_tree_show(cmx_view_tree *tree, int64_t i, bool shown) {
  const int64_t place = tree->places[i];
  tree->nodes[place].shown = shown;
  for (int64_t first = 0, end = tree->count; first <= place && place < end;) {
    const int64_t root = first + (end - first) / 2;
    tree->nodes[root].shown_in_range += shown ? 1 : -1;
    if (place < root) {
      end = root;
    } else {
      first = root + 1;
    }
  }
}

int64_t cmx_view_tree_search(const cmx_view_tree *tree, const cmx_view *v, int64_t *found) {
  if (cmx_view_is_empty(v)) return 0;
  const cmx_bounds wanted = cmx_bounds_of(v);
  return search(tree->nodes, tree->count, &wanted, found) - found;
}
