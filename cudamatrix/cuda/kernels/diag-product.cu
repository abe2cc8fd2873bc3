// The diagonal of a product: out[i] = alpha * sum_k(a[i, k] * b[i, k]) + beta * out[i], where b has
// already been transposed.
//
// Each operand is contiguous in either k or i. A thread takes an N x N register tile, where N is
// the pack size. It can load that with vectorized accesses in either layout, so nothing is
// transposed in shared memory. A team covers some outputs and strides along k. If that gives too
// few blocks to fill the GPU, k is also split among blocks (split-K), and a second kernel adds
// their partial sums.
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {
namespace {

constexpr int kMaxThreads = 512;

template <class T>
using Totals = Sums<double, kPackSize<T>>;

template <class T>
struct Result {
  Operand<T, 1> out;
  double alpha, beta;

  __device__ void store(int64_t i, double sum) const {
    T *to = out.at(0, i);
    *to = T(alpha * sum + (beta == 0 ? 0 : beta * *to));
  }
};

template <class T, bool kAlongK>
struct RegisterTile {
  static constexpr int N = kPackSize<T>;
  Pack<T> packs[N];

  // `stored` is the operand as it lies in memory, with contiguous rows.
  __device__ RegisterTile(const Operand<T> &stored, int64_t i, int outputs, int64_t k,
                          int k_count) {
    const T *from = stored.data + (kAlongK ? i * stored.row_step + k : k * stored.row_step + i);
    const int rows = kAlongK ? outputs : k_count, cols = kAlongK ? k_count : outputs;
#pragma unroll
    for (int p = 0; p < N; p++, from += stored.row_step) {
      packs[p] = load_pack<N>(from, 1, stored.aligned, p < rows ? cols : 0, T(0));
    }
  }

  __device__ T at(int i, int k) const { return kAlongK ? packs[i].at[k] : packs[k].at[i]; }
};

template <class T, bool kAAlongK, bool kBAlongK, bool kHasB = true>
__global__ __launch_bounds__(kMaxThreads, 2) void multiply(Operand<T> a, Operand<T> b, int64_t n,
                                                           int64_t k_size, Result<T> result,
                                                           double *partials) {
  constexpr int N = kPackSize<T>;
  grid_dependency_wait();
  const int64_t first = (team_index() * blockDim.x + threadIdx.x) * N;
  const int outputs = int(cmx_clamp(n - first, 0, N));
  Totals<T> sums;
#pragma unroll 1
  for (int64_t k = int64_t(blockIdx.y * blockDim.y + threadIdx.y) * N; k < k_size;
       k += gridDim.y * blockDim.y * N) {
    const int k_count = int(cmx_min(k_size - k, N));
    const RegisterTile<T, kAAlongK> x(a, first, outputs, k, k_count);
    const RegisterTile<T, kBAlongK> y(b, first, kHasB ? outputs : 0, k, k_count);
#pragma unroll
    for (int i = 0; i < N; i++) {
      T sum = 0;
#pragma unroll
      for (int j = 0; j < N; j++) sum += kHasB ? x.at(i, j) * y.at(i, j) : x.at(i, j);
      sums.at[i] += sum;
    }
  }
  sums = Team<Totals<T>>().reduce(sums);
#pragma unroll
  for (int i = 0; i < N; i++) {
    if (i >= outputs || threadIdx.y != i % blockDim.y) continue;
    if (partials == nullptr) {
      result.store(first + i, sums.at[i]);
    } else {
      partials[(first + i) * gridDim.y + blockIdx.y] = sums.at[i];
    }
  }
}

// Adds the split-K partial sums, with a warp for each output.
template <class T>
__global__ void add_parts(const double *partials, int parts, int64_t n, Result<T> result) {
  grid_dependency_wait();
  const int64_t i = team_index();
  Sums<double, 1> sum;
  for (int part = threadIdx.y; i < n && part < parts; part += kWarp)
    sum.at[0] += partials[i * parts + part];
  sum.pool(kWarp);
  if (i < n && threadIdx.y == 0) result.store(i, sum.at[0]);
}

template <class T>
Grid plan(const Target &target, int64_t n, int64_t k_size, bool both_along_k) {
  // A wider team coalesces better on an operand that is contiguous in i, but gives fewer blocks.
  constexpr int kWidest = 16, kNarrowest = 4, kTilesBeforeSplit = 8, kTallRows = 1 << 14;
  const int64_t columns = cmx_ceil_div(n, kPackSize<T>),
                k_tiles = cmx_ceil_div(k_size, kPackSize<T>);
  int across = both_along_k ? 1 : power_of_two_covering(columns, kWidest);
  while (across > kNarrowest && 4 * columns < 3 * across * target.gpu->processors &&
         k_tiles * kNarrowest <= kTilesBeforeSplit * kMaxThreads) {
    across /= 2;
  }
  // Reducing a short row over many lanes would cost more than reading it.
  const bool is_tall = both_along_k && k_tiles <= 2 * kWarp && n >= kTallRows;
  const dim3 block = team_block(
      across, is_tall ? threads_for_row(k_tiles, 4) : cmx_min(k_tiles, kMaxThreads / across));
  const int64_t blocks = cmx_ceil_div(columns, block.x * block.z);
  const bool split = 2 * blocks <= target.gpu->processors && k_tiles > kTilesBeforeSplit * block.y;
  const int64_t parts = split ? cmx_min(2 * target.gpu->processors / blocks, k_tiles / block.y) : 1;
  return {blocks, block, int(cmx_max(parts, 1)), false, Team<Totals<T>>::shared_bytes(block)};
}

// If only one operand is contiguous in k, it must be `a`.
template <class T>
cudaError_t diag_product(const Target &target, const cmx_diag_product_task &task, const cmx_view &a,
                         const cmx_view &b) {
  const bool a_along_k = a.col_step == 1, b_along_k = b.col_step == 1;
  const auto kernel = !cmx_view_is_present(&task.b) ? multiply<T, true, true, false>
                      : b_along_k                   ? multiply<T, true, true>
                      : a_along_k                   ? multiply<T, true, false>
                                                    : multiply<T, false, false>;
  const Grid grid = plan<T>(target, a.rows, a.cols, b_along_k);
  const Result<T> result = {Operand<T, 1>(task.out), task.alpha, task.beta};
  Scratch<double> partials(target);
  if (grid.parts > 1) CMX_CUDA_TRY(partials.allocate(grid.parts * a.rows));
  CMX_CUDA_TRY(launch(target, grid, kernel, Operand<T>(a_along_k ? a : cmx_view_transposed(a)),
                      Operand<T>(b_along_k ? b : cmx_view_transposed(b)), a.rows, a.cols, result,
                      partials.data()));
  if (grid.parts == 1) return cudaSuccess;
  const dim3 warps = team_block(1, kWarp);
  return launch(target, {cmx_ceil_div(a.rows, warps.z), warps}, add_parts<T>, partials.data(),
                grid.parts, a.rows, result);
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_diag_product(const Target *target, const cmx_diag_product_task *task) {
  const cmx_view a = task->a, b = cmx_view_is_present(&task->b) ? cmx_view_transposed(task->b) : a;
  const bool swap = a.col_step != 1;
  return with_real(a.dtype, [&](auto real) {
    return diag_product<decltype(real)>(*target, *task, swap ? b : a, swap ? a : b);
  });
}
