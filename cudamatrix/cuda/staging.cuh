// Rows in shared memory, for kernels whose reads within a row are scattered: from global memory,
// each of those would cost a cache line.
#pragma once

#include "cudamatrix/cuda/pack.cuh"

namespace cmx {

constexpr int kMostStagedBytes = 64 << 10;  // what every architecture allows a block

template <class T>
__host__ __device__ int64_t staged_step(int64_t cols) {
  return cmx_round_up(cols, kPackSize<T>);
}

// The whole block calls this. It gives row r at [r * staged_step(cols)].
template <class T>
__device__ const T *stage_rows(const Operand<T> &a, int64_t top, int rows, int cols) {
  constexpr int N = kPackSize<T>, kPacksAtOnce = 4;
  extern __shared__ __align__(16) char staged_rows[];
  Pack<T> *packs = reinterpret_cast<Pack<T> *>(staged_rows);
  const unsigned per_row = (cols + N - 1) / N, count = rows * per_row, threads = blockDim.y;
#pragma unroll 1
  for (unsigned first = threadIdx.y; first < count; first += kPacksAtOnce * threads) {
    Pack<T> held[kPacksAtOnce];
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
      const unsigned pack = first + p * threads, row = rows == 1 ? 0 : pack / per_row;
      const int col = (pack - row * per_row) * N;
      held[p] = a.load({top + row, col, pack < count ? cols - col : 0});
    }
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
      if (first + p * threads < count) packs[first + p * threads] = held[p];
    }
  }
  __syncthreads();
  return packs->at;
}

template <class... Parameters, class... Arguments>
cudaError_t launch_staged(const Target &target, int64_t blocks, int64_t bytes,
                          void (*kernel)(Parameters...), const Arguments &...arguments) {
  constexpr int kWithoutAsking = 48 << 10, kBytesPerThread = 128;
  if (bytes > kWithoutAsking) {
    CMX_CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      kMostStagedBytes));
  }
  const dim3 block(
      1, unsigned(cmx_clamp(cmx_round_up(bytes / kBytesPerThread, kWarp), 2 * kWarp, 512)));
  return launch(target, {blocks, block, 1, false, size_t(bytes)}, kernel, arguments...);
}

}  // namespace cmx
