// Loads the CUDA driver, switches contexts, and turns CUDA's errors into the library's.
#include "cudamatrix/cuda/runtime/runtime.h"

#include <dlfcn.h>

#include "base/allocate.h"

static cmx_cuda_gpu gpus[kCmxMaxGpus];
cmx_cuda_driver cmx_driver;

cmx_cuda_gpu *cmx_cuda_gpu_of(CuDevice gpu) { return &gpus[cmx_gpu_index(gpu)]; }

CuStatus cmx_cuda_load_driver(void) {
  if (cmx_driver.cuCtxSetCurrent != NULL) return kCuOk;
  cmx_host_trim();  // dlopen's error does not tell a lack of memory from other causes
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

cudaError_t cmx_cuda_encode_tensor_map(CUtensorMap *map, const cmx_view *v, cmx_tma_box box) {
  const cuuint32_t size = (cuuint32_t)cmx_dtype_size(v->dtype);
  const cuuint64_t shape[] = {(cuuint64_t)v->cols, (cuuint64_t)box.groups, (cuuint64_t)v->rows};
  const cuuint64_t row = size * (cuuint64_t)(v->rows > 1 ? v->row_step : cmx_round_up(v->cols, 8));
  const cuuint64_t strides[] = {box.groups > 1 ? size * (cuuint64_t)box.group_stride : row, row};
  const cuuint32_t row_bytes = box.swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64 : 128;
  const cuuint32_t sides[] = {row_bytes / size, 1, (cuuint32_t)box.rows},
                   element_strides[] = {1, 1, 1};
  // The driver API and the runtime API use the same error numbers.
  return (cudaError_t)cmx_driver.cuTensorMapEncodeTiled(
      map, size == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, v->data,
      shape, strides, sides, element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE, box.swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

cmx_cuda_guard cmx_cuda_enter_context(CUcontext context) {
  cmx_cuda_guard guard = {NULL, CU_STREAM_CAPTURE_MODE_RELAXED, false};
  cmx_driver.cuCtxGetCurrent(&guard.previous);
  guard.restore = guard.previous != context;
  if (guard.restore) cmx_driver.cuCtxSetCurrent(context);
  cmx_driver.cuThreadExchangeStreamCaptureMode(&guard.previous_mode);
  return guard;
}

cmx_cuda_guard cmx_cuda_enter(CuDevice gpu) {
  cmx_cuda_guard guard = cmx_cuda_enter_context(cmx_cuda_gpu_of(gpu)->context);
  // CUDA treats a thread with no context as being on GPU 0, so GPU 0's context can stay current.
  guard.restore &= guard.previous != NULL || cmx_gpu_index(gpu) != 0;
  return guard;
}

void cmx_cuda_leave(cmx_cuda_guard guard) {
  cmx_driver.cuThreadExchangeStreamCaptureMode(&guard.previous_mode);
  if (guard.restore) cmx_driver.cuCtxSetCurrent(guard.previous);
}

bool cmx_cuda_in_capture(cudaStream_t stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  return cmx_driver.cuStreamIsCapturing(stream, &state) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         state != CU_STREAM_CAPTURE_STATUS_NONE;
}

// The legacy default stream synchronises with every blocking stream, which is an error while one of
// them is being captured.
CuStatus cmx_cuda_enter_queue(cmx_queue queue, cmx_cuda_guard *guard) {
  *guard = cmx_cuda_enter(queue.gpu);
  if (queue.stream != NULL || !cmx_cuda_in_capture(NULL)) return kCuOk;
  cmx_cuda_leave(*guard);
  return cmx_fail(kCuErrorRecording,
                  "the default stream cannot be used while a blocking stream is being captured: "
                  "choose another with CuDevice_SetStream");
}

CuStatus cmx_cuda_status(CuDevice gpu, const char *action, cudaError_t error) {
  if (error == cudaSuccess) return kCuOk;
  cudaGetLastError();  // clears the error, which the host program would mistake for its own
  if (error == cudaErrorInitializationError) return cmx_gpu_driver_did_not_start();
  if (error == cudaErrorStreamCaptureUnsupported) return cmx_fail_wait_in_capture();
  return cmx_fail(error == cudaErrorMemoryAllocation ? kCuErrorOutOfMemory : kCuErrorCuda,
                  "GPU %d failed to %s: %s (%s)", cmx_gpu_index(gpu), action,
                  cudaGetErrorString(error), cudaGetErrorName(error));
}
