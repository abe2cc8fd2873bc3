// Copies tasks into nodes, and lists the operands that a node accesses.
#include "cudamatrix/graph/node.h"

#include "base/allocate.h"
#include "base/task/gemm.h"

static bool keep_batch(cmx_node *node, const cmx_gemm_task *task) {
  node->batch = *task->batch;
  ((cmx_gemm_task *)node->storage)->batch = &node->batch;
  cmx_members *const members[] = {&node->batch.out, &node->batch.a, &node->batch.b};
  const bool listed = node->batch.out.list != NULL;
  const int64_t count = node->batch.count, each = listed ? count : 1;
  if (each > INT32_MAX / 3) return false;
  node->view_count = (int)(3 * each);
  node->views = cmx_calloc((size_t)(3 * each), sizeof *node->views);
  node->members = cmx_calloc((size_t)(3 * each), sizeof *node->members);
  if (node->views == NULL || node->members == NULL) return false;
  for (int64_t i = 0; i < 3 * each; i++) {
    const cmx_gemm_task member = cmx_batch_member(task, i % each);
    cmx_view *v = &node->views[i];
    *v = member.operands[i / each];
    if (listed) {
      node->members[i] = members[i / each]->list[i % each];
    } else {  // one row that spans all the members
      v->cols =
          (int64_t)cmx_view_extent(v) / cmx_dtype_size(v->dtype) + (count - 1) * members[i]->step;
      v->rows = v->col_step = 1;
    }
  }
  for (int k = 0; k < 3 && listed; k++) members[k]->list = node->members + k * count;
  return true;
}

static void *duplicate(const void *data, size_t bytes) {
  void *copy = cmx_malloc(bytes);
  return copy != NULL ? memcpy(copy, data, bytes) : NULL;
}

static bool keep_parts(cmx_node *node, cmx_task task) {
  node->storage = duplicate(task.any, cmx_task_size(task));
  node->task = (cmx_task){task.primitive, {node->storage}};
  if (node->storage == NULL) return false;
  if (cmx_batch_of(task) != NULL) return keep_batch(node, task.gemm);
  if (cmx_operands_within(task) > 0) return true;
  cmx_operands *list = node->storage;
  list->at = node->views = duplicate(list->at, (size_t)list->count * sizeof *list->at);
  node->view_count = list->count;
  return node->views != NULL;
}

cmx_node *cmx_node_from(cmx_task task) {
  cmx_node *node = cmx_calloc(1, sizeof *node);
  if (node == NULL || keep_parts(node, task)) return node;
  cmx_node_free(node);
  return NULL;
}

void cmx_node_init_in_buffer(cmx_node *node, cmx_node_buffer *buffer, cmx_task task) {
  void *storage = memcpy(&buffer->task, task.any, cmx_task_size(task));
  *node = (cmx_node){{task.primitive, {storage}}, storage, buffer->views, .uses_buffer = true};
  if (cmx_operands_within(task) > 0) return;
  cmx_operands *list = storage;
  list->at = memcpy(buffer->views, list->at, (size_t)list->count * sizeof *list->at);
  node->view_count = list->count;
}

void cmx_node_free(cmx_node *node) {
  if (node == NULL) return;
  if (node->uses_buffer) {
    node->storage = NULL;
    return;
  }
  free(node->storage);
  free(node->views);
  free(node->members);
  free(node);
}

int64_t cmx_node_bytes(const cmx_node *node) {
  const size_t each = sizeof *node->views + (node->members != NULL ? sizeof *node->members : 0);
  return (int64_t)(sizeof *node + cmx_task_size(node->task) + (size_t)node->view_count * each);
}

void cmx_node_move_view(cmx_node *node, int i, char *data) {
  const int within = cmx_operands_within(node->task);
  cmx_node_view(node, i)->data = data;
  if (node->members != NULL && i >= within) node->members[i - within].data = data;
}

cmx_use cmx_node_use(const cmx_node *node, int i) {
  const int within = cmx_operands_within(node->task);
  cmx_view *v = cmx_node_view(node, i);
  const bool in_batch = i >= within && cmx_batch_of(node->task) != NULL;
  if (!in_batch || cmx_view_is_empty(v)) return (cmx_use){v, cmx_task_access(node->task, v)};
  return (cmx_use){v, i - within < node->view_count / 3 ? kCmxUpdates : kCmxReads};
}
