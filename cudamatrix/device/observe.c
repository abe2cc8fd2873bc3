// Times public operations for the profile, and marks them as NVTX ranges.
#include "cudamatrix/device/observe.h"

#include <stdio.h>
#include <stdlib.h>

#include "cudamatrix/device/gpu.h"
#include "cudamatrix/device/profile.h"

atomic_bool cmx_profiling;
static atomic_bool marking;

static _Thread_local struct {
  const char *timed;  // the operation in progress, if it is being timed
  CuTimer timer;
  double others_seconds;  // time spent meanwhile on deferred nodes and on the profile itself
  bool marked;
} current;

// kCmxObserverHook is never cleared, so an operation in progress still ends its timer and range.
void CuDevice_SetProfiling(bool on) {
  if (on) cmx_hooks |= kCmxObserverHook;
  cmx_profiling = on;
}

void CuDevice_SetNvtxRanges(bool on) {
  if (on) cmx_hooks |= kCmxObserverHook;
  marking = on;
}

__attribute__((constructor)) static void read_nvtx_setting(void) {
  const char *setting = getenv("CUMATRIX_NVTX");
  if (setting != NULL && strcmp(setting, "1") == 0) CuDevice_SetNvtxRanges(true);
}

// A failure here must not replace the cause of the operation's own error.
void cmx_synchronize_quietly(void) {
  if (cmx_open_gpus() == 0) return;
  char cause[kCmxMessageSize];
  snprintf(cause, sizeof cause, "%s", cmx_cause());
  if (cmx_synchronize_thread() != kCuOk) cmx_set_cause("%s", cause);
}

void cmx_start_observation(const char *function) {
  if (cmx_is_composing()) return;
  cmx_set_operation(function);
  if (cmx_profiling) {
    current.others_seconds = 0;
    cmx_synchronize_quietly();
    current.timed = function;
    current.timer = CuTimer_Start();
  }
  current.marked = marking && cmx_gpu->mark_range != NULL;
  if (current.marked) cmx_gpu->mark_range(function);
}

void cmx_end_observation(void) {
  if (cmx_is_composing()) return;
  cmx_set_operation(NULL);
  if (current.marked) cmx_gpu->mark_range(NULL);
  current.marked = false;
  if (current.timed == NULL) return;
  cmx_synchronize_quietly();
  cmx_add_to_total(current.timed, 1, CuTimer_Elapsed(current.timer) - current.others_seconds);
  current.timed = NULL;
}

CuStatus CuDevice_AccuProfile(const char *name, CuTimer timer) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(name, "name")));
  if (!cmx_profiling) return kCuOk;
  cmx_flush_deferred();
  CMX_TRY(cmx_report(__func__, cmx_synchronize_thread()));
  cmx_add_to_total(name, 1, CuTimer_Elapsed(timer));
  return kCuOk;
}

void cmx_profile_overhead(double seconds) { current.others_seconds += seconds; }

void cmx_profile_node(CuProfileNode node, const char *deferred_by) {
  const char *function = deferred_by != NULL ? deferred_by : current.timed;
  if (function == NULL) return;
  snprintf(node.function, sizeof node.function, "%s", function);
  cmx_add_to_nodes(&node);
  if (deferred_by == NULL) return;
  cmx_add_to_total(deferred_by, 0, node.seconds);
  current.others_seconds += node.seconds;
}
