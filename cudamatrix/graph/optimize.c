// The optimiser's passes: dead-store elimination and fusion. Each looks only a bounded distance,
// and gives up on what it cannot prove, so its time is linear in the size of the program.
#include "cudamatrix/graph/optimize.h"

#include <stdlib.h>

#include "cudamatrix/graph/fuse.h"

enum {
  kLookAhead = 256,   // how many nodes are searched for a reader
  kLookBack = 32,     // how many nodes are searched for a fusion partner
  kMaxCompared = 128  // a batch with more operands is assumed to touch everything
};

static void remove_node(cmx_program *program, int64_t i) {
  cmx_node_free(program->nodes[i]);
  program->nodes[i] = NULL;
}

void cmx_remove_null_nodes(cmx_program *program) {
  int64_t kept = 0;
  for (int64_t i = 0; i < program->count; i++) {
    if (program->nodes[i] != NULL) program->nodes[kept++] = program->nodes[i];
  }
  program->count = kept;
}

static bool touches(const cmx_node *node, const cmx_view *v, cmx_access how) {
  if (node == NULL) return false;
  if (node->view_count > kMaxCompared) return true;
  for (int i = 0, count = cmx_node_uses(node); i < count; i++) {
    const cmx_view *used = cmx_node_view(node, i);
    if (cmx_may_overlap(used, v) && cmx_views_overlap(used, v) && (cmx_node_use(node, i).how & how))
      return true;
  }
  return false;
}

bool cmx_nodes_conflict(const cmx_node *earlier, const cmx_node *later) {
  CMX_FOR_EACH_ACCESS(access, later) {
    if (touches(earlier, access.view, access.how & kCmxWrites ? kCmxUpdates : kCmxWrites))
      return true;
  }
  return false;
}

// ---- Stores that nothing reads ----

bool cmx_is_freed(const cmx_liveness *a, const cmx_view *v) {
  for (int k = 0; k < a->freed_count; k++) {
    if (a->freed[k] == v->handle) return true;
  }
  return false;
}

static bool overwrites(cmx_node *node, const cmx_view *v) {
  CMX_FOR_EACH_ACCESS(access, node) {
    if (access.how == kCmxWrites && cmx_view_covers(access.view, v)) return true;
  }
  return false;
}

// The user may read any memory after the program, except temporaries and freed objects.
static bool is_read_after(const cmx_liveness *a, int64_t i, const cmx_view *v) {
  const int64_t temporary = cmx_temporary_of(a->program, v);
  const int64_t last = temporary >= 0 ? a->lifetimes[temporary].last : a->program->count - 1;
  for (int64_t j = i + 1; j <= last; j++) {
    cmx_node *node = a->program->nodes[j];
    if (j > i + kLookAhead || touches(node, v, kCmxReads)) return true;
    if (node != NULL && overwrites(node, v)) return false;
  }
  return temporary < 0 && !cmx_is_freed(a, v);
}

// A node with indexes is always kept, because it may have a bad index to report.
static bool is_needed(const cmx_liveness *a, int64_t i) {
  cmx_node *node = a->program->nodes[i];
  if (cmx_takes_indexes(node->task)) return true;
  CMX_FOR_EACH_ACCESS(access, node) {
    if ((access.how & kCmxWrites) && is_read_after(a, i, access.view)) return true;
  }
  return false;
}

// `v` is a result that fused node i computes just before step `first_step`.
static bool must_be_stored(const cmx_liveness *a, int64_t i, const cmx_view *v, int first_step) {
  const cmx_fused_task *task = a->program->nodes[i]->task.fused;
  for (int s = first_step; s < task->steps; s++) {
    const cmx_view *operands = cmx_step_operands(task, s);
    for (int k = 0; k < kCmxStepInputs; k++) {
      if (!(task->step[s].chained >> k & 1) && cmx_views_overlap(&operands[1 + k], v)) return true;
    }
    if (cmx_same_elements(operands, v)) return false;
  }
  return is_read_after(a, i, v);
}

static void choose_stores(const cmx_liveness *a, int64_t i) {
  cmx_fused_task *fusion = a->program->nodes[i]->storage;
  fusion->stores_sum = must_be_stored(a, i, cmx_fused_sum(fusion), 0);
  for (int s = 0; s < fusion->steps; s++)
    fusion->step[s].stores = must_be_stored(a, i, cmx_step_operands(fusion, s), s + 1);
}

