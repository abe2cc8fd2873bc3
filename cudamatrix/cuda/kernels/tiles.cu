// Adds a matrix to every tile of a larger one, or adds all the tiles of a larger one to a matrix,
// where one tile is enough to fill the GPU. A thread takes the same N x N block from each tile of
// `a` and adds it to each tile of `out`, N being the pack size. It can load that block with
// vectorized accesses in either layout. So nothing is read twice, and a transposed `a` needs no
// extra pass.
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

constexpr int kSide = 16;  // a thread block is kSide x kSide

template <class T>
struct Tiled {
  Operand<T> elements;
  int64_t rows, cols;

  // Accesses can be vectorized only if every tile starts on a pack's boundary.
  Tiled(const cmx_view &stored, int64_t tile_cols)
      : elements(stored), rows(stored.rows), cols(stored.cols) {
    elements.aligned &= tile_cols % kPackSize<T> == 0;
  }
};

// `a` is the operand as it lies in memory, before any transposition.
template <class T, bool kTransposed>
__global__ __launch_bounds__(kSide *kSide, 3) void add_tiles(Tiled<T> out, Tiled<T> a, T alpha,
                                                             unsigned blocks_across) {
  constexpr int N = kPackSize<T>;
  grid_dependency_wait();
  const int64_t a_rows = kTransposed ? a.cols : a.rows, a_cols = kTransposed ? a.rows : a.cols;
  const int64_t rows = cmx_min(out.rows, a_rows), cols = cmx_min(out.cols, a_cols);
  const int64_t top = (int64_t(blockIdx.x / blocks_across) * kSide + threadIdx.y) * N,
                left = (int64_t(blockIdx.x % blocks_across) * kSide + threadIdx.x) * N;
  if (top >= rows || left >= cols) return;
  const int height = int(cmx_min(rows - top, N)), width = int(cmx_min(cols - left, N));
  const auto line = [&](int64_t row, int64_t col, int d, bool transposed) {
    return pack_of_tile(row, col, height, width, d, transposed);
  };
  Pack<T> square[N], sums[N];
#pragma unroll
  for (int d = 0; d < N; d++) sums[d] = pack_of<T, N>(-0.0);
  for (int64_t row = top; row < a_rows; row += rows) {
    for (int64_t col = left; col < a_cols; col += cols) {
#pragma unroll
      for (int d = 0; d < N; d++) square[d] = a.elements.load(line(row, col, d, kTransposed));
#pragma unroll
      for (int i = 0; i < N * N; i++)
        sums[i / N].at[i % N] += kTransposed ? square[i % N].at[i / N] : square[i / N].at[i % N];
    }
  }
  for (int64_t row = top; row < out.rows; row += rows) {
    for (int64_t col = left; col < out.cols; col += cols) {
#pragma unroll
      for (int d = 0; d < N; d++) square[d] = out.elements.load(line(row, col, d, false));
#pragma unroll
      for (int i = 0; i < N * N; i++) square[i / N].at[i % N] += alpha * sums[i / N].at[i % N];
#pragma unroll
      for (int d = 0; d < N; d++) out.elements.store(line(row, col, d, false), square[d]);
    }
  }
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_add_large_tiles(const Target *target, const cmx_move_task *task) {
  const cmx_view &out = task->to, &a = task->from;
  const int64_t rows = cmx_min(out.rows, a.rows), cols = cmx_min(out.cols, a.cols);
  const bool transposed = cmx_view_is_transposed(&a);
  return with_real(a.dtype, [&](auto real) {
    using T = decltype(real);
    const int64_t down = cmx_ceil_div(rows, kSide * kPackSize<T>),
                  across = cmx_ceil_div(cols, kSide * kPackSize<T>);
    return launch(*target, {down * across, dim3(kSide, kSide)},
                  transposed ? add_tiles<T, true> : add_tiles<T, false>, Tiled<T>(out, cols),
                  transposed ? Tiled<T>(cmx_view_transposed(a), rows) : Tiled<T>(a, cols),
                  T(task->alpha), unsigned(across));
  });
}
