// A task that outlives its call, because it owns all that it points to.
#pragma once

#include "cudamatrix/primitives/rules.h"

// Space for a node that must not need the heap, however much is fused into it.
typedef struct {
  cmx_task_space task;
  cmx_view views[1 + 2 * kCmxMaxProducts + (1 + kCmxStepInputs) * kCmxMaxSteps];
} cmx_node_room;

typedef struct {
  cmx_task task;
  void *storage;    // what `task` points to
  cmx_view *views;  // its operands if it only points to them; for a batch, all that it touches
  int view_count;
  CuMatrix *members;
  cmx_batch batch;
  bool has_room;  // then `storage` and `views` are in that
} cmx_node;

// NULL if there is no memory.
cmx_node *cmx_node_from(cmx_task task);

// For a task that can fuse.
void cmx_node_in_room(cmx_node *node, cmx_node_room *room, cmx_task task);

// One with a room is only marked as vacant, by a `storage` of NULL.
void cmx_node_free(cmx_node *node);
int64_t cmx_node_bytes(const cmx_node *node);

typedef struct {
  cmx_view *view;
  cmx_access how;
} cmx_use;

// The operands within the task come first, and then `views`.
static inline int cmx_node_uses(const cmx_node *node) {
  return cmx_operands_within(node->task) + node->view_count;
}

static inline cmx_view *cmx_node_view(const cmx_node *node, int i) {
  const int within = cmx_operands_within(node->task);
  return i < within ? (cmx_view *)node->storage + i : &node->views[i - within];
}

void cmx_node_move_view(cmx_node *node, int i, char *data);

cmx_use cmx_node_use(const cmx_node *node, int i);

// Skips the operands that are untouched.
#define CMX_FOR_EACH_ACCESS(access, node)                                              \
  for (int access##_i = 0, access##_n = cmx_node_uses(node); access##_i < access##_n;  \
       access##_i++)                                                                   \
    for (cmx_use access = cmx_node_use(node, access##_i); access.how != kCmxUntouched; \
         access.how = kCmxUntouched)
