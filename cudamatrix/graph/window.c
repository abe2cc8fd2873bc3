// Holds a thread's deferred tasks, fuses them as they age, and runs the oldest.
#include "cudamatrix/graph/window.h"

#include "cudamatrix/graph/fuse.h"
#include "cudamatrix/run/submit.h"

// ---- Memory that has been freed ----

// All windows together hold back at most this fraction of the memory otherwise in use on a device.
static const double kMaxHeldShare = 0.3;
static _Atomic int64_t held_bytes[1 + kCmxMaxGpus];

// This can test every operand, because an unused one always repeats one that the node accesses.
static bool is_in_use(const cmx_window *w, uint64_t handle) {
  for (int64_t i = w->program.count - 1; i >= 0; i--) {
    CMX_FOR_EACH_OPERAND(v, cmx_operands_of(w->order[i]->task)) {
      if (v->handle == handle) return true;
    }
  }
  return false;
}

static void release_unused(cmx_window *w) {
  for (int k = w->held_count - 1; k >= 0; k--) {
    if (is_in_use(w, w->freed[k])) continue;
    held_bytes[w->program.device] -= cmx_storage_find(w->held_as[k])->bytes;
    cmx_storage_release(w->held_as[k]);  // a GPU that fails here fails the next call too
    w->held_count--;
    w->freed[k] = w->freed[w->held_count];
    w->held_as[k] = w->held_as[w->held_count];
  }
}

bool cmx_window_hold(cmx_window *w, uint64_t handle) {
  const uint64_t held_as = is_in_use(w, handle) ? cmx_storage_rename(handle) : 0;
  if (held_as == 0) return false;
  w->freed[w->held_count] = handle;
  w->held_as[w->held_count++] = held_as;
  const int64_t bytes = cmx_storage_find(held_as)->bytes;
  const int64_t held = atomic_fetch_add(&held_bytes[w->program.device], bytes) + bytes;
  CuMemoryUsage usage;
  cmx_storage_count(w->program.device, &usage);
  if (w->held_count == kCmxMaxHeld ||
      (double)held > kMaxHeldShare * (double)(usage.used_bytes - held))
    cmx_window_flush(w);
  return true;
}

// ---- Running the oldest node ----

// Another thread may have freed an operand.
static CuStatus check_handles(const cmx_liveness *liveness, cmx_task task) {
  CMX_FOR_EACH_OPERAND(v, cmx_operands_of(task)) {
    if (v->handle != 0 && cmx_storage_find(v->handle) == NULL && !cmx_is_freed(liveness, v))
      return cmx_fail(kCuErrorLifetime, "another thread has freed or reallocated an operand");
  }
  return kCuOk;
}

static CuStatus run_oldest(cmx_window *w) {
  const cmx_liveness liveness = {&w->program, .freed = w->freed, .freed_count = w->held_count};
  if (!cmx_prune_node(&liveness, 0)) return kCuOk;
  CMX_TRY(check_handles(&liveness, w->order[0]->task));
  return cmx_run_task(w->program.device, w->order[0]->task, ((cmx_pending *)w->order[0])->function);
}

static void launch_oldest(cmx_window *w) {
  const cmx_pending *oldest = (const cmx_pending *)w->order[0];
  const CuStatus status = run_oldest(w);
  if (status != kCuOk && w->failure.status == kCuOk) {
    cmx_set_cause("in a deferred %s%s, %s", oldest->function,
                  oldest->node.task.primitive == kCmxFused ? " or a call fused with it" : "",
                  cmx_cause());
    cmx_save_failure(&w->failure, status);
  }
  cmx_node_free(w->order[0]);
  w->order[0] = NULL;
  cmx_remove_null_nodes(&w->program);
  release_unused(w);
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

void cmx_window_init(cmx_window *w) {
  w->program = (cmx_program){.nodes = w->order};
  w->failure.status = kCuOk;
  w->held_count = 0;
  for (int i = 0; i < kCmxWindowNodes; i++) w->slots[i].node.storage = NULL;
}

static void add(cmx_window *w, const char *function, CuDevice d, cmx_task task) {
  if (d != w->program.device) cmx_window_flush(w);
  if (w->program.count == kCmxWindowNodes) launch_oldest(w);
  cmx_pending *slot = w->slots;
  while (slot->node.storage != NULL) slot++;
  cmx_node_init_in_buffer(&slot->node, &slot->buffer, task);
  slot->function = function;
  slot->passes_done = 0;
  w->program.device = d;
  w->order[w->program.count++] = &slot->node;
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

// A task that cannot fuse gains nothing by waiting, so it overtakes the nodes that it can.
bool cmx_window_offer(cmx_window *w, const char *function, CuDevice d, cmx_task task) {
  const bool waits = function != NULL && cmx_can_fuse(task) && !has_wrapped_operand(task);
  if (waits) add(w, function, d, task);
  if (!waits && depends_on_window(w, task)) cmx_window_flush(w);
  return waits;
}

void cmx_window_flush(cmx_window *w) {
  advance(w, true);
  while (w->program.count > 0) launch_oldest(w);
}
