// Layer norm and RMS norm, and their gradients. A team takes one row, which stays in the team's
// registers through all three passes unless it is very long.
#include "base/task/moments.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {
namespace {

// Loads N elements of a row. With kWhole, each pack is aligned, and lies wholly inside or wholly
// outside the row.
template <bool kWhole, int N, class T>
__device__ Pack<T, N> load(const Operand<T> &from, int64_t row, int64_t col, int count) {
  constexpr int kPart = kPackSize<T>;
  Pack<T> parts[N / kPart];
  const int64_t step = kWhole ? 1 : from.col_step;
#pragma unroll
  for (int i = 0; i < N / kPart; i++) {
    parts[i] = load_pack<kPart>(from.data + row * from.row_step + (col + i * kPart) * step, step,
                                kWhole || from.aligned,
                                kWhole ? (count > 0) * kPart : count - i * kPart, T{});
  }
  return bit_cast<Pack<T, N>>(parts);
}

// The scale or the offset. It may have the input's type or the wider type of the computation, or be
// absent.
template <class T>
struct Parameters {
  using Number = Widened<T>;
  Operand<T> stored;
  Operand<Number> wide;
  bool is_wide;

  explicit Parameters(const cmx_view &v)
      : stored(v), wide(v), is_wide(!cmx_dtype_is_16bit(v.dtype)) {}

  bool is_aligned() const { return stored.data == nullptr || stored.aligned; }

