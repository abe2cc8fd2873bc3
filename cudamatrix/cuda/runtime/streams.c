// Creates, orders and synchronises streams.
#include "cudamatrix/cuda/runtime/runtime.h"

CuStatus cmx_cuda_create_stream(CuDevice gpu, void **stream) {
  cudaStream_t created = NULL;
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  const cudaError_t error = cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking);
  *stream = created;
  return cmx_cuda_finish(guard, gpu, "create a stream", error);
}

CuStatus cmx_cuda_destroy_stream(CuDevice gpu, void *stream) {
  const cmx_cuda_guard guard = cmx_cuda_enter(gpu);
  // Synchronise first: once the stream is destroyed, a later Free could not be ordered after its
  // work.
  cudaStreamSynchronize(stream);
  return cmx_cuda_finish(guard, gpu, "destroy a stream", cudaStreamDestroy(stream));
}

// Makes `waiter` wait for the work now queued in `context` or, if that is NULL, on `other`.
static cudaError_t order_after(cudaStream_t waiter, CUcontext context, cudaStream_t other) {
  cudaEvent_t event = NULL;
  cudaError_t error = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  if (error != cudaSuccess) return error;
  error = context != NULL ? (cudaError_t)cmx_driver.cuCtxRecordEvent(context, event)
                          : cudaEventRecord(event, other);
  if (error == cudaSuccess) error = cudaStreamWaitEvent(waiter, event, 0);
  cudaEventDestroy(event);
  return error;
}

cudaError_t cmx_cuda_synchronize_context(cmx_queue callers) {
  if (cmx_cuda_in_capture(callers.stream) || !cmx_cuda_exclude_captures())
    return cudaErrorStreamCaptureUnsupported;
  const cudaError_t error = cudaDeviceSynchronize();
  cmx_cuda_allow_captures();
  return error;
}

cudaError_t cmx_cuda_wait_for_context(cmx_queue callers, cudaStream_t waiter) {
  if (cmx_driver.cuCtxRecordEvent == NULL || !cmx_cuda_exclude_captures())
    return cmx_cuda_synchronize_context(callers);
  const cudaError_t error = order_after(waiter, cmx_cuda_gpu_of(callers.gpu)->context, NULL);
  cmx_cuda_allow_captures();
  return error;
}

CuStatus cmx_cuda_wait_for_stream(cmx_queue queue, void *other) {
  cmx_cuda_guard guard;
  CMX_TRY(cmx_cuda_enter_queue(queue, &guard));
  return cmx_cuda_finish(guard, queue.gpu, "order two streams",
                         order_after(queue.stream, NULL, other));
}

CuStatus cmx_cuda_synchronize(cmx_queue queue) {
  cmx_cuda_guard guard;
  CMX_TRY(cmx_cuda_enter_queue(queue, &guard));
  return cmx_cuda_finish(guard, queue.gpu, "finish its work", cudaStreamSynchronize(queue.stream));
}

CuStatus cmx_cuda_synchronize_all(cmx_queue queue) {
  const cmx_cuda_guard guard = cmx_cuda_enter(queue.gpu);
  return cmx_cuda_finish(guard, queue.gpu, "finish its work", cmx_cuda_synchronize_context(queue));
}
