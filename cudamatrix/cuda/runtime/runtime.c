#include "cudamatrix/cuda/runtime/runtime.h"

#include <dlfcn.h>

#include "base/allocate.h"

static cmx_cuda_gpu gpus[kCmxMaxGpus];
cmx_cuda_driver cmx_driver;

cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu) { return &gpus[cmx_gpu_index(gpu)]; }

CuStatus cmx_cuda_load_driver(void) {
  if (cmx_driver.cuCtxSetCurrent != NULL) return kCuOk;
  cmx_host_trim();  // dlopen does not say when it lacks memory
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    return cmx_fail(kCuErrorNoGpu, "there is no NVIDIA driver (%s)", dlerror());
  }
  cmx_cuda_driver found = {.cuCtxRecordEvent = dlsym(library, "cuCtxRecordEvent")};
  cudaDriverGetVersion(&found.version);
#define LOAD(name)                                  \
  if ((found.name = dlsym(library, #name)) == NULL) \
    return cmx_fail(kCuErrorNoGpu, "the NVIDIA driver is too old");
  CMX_DRIVER_FUNCTIONS(LOAD)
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
  return (cudaError_t)cmx_driver.cuTensorMapEncodeTiled(
      map, size == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, v->data,
      shape, steps, box, every, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

cmx_cuda_visit cmx_cuda_enter_context(CUcontext context) {
  cmx_cuda_visit visit = {NULL, CU_STREAM_CAPTURE_MODE_RELAXED, false};
  cmx_driver.cuCtxGetCurrent(&visit.callers);
  visit.restore = visit.callers != context;
  if (visit.restore) cmx_driver.cuCtxSetCurrent(context);
  cmx_driver.cuThreadExchangeStreamCaptureMode(&visit.callers_mode);
  return visit;
}

cmx_cuda_visit cmx_cuda_enter(CuDevice gpu) {
  cmx_cuda_visit visit = cmx_cuda_enter_context(cmx_cuda_gpu_of(gpu)->context);
  // To CUDA a thread without a context is on GPU 0 already, so that one can stay.
  visit.restore &= visit.callers != NULL || cmx_gpu_index(gpu) != 0;
  return visit;
}

void cmx_cuda_leave(cmx_cuda_visit visit) {
  cmx_driver.cuThreadExchangeStreamCaptureMode(&visit.callers_mode);
  if (visit.restore) cmx_driver.cuCtxSetCurrent(visit.callers);
}

bool cmx_cuda_meets_capture(cudaStream_t stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  return cmx_driver.cuStreamIsCapturing(stream, &state) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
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
  if (error == cudaErrorStreamCaptureUnsupported) return cmx_would_ruin_capture();
  return cmx_fail(error == cudaErrorMemoryAllocation ? kCuErrorOutOfMemory : kCuErrorCuda,
                  "GPU %d failed to %s: %s (%s)", cmx_gpu_index(gpu), action,
                  cudaGetErrorString(error), cudaGetErrorName(error));
}
