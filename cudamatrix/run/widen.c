// Runs a half or bfloat16 task on float copies of its operands.
#include "cudamatrix/primitives/rules.h"
#include "cudamatrix/run/convert.h"

enum { kMaxOperands = kCmxMaxOutputs + kCmxMaxSums + kCmxMaxInputs };

typedef struct {
  cmx_task task;
  CuStatus (*dispatch)(cmx_task);
  cmx_view *wide;  // the operands of the float task
  uint64_t scratch[kMaxOperands];
} widening;

static cmx_access access_to(const widening *w, int k) {
  const cmx_view *v = &cmx_operands_of(w->task).at[k];
  const bool is_widened = cmx_dtype_is_16bit(v->dtype) && !cmx_view_is_prepacked(v);
  return is_widened ? cmx_task_access(w->task, v) : kCmxUntouched;
}

static CuStatus copy(const widening *w, const cmx_view *to, const cmx_view *from) {
  return w->dispatch(CMX_TASK(&(cmx_copy_task){.to = *to, .from = *from}));
}

// An input that is the same as an earlier operand shares its copy.
static CuStatus widen(widening *w, int k) {
  const cmx_view *given = cmx_operands_of(w->task).at;
  const cmx_access access = access_to(w, k);
  cmx_view *wide = &w->wide[k];
  if (cmx_view_is_prepacked(wide)) return kCuOk;
  wide->dtype = cmx_dtype_widened(wide->dtype);
  if (access == kCmxUntouched) return kCuOk;
  int same = 0;
  while (same < k && !(w->scratch[same] != 0 && cmx_same_elements(&given[same], &given[k]))) same++;
  if (same < k) {
    *wide = w->wide[same];
  } else {
    CMX_TRY(cmx_create_scratch(wide, given[k].rows, given[k].cols, kCuFloat, given[k].device));
    w->scratch[k] = wide->handle;
  }
  wide->name = given[k].name;
  wide->flags = (wide->flags & kCmxStoredFlags) |
                (given[k].flags & ~(uint32_t)(kCmxStoredFlags | kCmxTransposed));
  const bool is_filled = same < k && access_to(w, same) != kCmxWrites;
  return access == kCmxWrites || is_filled ? kCuOk : copy(w, wide, &given[k]);
}

// After an out-of-range index the other entries have still been processed, so the results are
// copied back.
static CuStatus run_widened(widening *w, cmx_task wide_task) {
  const cmx_operands given = cmx_operands_of(w->task);
  for (int k = 0; k < given.count; k++) CMX_TRY(widen(w, k));
  const CuStatus status = w->dispatch(wide_task);
  for (int k = 0; k < given.count && (status == kCuOk || status == kCuErrorRange); k++) {
    if (access_to(w, k) >= kCmxWrites) CMX_TRY(copy(w, &given.at[k], &w->wide[k]));
  }
  return status;
}

CuStatus cmx_dispatch_widened(cmx_task task, CuStatus (*dispatch)(cmx_task)) {
  const cmx_operands given = cmx_operands_of(task);
  cmx_task_space space;
  cmx_view listed[kMaxOperands];
  widening w = {task, dispatch, .wide = memcpy(&space, task.any, cmx_task_size(task))};
  if (task.primitive == kCmxMap)
    space.map.operands.at = w.wide = memcpy(listed, given.at, (size_t)given.count * sizeof *listed);
  CuStatus status = run_widened(&w, (cmx_task){task.primitive, {&space}});
  for (int k = 0; k < given.count; k++)
    status = cmx_release_scratch(&(cmx_view){.handle = w.scratch[k]}, status);
  return status;
}
