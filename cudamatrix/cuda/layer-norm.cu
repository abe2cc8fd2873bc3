// Layer norm and RMS norm, and their gradients. A team takes a row, which stays in its registers
// through the passes unless it is very long.
#include "cudamatrix/cuda/narrow.cuh"
#include "cudamatrix/cuda/team.cuh"

namespace cmx {
namespace {

constexpr int kMostThreads = 512;

// The scale or the offset, which may be of either type, or absent.
template <class T>
struct Parameters {
  using Number = Widened<T>;
  static constexpr int N = kPackSize<T>;
  Operand<T> stored;
  Operand<Number> wide;
  bool is_wide;

  explicit Parameters(const cmx_view &v)
      : stored(v), wide(v), is_wide(!cmx_dtype_is_narrow(v.dtype)) {}

  __device__ Pack<Number, N> load(Spot s, Number absent) const {
    if (stored.data == nullptr) return pack_of<Number, N>(absent);
    if constexpr (sizeof(T) == 2) {
      if (is_wide) {
        const Pack<float> parts[] = {wide.load({0, s.col, s.count}),
                                     wide.load({0, s.col + N / 2, s.count - N / 2})};
        return bit_cast<Pack<float, N>>(parts);
      }
    }
    return converted<Number>(stored.load({0, s.col, s.count}));
  }
};

template <class T>
struct Job {
  Operand<T> out, x, g;
  Parameters<T> scale, offset;
  int64_t rows, cols;
  Widened<T> epsilon, share;  // the second is one over the columns
  bool centres;
};

template <class T, bool kBackward>
constexpr int kPacks = (kBackward || sizeof(T) == 8 ? 12 : 24) / kPackSize<T> +
                       (kBackward && sizeof(T) == 2);

template <class T, bool kBackward>
__global__ __launch_bounds__(kMostThreads, resident_blocks(2)) void normalise_rows(
    const __grid_constant__ Job<T> job) {
  using Number = Widened<T>;
  constexpr int N = kPackSize<T>, P = kPacks<T, kBackward>;
  await_earlier_work();
  const int64_t row = team_index(), cols = row < job.rows ? job.cols : 0;
  const int hop = blockDim.y * N;
  Pack<Number, N> x[P], g[P];  // the gradient is times the scale
  // Calls `body` with each of the thread's packs, and its spot.
  const auto pass = [&](bool is_first, auto body) {
#pragma unroll 1
    for (int64_t col = threadIdx.y * N; col < cols; col += P * hop) {
      const int left = int(cmx_min(cols - col, P * hop));
      const auto spot = [&](int p) { return Spot{row, col + p * hop, left - p * hop}; };
      if (is_first || cols > P * hop) {
        Pack<T> stored[P];
#pragma unroll
        for (int p = 0; p < P; p++) stored[p] = job.x.load(spot(p));
#pragma unroll
        for (int p = 0; p < P; p++) {
          x[p] = converted<Number>(stored[p]);
          if (!kBackward) continue;
          const auto given = converted<Number>(job.g.load(spot(p))),
                     scale = job.scale.load(spot(p), 1);
          for (int i = 0; i < N; i++) g[p].at[i] = given.at[i] * scale.at[i];
        }
      }
#pragma unroll
      for (int p = 0; p < P; p++) body(p, spot(p));
    }
  };
  const auto reduce = [](auto sums) {
    const Team<decltype(sums)> team;
    return blockDim.y > kWarp ? team.reduce_again(sums) : team.reduce(sums);
  };

  Sums<Number, 1 + kBackward> plain, products;
  pass(true, [&](int p, Spot) {
    for (int i = 0; i < N; i++) {
      plain.at[0] += x[p].at[i];
      if constexpr (kBackward) plain.at[1] += g[p].at[i];
    }
  });
  plain = job.centres ? reduce(plain) : decltype(plain)();
  const Number mean = plain.at[0] * job.share;
  pass(false, [&](int p, Spot s) {
    for (int i = 0; i < N; i++) {
      const Number centred = i < s.count ? x[p].at[i] - mean : 0;
      products.at[0] += centred * centred;
      if constexpr (kBackward) products.at[1] += centred * g[p].at[i];
    }
  });
  products = reduce(products);
  const Number inverse = rsqrt(products.at[0] * job.share + job.epsilon);
  pass(false, [&](int p, Spot s) {
    Pack<Number, N> y;
    if constexpr (kBackward) {
      const Number along_ones = plain.at[1] * job.share,
                   along_x = products.at[1] * job.share * inverse;
      for (int i = 0; i < N; i++)
        y.at[i] = inverse * (g[p].at[i] - along_ones - along_x * ((x[p].at[i] - mean) * inverse));
    } else {
      const auto scale = job.scale.load(s, 1), offset = job.offset.load(s, 0);
      for (int i = 0; i < N; i++)
        y.at[i] = (x[p].at[i] - mean) * inverse * scale.at[i] + offset.at[i];
    }
    job.out.store(s, converted<T>(y));
  });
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
                      Number(1 / double(t.x.cols)),
                      t.centres};
  const dim3 block = team_block(
      1, cmx_min(cmx_ceil_div(t.x.cols, kPacks<T, kBackward> * kPackSize<T>), kMostThreads));
  return launch(target,
                {cmx_ceil_div(t.x.rows, block.z), block, 1, false,
                 Team<Sums<Number, 1 + kBackward>>::shared_bytes(block)},
                normalise_rows<T, kBackward>, job);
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
