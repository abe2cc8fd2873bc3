// Fills a matrix with a constant, or its upper triangle with zeros.
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

template <class T>
struct Fill {
  Operand<T> out;
  Pack<T> pattern;
  __device__ void operator()(Spot s) const { out.store(s, pattern); }
};

// A row's threads start at the cache line of its diagonal element, so that few are wasted below the
// diagonal.
template <class T>
__global__ void clear_above_diagonal(Operand<T> out, int64_t cols) {
  constexpr int N = kPackSize<T>, kLine = 128 / sizeof(T);
  grid_dependency_wait();
  const int64_t row = blockIdx.x;
  for (int64_t col = row / kLine * kLine + (blockIdx.y * blockDim.x + threadIdx.x) * N; col < cols;
       col += gridDim.y * blockDim.x * N) {
    const int64_t first = cmx_max(col, row + 1);
    const int count = int(cmx_min(col + N, cols) - first);
    out.store({row, first, count}, Pack<T>{});
  }
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_fill_by_kernel(const Target *target, const cmx_fill_task *task) {
  cmx_view out = task->out;
  cmx_view_join_rows(&out, nullptr);
  const cmx_pattern pattern = cmx_pattern_of(task->value, out.dtype);
  return with_bits_of(out.dtype, [&](auto bits) {
    using T = decltype(bits);
    Fill<T> fill = {Operand<T>(out), {}};
    memcpy(&fill.pattern, &pattern, sizeof pattern);
    return for_each_pack<kPackSize<T>>(*target, out, fill);
  });
}

cudaError_t cmx_cuda_triangle(const Target *target, const cmx_triangle_task *task) {
  if (task->mirrors) return cmx_cuda_mirror(target, &task->matrix);
  return with_bits_of(task->matrix.dtype, [&](auto bits) {
    using T = decltype(bits);
    constexpr int kThreads = 512, kPacksEach = 4;
    const int64_t cols = task->matrix.cols, threads = cmx_ceil_div(cols, kPacksEach * kPackSize<T>);
    const int block = int(cmx_min(cmx_round_up(threads, kWarp), kThreads));
    const int parts = int(cmx_min(cmx_ceil_div(threads, block), kMaxParts));
    return launch(*target, {cmx_min(task->matrix.rows, cols), unsigned(block), parts},
                  clear_above_diagonal<T>, Operand<T>(task->matrix), cols);
  });
}
