#include "cudamatrix/cuda/runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/lock.h"

static cmx_cuda_gpu gpus[kCmxMaxGpus];
cmx_cuda_driver cmx_driver;

cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu) { return &gpus[cmx_gpu_index(gpu)]; }

CuStatus cmx_cuda_load_driver(void) {
  if (cmx_driver.set_context != NULL) return kCuOk;
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    return cmx_fail(kCuErrorNoGpu, "there is no NVIDIA driver (%s)", dlerror());
  }
  const cmx_cuda_driver found = {
      dlsym(library, "cuDeviceGet"),
      dlsym(library, "cuDevicePrimaryCtxRetain"),
      dlsym(library, "cuDevicePrimaryCtxRelease_v2"),
      dlsym(library, "cuCtxGetCurrent"),
      dlsym(library, "cuCtxSetCurrent"),
      dlsym(library, "cuMemsetD32Async"),
      dlsym(library, "cuCtxRecordEvent"),
  };
  if (!found.get_device || !found.retain_context || !found.release_context || !found.get_context ||
      !found.set_context || !found.set_words) {
    return cmx_fail(kCuErrorNoGpu, "the NVIDIA driver is too old");
  }
  cmx_driver = found;
  return kCuOk;
}

cmx_cuda_visit cmx_cuda_enter(CuDevice gpu) {
  CUcontext ours = cmx_cuda_gpu_of(gpu)->context;
  cmx_cuda_visit visit = {NULL, false};
  cmx_driver.get_context(&visit.callers);
  if (visit.callers == ours) return visit;
  cmx_driver.set_context(ours);
  // To CUDA a thread without a context is on GPU 0 already, so that one can stay.
  visit.restore = visit.callers != NULL || cmx_gpu_index(gpu) != 0;
  return visit;
}

void cmx_cuda_leave(cmx_cuda_visit visit) {
  if (visit.restore) cmx_driver.set_context(visit.callers);
}

CuStatus cmx_cuda_status(CuDevice gpu, const char *action, cudaError_t error) {
  if (error == cudaSuccess) return kCuOk;
  cudaGetLastError();  // or the host program would find it, and take it for its own
  return cmx_fail(error == cudaErrorMemoryAllocation ? kCuErrorOutOfMemory : kCuErrorCuda,
                  "GPU %d failed to %s: %s (%s)", cmx_gpu_index(gpu), action,
                  cudaGetErrorString(error), cudaGetErrorName(error));
}

static _Thread_local cmx_cuda_thread *this_thread;
static cmx_cuda_thread *idle_threads;  // under kCmxLockGpu, like the key
static pthread_key_t exit_key;
static bool have_exit_key;

static void retire(void *state) {
  cmx_cuda_thread *thread = state;
  this_thread = NULL;
  cmx_lock(kCmxLockGpu);
  thread->next_idle = idle_threads;
  idle_threads = thread;
  cmx_unlock(kCmxLockGpu);
}

static cmx_cuda_thread *take_thread_state(void) {
  if (!have_exit_key) have_exit_key = pthread_key_create(&exit_key, retire) == 0;
  cmx_cuda_thread *thread = idle_threads != NULL ? idle_threads : calloc(1, sizeof *thread);
  if (thread == NULL) return NULL;
  idle_threads = thread->next_idle;
  if (have_exit_key) pthread_setspecific(exit_key, thread);
  return thread;
}

CuStatus cmx_cuda_this_thread(cmx_cuda_thread **thread) {
  if (this_thread == NULL) {
    cmx_lock(kCmxLockGpu);
    this_thread = take_thread_state();
    cmx_unlock(kCmxLockGpu);
    cmx_cuda_take_index_error();  // that of a thread which has ended
  }
  *thread = this_thread;
  return *thread != NULL ? kCuOk : cmx_fail(kCuErrorOutOfMemory, "the host has no memory");
}

const char *cmx_cuda_take_index_error(void) {
  cmx_cuda_mailbox *mailbox = this_thread != NULL ? this_thread->mailbox : NULL;
  const char *function = mailbox != NULL ? mailbox->index_error : NULL;
  if (function != NULL) mailbox->index_error = NULL;
  return function;
}
