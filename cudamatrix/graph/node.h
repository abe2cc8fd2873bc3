// A node is a copy of a task that can outlive its call, because it owns everything that it points
// to.
#pragma once

#include "cudamatrix/primitives/rules.h"

// Enough space for a node to take any amount of fusion without using the heap.
typedef struct {
  cmx_task_space task;
  cmx_view views[1 + 2 * kCmxMaxProducts + (1 + kCmxStepInputs) * kCmxMaxSteps];
} cmx_node_buffer;

typedef struct {
  cmx_task task;
  void *storage;    // what `task` points to
  cmx_view *views;  // the operands, if not inside the task; for a batch, those of every member
  int view_count;
  CuMatrix *members;
  cmx_batch batch;
  bool uses_buffer;  // if so, `storage` and `views` are in a cmx_node_buffer
} cmx_node;

// Returns NULL if there is no memory.
cmx_node *cmx_node_from(cmx_task task);

// The task must be small, or one for which cmx_can_fuse holds.
void cmx_node_init_in_buffer(cmx_node *node, cmx_node_buffer *buffer, cmx_task task);

// A node that uses a buffer is only marked as vacant, by setting `storage` to NULL.
void cmx_node_free(cmx_node *node);
int64_t cmx_node_bytes(const cmx_node *node);

typedef struct {
  cmx_view *view;
  cmx_access how;
} cmx_use;

// Returns the number of operands. Those inside the task are numbered first, and then `views`.
static inline int cmx_node_uses(const cmx_node *node) {
  return cmx_operands_within(node->task) + node->view_count;
}

static inline cmx_view *cmx_node_view(const cmx_node *node, int i) {
  const int within = cmx_operands_within(node->task);
  return i < within ? (cmx_view *)node->storage + i : &node->views[i - within];
}

void cmx_node_move_view(cmx_node *node, int i, char *data);

cmx_use cmx_node_use(const cmx_node *node, int i);

// Loops over the operands that a node reads or writes.
#define CMX_FOR_EACH_ACCESS(access, node)                                              \
  for (int access##_i = 0, access##_n = cmx_node_uses(node); access##_i < access##_n;  \
       access##_i++)                                                                   \
    for (cmx_use access = cmx_node_use(node, access##_i); access.how != kCmxUntouched; \
         access.how = kCmxUntouched)
