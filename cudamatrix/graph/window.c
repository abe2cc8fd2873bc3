// Holds a thread's deferred tasks, fuses them as they age, and runs the oldest.
#include "cudamatrix/graph/window.h"

#include "cudamatrix/graph/fuse.h"
#include "cudamatrix/run/submit.h"

static void run_all(cmx_window *w);

// ---- Memory that has been freed ----

// All windows together hold back at most this fraction of the memory otherwise in use on a device.
static const double kMaxHeldShare = 0.3;
static _Atomic int64_t held_bytes[1 + kCmxMaxGpus];

// This can test every operand, because an unused one always repeats one that the node accesses.
static bool any_uses(cmx_node *const *nodes, int64_t count, uint64_t handle) {
  for (int64_t i = count - 1; i >= 0; i--) {
    CMX_FOR_EACH_OPERAND(v, cmx_operands_of(nodes[i]->task)) {
      if (v->handle == handle) return true;
    }
  }
  return false;
}

static bool is_in_use(const cmx_window *w, uint64_t handle) {
  return any_uses(w->order, w->program.count, handle) || any_uses(w->small, w->small_count, handle);
}

static void release_unused(cmx_window *w) {
  for (int k = w->held_count - 1; k >= 0; k--) {
    if (is_in_use(w, w->freed[k])) continue;
    held_bytes[w->program.device] -= cmx_storage_find(w->held_as[k])->bytes;
    cmx_spare_or_release(&w->spares, w->held_as[k]);  // a GPU that fails here fails the next call
    w->held_count--;
    w->freed[k] = w->freed[w->held_count];
    w->held_as[k] = w->held_as[w->held_count];
  }
}

CuStatus cmx_window_release(cmx_window *w, uint64_t handle) {
  const uint64_t held_as = is_in_use(w, handle) ? cmx_storage_rename(handle) : 0;
  if (held_as == 0) return cmx_spare_or_release(&w->spares, handle);
  w->freed[w->held_count] = handle;
  w->held_as[w->held_count++] = held_as;
  const int64_t bytes = cmx_storage_find(held_as)->bytes;
  const int64_t held = atomic_fetch_add(&held_bytes[w->program.device], bytes) + bytes;
  CuMemoryUsage usage;
  cmx_storage_count(w->program.device, &usage);
  if (w->held_count == kCmxMaxHeld ||
      (double)held > kMaxHeldShare * (double)(usage.used_bytes - held))
    run_all(w);
  return kCuOk;
}

static cmx_liveness liveness_in(cmx_window *w) {
  return (cmx_liveness){&w->program, .freed = w->freed, .freed_count = w->held_count};
}

// ---- Failures ----

// Returns whether the status is kCuOk.
static bool note_status(cmx_window *w, const cmx_node *node, CuStatus status) {
  if (status != kCuOk && w->failure.status == kCuOk) {
    cmx_set_cause("in a deferred %s%s, %s", ((const cmx_pending *)node)->function,
                  node->task.primitive == kCmxFused ? " or a call fused with it" : "", cmx_cause());
    cmx_save_failure(&w->failure, status);
  }
  return status == kCuOk;
}

CuStatus cmx_window_take_failure(cmx_window *w) {
  const CuStatus status = cmx_restore_failure(&w->failure);
  w->failure.status = kCuOk;
  return status;
}

// Another thread may have freed an operand.
static CuStatus check_handles(cmx_window *w, const cmx_node *node) {
  const cmx_liveness liveness = liveness_in(w);
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(node->task)) {
    if (v->handle != 0 && cmx_storage_find(v->handle) == NULL && !cmx_is_freed(&liveness, v))
      return cmx_fail(kCuErrorLifetime, "another thread has freed or reallocated an operand");
  }
  return kCuOk;
}

// ---- Small tasks ----

// The profile times each task on its own.
static bool can_share_a_launch(CuDevice d, cmx_task task) {
  return d != kCuHost && !cmx_is_profiling() && cmx_task_is_small(task);
}

// Launches the small tasks. If `last` is given it follows them, and the launch's status is
// returned.
static CuStatus launch_small(cmx_window *w, const cmx_task *last) {
  cmx_task tasks[kCmxMaxSmallTasks];  // a full list is launched at once, so `last` fits
  int count = 0;
  for (int i = 0; i < w->small_count; i++) {
    if (note_status(w, w->small[i], check_handles(w, w->small[i])))
      tasks[count++] = w->small[i]->task;
  }
  if (last != NULL) tasks[count++] = *last;
  const CuStatus status = count > 0 ? cmx_run_all_on_gpu(w->program.device, tasks, count) : kCuOk;
  if (last == NULL && count > 0) note_status(w, w->small[0], status);
  while (w->small_count > 0) cmx_node_free(w->small[--w->small_count]);
  release_unused(w);
  return status;
}

static void flush_small(cmx_window *w) {
  if (w->small_count > 0) launch_small(w, NULL);
}

static void add_small(cmx_window *w, cmx_node *node) {
  w->small[w->small_count++] = node;
  if (w->small_count == kCmxMaxSmallTasks) flush_small(w);
}

