#include "cudamatrix/cuda/runtime/runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "base/lock.h"

static cmx_cuda_gpu gpus[kCmxMaxGpus];
cmx_cuda_driver cmx_driver;

cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu) { return &gpus[cmx_gpu_index(gpu)]; }

CuStatus cmx_cuda_load_driver(void) {
  if (cmx_driver.set_context != NULL) return kCuOk;
  cmx_host_trim();  // dlopen does not say when it lacks memory
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    return cmx_fail(kCuErrorNoGpu, "there is no NVIDIA driver (%s)", dlerror());
  }
  int version = 0;
  cudaDriverGetVersion(&version);
  const cmx_cuda_driver found = {
      dlsym(library, "cuDeviceGet"),
      dlsym(library, "cuDevicePrimaryCtxRetain"),
      dlsym(library, "cuDevicePrimaryCtxRelease_v2"),
      dlsym(library, "cuCtxGetCurrent"),
      dlsym(library, "cuCtxSetCurrent"),
      dlsym(library, "cuMemGetInfo_v2"),
      dlsym(library, "cuThreadExchangeStreamCaptureMode"),
      dlsym(library, "cuStreamIsCapturing"),
      dlsym(library, "cuMemsetD32Async"),
      dlsym(library, "cuTensorMapEncodeTiled"),
      dlsym(library, "cuCtxRecordEvent"),
      version,
  };
  if (!found.get_device || !found.retain_context || !found.release_context || !found.get_context ||
      !found.set_context || !found.measure_memory || !found.exchange_capture_mode ||
      !found.is_capturing || !found.set_words || !found.describe_tensor) {
    return cmx_fail(kCuErrorNoGpu, "the NVIDIA driver is too old");
  }
  cmx_driver = found;
  return kCuOk;
}

cudaError_t cmx_cuda_encode_tensor_map(CUtensorMap *map, const cmx_view *v, int groups,
                                       int box_rows) {
  const cuuint32_t size = (cuuint32_t)cmx_dtype_size(v->dtype);
  const cuuint64_t shape[] = {(cuuint64_t)(v->cols / groups), (cuuint64_t)groups,
                              (cuuint64_t)v->rows};
  const cuuint64_t row = size * (cuuint64_t)(v->rows > 1 ? v->row_step : cmx_round_up(v->cols, 8));
  const cuuint64_t steps[] = {groups > 1 ? size * shape[0] : row, row};
  const cuuint32_t box[] = {128 / size, 1, (cuuint32_t)box_rows}, every[] = {1, 1, 1};
  // The driver and the runtime number their errors alike.
  return (cudaError_t)cmx_driver.describe_tensor(
      map, size == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, v->data,
      shape, steps, box, every, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

cmx_cuda_visit cmx_cuda_enter_context(CUcontext context) {
  cmx_cuda_visit visit = {NULL, CU_STREAM_CAPTURE_MODE_RELAXED, false};
  cmx_driver.get_context(&visit.callers);
  visit.restore = visit.callers != context;
  if (visit.restore) cmx_driver.set_context(context);
  cmx_driver.exchange_capture_mode(&visit.callers_mode);
  return visit;
}

cmx_cuda_visit cmx_cuda_enter(CuDevice gpu) {
  cmx_cuda_visit visit = cmx_cuda_enter_context(cmx_cuda_gpu_of(gpu)->context);
  // To CUDA a thread without a context is on GPU 0 already, so that one can stay.
  visit.restore &= visit.callers != NULL || cmx_gpu_index(gpu) != 0;
  return visit;
}

void cmx_cuda_leave(cmx_cuda_visit visit) {
  cmx_driver.exchange_capture_mode(&visit.callers_mode);
  if (visit.restore) cmx_driver.set_context(visit.callers);
}

bool cmx_cuda_meets_capture(cudaStream_t stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  return cmx_driver.is_capturing(stream, &state) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         state != CU_STREAM_CAPTURE_STATUS_NONE;
}

// The default stream waits for every blocking stream, which it cannot while one is captured.
CuStatus cmx_cuda_enter_queue(cmx_queue queue, cmx_cuda_visit *visit) {
  *visit = cmx_cuda_enter(queue.gpu);
  if (queue.stream != NULL || !cmx_cuda_meets_capture(NULL)) return kCuOk;
  cmx_cuda_leave(*visit);
  return cmx_fail(kCuErrorRecording,
                  "the default stream cannot be used while a blocking stream is being captured: "
                  "choose another with CuDevice_SetStream");
}

CuStatus cmx_cuda_status(CuDevice gpu, const char *action, cudaError_t error) {
  if (error == cudaSuccess) return kCuOk;
  cudaGetLastError();  // or the host program would find it, and take it for its own
  if (error == cudaErrorInitializationError) return cmx_gpu_driver_did_not_start();
  if (error == cudaErrorStreamCaptureUnsupported) return cmx_fail_wait_in_capture();
  return cmx_fail(error == cudaErrorMemoryAllocation ? kCuErrorOutOfMemory : kCuErrorCuda,
                  "GPU %d failed to %s: %s (%s)", cmx_gpu_index(gpu), action,
                  cudaGetErrorString(error), cudaGetErrorName(error));
}

_Thread_local cmx_cuda_thread *cmx_cuda_thread_state;
static cmx_cuda_thread *idle_threads;  // under kCmxLockGpu, like the key
static pthread_key_t exit_key;
static bool have_exit_key;

static void retire(void *state) {
  cmx_cuda_thread *thread = state;
  cmx_cuda_thread_state = NULL;
  cmx_lock(kCmxLockGpu);
  thread->next_idle = idle_threads;
  idle_threads = thread;
  cmx_unlock(kCmxLockGpu);
}

static cmx_cuda_thread *take_thread_state(void) {
  if (!have_exit_key) have_exit_key = pthread_key_create(&exit_key, retire) == 0;
  cmx_cuda_thread *thread = idle_threads != NULL ? idle_threads : cmx_calloc(1, sizeof *thread);
  if (thread == NULL) return NULL;
  idle_threads = thread->next_idle;
  if (have_exit_key) pthread_setspecific(exit_key, thread);
  return thread;
}

CuStatus cmx_cuda_this_thread(cmx_cuda_thread **thread) {
  if (cmx_cuda_thread_state == NULL) {
    cmx_lock(kCmxLockGpu);
    cmx_cuda_thread_state = take_thread_state();
    cmx_unlock(kCmxLockGpu);
    cmx_cuda_take_index_error();  // that of a thread which has ended
  }
  *thread = cmx_cuda_thread_state;
  return *thread != NULL ? kCuOk : cmx_fail(kCuErrorOutOfMemory, "the host has no memory");
}

const char *cmx_cuda_take_index_error(void) {
  cmx_cuda_mailbox *mailbox = cmx_cuda_thread_state != NULL ? cmx_cuda_thread_state->mailbox : NULL;
  const char *function = mailbox != NULL ? mailbox->index_error : NULL;
  if (function != NULL) mailbox->index_error = NULL;
  return function;
}
