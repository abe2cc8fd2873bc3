// Rotary position embedding. A thread takes four pairs at the same place in several heads, which
// share their sines and cosines. It finds its frequencies before the previous kernel has finished.
#include "cudamatrix/cuda/kernels/common/16bit.cuh"

namespace cmx {
namespace {

constexpr int kPairs = 4, kHeads = 4, kThreads = 128;

template <class T>
struct Rotation {
  Operand<T, kPairs> out, in;
  Operand<int32_t, 1> positions;
  int64_t heads, head_cols, pairs;
  // The threads across a head. Those after the first `rotating` copy the columns that are not
  // rotated.
  Divisor across;
  int64_t rotating;
  double ratio;
};

// A thread's two packs in a head.
struct Columns {
  int64_t first[2];
  int count[2];
};

__device__ Columns packs_at(int64_t first, int64_t end, int64_t second, int64_t second_end) {
  return {{first, second},
          {int(cmx_clamp(end - first, 0, kPairs)), int(cmx_clamp(second_end - second, 0, kPairs))}};
}

__device__ double power(double x, int64_t n) {
  double result = 1;
  for (; n > 0; n /= 2, x *= x) result *= n % 2 != 0 ? x : 1;
  return result;
}

// `shape` has a row for each row of the matrix, and a column for each thread of that row.
template <class T, bool kInterleaved>
__global__ __launch_bounds__(kThreads) void rotate(PackedShape<1> shape, Rotation<T> r) {
  launch_dependents();
  const Spot s = shape.spot(int64_t(blockIdx.x) * kThreads + threadIdx.x);
  const int64_t group = r.across.quotient(s.col), place = s.col - group * r.across.value;
  const bool copies = place >= r.rotating;
  const int64_t col = copies ? 2 * r.pairs + (place - r.rotating) * 2 * kPairs : place * 2 * kPairs,
                end = copies ? r.head_cols : 2 * r.pairs;
  const Columns own = kInterleaved || copies
                          ? packs_at(col, end, col + kPairs, end)
                          : packs_at(place * kPairs, r.pairs, r.pairs + place * kPairs, end);
  const auto spot = [&](int h, int k) {
    const int64_t head = group * kHeads + h;
    return Spot{s.row, head * r.head_cols + own.first[k], head < r.heads ? own.count[k] : 0};
  };
  double frequencies[kPairs] = {power(r.ratio, place * kPairs) / (2 * M_PI)};  // in turns
#pragma unroll
  for (int i = 1; i < kPairs; i++) frequencies[i] = frequencies[i - 1] * r.ratio;

  grid_dependency_wait();
  if (s.count == 0) return;
  const double position = *r.positions.at(0, s.row);
  Pack<T, kPairs> packs[kHeads][2];
#pragma unroll
  for (int n = 0; n < 2 * kHeads; n++) packs[n / 2][n % 2] = r.in.load(spot(n / 2, n % 2));
#pragma unroll
  for (int i = 0; i < kPairs; i++) {
    if (copies) break;
    const double turns = position * frequencies[i];
    float sine, cosine;
    sincospif(2 * float(turns - rint(turns)), &sine, &cosine);
#pragma unroll
    for (auto &head : packs) {
      T &first = kInterleaved ? head[i / 2].at[i % 2 * 2] : head[0].at[i];
      T &second = kInterleaved ? head[i / 2].at[i % 2 * 2 + 1] : head[1].at[i];
      const float x = first, y = second;
      first = x * cosine - y * sine, second = x * sine + y * cosine;
    }
  }
#pragma unroll
  for (int n = 0; n < 2 * kHeads; n++) r.out.store(spot(n / 2, n % 2), packs[n / 2][n % 2]);
}

template <class T>
cudaError_t launch_rotation(const Target &target, const cmx_rotary_task &task) {
  const int64_t head_cols = task.in.cols / task.heads, rotating = cmx_ceil_div(task.pairs, kPairs),
                copied = task.out.data == task.in.data ? 0 : head_cols - 2 * task.pairs;
  Rotation<T> r = {Operand<T, kPairs>(task.out),
                   Operand<T, kPairs>(task.in),
                   Operand<int32_t, 1>(task.positions),
                   task.heads,
                   head_cols,
                   task.pairs,
                   Divisor(rotating + cmx_ceil_div(copied, 2 * kPairs)),
                   rotating,
                   task.ratio};
  if (head_cols % kPairs != 0 || task.pairs % kPairs != 0) r.out.aligned = r.in.aligned = false;
  cmx_view threads = task.in;
  threads.cols = cmx_ceil_div(task.heads, kHeads) * r.across.value;
  const PackedShape<1> shape(threads);
  return launch(target, {cmx_ceil_div(shape.packs, kThreads), kThreads},
                task.interleaved ? rotate<T, true> : rotate<T, false>, shape, r);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_rotary(const cmx_cuda_target *target, const cmx_rotary_task *task) {
  return cmx::with_activations(task->in.dtype, [&](auto stored) {
    return cmx::launch_rotation<decltype(stored)>(*target, *task);
  });
}
