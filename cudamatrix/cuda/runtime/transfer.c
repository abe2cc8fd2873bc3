// Copies between the host and a GPU.
#include <limits.h>

#include "cudamatrix/cuda/runtime/runtime.h"

static cudaError_t copy_2d(char *to, size_t to_pitch, const char *from, size_t from_pitch,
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
  const bool by_element = to->rows == 1;  // a strided vector is copied as rows of one element
  cmx_cuda_guard guard;
  CMX_TRY(cmx_cuda_enter_queue(queue, &guard));
  const cudaError_t error =
      copy_2d(to->data, (size_t)(size * (by_element ? to->col_step : to->row_step)), from->data,
              (size_t)(size * (by_element ? from->col_step : from->row_step)),
              (size_t)(size * (by_element ? 1 : to->cols)),
              (size_t)(by_element ? to->cols : to->rows), queue.stream);
  return cmx_cuda_finish(guard, queue.gpu, "copy", error);
}
