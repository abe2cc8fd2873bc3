// Selects the device on which new objects are created.
#include "cudamatrix/device/select.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cudamatrix/device/gpu.h"
#include "cumatrix/log.h"

enum { kFollowProcess = -1, kFirstPauseMs = 50, kMaxPauseMs = 2000 };

atomic_bool cmx_gpu_was_selected;
static _Atomic CuDevice process_device = kCuHost;
static _Thread_local CuDevice thread_device = kFollowProcess;

// The reasons why GPUs were rejected.
typedef struct {
  char reasons[kCmxMessageSize];
  bool any_busy;
} refusals;

static void note_refusal(refusals *so_far, CuStatus status) {
  const size_t used = strlen(so_far->reasons);
  snprintf(so_far->reasons + used, sizeof so_far->reasons - used, "%s%s", used > 0 ? "; " : "",
           cmx_cause());
  so_far->any_busy |= status == kCuErrorGpuBusy;
}

static CuStatus open_best_gpu(CuDevice *chosen) {
  int32_t count = 0;
  CMX_TRY(cmx_gpu_count(&count));
  refusals refused = {"", false};
  int64_t free_bytes[kCmxMaxGpus] = {0};  // -1 for those ruled out

  // Probing is slow, and pointless with one candidate.
  for (int32_t i = 0; count > 1 && i < count; i++) {
    const CuStatus status = cmx_gpu->probe(cmx_gpu_at(i), &free_bytes[i]);
    if (status == kCuOk) continue;
    free_bytes[i] = -1;
    note_refusal(&refused, status);
  }
  // Another process may take a GPU between the probe and the opening.
  for (;;) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++) best = free_bytes[i] > free_bytes[best] ? i : best;
    if (free_bytes[best] < 0) break;
    const CuStatus status = cmx_gpu_open(cmx_gpu_at(best));
    if (status == kCuOk) {
      *chosen = cmx_gpu_at(best);
      return kCuOk;
    }
    free_bytes[best] = -1;
    note_refusal(&refused, status);
  }
  CMX_TRY(cmx_gpu_check_not_forked());
  return cmx_fail(refused.any_busy ? kCuErrorGpuBusy : kCuErrorNoGpu, "no GPU is usable: %s",
                  refused.reasons);
}

static CuStatus wait_for_gpu(CuDevice *chosen) {
  for (int64_t pause_ms = kFirstPauseMs;; pause_ms = cmx_min(2 * pause_ms, kMaxPauseMs)) {
    const CuStatus status = open_best_gpu(chosen);
    if (status != kCuErrorGpuBusy) return status;
    if (pause_ms == kFirstPauseMs) CuLog_Write(kCuLogWarning, "Waiting, as %s", cmx_cause());
    nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
  }
}

static CuStatus choose(const char *use_gpu, CuDevice *chosen) {
  CMX_TRY(cmx_require_pointer(use_gpu, "use_gpu"));
  *chosen = kCuHost;
  if (strcmp(use_gpu, "no") == 0) return kCuOk;
  if (strcmp(use_gpu, "yes") == 0) return open_best_gpu(chosen);
  if (strcmp(use_gpu, "wait") == 0) return wait_for_gpu(chosen);
  if (strcmp(use_gpu, "optional") == 0) {
    if (open_best_gpu(chosen) != kCuOk) CuLog_Write(kCuLogInfo, "Using the CPU: %s", cmx_cause());
    return kCuOk;
  }
  const size_t digits = strspn(use_gpu, "0123456789");
  if (digits == 0 || digits > 9 || use_gpu[digits] != '\0') {
    return cmx_fail(kCuErrorArgument, "'%s' is not yes, no, optional, wait or a GPU index",
                    use_gpu);
  }
  *chosen = cmx_gpu_at((int32_t)strtol(use_gpu, NULL, 10));
  return cmx_gpu_open(*chosen);
}

CuStatus CuDevice_SelectGpuId(const char *use_gpu) {
  CuDevice chosen = kCuHost;
  CMX_TRY(cmx_report(__func__, choose(use_gpu, &chosen)));
  if (chosen != kCuHost) cmx_gpu_was_selected = true;
  process_device = chosen;
  if (chosen != kCuHost) CuLog_Write(1, "Selected GPU %d", cmx_gpu_index(chosen));
  return kCuOk;
}

CuStatus CuDevice_SelectForThread(CuDevice d) {
  if (d != kCuHost) {
    CMX_TRY(cmx_report(__func__, cmx_gpu_open(d)));
    cmx_gpu_was_selected = true;
  }
  thread_device = d;
  return kCuOk;
}

void CuDevice_ClearThreadSelection(void) { thread_device = kFollowProcess; }

CuDevice CuDevice_Selected(void) {
  return thread_device != kFollowProcess ? thread_device : process_device;
}

bool CuDevice_Enabled(void) { return CuDevice_Selected() != kCuHost; }
