// What the C half of the GPU back end shares: the open GPUs, their contexts, and CUDA's errors.
#pragma once

#include "cudamatrix/cuda/kernels/kernels.h"
#include "cudamatrix/device/gpu.h"

// Written while a GPU is opened, and constant afterwards.
cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu);

// The few driver functions that the runtime has no equivalent of, or a slower one, or one that
// keeps a context alive. They are looked up, not linked, so that programs start without a driver.
typedef struct {
  CUresult (*get_device)(CUdevice *device, int index);
  CUresult (*retain_context)(CUcontext *context, CUdevice device);
  CUresult (*release_context)(CUdevice device);
  CUresult (*get_context)(CUcontext *context);
  CUresult (*set_context)(CUcontext context);
  CUresult (*measure_memory)(size_t *available, size_t *total);
  CUresult (*exchange_capture_mode)(CUstreamCaptureMode *mode);
  CUresult (*is_capturing)(CUstream stream, CUstreamCaptureStatus *state);
  CUresult (*set_words)(CUdeviceptr to, unsigned word, size_t count, CUstream stream);
  __typeof__(cuTensorMapEncodeTiled) *describe_tensor;
  CUresult (*record_context)(CUcontext context, CUevent event);  // NULL before CUDA 12.5
  int version;                                                   // such as 12020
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

// The entries of cmx_gpu_backend, as gpu.h describes them.
CuStatus cmx_cuda_count_gpus(int32_t *count);
CuStatus cmx_cuda_describe(CuDevice gpu, CuDeviceProperties *properties);
CuStatus cmx_cuda_probe(CuDevice gpu, int64_t *free_bytes);
CuStatus cmx_cuda_open(CuDevice gpu);
CuStatus cmx_cuda_allocate(cmx_queue queue, int64_t bytes, void **data);
CuStatus cmx_cuda_release(cmx_queue queue, void *data, bool used_elsewhere);
CuStatus cmx_cuda_allocate_pinned(CuDevice gpu, int64_t bytes, void **data);
CuStatus cmx_cuda_release_pinned(CuDevice gpu, void *data);
CuStatus cmx_cuda_check_pointer(CuDevice gpu, const void *data);
CuStatus cmx_cuda_measure_memory(CuDevice gpu, CuMemoryUsage *usage);
CuStatus cmx_cuda_trim(cmx_queue queue);
CuStatus cmx_cuda_transfer(cmx_queue queue, const cmx_view *to, const cmx_view *from);
CuStatus cmx_cuda_create_stream(CuDevice gpu, void **stream);
CuStatus cmx_cuda_destroy_stream(CuDevice gpu, void *stream);
CuStatus cmx_cuda_wait_for_stream(cmx_queue queue, void *other);
CuStatus cmx_cuda_synchronize(cmx_queue queue);
CuStatus cmx_cuda_synchronize_all(cmx_queue queue);
const char *cmx_cuda_take_index_error(void);
void cmx_cuda_mark_range(const char *name);
CuStatus cmx_cuda_capture(cmx_queue queue, CuStatus (*work)(cmx_queue, void *), void *context,
                          void **captured);
CuStatus cmx_cuda_replay(cmx_queue queue, void *captured, cmx_random_key *place,
                         cmx_random_key key);
void cmx_cuda_release_captured(CuDevice gpu, void *captured);
bool cmx_cuda_is_capturing(cmx_queue queue);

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
