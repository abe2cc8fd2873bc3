// What the C half of the GPU back end shares: the open GPUs, their contexts, and CUDA's errors.
#pragma once

#include "cudamatrix/cuda/kernels/kernels.h"
#include "cudamatrix/cuda/vendor/library.h"
#include "cudamatrix/device/gpu.h"

// Written while a GPU is opened, and constant afterwards.
cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu);

// The few driver functions that the runtime has no equivalent of, or a slower one, or one that
// keeps a context alive. They are looked up, not linked, so that programs start without a driver.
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

// Valid once cmx_cuda_load_driver has succeeded, which counting the GPUs sees to.
extern cmx_cuda_driver cmx_driver;
CuStatus cmx_cuda_load_driver(void);

// Every call of CUDA is made during a visit. It makes the GPU's context current, and relaxes the
// thread's capture mode: otherwise, while any thread of the host program captures a stream, CUDA
// would refuse to allocate or to wait, and ruin that capture too. Leaving puts both back.
typedef struct {
  CUcontext callers;
  CUstreamCaptureMode callers_mode;
  bool restore;
} cmx_cuda_visit;

cmx_cuda_visit cmx_cuda_enter(CuDevice gpu);
cmx_cuda_visit cmx_cuda_enter_context(CUcontext context);
void cmx_cuda_leave(cmx_cuda_visit visit);

// Begins a visit that will queue work, unless that would ruin a capture.
CuStatus cmx_cuda_enter_queue(cmx_queue queue, cmx_cuda_visit *visit);

// Turns CUDA's result into a status. The cause reads "GPU 0 failed to <action>: <why>".
CuStatus cmx_cuda_status(CuDevice gpu, const char *action, cudaError_t error);

static inline CuStatus cmx_cuda_launched(cmx_queue queue, cudaError_t error) {
  return cmx_cuda_status(queue.gpu, "launch a kernel", error);
}

// Ends a visit with the result of the work done in it.
static inline CuStatus cmx_cuda_finish(cmx_cuda_visit visit, CuDevice gpu, const char *action,
                                       cudaError_t error) {
  const CuStatus status = error == cudaSuccess ? kCuOk : cmx_cuda_status(gpu, action, error);
  cmx_cuda_leave(visit);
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

// CUDA forbids a wait for a whole context while any of its streams is being captured, so such waits
// go between these. The first gives false, and needs no second, on the thread that is capturing.
bool cmx_cuda_exclude_captures(void);
void cmx_cuda_allow_captures(void);

// These need the GPU's context to be current.
bool cmx_cuda_meets_capture(cudaStream_t stream);  // it is captured, or waits for one that is
cudaError_t cmx_cuda_finish_context(cmx_queue callers);
cudaError_t cmx_cuda_wait_for_context(cmx_queue callers, cudaStream_t waiter);

// So do the primitives that may call CUDA's libraries.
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
  uint64_t stream;  // the identity of the one that it is set to
  struct cmx_cublas_plans *plans;
} cmx_cublas_handle;

// Pinned memory that any GPU can write to.
typedef struct {
  volatile uint64_t results[2];
  const char *volatile index_error;
} cmx_cuda_mailbox;

// What a thread cannot share with others. When the thread ends, the next new one inherits it, so
// no exit has to destroy CUDA's objects.
typedef struct cmx_cuda_thread {
  struct cmx_cuda_thread *next_idle;
  cmx_cuda_mailbox *mailbox;
  cmx_cublas_handle cublas[kCmxMaxGpus];
  struct cusolverDnContext *cusolver[kCmxMaxGpus];
  struct cusparseContext *cusparse[kCmxMaxGpus];
  struct cmx_fft_plan *fft_plans[kCmxMaxGpus];
  struct cmx_postponed_release *postponed[kCmxMaxGpus];
} cmx_cuda_thread;

CuStatus cmx_cuda_this_thread(cmx_cuda_thread **thread);

// NULL until the thread has needed it.
extern _Thread_local cmx_cuda_thread *cmx_cuda_thread_state;
