// Runs your own kernel on your own stream, between calls of the library.
#include <cuda_runtime.h>
#include <cumatrix/cumatrix.h>

// Rows are `stride` elements apart, which may be more than `cols`.
__global__ void add_row_numbers(CuMatrix m) {
  float *row = static_cast<float *>(m.data) + blockIdx.x * m.stride;
  for (int64_t col = threadIdx.x; col < m.cols; col += blockDim.x) row[col] += blockIdx.x;
}

int main() {
  if (CuDevice_SelectGpuId("yes") != kCuOk) return fprintf(stderr, "%s\n", CuError_Message()), 1;
  const CuDevice gpu = CuDevice_Selected();
  cudaStream_t stream;
  cudaSetDevice(CuDevice_GpuIndex(gpu));
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  CuDevice_SetStream(gpu, stream);

  CuMatrix m;
  double sum = 0;
  if (CuMatrix_Init(&m, 100, 301, kCuFloat) == kCuOk) {
    CuMatrix_Set(m, 1);
    add_row_numbers<<<unsigned(m.rows), 128, 0, stream>>>(m);
    CuMatrix_Sum(m, &sum);
    CuMatrix_Free(&m);
  }

  CuDevice_SetStream(gpu, nullptr);
  cudaStreamDestroy(stream);
  printf("The sum is %.0f\n", sum);
  return CuError_TakeFirst(nullptr) != kCuOk || cudaGetLastError() != cudaSuccess;
}
