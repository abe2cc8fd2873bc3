// Counts and opens GPUs, and refuses to use them in a forked child.
#include "cudamatrix/device/gpu.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/lock.h"
#include "config.h"

#ifdef CMX_HAVE_CUDA
extern const cmx_gpu_backend cmx_cuda_backend;
const cmx_gpu_backend *cmx_gpu = &cmx_cuda_backend;
#else
static CuStatus count_none(int32_t *count) {
  *count = 0;
  return cmx_fail(kCuErrorNoGpu, "this build has no CUDA (configure it --with-cuda)");
}

// With no GPU to open, nothing else in the table is ever called.
static const cmx_gpu_backend kNoBackend = {.count = count_none};
const cmx_gpu_backend *cmx_gpu = &kNoBackend;
#endif

static _Atomic uint64_t open_gpus;
static atomic_bool driver_started, forked;
static bool is_child;

// CUDA's state does not survive a fork, and calling into it in the child can hang.
static void forget_gpus(void) {
  is_child = true;
  forked = forked || driver_started;
  open_gpus = 0;
}

__attribute__((constructor)) static void guard_forks(void) {
  pthread_atfork(NULL, NULL, forget_gpus);
}

#define FORK_ADVICE \
  "CUDA cannot be used in the child of a fork once the parent has used it; fork first, or exec"

CuStatus cmx_gpu_check_not_forked(void) {
  return forked ? cmx_fail(kCuErrorFork, FORK_ADVICE) : kCuOk;
}

// A library that was loaded after the fork has not seen the fork, so the message suggests one
// anyway.
CuStatus cmx_gpu_driver_did_not_start(void) {
  forked = is_child;
  CMX_TRY(cmx_gpu_check_not_forked());
  return cmx_fail(kCuErrorNoGpu, "the NVIDIA driver did not start (" FORK_ADVICE ")");
}

CuStatus cmx_gpu_count(int32_t *count) {
  CMX_TRY(cmx_gpu_check_not_forked());
  cmx_lock(kCmxLockGpu);  // prevents a fork while the driver is starting
  const CuStatus status = cmx_gpu->count(count);
  if (status == kCuOk) driver_started = true;
  cmx_unlock(kCmxLockGpu);
  CMX_TRY(status);
  *count = (int32_t)cmx_min(*count, kCmxMaxGpus);
  return kCuOk;
}

CuStatus cmx_gpu_check_exists(CuDevice gpu) {
  if (gpu == kCuHost) return cmx_fail(kCuErrorDevice, "the device must be a GPU, not the host");
  if (gpu < 0) return cmx_fail(kCuErrorDevice, "%d is not a device", gpu);
  int32_t count = 0;
  CMX_TRY(cmx_gpu_count(&count));
  if (cmx_gpu_index(gpu) < count) return kCuOk;
  return cmx_fail(kCuErrorDevice, "there is no GPU %d: %d %s visible", cmx_gpu_index(gpu), count,
                  count == 1 ? "is" : "are");
}

static bool is_open(CuDevice gpu) {
  return gpu > kCuHost && gpu <= kCmxMaxGpus && (open_gpus >> cmx_gpu_index(gpu) & 1) != 0;
}

CuStatus cmx_gpu_open(CuDevice gpu) {
  if (is_open(gpu)) return kCuOk;
  CMX_TRY(cmx_gpu_check_exists(gpu));
  cmx_lock(kCmxLockGpu);
  const CuStatus status = is_open(gpu) ? kCuOk : cmx_gpu->open(gpu);
  if (status == kCuOk) open_gpus |= UINT64_C(1) << cmx_gpu_index(gpu);
  cmx_unlock(kCmxLockGpu);
  return status;
}

uint64_t cmx_open_gpus(void) { return open_gpus; }
