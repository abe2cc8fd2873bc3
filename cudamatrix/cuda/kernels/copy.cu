// Copies within a GPU. There are vectorized kernels for equal types, and for float to or from
// another floating-point type. A transposing copy goes through tiles in shared memory, so that both
// its reads and its writes coalesce. Other conversions call cmx_convert on each element.
#include "cudamatrix/cuda/kernels/common/16bit.cuh"

namespace cmx {
namespace {

template <class To, class From>
struct Copy {
  static constexpr int N = kPackSize<To> < kPackSize<From> ? kPackSize<To> : kPackSize<From>;
  Operand<To, N> to;
  Operand<From, N> from;
  __device__ void operator()(Spot s) const { to.store(s, converted<To>(from.load(s))); }
};

struct Convert {
  cmx_view to, from;
  __device__ void operator()(Spot s) const {
    cmx_convert(cmx_view_at(&to, s.row, s.col), to.dtype, cmx_view_at(&from, s.row, s.col),
                from.dtype);
  }
};

constexpr int kTransposeThreads = 256;

// If `side` is 1 this writes only above the diagonal, and if -1 only below it. The tile must then
// be square.
template <class To, class From, int kRows, int kCols>
__global__ void transpose(Operand<To, 1> to, Operand<From, 1> from, int64_t rows, int64_t cols,
                          unsigned tiles_across, int side) {
  constexpr int kEach = kRows * kCols / kTransposeThreads;
  __shared__ From tile[kCols][kRows + (kCols < kWarp ? 2 : 1)];  // padded against bank conflicts
  grid_dependency_wait();
  const int64_t row = int64_t(blockIdx.x / tiles_across) * kRows;
  const int64_t col = int64_t(blockIdx.x % tiles_across) * kCols;
  if (side * (col - row) < 0) return;
  const int down = threadIdx.x % kRows, first_col = threadIdx.x / kRows;
  From held[kEach] = {};
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const int c = first_col + i * (kCols / kEach);
    if (row + down < rows && col + c < cols) held[i] = *from.at(row + down, col + c);
  }
#pragma unroll
  for (int i = 0; i < kEach; i++) tile[first_col + i * (kCols / kEach)][down] = held[i];
  __syncthreads();
  const int across = threadIdx.x % kCols, first_row = threadIdx.x / kCols;
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const int r = first_row + i * (kRows / kEach);
    const bool wanted = side == 0 || row != col || side * (across - r) > 0;
    if (wanted && row + r < rows && col + across < cols)
      *to.at(row + r, col + across) = To(tile[across][r]);
  }
}

template <class To, class From, int kRows, int kCols>
cudaError_t launch_tiles(const Target &target, const cmx_view &to, const cmx_view &from, int side) {
  const int64_t across = cmx_ceil_div(to.cols, kCols);
  return launch(target, {cmx_ceil_div(to.rows, kRows) * across, kTransposeThreads},
                transpose<To, From, kRows, kCols>, Operand<To, 1>(to), Operand<From, 1>(from),
                to.rows, to.cols, unsigned(across), side);
}

// A skinny matrix gets oblong tiles, because square ones would be mostly empty.
template <class To, class From>
cudaError_t copy(const Target &target, const cmx_view &to, const cmx_view &from, int side = 0) {
  if (to.rows > 1 && from.col_step != 1) {
    constexpr int kSide = sizeof(From) <= 4 ? 64 : 32, kShort = kSide / 4, kLong = 4 * kSide;
    const bool is_oblong = side == 0 && cmx_min(to.rows, to.cols) <= 2 * kShort;
    const auto launcher = !is_oblong          ? launch_tiles<To, From, kSide, kSide>
                          : to.rows > to.cols ? launch_tiles<To, From, kLong, kShort>
                                              : launch_tiles<To, From, kShort, kLong>;
    return launcher(target, to, from, side);
  }
  constexpr int N = Copy<To, From>::N;
  return for_each_pack<N>(target, to, Copy<To, From>{Operand<To, N>(to), Operand<From, N>(from)});
}

template <class Other>
cudaError_t copy_with_float(const Target &target, const cmx_view &to, const cmx_view &from) {
  return to.dtype == kCuFloat ? copy<float, Other>(target, to, from)
                              : copy<Other, float>(target, to, from);
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_copy(const Target *target, const cmx_copy_task *task) {
  cmx_view to = task->to, from = task->from;
  cmx_view_order_copy(&to, &from);
  if (to.dtype == from.dtype) {
    const int64_t size = cmx_dtype_size(to.dtype),
                  steps = to.rows > 1 ? to.row_step | from.row_step : 0;
    const bool unaligned = (uintptr_t(to.data) | uintptr_t(from.data) | steps * size) % 16 != 0;
    if (unaligned && to.col_step == 1 && from.col_step == 1 && to.cols * size >= 256)
      return cmx_cuda_repack(target, &to, &from);
    return with_bits_of(to.dtype, [&](auto bits) {
      return copy<decltype(bits), decltype(bits)>(*target, to, from);
    });
  }
  switch (1 << to.dtype | 1 << from.dtype) {
    case 1 << kCuFloat | 1 << kCuDouble: return copy_with_float<double>(*target, to, from);
    case 1 << kCuFloat | 1 << kCuHalf: return copy_with_float<__half>(*target, to, from);
    case 1 << kCuFloat | 1 << kCuBFloat16: return copy_with_float<__nv_bfloat16>(*target, to, from);
    default: return for_each_pack<1>(*target, to, Convert{to, from});
  }
}

cudaError_t cmx_cuda_mirror(const Target *target, const cmx_view *m) {
  if (m->rows == 1) return cudaSuccess;
  const bool as_stored = m->col_step == 1;
  const cmx_view stored = as_stored ? *m : cmx_view_transposed(*m);
  return with_bits_of(m->dtype, [&](auto bits) {
    return copy<decltype(bits), decltype(bits)>(*target, stored, cmx_view_transposed(stored),
                                                as_stored ? 1 : -1);
  });
}
