// Stages rows in shared memory, for kernels that read a row in a scattered order. In global memory
// those reads would not coalesce, and each would cost a cache line.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {

constexpr int kMaxStagedBytes = 64 << 10;  // every architecture allows a block this much

template <class T>
__host__ __device__ int64_t staged_step(int64_t cols) {
  return cmx_round_up(cols, kPackSize<T>);
}

// Copies `rows` rows, from row `top` on, to shared memory. Every thread of the block must call it.
// Row r starts at element r * staged_step(cols) of the result.
template <class T>
__device__ const T *stage_rows(const Operand<T> &a, int64_t top, int rows, int cols) {
  constexpr int N = kPackSize<T>;
  extern __shared__ __align__(16) char staged_rows[];
  Pack<T> *packs = reinterpret_cast<Pack<T> *>(staged_rows);
  const unsigned per_row = (cols + N - 1) / N;
  // Asynchronous copies bypass the registers, so all of them can be in flight at once.
  for (unsigned pack = threadIdx.y; pack < rows * per_row; pack += blockDim.y) {
    const unsigned row = rows == 1 ? 0 : pack / per_row;
    const int col = (pack - row * per_row) * N;
    if (a.aligned && col + N <= cols) {
      __pipeline_memcpy_async(&packs[pack], a.at(top + row, 0) + col, sizeof(Pack<T>));
      continue;
    }
    for (int i = 0; i < N && col + i < cols; i++)
      __pipeline_memcpy_async(&packs[pack].at[i], a.at(top + row, col + i), sizeof(T));
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  return packs->at;
}

template <int kBytesPerThread, class... Parameters, class... Arguments>
cudaError_t launch_staged(const Target &target, int64_t blocks, int64_t bytes,
                          void (*kernel)(Parameters...), const Arguments &...arguments) {
  if (bytes > kDefaultMaxSharedBytes) {
    CMX_CUDA_TRY(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxStagedBytes));
  }
  const dim3 block(
      1, unsigned(cmx_clamp(cmx_round_up(bytes / kBytesPerThread, kWarp), 2 * kWarp, 512)));
  return launch(target, {blocks, block, 1, false, size_t(bytes)}, kernel, arguments...);
}

}  // namespace cmx
