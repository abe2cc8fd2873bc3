// GPU and pinned memory, and copies over the bus.
#include <inttypes.h>
#include <limits.h>

#include "cudamatrix/cuda/runtime.h"

// Memory freed on other streams becomes available only once their work is done.
static cudaError_t drain_pool(CuDevice gpu) {
  cudaError_t error = cmx_cuda_finish_context();
  if (error == cudaSuccess) error = cudaDeviceGraphMemTrim(cmx_gpu_index(gpu));  // graphs' scratch
  return error != cudaSuccess ? error : cudaMemPoolTrimTo(cmx_cuda_gpu_of(gpu)->pool, 0);
}

static CuStatus allocate(cmx_queue queue, size_t bytes, void **data) {
  cudaMemPool_t pool = cmx_cuda_gpu_of(queue.gpu)->pool;
  cudaError_t error = cudaMallocFromPoolAsync(data, bytes, pool, queue.stream);
  if (error != cudaErrorMemoryAllocation) return cmx_cuda_status(queue.gpu, "allocate", error);
  cudaGetLastError();
  error = drain_pool(queue.gpu);
  if (error == cudaSuccess) error = cudaMallocFromPoolAsync(data, bytes, pool, queue.stream);
  if (error != cudaErrorMemoryAllocation) return cmx_cuda_status(queue.gpu, "allocate", error);

  drain_pool(queue.gpu);  // a failed attempt can leave the pool holding all that it did get
  size_t available = 0, total = 0;
  cudaMemGetInfo(&available, &total);
  cudaGetLastError();
  return cmx_fail(kCuErrorOutOfMemory, "GPU %d has no room for %zu bytes: %zu of %zu are free",
                  cmx_gpu_index(queue.gpu), bytes, available, total);
}

CuStatus cmx_cuda_allocate(cmx_queue queue, int64_t bytes, void **data) {
  // The pool would take seconds to find this out, by mapping all the memory that there is.
  const int64_t capacity = cmx_cuda_gpu_of(queue.gpu)->memory_bytes;
  if (bytes > capacity) {
    return cmx_fail(kCuErrorOutOfMemory,
                    "GPU %d has no room for %" PRId64 " bytes: it has %" PRId64 " in all",
                    cmx_gpu_index(queue.gpu), bytes, capacity);
  }
  const cmx_cuda_visit visit = cmx_cuda_enter(queue.gpu);
  const CuStatus status = allocate(queue, (size_t)bytes, data);
  cmx_cuda_leave(visit);
  return status;
}

// An atexit handler may run after CUDA's own, which has then freed everything.
static cudaError_t unless_exiting(cudaError_t error) {
  return error == cudaErrorCudartUnloading ? cudaSuccess : error;
}

CuStatus cmx_cuda_release(cmx_queue queue, void *data, bool used_elsewhere) {
  const cmx_cuda_visit visit = cmx_cuda_enter(queue.gpu);
  cudaStream_t stream = used_elsewhere ? cmx_cuda_gpu_of(queue.gpu)->release_stream : queue.stream;
  cudaError_t error = used_elsewhere ? cmx_cuda_wait_for_context(queue.gpu, stream) : cudaSuccess;
  if (error == cudaSuccess) error = cudaFreeAsync(data, stream);
  return cmx_cuda_finish(visit, queue.gpu, "free memory", unless_exiting(error));
}

CuStatus cmx_cuda_allocate_pinned(CuDevice gpu, int64_t bytes, void **data) {
  const cmx_cuda_visit visit = cmx_cuda_enter(gpu);
  return cmx_cuda_finish(
      visit, gpu, "pin host memory",
      CMX_DESPITE_CAPTURE(cudaHostAlloc(data, (size_t)bytes, cudaHostAllocPortable)));
}

CuStatus cmx_cuda_release_pinned(CuDevice gpu, void *data) {
  const cmx_cuda_visit visit = cmx_cuda_enter(gpu);
  return cmx_cuda_finish(visit, gpu, "free pinned memory", unless_exiting(cudaFreeHost(data)));
}

CuStatus cmx_cuda_check_pointer(CuDevice gpu, const void *data) {
  struct cudaPointerAttributes found;
  const cmx_cuda_visit visit = cmx_cuda_enter(gpu);
  CMX_TRY(
      cmx_cuda_finish(visit, gpu, "look the address up", cudaPointerGetAttributes(&found, data)));
  if (found.type == cudaMemoryTypeDevice && found.device != cmx_gpu_index(gpu)) {
    return cmx_fail(kCuErrorDevice, "data is on GPU %d", found.device);
  }
  if (found.type != cudaMemoryTypeUnregistered && found.devicePointer == data) return kCuOk;
  return cmx_fail(kCuErrorDevice, "data is not memory that a GPU can address");
}

CuStatus cmx_cuda_measure_memory(CuDevice gpu, CuMemoryUsage *usage) {
  size_t available = 0, total = 0;
  uint64_t pooled = 0;
  const cmx_cuda_visit visit = cmx_cuda_enter(gpu);
  cudaError_t error = cudaMemGetInfo(&available, &total);
  if (error == cudaSuccess) {
    error = cudaMemPoolGetAttribute(cmx_cuda_gpu_of(gpu)->pool, cudaMemPoolAttrReservedMemCurrent,
                                    &pooled);
  }
  usage->free_bytes = (int64_t)available;
  usage->pooled_bytes = (int64_t)pooled;
  return cmx_cuda_finish(visit, gpu, "report its memory", error);
}

CuStatus cmx_cuda_trim(CuDevice gpu) {
  const cmx_cuda_visit visit = cmx_cuda_enter(gpu);
  return cmx_cuda_finish(visit, gpu, "trim its pool", drain_pool(gpu));
}

static cudaError_t copy_runs(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                             size_t width, size_t count, cudaStream_t stream) {
  const enum cudaMemcpyKind kind = cudaMemcpyDefault;
  if (count == 1 || (to_pitch == width && from_pitch == width)) {
    return cudaMemcpyAsync(to, from, width * count, kind, stream);
  }
  if (to_pitch <= INT_MAX && from_pitch <= INT_MAX) {  // CUDA's limit on a pitch
    return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, count, kind, stream);
  }
  cudaError_t error = cudaSuccess;
  for (size_t i = 0; i < count && error == cudaSuccess; i++) {
    error = cudaMemcpyAsync(to + i * to_pitch, from + i * from_pitch, width, kind, stream);
  }
  return error;
}

CuStatus cmx_cuda_transfer(cmx_queue queue, const cmx_view *to, const cmx_view *from) {
  const int64_t size = cmx_dtype_size(to->dtype);
  const bool by_element = to->rows == 1;  // then the runs are single elements
  const cmx_cuda_visit visit = cmx_cuda_enter(queue.gpu);
  const cudaError_t error =
      copy_runs(to->data, (size_t)(size * (by_element ? to->col_step : to->row_step)), from->data,
                (size_t)(size * (by_element ? from->col_step : from->row_step)),
                (size_t)(size * (by_element ? 1 : to->cols)),
                (size_t)(by_element ? to->cols : to->rows), queue.stream);
  return cmx_cuda_finish(visit, queue.gpu, "copy", error);
}
