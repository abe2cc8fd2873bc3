// One recorded task, and what it reads and writes.
#include <stdlib.h>

#include "base/gemm.h"
#include "cudamatrix/run/program.h"

// ---- Copying a task ----

static bool keep_batch(cmx_node *node, const cmx_task *task) {
  node->batch = *task->gemm.batch;
  node->task.gemm.batch = &node->batch;
  cmx_members *const members[] = {&node->batch.out, &node->batch.a, &node->batch.b};
  const bool listed = node->batch.out.list != NULL;
  const int64_t count = node->batch.count, each = listed ? count : 1;
  if (each > INT32_MAX / 3) return false;
  node->task.listed = (int)(3 * each);
  node->views = calloc((size_t)(3 * each), sizeof *node->views);
  node->members = calloc((size_t)(3 * each), sizeof *node->members);
  if (node->views == NULL || node->members == NULL) return false;
  for (int64_t i = 0; i < 3 * each; i++) {
    const cmx_task member = cmx_batch_member(task, i % each);
    cmx_view *v = &node->views[i];
    *v = i / each == 0 ? member.out : i / each == 1 ? member.a : member.b;
    if (listed) {
      node->members[i] = members[i / each]->list[i % each];
    } else {  // one row, from the first block to the end of the last
      v->cols =
          (int64_t)cmx_view_reach(v) / cmx_dtype_size(v->dtype) + (count - 1) * members[i]->step;
      v->rows = v->col_step = 1;
    }
  }
  for (int k = 0; k < 3 && listed; k++) members[k]->list = node->members + k * count;
  return true;
}

static void *duplicate(const void *data, size_t bytes) {
  void *copy = malloc(bytes);
  return copy != NULL ? memcpy(copy, data, bytes) : NULL;
}

static bool keep_parts(cmx_node *node, const cmx_task *task) {
  if (task->primitive == kCmxGemm && task->gemm.batch != NULL) return keep_batch(node, task);
  if (task->listed == 0) return true;
  node->views = duplicate(task->list, (size_t)task->listed * sizeof *task->list);
  if (node->views == NULL) return false;
  if (task->primitive == kCmxMap) node->task.lead = node->views + (task->lead - task->list);
  if (task->primitive != kCmxFused) return true;
  node->task.fusion = node->fusion = duplicate(task->fusion, sizeof *task->fusion);
  return node->fusion != NULL;
}

cmx_node *cmx_node_from(const cmx_task *task) {
  cmx_node *node = calloc(1, sizeof *node);
  if (node == NULL) return NULL;
  node->task = *task;
  if (!keep_parts(node, task)) {
    cmx_node_free(node);
    return NULL;
  }
  node->task.list = node->views;
  return node;
}

void cmx_node_free(cmx_node *node) {
  if (node == NULL) return;
  free(node->views);
  free(node->members);
  free(node->fusion);
  free(node);
}

int64_t cmx_node_bytes(const cmx_node *node) {
  const size_t each = sizeof *node->views + (node->members != NULL ? sizeof *node->members : 0);
  return (int64_t)(sizeof *node + (size_t)node->task.listed * each +
                   (node->fusion != NULL ? sizeof *node->fusion : 0));
}

const char *cmx_node_name(const cmx_node *node) {
  static const char *const kNames[kCmxFused + 1] = {
      "Fill",          "Count",   "Copy",     "Triangle",    "Map",       "Random",
      "Reduce",        "Pool",    "Rank",     "Softmax",     "Normalize", "GatherRows",
      "GatherColumns", "Scatter", "Elements", "DiagProduct", "Sparse",    "Factorise",
      "Code",          "Product", "Verify",   "Fused"};
  const cmx_task *task = &node->task;
  return task->primitive == kCmxMap ? cmx_map_name(task->variant) : kNames[task->primitive];
}

// ---- Accesses ----

enum { kUpdates = kCmxReads | kCmxWrites };

static bool replaces_output(const cmx_task *task) {
  switch (task->primitive) {
    case kCmxFill:
    case kCmxCopy:
    case kCmxRandom:
    case kCmxReduce:
    case kCmxSoftmax: return true;
    case kCmxNormalize: return task->variant == kCmxNormalizeForward;
    case kCmxFused:
    case kCmxDiagProduct: return task->beta == 0;
    case kCmxGemm: return !cmx_reads_output(task) && !task->gemm.symmetric;
    default: return false;
  }
}

static int how_fixed(const cmx_task *task, int64_t i) {
  if (task->primitive == kCmxFused && task->fusion->products == 0) return 0;
  if (i < 2) return replaces_output(task) ? kCmxWrites : kUpdates;
  return i == 2 && task->primitive == kCmxElements ? kUpdates : kCmxReads;
}

static int how_fused(const cmx_fusion *fusion, int64_t i) {
  const int64_t place = i - cmx_step_place(fusion, 0);
  if (place < 0) return kCmxReads;
  const cmx_step *step = &fusion->step[place / (1 + kCmxStepInputs)];
  const int64_t k = place % (1 + kCmxStepInputs);
  if (k == 0) return step->stores ? kCmxWrites : 0;
  return step->chained >> (k - 1) & 1 ? 0 : kCmxReads;
}

static int how_listed(const cmx_task *task, int64_t i) {
  if (task->primitive == kCmxFused) return how_fused(task->fusion, i);
  if (task->primitive == kCmxGemm) return i < task->listed / 3 ? kUpdates : kCmxReads;
  if (task->primitive == kCmxSparse)
    return i >= 3 && task->variant == kCmxSparseTranspose ? kUpdates : kCmxReads;
  const cmx_arity arity = cmx_arity_of(task->variant);
  return i < arity.outputs ? kCmxWrites : i < arity.outputs + arity.sums ? kUpdates : kCmxReads;
}

cmx_access cmx_node_access(cmx_node *node, int64_t i) {
  cmx_task *task = &node->task;
  cmx_view *const fixed[kCmxFixedOperands] = {&task->out, &task->total, &task->a, &task->b};
  cmx_view *v = i < kCmxFixedOperands ? fixed[i] : &node->views[i - kCmxFixedOperands];
  if (!cmx_view_is_present(v) || cmx_view_is_empty(v)) return (cmx_access){v, 0};
  return (cmx_access){
      v, i < kCmxFixedOperands ? how_fixed(task, i) : how_listed(task, i - kCmxFixedOperands)};
}
