#include "cumatrix/profile.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/lock.h"
#include "cudamatrix/device/deferral.h"
#include "cudamatrix/device/gpu.h"
#include "cudamatrix/device/observe.h"
#include "cumatrix/log.h"

enum { kMostTotals = 512, kPrintedTotals = 15 };

atomic_bool cmx_observing;
static atomic_bool profiling, marking;

static CuProfileEntry totals[kMostTotals];  // under kCmxLockSettings
static int total_count;

static _Thread_local struct {
  const char *timed;  // the function, if the operation under way is being timed
  CuTimer timer;
  bool marked;
} current;

void CuDevice_SetProfiling(bool on) {
  if (on) cmx_observing = true;
  profiling = on;
}

void CuDevice_SetNvtxRanges(bool on) {
  if (on) cmx_observing = true;
  marking = on;
}

__attribute__((constructor)) static void read_nvtx_setting(void) {
  const char *setting = getenv("CUMATRIX_NVTX");
  if (setting != NULL && strcmp(setting, "1") == 0) CuDevice_SetNvtxRanges(true);
}

static void add_time(const char *name, double seconds) {
  cmx_lock(kCmxLockSettings);
  int i = 0;
  while (i < total_count && strncmp(totals[i].name, name, sizeof totals[i].name - 1) != 0) i++;
  if (i >= kMostTotals - 1) i = kMostTotals - 1, name = "others";
  if (i == total_count) {
    totals[total_count++] = (CuProfileEntry){0};
    snprintf(totals[i].name, sizeof totals[i].name, "%s", name);
  }
  totals[i].calls++;
  totals[i].seconds += seconds;
  cmx_unlock(kCmxLockSettings);
}

// A GPU that fails here fails the next call too. The cause of the operation's own error stays.
static void wait_quietly(void) {
  if (cmx_open_gpus() == 0) return;
  char cause[kCmxMessageSize];
  snprintf(cause, sizeof cause, "%s", cmx_cause());
  if (cmx_synchronize_thread() != kCuOk) cmx_set_cause("%s", cause);
}

void cmx_allow_deferring(const char *function) {
  if (cmx_deferring() != NULL && !cmx_is_composing())
    cmx_thread_deferral->function = profiling ? NULL : function;
}

void cmx_start_observation(const char *function) {
  if (cmx_is_composing()) return;
  cmx_allow_deferring(function);
  if (profiling) {
    cmx_flush();
    wait_quietly();
    current.timed = function;
    current.timer = CuTimer_Start();
  }
  current.marked = marking && cmx_gpu->mark_range != NULL;
  if (current.marked) cmx_gpu->mark_range(function);
}

void cmx_end_observation(void) {
  if (cmx_is_composing()) return;
  cmx_allow_deferring(NULL);
  if (current.marked) cmx_gpu->mark_range(NULL);
  current.marked = false;
  if (current.timed == NULL) return;
  wait_quietly();
  add_time(current.timed, CuTimer_Elapsed(current.timer));
  current.timed = NULL;
}

CuStatus CuDevice_AccuProfile(const char *name, CuTimer timer) {
  CMX_TRY(cmx_report(__func__, cmx_require_pointer(name, "name")));
  if (!profiling) return kCuOk;
  CMX_TRY(cmx_report(__func__, cmx_synchronize_thread()));
  add_time(name, CuTimer_Elapsed(timer));
  return kCuOk;
}

// The totals keep their places, as the last one may be that of the others.
int64_t CuDevice_GetProfile(CuProfileEntry *entries, int64_t capacity) {
  cmx_lock(kCmxLockSettings);
  const int count = total_count;
  for (int i = 0; i < count && entries != NULL; i++) {
    int place = 0;
    for (int j = 0; j < count; j++)
      place += totals[j].seconds > totals[i].seconds ||
               (totals[j].seconds == totals[i].seconds && j < i);
    if (place < capacity) entries[place] = totals[i];
  }
  cmx_unlock(kCmxLockSettings);
  return count;
}

void CuDevice_ResetProfile(void) {
  cmx_lock(kCmxLockSettings);
  total_count = 0;
  cmx_unlock(kCmxLockSettings);
}

void CuDevice_PrintProfile(void) {
  CuProfileEntry longest[kPrintedTotals];
  const int64_t count = cmx_min(CuDevice_GetProfile(longest, kPrintedTotals), kPrintedTotals);
  if (count == 0) return;
  for (const CuProfileEntry *e = longest; e < longest + count; e++)
    CuLog_Write(kCuLogInfo, "%10.6f s %9lld calls  %s", e->seconds, (long long)e->calls, e->name);
  CuDevice_PrintMemoryUsage();
}

static void print_memory_of(CuDevice d) {
  CuMemoryUsage usage;
  char name[16] = "Host";
  if (CuDevice_GetMemoryUsage(d, &usage) != kCuOk) return;
  if (d != kCuHost) snprintf(name, sizeof name, "GPU %d", cmx_gpu_index(d));
  CuLog_Write(kCuLogInfo, "%s: %lld bytes in %lld objects, %lld at the peak, %lld pooled", name,
              (long long)usage.used_bytes, (long long)usage.objects, (long long)usage.peak_bytes,
              (long long)usage.pooled_bytes);
}

void CuDevice_PrintMemoryUsage(void) {
  print_memory_of(kCuHost);
  for (uint64_t gpus = cmx_open_gpus(); gpus != 0; gpus &= gpus - 1)
    print_memory_of(cmx_gpu_at(__builtin_ctzll(gpus)));
}
