// SpMM: the product of a CSR matrix and a dense one. cuSPARSE is not used, because it spreads a NaN
// to elements that do not depend on it, and is not bitwise reproducible on long rows.
//
// A warp takes a panel of the dense columns. For load balance, the nonzeros are split into equal
// chunks, regardless of rows. The first kernel sums the part of each chunk that continues a row
// from the previous chunk. The second sums the start of each row, and adds those partial sums in
// order.
#include "cudamatrix/cuda/kernels/common/search.cuh"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {
namespace {

constexpr int kWarpsInBlock = 4, kLoadsInFlight = 4;

template <class T>
struct Product {
  static constexpr int N = kPackSize<T>;
  using Totals = Sums<T, N>;
  cmx_csr z;
  Operand<T> out, dense, parts;  // `parts` has a row of partial sums for each chunk
  int64_t cols, chunk;
  T alpha, beta;

  // The position of the thread's pack, in a grid that covers `rows` rows. Neighbouring warps work
  // on the same panel, for locality in the L2 cache.
  __device__ Spot spot_among(int64_t rows) const {
    const int64_t col = (team_index() / rows * blockDim.x + threadIdx.x) * N;
    return {team_index() % rows, col, int(cmx_clamp(cols - col, 0, N))};
  }

  __device__ T value(int64_t entry) const { return static_cast<const T *>(z.values)[entry]; }

  // Adds weight_of(i) times the row row_of(i) of `from`, for the thread's share of [first, end).
  template <class Row, class Weight>
  __device__ static void add_rows(Totals &totals, const Operand<T> &from, Spot s, int64_t first,
                                  int64_t end, Row row_of, Weight weight_of) {
#pragma unroll 1
    for (first += threadIdx.y; first < end; first += kLoadsInFlight * blockDim.y) {
      Pack<T> packs[kLoadsInFlight];
      T weights[kLoadsInFlight];
      int64_t rows[kLoadsInFlight];
#pragma unroll
      for (int n = 0; n < kLoadsInFlight; n++) {
        const int64_t i = first + n * blockDim.y;
        rows[n] = i < end ? row_of(i) : -1, weights[n] = i < end ? weight_of(i) : 0;
      }
#pragma unroll
      for (int n = 0; n < kLoadsInFlight; n++)
        packs[n] = from.load({rows[n], s.col, rows[n] >= 0 ? s.count : 0});
#pragma unroll
      for (int i = 0; i < N; i++) {
        T sum = 0;
        for (int n = 0; n < kLoadsInFlight; n++) sum += weights[n] * packs[n].at[i];
        totals.at[i] += sum;
      }
    }
  }

  __device__ void add_entries(Totals &totals, Spot s, int64_t first, int64_t end) const {
    add_rows(
        totals, dense, s, first, end, [&](int64_t i) { return z.columns[i]; },
        [&](int64_t i) { return value(i); });
  }
};

// Partial sum c belongs to the row that holds the last nonzero of chunk c. It covers that row's
// nonzeros in chunk c + 1.
template <class T>
__global__ void sum_continued_rows(const __grid_constant__ Product<T> p, int64_t parts) {
  grid_dependency_wait();
  const Spot s = p.spot_among(parts);
  const int64_t first = (s.row + 1) * p.chunk,
                row_end = p.z.row_starts[row_of_entry(p.z, first - 1) + 1];
  typename Product<T>::Totals totals;
  p.add_entries(totals, s, first, cmx_min(first + p.chunk, row_end));
  totals.pool(kWarp);
  if (threadIdx.y == 0) p.parts.store(s, bit_cast<Pack<T>>(totals));
}

template <class T>
__global__ void sum_rows(const __grid_constant__ Product<T> p) {
  grid_dependency_wait();
  const Spot s = p.spot_among(p.z.rows);
  const int64_t first = p.z.row_starts[s.row], end = p.z.row_starts[s.row + 1],
                own_chunk = unsigned(first) / unsigned(p.chunk),
                last_chunk = unsigned(cmx_max(first, end - 1)) / unsigned(p.chunk);
  typename Product<T>::Totals totals;
  p.add_entries(totals, s, first, cmx_min(end, (own_chunk + 1) * p.chunk));
  p.add_rows(
      totals, p.parts, s, own_chunk, last_chunk, [](int64_t i) { return i; },
      [](int64_t) { return T(1); });
  totals.pool(kWarp);
  if (threadIdx.y != 0) return;
  Pack<T> result = p.beta != 0 ? p.out.load(s) : Pack<T>{};
  for (int i = 0; i < p.N; i++) result.at[i] = p.alpha * totals.at[i] + p.beta * result.at[i];
  p.out.store(s, result);
}

template <class T>
cudaError_t multiply(const Target &target, const cmx_sparse_task &task) {
  constexpr int64_t kMinChunk = 128, kMaxScratchElements = 1 << 23;
  const cmx_csr z = cmx_sparse_input(&task);
  const int64_t packs = cmx_ceil_div(task.out.cols, kPackSize<T>), padded = packs * kPackSize<T>,
                chunk = cmx_clamp(z.count * padded / kMaxScratchElements, kMinChunk, INT32_MAX),
                parts = (z.count - 1) / chunk;
  const int across = power_of_two_covering(packs, kWarp);
  const auto grid_for = [&](int64_t rows) {
    return Grid{cmx_ceil_div(rows * cmx_ceil_div(packs, across), kWarpsInBlock),
                dim3(across, kWarp / across, kWarpsInBlock)};
  };
  Product<T> p = {z,
                  Operand<T>(task.out),
                  Operand<T>(task.dense),
                  {},
                  task.out.cols,
                  chunk,
                  T(task.alpha),
                  T(task.beta)};
  Scratch<T> scratch(target);
  if (parts > 0) {
    CMX_CUDA_TRY(scratch.allocate(parts * padded));
    p.parts =
        Operand<T>(cmx_view_tight(scratch.data(), parts, padded, task.out.dtype, task.out.device));
    CMX_CUDA_TRY(launch(target, grid_for(parts), sum_continued_rows<T>, p, parts));
  }
  return launch(target, grid_for(z.rows), sum_rows<T>, p);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_spmm(const cmx_cuda_target *target, const cmx_sparse_task *task) {
  return cmx::with_real(task->out.dtype,
                        [&](auto real) { return cmx::multiply<decltype(real)>(*target, *task); });
}
