// Allocates and frees GPU memory, from a stream-ordered pool, and pinned host memory.
#include <inttypes.h>
#include <stdlib.h>

#include "base/allocate.h"
#include "cudamatrix/cuda/runtime/runtime.h"

// ---- Releasing ----

// During a stream capture, only memory that the capture allocated can be freed. Other memory is
// freed at the thread's next release or trim outside a capture.
typedef struct cmx_postponed_release {
  struct cmx_postponed_release *next;
  void *data;
} postponed_release;

static cudaError_t postpone(CuDevice gpu, void *data) {
  cmx_cuda_thread *thread = NULL;
  postponed_release *entry =
      cmx_cuda_this_thread(&thread) == kCuOk ? cmx_malloc(sizeof *entry) : NULL;
  if (entry == NULL) return cudaErrorMemoryAllocation;
  *entry = (postponed_release){thread->postponed[cmx_gpu_index(gpu)], data};
  thread->postponed[cmx_gpu_index(gpu)] = entry;
  return cudaSuccess;
}

static cudaError_t release_after_all_streams(cmx_queue queue, void *data) {
  cudaStream_t stream = cmx_cuda_gpu_of(queue.gpu)->release_stream;
  const cudaError_t error = cmx_cuda_wait_for_context(queue, stream);
  return error == cudaSuccess ? cudaFreeAsync(data, stream) : error;
}

static cudaError_t release_postponed(cmx_queue queue) {
  if (cmx_cuda_thread_state == NULL) return cudaSuccess;
  postponed_release **first = &cmx_cuda_thread_state->postponed[cmx_gpu_index(queue.gpu)];
  cudaError_t error = cudaSuccess;
  while (*first != NULL && error == cudaSuccess) {
    postponed_release *entry = *first;
    *first = entry->next;
    error = release_after_all_streams(queue, entry->data);
    free(entry);
  }
  return error;
}

static cudaError_t release(cmx_queue queue, void *data, bool used_elsewhere) {
  if (!cmx_cuda_in_capture(queue.stream)) {
    const cudaError_t error =
        used_elsewhere ? release_after_all_streams(queue, data) : cudaFreeAsync(data, queue.stream);
    return error == cudaSuccess ? release_postponed(queue) : error;
  }
  if (!used_elsewhere && queue.stream != NULL) {
    if (cudaFreeAsync(data, queue.stream) == cudaSuccess) return cudaSuccess;
    cudaGetLastError();
  }
  return postpone(queue.gpu, data);
}

// An atexit handler may run after CUDA's own handler, which has already freed everything.
static cudaError_t unless_exiting(cudaError_t error) {
  return error == cudaErrorCudartUnloading ? cudaSuccess : error;
}

CuStatus cmx_cuda_release(cmx_queue queue, void *data, bool used_elsewhere) {
  const cmx_cuda_guard guard = cmx_cuda_enter(queue.gpu);
  return cmx_cuda_finish(guard, queue.gpu, "free memory",
                         unless_exiting(release(queue, data, used_elsewhere)));
}

// Memory freed on other streams becomes available only once their work is done.
static cudaError_t drain_pool(cmx_queue queue) {
  cudaError_t error = cmx_cuda_in_capture(queue.stream) ? cudaSuccess : release_postponed(queue);
  if (error == cudaSuccess) error = cmx_cuda_synchronize_context(queue);
  // Graphs' scratch memory.
  if (error == cudaSuccess) error = cudaDeviceGraphMemTrim(cmx_gpu_index(queue.gpu));
  return error != cudaSuccess ? error : cudaMemPoolTrimTo(cmx_cuda_gpu_of(queue.gpu)->pool, 0);
}

CuStatus cmx_cuda_trim(cmx_queue queue) {
  const cmx_cuda_guard guard = cmx_cuda_enter(queue.gpu);
  return cmx_cuda_finish(guard, queue.gpu, "trim its pool", drain_pool(queue));
}

// ---- Allocating ----

static CuStatus allocate(cmx_queue queue, size_t bytes, void **data) {
  cudaMemPool_t pool = cmx_cuda_gpu_of(queue.gpu)->pool;
  cudaError_t error = cudaMallocFromPoolAsync(data, bytes, pool, queue.stream);
  if (error != cudaErrorMemoryAllocation) return cmx_cuda_status(queue.gpu, "allocate", error);
  cudaGetLastError();
  if (drain_pool(queue) == cudaSuccess)
    error = cudaMallocFromPoolAsync(data, bytes, pool, queue.stream);
  if (error != cudaErrorMemoryAllocation) return cmx_cuda_status(queue.gpu, "allocate", error);

  // A failed allocation can leave the pool holding all the memory that it mapped.
  drain_pool(queue);
  size_t available = 0, total = 0;
  cudaMemGetInfo(&available, &total);
  cudaGetLastError();
  return cmx_fail(kCuErrorOutOfMemory, "GPU %d has no room for %zu bytes: %zu of %zu are free",
                  cmx_gpu_index(queue.gpu), bytes, available, total);
}

CuStatus cmx_cuda_allocate(cmx_queue queue, int64_t bytes, void **data) {
  // The pool would take seconds to refuse such a request, because it first maps all the GPU's
  // memory.
  const int64_t capacity = cmx_cuda_gpu_of(queue.gpu)->memory_bytes;
  if (bytes > capacity) {
    return cmx_fail(kCuErrorOutOfMemory,
                    "GPU %d has no room for %" PRId64 " bytes: it has %" PRId64 " in all",
                    cmx_gpu_index(queue.gpu), bytes, capacity);
  }
  cmx_cuda_guard guard;
  CMX_TRY(cmx_cuda_enter_queue(queue, &guard));
  const CuStatus status = allocate(queue, (size_t)bytes, data);
  cmx_cuda_leave(guard);
  return status;
}

CuStatus cmx_cuda_allocate_pinned(CuDevice gpu, int64_t bytes, void **data) {
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  return cmx_cuda_finish(guard, gpu, "pin host memory",
                         cudaHostAlloc(data, (size_t)bytes, cudaHostAllocPortable));
}

CuStatus cmx_cuda_release_pinned(CuDevice gpu, void *data) {
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  return cmx_cuda_finish(guard, gpu, "free pinned memory", unless_exiting(cudaFreeHost(data)));
}

// ---- Queries ----

CuStatus cmx_cuda_check_pointer(CuDevice gpu, const void *data) {
  struct cudaPointerAttributes found;
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  CMX_TRY(cmx_cuda_finish(guard, gpu, "query a pointer", cudaPointerGetAttributes(&found, data)));
  if (found.type == cudaMemoryTypeDevice && found.device != cmx_gpu_index(gpu)) {
    return cmx_fail(kCuErrorDevice, "data is on GPU %d", found.device);
  }
  if (found.type != cudaMemoryTypeUnregistered && found.devicePointer == data) return kCuOk;
  return cmx_fail(kCuErrorDevice, "data is not memory that a GPU can address");
}

CuStatus cmx_cuda_measure_memory(CuDevice gpu, CuMemoryUsage *usage) {
  size_t available = 0, total = 0;
  uint64_t pooled = 0;
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  cudaError_t error = cudaMemGetInfo(&available, &total);
  if (error == cudaSuccess) {
    error = cudaMemPoolGetAttribute(cmx_cuda_gpu_of(gpu)->pool, cudaMemPoolAttrReservedMemCurrent,
                                    &pooled);
  }
  usage->free_bytes = (int64_t)available;
  usage->pooled_bytes = (int64_t)pooled;
  return cmx_cuda_finish(guard, gpu, "report its memory", error);
}