  template <bool kWhole, int N = kPackSize<T>>
  __device__ Pack<Number, N> at(Spot s, Number absent) const {
    if (stored.data == nullptr) return pack_of<Number, N>(absent);
    return sizeof(T) > 2 || is_wide ? load<kWhole, N>(wide, 0, s.col, s.count)
                                    : converted<Number>(load<kWhole, N>(stored, 0, s.col, s.count));
  }
};

template <class T>
struct Job {
  Operand<T> out, x, g;
  Parameters<T> scale, offset;
  int64_t rows, cols;
  Widened<T> epsilon, count, inverse_count;  // the number of columns, and its reciprocal
  bool centres;
};

// The launch bounds and the packs per thread. Unvectorized loads and 16-bit gradients need more
// registers, and so get smaller blocks.
template <class T, bool kBackward, bool kWhole>
struct Shape {
  static constexpr bool kFewRegisters = kWhole && (!kBackward || sizeof(T) > 2);
  static constexpr int kMaxThreads = kFewRegisters ? 512 : 256, kBlocks = kFewRegisters ? 2 : 3;
  static constexpr int kPacksPerThread =
      (sizeof(T) == 2 ? 3 : 6) / (kBackward && (kFewRegisters || !kWhole) ? 2 : 1);
};

// The fallback for a row whose moments are out of range. Inlining it would take registers from the
// common path.
__device__ __noinline__ void normalise_in_double(const cmx_layer_norm_task &task) {
  if (threadIdx.y == 0 && team_index() < task.x.rows) cmx_layer_norm_in_double(&task, team_index());
}

template <class T, bool kBackward, bool kWhole, class S = Shape<T, kBackward, kWhole>>
__global__ __launch_bounds__(S::kMaxThreads, resident_blocks(S::kBlocks)) void normalise_rows(
    const __grid_constant__ Job<T> job, const __grid_constant__ cmx_layer_norm_task task) {
  using Number = Widened<T>;
  constexpr int N = kPackSize<T>, P = S::kPacksPerThread;
  grid_dependency_wait();
  const int64_t row = team_index();
  int64_t cols = row < job.rows ? job.cols : 0;
  const int stride = blockDim.y * N;
  Pack<Number, N> x[P], g[P];  // g is the output's gradient times the scale
  // One pass over the row: calls `body` with the index and the position of each of the thread's
  // packs.
  const auto pass = [&](bool is_first, auto body) {
#pragma unroll 1
    for (int64_t col = threadIdx.y * N; col < cols; col += P * stride) {
      const int left = int(cmx_min(cols - col, P * stride));
      const auto spot = [&](int p) { return Spot{row, col + p * stride, left - p * stride}; };
      if (is_first || cols > P * stride) {
        Pack<T> stored[P];
#pragma unroll
        for (int p = 0; p < P; p++)
          stored[p] = load<kWhole, N>(job.x, row, spot(p).col, spot(p).count);
#pragma unroll
        for (int p = 0; p < P; p++) {
          x[p] = converted<Number>(stored[p]);
          if (!kBackward) continue;
          const auto given =
                         converted<Number>(load<kWhole, N>(job.g, row, spot(p).col, spot(p).count)),
                     scale = job.scale.template at<kWhole>(spot(p), 1);
          for (int i = 0; i < N; i++) g[p].at[i] = given.at[i] * scale.at[i];
        }
      }
#pragma unroll
      for (int p = 0; p < P; p++) {
        if (spot(p).count > 0) body(p, kWhole ? Spot{row, spot(p).col, N} : spot(p));
      }
    }
  };
  const auto reduce = [](auto sums) {
    const Team<decltype(sums)> team;
    return blockDim.y > kWarp ? team.reduce_again(sums) : team.reduce(sums);
  };

  Sums<Number, 1 + kBackward> plain;
  Sums<Number, 2 + kBackward> shifted;  // of d = x - mean, of d * d, and of d * g
  pass(true, [&](int p, Spot) {
    for (int i = 0; i < N; i++) {
      plain.at[0] += x[p].at[i];
      if constexpr (kBackward) plain.at[1] += g[p].at[i];
    }
  });
  plain = job.centres ? reduce(plain) : decltype(plain)();
  const Number mean =
      fma(plain.at[0], job.inverse_count, Number(0));  // rounded before it is subtracted
  pass(false, [&](int p, Spot s) {
    for (int i = 0; i < N; i++) {
      const Number d = i < s.count ? x[p].at[i] - mean : 0;
      shifted.at[0] += d, shifted.at[1] += d * d;
      if constexpr (kBackward) shifted.at[2] += d * g[p].at[i];
    }
  });
  shifted = reduce(shifted);
  // `residual` is the rounding error of the mean. One Newton step makes this quotient exact for a
  // constant row, whose variance is then exactly zero.
  const Number estimate = shifted.at[0] * job.inverse_count,
               residual = job.centres ? fma(fma(-estimate, job.count, shifted.at[0]),
                                            job.inverse_count, estimate)
                                      : 0,
               variance = (shifted.at[1] - residual * shifted.at[0]) * job.inverse_count,
               denominator = variance + job.epsilon, inverse = rsqrt(denominator);
  Number mean_g = 0, mean_g_times_y = 0;
  if constexpr (kBackward) {
    mean_g = plain.at[1] * job.inverse_count;
    mean_g_times_y = (shifted.at[2] * job.inverse_count - residual * mean_g) * inverse;
  }
  // Branching to the fallback here would make the last pass spill registers, so that pass is
  // skipped by setting `cols` to 0.
  if (!CMX_MOMENTS_ARE_GOOD(denominator, variance, residual, mean_g_times_y)) cols = 0;
  asm("" : "+l"(cols));
  pass(false, [&](int p, Spot s) {
    Pack<Number, N> y;
    for (int i = 0; i < N; i++) y.at[i] = (x[p].at[i] - mean - residual) * inverse;
    if constexpr (kBackward) {
      for (int i = 0; i < N; i++)
        y.at[i] = inverse * (g[p].at[i] - mean_g - mean_g_times_y * y.at[i]);
    } else {
      const auto scale = job.scale.template at<kWhole>(s, 1),
                 offset = job.offset.template at<kWhole>(s, 0);
      for (int i = 0; i < N; i++) y.at[i] = y.at[i] * scale.at[i] + offset.at[i];
    }
    store_pack(job.out.data + row * job.out.row_step + s.col, 1, kWhole || job.out.aligned, s.count,
               converted<T>(y));
  });
  if (cols == 0) normalise_in_double(task);
}

template <class T, bool kBackward, bool kWhole>
cudaError_t launch_job(const Target &target, const Job<T> &job, const cmx_layer_norm_task &task) {
  using S = Shape<T, kBackward, kWhole>;
  const int64_t threads = threads_for_row(cmx_ceil_div(job.cols, kPackSize<T>), S::kPacksPerThread);
  const dim3 block = team_block(1, cmx_min(threads, S::kMaxThreads));
  return launch(target, Team<Sums<Widened<T>, 2 + kBackward>>::grid(job.rows, block),
                normalise_rows<T, kBackward, kWhole>, job, task);
}

template <class T, bool kBackward>
cudaError_t launch_rows(const Target &target, const cmx_layer_norm_task &t) {
  using Number = Widened<T>;
  const Job<T> job = {Operand<T>(t.out),
                      Operand<T>(t.x),
                      Operand<T>(t.g),
                      Parameters<T>(t.scale),
                      Parameters<T>(t.offset),
                      t.x.rows,
                      t.x.cols,
                      Number(t.epsilon),
                      Number(t.x.cols),
                      Number(1 / double(t.x.cols)),
                      t.centres};
  const bool is_whole = job.cols % kPackSize<T> == 0 && job.out.aligned && job.x.aligned &&
                        (!kBackward || job.g.aligned) && job.scale.is_aligned() &&
                        job.offset.is_aligned();
  return is_whole ? launch_job<T, kBackward, true>(target, job, t)
                  : launch_job<T, kBackward, false>(target, job, t);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_layer_norm(const cmx_cuda_target *target, const cmx_layer_norm_task *task) {
  return cmx::with_floating(task->x.dtype, [&](auto stored) {
    using T = decltype(stored);
    return cmx_view_is_present(&task->g) ? cmx::launch_rows<T, true>(*target, *task)
                                         : cmx::launch_rows<T, false>(*target, *task);
  });
}
