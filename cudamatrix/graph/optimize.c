// The passes over a program. Each looks only a short way, and gives up on what it cannot prove, so
// the time grows in step with the program. A node that goes leaves NULL until the pass ends.
#include <stdlib.h>

#include "cudamatrix/graph/fuse.h"
#include "cudamatrix/graph/graph.h"

enum {
  kLookAhead = 256,    // nodes, for a reader
  kLookBack = 32,      // nodes, for a partner
  kMostCompared = 128  // operands: a longer batch is taken to touch everything
};

static void remove_node(cmx_program *program, int64_t i) {
  cmx_node_free(program->nodes[i]);
  program->nodes[i] = NULL;
}

static void close_gaps(cmx_program *program) {
  int64_t kept = 0;
  for (int64_t i = 0; i < program->count; i++) {
    if (program->nodes[i] != NULL) program->nodes[kept++] = program->nodes[i];
  }
  program->count = kept;
}

static bool touches(cmx_node *node, const cmx_view *v, cmx_access how) {
  if (node == NULL) return false;
  if (node->view_count > kMostCompared) return true;
  CMX_FOR_EACH_ACCESS(access, node) {
    if ((access.how & how) && cmx_views_overlap(access.view, v)) return true;
  }
  return false;
}

// Whether the order of two nodes matters.
static bool conflict(cmx_node *earlier, cmx_node *later) {
  CMX_FOR_EACH_ACCESS(access, later) {
    if (touches(earlier, access.view, access.how & kCmxWrites ? kCmxUpdates : kCmxWrites))
      return true;
  }
  return false;
}

// ---- Stores that nothing reads ----

typedef struct {
  cmx_program *program;
  const cmx_lifetime *lifetimes;
} analysis;

static bool overwrites(cmx_node *node, const cmx_view *v) {
  CMX_FOR_EACH_ACCESS(access, node) {
    if (access.how == kCmxWrites && cmx_view_covers(access.view, v)) return true;
  }
  return false;
}

// The user may read anything but a temporary after the replay.
static bool is_read_after(const analysis *a, int64_t i, const cmx_view *v) {
  const int64_t temporary = cmx_temporary_of(a->program, v);
  const int64_t last = temporary >= 0 ? a->lifetimes[temporary].last : a->program->count - 1;
  for (int64_t j = i + 1; j <= last; j++) {
    cmx_node *node = a->program->nodes[j];
    if (j > i + kLookAhead || touches(node, v, kCmxReads)) return true;
    if (node != NULL && overwrites(node, v)) return false;
  }
  return temporary < 0;
}

// A node with indexes stays, because it may have an error to report.
static bool is_needed(const analysis *a, int64_t i) {
  cmx_node *node = a->program->nodes[i];
  if (cmx_takes_indexes(node->task)) return true;
  CMX_FOR_EACH_ACCESS(access, node) {
    if ((access.how & kCmxWrites) && is_read_after(a, i, access.view)) return true;
  }
  return false;
}

// `v` is a result in node i, which has just got to `first_step`.
static bool must_be_stored(const analysis *a, int64_t i, const cmx_view *v, int first_step) {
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

static void choose_stores(const analysis *a, int64_t i) {
  cmx_fused_task *fusion = a->program->nodes[i]->storage;
  fusion->stores_sum = must_be_stored(a, i, cmx_fused_sum(fusion), 0);
  for (int s = 0; s < fusion->steps; s++)
    fusion->step[s].stores = must_be_stored(a, i, cmx_step_operands(fusion, s), s + 1);
}

// Backwards, so that a node which goes takes its reads with it.
static CuStatus drop_unread_stores(cmx_program *program) {
  cmx_lifetime *lifetimes = cmx_find_lifetimes(program);
  if (lifetimes == NULL) return cmx_no_memory();
  const analysis a = {program, lifetimes};
  for (int64_t i = program->count - 1; i >= 0; i--) {
    if (!is_needed(&a, i)) {
      remove_node(program, i);
    } else if (program->nodes[i]->task.primitive == kCmxFused) {
      choose_stores(&a, i);
    }
  }
  free(lifetimes);
  close_gaps(program);
  return kCuOk;
}

// ---- Fusion ----

// A node can move back as far as the last one that it conflicts with. NULL if that is out of sight.
static cmx_node *last_conflict(const cmx_program *program, int64_t i) {
  for (int64_t j = i - 1; j >= cmx_max(0, i - kLookBack); j--) {
    if (conflict(program->nodes[j], program->nodes[i])) return program->nodes[j];
  }
  return NULL;
}

static CuStatus join_products(cmx_program *program) {
  for (int64_t i = 0; i < program->count; i++) {
    cmx_node *group = last_conflict(program, i);
    if (group == NULL || !cmx_can_add_product(group, program->nodes[i])) continue;
    CMX_TRY(cmx_add_product(group, program->nodes[i]));
    remove_node(program, i);
  }
  close_gaps(program);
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
    if (conflict(program->nodes[j], program->nodes[fill])) return -1;
  }
  return fill;
}

static CuStatus fold_fills(cmx_program *program) {
  for (int64_t i = 0; i < program->count; i++) {
    const int64_t fill = cmx_accumulates(program->nodes[i]) ? foldable_fill(program, i) : -1;
    if (fill < 0) continue;
    CMX_TRY(cmx_fold_fill(program->nodes[i], program->nodes[fill]));
    remove_node(program, fill);
  }
  close_gaps(program);
  return kCuOk;
}

// A map joins the node that it depends on, or else its neighbour, which still saves a launch.
static CuStatus join_maps(cmx_program *program) {
  cmx_node *neighbour = NULL;
  for (int64_t i = 0; i < program->count; i++) {
    cmx_node *node = program->nodes[i], *group = last_conflict(program, i);
    if (group == NULL || !cmx_can_add_step(group, node)) group = neighbour;
    if (group != NULL && cmx_can_add_step(group, node)) {
      CMX_TRY(cmx_add_step(group, node));
      remove_node(program, i);
    } else {
      neighbour = node;
    }
  }
  close_gaps(program);
  return kCuOk;
}

CuStatus cmx_program_optimize(cmx_program *program) {
  CMX_TRY(drop_unread_stores(program));
  CMX_TRY(join_products(program));
  CMX_TRY(fold_fills(program));
  CMX_TRY(join_maps(program));
  return drop_unread_stores(program);
}
