// The launchers in the .cu files, one for each primitive. Each queues its kernels on the target's
// stream, with that GPU's context current, and returns. A `total` is memory the GPU can write.
#pragma once

#include <cuda_runtime_api.h>

#include "base/task.h"

CMX_BEGIN_C

typedef struct {
  cudaStream_t stream;
  cudaMemPool_t pool;  // for scratch memory
  int processors;
  bool hopper;  // block clusters and overlapped launches may be used
} cmx_cuda_target;

cudaError_t cmx_cuda_fill(const cmx_cuda_target *target, const cmx_task *task);
cudaError_t cmx_cuda_copy(const cmx_cuda_target *target, const cmx_task *task);
cudaError_t cmx_cuda_map(const cmx_cuda_target *target, const cmx_task *task);
cudaError_t cmx_cuda_random(const cmx_cuda_target *target, const cmx_task *task);
cudaError_t cmx_cuda_reduce(const cmx_cuda_target *target, const cmx_task *task);
cudaError_t cmx_cuda_softmax(const cmx_cuda_target *target, const cmx_task *task);
cudaError_t cmx_cuda_diag_product(const cmx_cuda_target *target, const cmx_task *task);

// The architecture, such as 90, that the kernels for the current GPU were compiled for. It fails if
// the build has none that the GPU can run.
cudaError_t cmx_cuda_kernel_architecture(int *architecture);

CMX_END_C
