// Declarations for the host side of the GPU back end: the open GPUs, their contexts, and CUDA's
// errors.
#pragma once

#include "cudamatrix/cuda/kernels/kernels.h"
#include "cudamatrix/cuda/vendor/library.h"
#include "cudamatrix/device/gpu.h"

// A GPU's state is written while the GPU is being opened, and is constant afterwards.
cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu);

// The driver API functions for which the runtime API has no equivalent, a slower one, or one that
// keeps a context alive. They are found with dlsym, so that programs start without a driver.
// clang-format off
#define CMX_DRIVER_FUNCTIONS(X)                                                                \
  X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease_v2) X(cuCtxGetCurrent) \
  X(cuCtxSetCurrent) X(cuMemGetInfo_v2) X(cuThreadExchangeStreamCaptureMode)                   \
  X(cuStreamIsCapturing) X(cuMemsetD32Async) X(cuTensorMapEncodeTiled)
// clang-format on

typedef struct {
  CMX_DRIVER_FUNCTIONS(CMX_FUNCTION_FIELD)
  CUresult (*cuCtxRecordEvent)(CUcontext context, CUevent event);  // NULL before CUDA 12.5
  int version;                                                     // such as 12020
} cmx_cuda_driver;

// Valid once cmx_cuda_load_driver has succeeded. Counting the GPUs calls it.
extern cmx_cuda_driver cmx_driver;
CuStatus cmx_cuda_load_driver(void);

// Every CUDA call is made between cmx_cuda_enter and cmx_cuda_leave. Entering makes the GPU's
// context current and sets the thread's stream capture mode to relaxed. Without that, while any
// thread of the host program captures a stream, CUDA would refuse to allocate or to synchronise,
// and would invalidate the capture too. The guard holds the context and the mode that leaving
// restores.
typedef struct {
  CUcontext previous;
  CUstreamCaptureMode previous_mode;
  bool restore;
} cmx_cuda_guard;

cmx_cuda_guard cmx_cuda_enter(CuDevice gpu);
cmx_cuda_guard cmx_cuda_enter_context(CUcontext context);
void cmx_cuda_leave(cmx_cuda_guard guard);

// Enters in order to queue work. It fails if that work would invalidate a stream capture.
CuStatus cmx_cuda_enter_queue(cmx_queue queue, cmx_cuda_guard *guard);

// Turns CUDA's result into a status. The cause reads "GPU 0 failed to <action>: <why>".
CuStatus cmx_cuda_status(CuDevice gpu, const char *action, cudaError_t error);

static inline CuStatus cmx_cuda_launched(cmx_queue queue, cudaError_t error) {
  return cmx_cuda_status(queue.gpu, "launch a kernel", error);
}

// Leaves, and turns the result of the guarded work into a status.
static inline CuStatus cmx_cuda_finish(cmx_cuda_guard guard, CuDevice gpu, const char *action,
                                       cudaError_t error) {
  const CuStatus status = error == cudaSuccess ? kCuOk : cmx_cuda_status(gpu, action, error);
  cmx_cuda_leave(guard);
  return status;
}

// The entries of cmx_gpu_backend. Entry `name` is the function cmx_cuda_name, which has the type
// and the meaning that gpu.h gives the entry. `count` and `run` have other names.
// clang-format off
#define CMX_CUDA_ENTRIES(X)                                                                       \
  X(describe) X(probe) X(open) X(allocate) X(release) X(allocate_pinned) X(release_pinned)        \
  X(check_pointer) X(measure_memory) X(trim) X(create_stream) X(destroy_stream) X(wait_for_stream) \
  X(synchronize) X(synchronize_all) X(transfer) X(take_index_error) X(capture) X(replay)          \
  X(release_captured) X(is_capturing) X(mark_range)
// clang-format on
#define CMX_DECLARE_ENTRY(name) __typeof__(*cmx_gpu->name) cmx_cuda_##name;
CMX_CUDA_ENTRIES(CMX_DECLARE_ENTRY)
CuStatus cmx_cuda_count_gpus(int32_t *count);

// CUDA forbids synchronising a context while any of its streams is being captured, so such calls go
// between these two functions. On the thread that is capturing, the first returns false and the
// second must not be called.
bool cmx_cuda_exclude_captures(void);
void cmx_cuda_allow_captures(void);

// The next three need the GPU's context to be current. A stream is "in capture" if it is being
// captured, or if it synchronises implicitly with a stream that is.
bool cmx_cuda_in_capture(cudaStream_t stream);
cudaError_t cmx_cuda_synchronize_context(cmx_queue callers);
cudaError_t cmx_cuda_wait_for_context(cmx_queue callers, cudaStream_t waiter);

// The primitives that may call NVIDIA's libraries. They too need the context to be current.
#define CMX_DECLARE_Kernel(name)
#define CMX_DECLARE_Indexed(name)
#define CMX_DECLARE_Library(name)                                          \
  CuStatus cmx_cuda_##name(cmx_queue queue, const cmx_cuda_target *target, \
                           const cmx_##name##_task *task);
#define CMX_DECLARE(Name, name, kind) CMX_DECLARE_##kind(name)
CMX_PRIMITIVES(CMX_DECLARE)
#undef CMX_DECLARE

typedef struct {
  struct cublasContext *handle;
  uint64_t stream;  // the cmx_queue identity of the stream that the handle is set to
  struct cmx_cublas_plans *plans;
} cmx_cublas_handle;

// Pinned host memory, to which kernels on any GPU write scalar results and index errors.
typedef struct {
  volatile uint64_t results[2];
  const char *volatile index_error;
} cmx_cuda_mailbox;

// The state that a host thread cannot share with others. When a thread exits, the next new thread
// inherits its state, so an exiting thread never has to destroy CUDA objects.
typedef struct cmx_cuda_thread {
  struct cmx_cuda_thread *next_idle;
  cmx_cuda_mailbox *mailbox;
  struct cmx_gemm_plan_cache *gemm_plans;
  cmx_cublas_handle cublas[kCmxMaxGpus];
  struct cusolverDnContext *cusolver[kCmxMaxGpus];
  struct cmx_fft_plan *fft_plans[kCmxMaxGpus];
  struct cmx_postponed_release *postponed[kCmxMaxGpus];
} cmx_cuda_thread;

CuStatus cmx_cuda_this_thread(cmx_cuda_thread **thread);

// NULL until the thread first calls cmx_cuda_this_thread.
extern _Thread_local cmx_cuda_thread *cmx_cuda_thread_state;
