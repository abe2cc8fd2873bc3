// Layer norm and RMS norm, and their gradients. A team takes one row, which stays in the team's
// registers through all three passes unless it is very long.
#include "cudamatrix/cuda/kernels/layer-norm.cuh"

#include "cudamatrix/cuda/kernels/common/16bit.cuh"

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

  __device__ void prefetch(int col) const {
    if (stored.data != nullptr)
      is_wide ? prefetch_to_l2(wide.data + col) : prefetch_to_l2(stored.data + col);
  }

  // A load of a whole pack, in two parts, so that other work can come before the conversion.
  using Loaded = Pack<Number, kPackSize<T>>;

  __device__ Loaded start_load(Spot s) const {
    const int count = stored.data != nullptr ? s.count : 0;
    if (sizeof(T) > 2 || is_wide) return load<true, kPackSize<T>>(wide, 0, s.col, count);
    const Pack<T> pack = load<true, kPackSize<T>>(stored, 0, s.col, count);
    Loaded bits = {};
    memcpy(&bits, &pack, sizeof pack);
    return bits;
  }

  __device__ Loaded finish_load(const Loaded &bits, Number absent) const {
    if (stored.data == nullptr) return pack_of<Number, kPackSize<T>>(absent);
    return sizeof(T) > 2 || is_wide ? bits : converted<Number>(bit_cast<Pack<T>>(bits));
  }

  template <bool kWhole>
  __device__ Loaded at(Spot s, Number absent) const {
    if (stored.data == nullptr) return pack_of<Number, kPackSize<T>>(absent);
    return sizeof(T) > 2 || is_wide
               ? load<kWhole, kPackSize<T>>(wide, 0, s.col, s.count)
               : converted<Number>(load<kWhole, kPackSize<T>>(stored, 0, s.col, s.count));
  }
};

template <class T>
struct Job {
  Operand<T> out, x, g;
  Parameters<T> scale, offset;
  int64_t rows, cols;
  LayerNormSettings<Widened<T>> settings;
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
  prefetch_argument(job);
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

  LayerNormRow<Number, kBackward> moments;
  pass(true, [&](int p, Spot) {
    for (int i = 0; i < N; i++) moments.add_to_mean(x[p].at[i], kBackward ? g[p].at[i] : 0);
  });
  if (job.settings.centres) moments.plain = reduce(moments.plain);
  moments.find_mean(job.settings);
  pass(false, [&](int p, Spot s) {
    for (int i = 0; i < N; i++) {
      moments.add_to_variance(i < s.count ? x[p].at[i] - moments.mean : 0,
                              kBackward ? g[p].at[i] : 0);
    }
  });
  moments.shifted = reduce(moments.shifted);
  // Branching to the fallback here would make the last pass spill registers, so that pass is
  // skipped by setting `cols` to 0.
  if (!moments.find_variance(job.settings)) cols = 0;
  asm("" : "+l"(cols));
  pass(false, [&](int p, Spot s) {
    Pack<Number, N> y;
    if constexpr (kBackward) {
      for (int i = 0; i < N; i++) y.at[i] = moments.gradient(x[p].at[i], g[p].at[i]);
    } else {
      const auto scale = job.scale.template at<kWhole>(s, 1),
                 offset = job.offset.template at<kWhole>(s, 0);
      for (int i = 0; i < N; i++)
        y.at[i] = moments.normalised(x[p].at[i]) * scale.at[i] + offset.at[i];
    }
    store_pack(job.out.data + row * job.out.row_step + s.col, 1, kWhole || job.out.aligned, s.count,
               converted<T>(y));
  });
  if (cols == 0) normalise_in_double(task);
}

// With few rows only the latency counts. So a thread takes one pack, and issues all its loads
// together.
template <class T>
__global__ __launch_bounds__(kMaxReducingThreads) void normalise_few_rows(
    const __grid_constant__ Job<T> job, const __grid_constant__ cmx_layer_norm_task task) {
  using Number = Widened<T>;
  constexpr int N = kPackSize<T>;
  launch_dependents();
  prefetch_argument(job);
  const int col = threadIdx.y * N;
  const Spot s = {blockIdx.x, col, col < job.cols ? N : 0};
  if (s.count > 0) job.scale.prefetch(col), job.offset.prefetch(col);
  grid_dependency_wait();
  const Pack<T> stored = load<true, N>(job.x, s.row, col, s.count);
  const auto scale = job.scale.start_load(s), offset = job.offset.start_load(s);
  const auto sum = [](int number, auto &sums) {
    among_threads(sums.at, blockDim.y, blockDim.y, number,
                  [](Number a, Number b) { return a + b; });
  };
  Pack<Number, N> x = converted<Number>(stored);
  LayerNormRow<Number, false> moments;
  for (const Number value : x.at) moments.add_to_mean(value, 0);
  if (job.settings.centres) sum(0, moments.plain);
  moments.find_mean(job.settings);
  for (int i = 0; i < N && s.count > 0; i++) moments.add_to_variance(x.at[i] - moments.mean, 0);
  sum(1, moments.shifted);
  if (!moments.find_variance(job.settings)) return normalise_in_double(task);
  const auto factors = job.scale.finish_load(scale, 1), terms = job.offset.finish_load(offset, 0);
  for (int i = 0; i < N; i++) x.at[i] = moments.normalised(x.at[i]) * factors.at[i] + terms.at[i];
  if (s.count > 0)
    store_pack(job.out.data + s.row * job.out.row_step + col, 1, true, N, converted<T>(x));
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
  const Job<T> job = {
      Operand<T>(t.out),       Operand<T>(t.x), Operand<T>(t.g), Parameters<T>(t.scale),
      Parameters<T>(t.offset), t.x.rows,        t.x.cols,        LayerNormSettings<Number>(t)};
  const bool is_whole = job.cols % kPackSize<T> == 0 && job.out.aligned && job.x.aligned &&
                        (!kBackward || job.g.aligned) && job.scale.is_aligned() &&
                        job.offset.is_aligned();
  const int64_t packs = job.cols / kPackSize<T>;
  const int threads = int(cmx_max(kWarp, power_of_two_covering(packs, kMaxReducingThreads)));
  // Rows are few if each SM gets at most 512 threads, in one to four blocks.
  const int64_t few_rows = cmx_clamp(512 / threads, 1, 4) * target.gpu->processors;
  if (!kBackward && is_whole && packs <= threads && job.rows <= few_rows)
    return launch(target, {job.rows, dim3(1, threads)}, normalise_few_rows<T>, job, t);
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
