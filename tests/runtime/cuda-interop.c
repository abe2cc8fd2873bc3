// Tests that the library coexists with a host program's own CUDA code.
#include <cuda_runtime_api.h>

#include "tests/harness.h"

#define CHECK_CUDA(call) CHECK_EQUAL(call, cudaSuccess)

TEST(the_hosts_memory_and_stream_can_be_used, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  void *memory = NULL;
  cudaStream_t stream = NULL;
  float result[4] = {0};
  CHECK_CUDA(cudaSetDevice(CuDevice_GpuIndex(gpu)));
  CHECK_CUDA(cudaMalloc(&memory, sizeof result));
  CHECK_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK_CUDA(cudaMemsetAsync(memory, 0, sizeof result, stream));
  CHECK_OK(CuDevice_SetStream(gpu, stream));
  CHECK_OK(CuVector_ApplySoftMax(CuVector_Wrap(memory, 4, 1, kCuFloat, gpu)));
  CHECK_OK(CuDevice_SetStream(gpu, NULL));
  CHECK_CUDA(cudaMemcpyAsync(result, memory, sizeof result, cudaMemcpyDeviceToHost, stream));
  CHECK_CUDA(cudaStreamSynchronize(stream));
  CHECK(result[0] == 0.25 && result[3] == 0.25);
  CHECK_CUDA(cudaStreamDestroy(stream));
  CHECK_CUDA(cudaFree(memory));
}

TEST(the_hosts_device_and_error_state_are_left_alone, kOnGpu) {
  const int last = CuDevice_GpuCount() - 1;
  int current = -1;
  CuVector v;
  CHECK_CUDA(cudaSetDevice(last));
  CHECK_EQUAL(matrix_sum(new_matrix_on(CuDevice_Gpu(0), 2, 2, kCuFloat)), 0);
  CHECK(CuVector_Init(&v, INT64_C(1) << 50, kCuFloat) == kCuErrorOutOfMemory);
  CHECK_CUDA(cudaGetDevice(&current));
  CHECK_EQUAL(current, last);
  CHECK_CUDA(cudaGetLastError());
}
