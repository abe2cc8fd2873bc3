// Scales each row to a target root mean square, and computes the gradient of that. A team takes one
// row, and holds as much of it in registers as fits. The rest is read a second time, mostly from
// the cache.
#include "base/task/normalize.h"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {
namespace {

constexpr int kMaxThreads = 512;

using RowSums = Sums<double, 2>;

// A thread's packs of N elements in one chunk of a row, the chunk being what a team holds in
// registers. The packs are aligned, and only with kShort can they be incomplete.
template <class T, int N, bool kBackward, bool kShort>
struct Chunk {
  static constexpr int kValues = (kBackward || kShort ? 64 : 128) / sizeof(T), kPacks = kValues / N;
  Pack<T, N> x[kPacks], g[kPacks];

  // The distance from one of the thread's packs to the next, in elements.
  __device__ static int step() {
    int elements = blockDim.y * N;
    asm volatile("" : "+r"(elements));  // or the compiler keeps every offset in a register
    return elements;
  }

  __device__ static void load(Pack<T, N> (&to)[kPacks], const T *from, int left) {
    const int stride = step();
#pragma unroll
    for (int p = 0; p < kPacks; p++)
      to[p] = kShort ? load_pack<N>(from + p * stride, 1, true, left - p * stride, T(0))
              : p * stride < left ? *reinterpret_cast<const Pack<T, N> *>(from + p * stride)
                                  : Pack<T, N>{};
  }

  __device__ void add_to(RowSums &sums) const {
    constexpr int kGroup = 4;
#pragma unroll
    for (int first = 0; first < kValues; first += kGroup) {
      T xx = 0, xg = 0;
#pragma unroll
      for (int i = first; i < first + kGroup; i++) {
        xx += x[i / N].at[i % N] * x[i / N].at[i % N];
        if (kBackward) xg += x[i / N].at[i % N] * g[i / N].at[i % N];
      }
      sums.absorb({{xx, xg}});
    }
  }

  __device__ void write(T *to, int left, T of_x, T of_g, bool adds) {
#pragma unroll
    for (int i = 0; i < kValues; i++) {
      T &value = x[i / N].at[i % N];
      value = kBackward ? of_x * value + of_g * g[i / N].at[i % N] : of_x * value;
    }
    if (kBackward) load(g, to, adds ? left : 0);
    const int stride = step();
#pragma unroll
    for (int p = 0; p < kPacks; p++) {
#pragma unroll
      for (int i = 0; i < N && kBackward; i++) x[p].at[i] += g[p].at[i];
      if (p * stride < left)
        store_pack(to + p * stride, 1, true, kShort ? left - p * stride : N, x[p]);
    }
  }
};

// The fallback for a row whose sums are out of range. Inlining it would take registers from the
// common path.
__device__ __noinline__ void normalize_in_double(const cmx_normalize_task &job, int64_t row) {
  if (threadIdx.y == 0) cmx_normalize_in_double(&job, row);
}

// The chunks are summed in order and written in reverse order, so the last chunk is read only once.
template <class T, int N, bool kBackward, bool kShort>
__global__ __launch_bounds__(kMaxThreads, resident_blocks(2)) void normalize_rows(
    const __grid_constant__ cmx_normalize_task job) {
  grid_dependency_wait();
  Chunk<T, N, kBackward, kShort> chunk;
  const int64_t row = team_index(), cols = row < job.x.rows ? job.x.cols : 0;
  const int stride = chunk.kValues * blockDim.y;
  int64_t col = threadIdx.y * N;
  const auto at = [&](const cmx_view &v) {
    return reinterpret_cast<T *>(v.data) + row * v.row_step + col;
  };
  const auto left = [&] { return int(cmx_clamp(cols - col, 0, stride)); };
  const auto read = [&] {
    chunk.load(chunk.x, at(job.x), left());
    if (kBackward) chunk.load(chunk.g, at(job.g), left());
  };
  RowSums sums;
#pragma unroll 1
  for (;; col += stride) {
    read();
    chunk.add_to(sums);
    if (col + stride >= cols) break;
  }
  sums = Team<RowSums>().reduce(sums);
  if (cols == 0) return;
  const cmx_row_coefficients factors =
      cmx_normalize_row(&job, row, sums.at[0], sums.at[1], threadIdx.y == 0);
  if (cmx_normalize_needs_double(sizeof(T) == 4 ? kCuFloat : kCuDouble, sums.at[0],
                                 kBackward ? sums.at[1] : 0, factors))
    return normalize_in_double(job, row);
  const T of_x = T(factors.of_x), of_g = T(factors.of_g);
#pragma unroll 1
  for (;;) {
    chunk.write(at(job.out), left(), of_x, of_g, job.form == kCmxNormalizeAddBackward);
    if ((col -= stride) < 0) return;
    read();
  }
}

template <class T, int N, bool kBackward, bool kShort>
cudaError_t launch_rows(const Target &target, const cmx_normalize_task &task) {
  const dim3 block = team_block(1, cmx_min(threads_for_row(cmx_ceil_div(task.x.cols, N),
                                                           Chunk<T, N, kBackward, kShort>::kPacks,
                                                           kShort && !kBackward ? 8 : 4),
                                           kMaxThreads));
  const Grid grid = Team<RowSums>::grid(task.x.rows, block);
  return launch(target, grid, normalize_rows<T, N, kBackward, kShort>, task);
}

template <class T, bool kBackward>
cudaError_t normalize(const Target &target, const cmx_normalize_task &task) {
  constexpr int N = kPackSize<T>, kLongestShortRow = 128;
  const bool aligned = Operand<T>(task.out).aligned && Operand<T>(task.x).aligned &&
                       (!kBackward || Operand<T>(task.g).aligned);
  if (aligned && task.x.cols <= kLongestShortRow)
    return launch_rows<T, N, kBackward, true>(target, task);
  return aligned && task.x.cols % N == 0 ? launch_rows<T, N, kBackward, false>(target, task)
                                         : launch_rows<T, 1, kBackward, false>(target, task);
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_normalize(const Target *target, const cmx_normalize_task *task) {
  return with_real(task->x.dtype, [&](auto real) {
    using T = decltype(real);
    return task->form == kCmxNormalizeForward ? normalize<T, false>(*target, *task)
                                              : normalize<T, true>(*target, *task);
  });
}