// ---- Running the oldest node ----

static void run_node(cmx_window *w, const cmx_node *node) {
  flush_small(w);
  if (note_status(w, node, check_handles(w, node))) {
    note_status(w, node,
                cmx_run_task(w->program.device, node->task, ((const cmx_pending *)node)->function));
  }
}

static void retire_oldest(cmx_window *w) {
  cmx_node *oldest = w->order[0];
  const cmx_liveness liveness = liveness_in(w);
  const bool is_needed = cmx_prune_node(&liveness, 0),
             waits = is_needed && can_share_a_launch(w->program.device, oldest->task);
  if (is_needed && !waits) run_node(w, oldest);
  w->order[0] = NULL;
  cmx_remove_null_nodes(&w->program);
  if (waits) {
    add_small(w, oldest);
  } else {
    cmx_node_free(oldest);
    if (w->small_count == 0) release_unused(w);
  }
}

// ---- Adding and optimising nodes ----

// A pass is applied to a node once `lag` later nodes have arrived. So a sum can collect all its
// products before it absorbs its fill, and that fill has not yet been fused with earlier maps.
static const struct {
  cmx_pass *pass;
  int64_t lag;
} kPasses[] = {{cmx_fuse_product, 0}, {cmx_fold_earlier_fill, 1}, {cmx_fuse_map, 4}};

static void advance(cmx_window *w, bool to_the_end) {
  for (int p = 0; p < CMX_COUNT(kPasses); p++) {
    const int64_t end = w->program.count - (to_the_end ? 0 : kPasses[p].lag);
    for (int64_t i = 0; i < end; i++) {
      cmx_pending *pending = (cmx_pending *)w->order[i];
      if (pending == NULL || pending->passes_done != p) continue;
      pending->passes_done++;
      kPasses[p].pass(&w->program, i);
    }
    cmx_remove_null_nodes(&w->program);
  }
}

static void retire_all(cmx_window *w) {
  advance(w, true);
  while (w->program.count > 0) retire_oldest(w);
}

static void run_all(cmx_window *w) {
  retire_all(w);
  flush_small(w);
}

void cmx_window_flush(cmx_window *w) {
  run_all(w);
  cmx_release_spare_blocks(&w->spares);
}

void cmx_window_init(cmx_window *w) {
  w->program = (cmx_program){.nodes = w->order};
  w->failure.status = kCuOk;
  w->small_count = w->held_count = w->spares.count = 0;
  for (int i = 0; i < kCmxPendingNodes; i++) w->slots[i].node.storage = NULL;
}

static cmx_node *copy_to_slot(cmx_window *w, const char *function, cmx_task task) {
  cmx_pending *slot = w->slots;
  while (slot->node.storage != NULL) slot++;
  cmx_node_init_in_buffer(&slot->node, &w->buffers[slot - w->slots], task);
  slot->function = function;
  slot->passes_done = 0;
  return &slot->node;
}

static void add(cmx_window *w, const char *function, cmx_task task) {
  if (w->program.count == kCmxWindowNodes) retire_oldest(w);
  w->order[w->program.count++] = copy_to_slot(w, function, task);
  advance(w, false);
}

static bool depends_on_window(const cmx_window *w, cmx_task task) {
  if (cmx_batch_of(task) != NULL) return true;
  const cmx_operands operands = cmx_operands_of(task);
  const cmx_node later = {task, (void *)task.any, (cmx_view *)operands.at,
                          .view_count = operands.count - cmx_operands_within(task)};
  for (int64_t i = w->program.count - 1; i >= 0; i--) {
    if (cmx_nodes_conflict(w->order[i], &later)) return true;
  }
  return false;
}

// The caller may reuse wrapped memory as soon as the call returns.
static bool has_wrapped_operand(cmx_task task) {
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) {
    if (v->data != NULL && v->handle == 0) return true;
  }
  return false;
}

// A task that cannot fuse gains nothing in the window, so it overtakes the nodes that it can.
CuStatus cmx_window_submit(cmx_window *w, const char *function, CuDevice d, cmx_task task) {
  const bool may_wait = function != NULL && !has_wrapped_operand(task),
             fuses = may_wait && cmx_can_fuse(task),
             is_small = !fuses && can_share_a_launch(d, task);
  const bool is_awaited = !may_wait && cmx_task_is_awaited(task),
             follows = is_awaited || (!fuses && depends_on_window(w, task));
  if (d != w->program.device && (fuses || is_small || follows)) {
    run_all(w);
    w->program.device = d;
  }
  if (follows) retire_all(w);
  if (d == w->program.device && !fuses && !is_small) flush_small(w);
  if (is_awaited) CMX_TRY(cmx_window_take_failure(w));
  if (fuses) {
    add(w, function, task);
  } else if (is_small && may_wait) {
    add_small(w, copy_to_slot(w, function, task));
  } else {
    CMX_TRY(is_small ? launch_small(w, &task) : cmx_run_task(d, task, NULL));
  }
  return is_awaited ? cmx_window_take_failure(w) : kCuOk;
}