bool cmx_prune_node(const cmx_liveness *a, int64_t i) {
  if (!is_needed(a, i)) return false;
  if (a->program->nodes[i]->task.primitive == kCmxFused) choose_stores(a, i);
  return true;
}

// Goes backwards, so that removing a node can make the nodes that feed it dead too.
static CuStatus drop_unread_stores(cmx_program *program) {
  cmx_lifetime *lifetimes = cmx_find_lifetimes(program);
  if (lifetimes == NULL) return cmx_no_memory();
  const cmx_liveness a = {program, .lifetimes = lifetimes};
  for (int64_t i = program->count - 1; i >= 0; i--) {
    if (!cmx_prune_node(&a, i)) remove_node(program, i);
  }
  free(lifetimes);
  cmx_remove_null_nodes(program);
  return kCuOk;
}

// ---- Fusion ----

// A node can move back as far as the last node that it conflicts with. Returns that node, or NULL
// if it is more than kLookBack away.
static cmx_node *last_conflict(const cmx_program *program, int64_t i) {
  for (int64_t j = i - 1; j >= cmx_max(0, i - kLookBack); j--) {
    if (cmx_nodes_conflict(program->nodes[j], program->nodes[i])) return program->nodes[j];
  }
  return NULL;
}

CuStatus cmx_fuse_product(cmx_program *program, int64_t i) {
  cmx_node *node = program->nodes[i],
           *group = cmx_accumulates(node) ? last_conflict(program, i) : NULL;
  if (group == NULL || !cmx_can_add_product(group, node)) return kCuOk;
  CMX_TRY(cmx_add_product(group, node));
  remove_node(program, i);
  return kCuOk;
}

// The fill moves forward to the products, so nothing in between may conflict with it.
static int64_t foldable_fill(const cmx_program *program, int64_t i) {
  cmx_node *group = program->nodes[i];
  const cmx_view *sum = cmx_first_operand(group->task);
  int64_t fill = i - 1;
  for (; fill >= 0 && !touches(program->nodes[fill], sum, kCmxUpdates); fill--) {
    if (fill < i - kLookBack) return -1;
  }
  if (fill < 0 || !cmx_can_fold_fill(group, program->nodes[fill])) return -1;
  for (int64_t j = fill + 1; j < i; j++) {
    if (cmx_nodes_conflict(program->nodes[j], program->nodes[fill])) return -1;
  }
  return fill;
}

CuStatus cmx_fold_earlier_fill(cmx_program *program, int64_t i) {
  const int64_t fill = cmx_accumulates(program->nodes[i]) ? foldable_fill(program, i) : -1;
  if (fill < 0) return kCuOk;
  CMX_TRY(cmx_fold_fill(program->nodes[i], program->nodes[fill]));
  remove_node(program, fill);
  return kCuOk;
}

static cmx_node *neighbour_of(const cmx_program *program, int64_t i) {
  while (i > 0 && program->nodes[i - 1] == NULL) i--;
  return i > 0 ? program->nodes[i - 1] : NULL;
}

// A map fuses with the node that it depends on, or else with the previous node, which still saves a
// launch.
CuStatus cmx_fuse_map(cmx_program *program, int64_t i) {
  cmx_node *node = program->nodes[i], *group = last_conflict(program, i);
  if (group == NULL || !cmx_can_add_step(group, node)) {
    group = neighbour_of(program, i);
    if (group == NULL || !cmx_can_add_step(group, node)) return kCuOk;
  }
  CMX_TRY(cmx_add_step(group, node));
  remove_node(program, i);
  return kCuOk;
}

static CuStatus apply(cmx_pass *pass, cmx_program *program) {
  for (int64_t i = 0; i < program->count; i++) CMX_TRY(pass(program, i));
  cmx_remove_null_nodes(program);
  return kCuOk;
}

CuStatus cmx_program_optimize(cmx_program *program) {
  CMX_TRY(drop_unread_stores(program));
  CMX_TRY(apply(cmx_fuse_product, program));
  CMX_TRY(apply(cmx_fold_earlier_fill, program));
  CMX_TRY(apply(cmx_fuse_map, program));
  return drop_unread_stores(program);
}
