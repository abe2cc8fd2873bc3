// Reductions of a whole operand. A thread combines a few packs in the element type and accumulates
// in double, which bounds the error at any length. A small input takes one block, and so one
// launch. A large input takes a full wave of blocks in a grid-stride loop, and a second kernel
// combines their results in a fixed order.
#include "cudamatrix/cuda/kernels/common/number.cuh"

namespace cmx {
namespace {

constexpr int kPacksAtOnce = 4;
constexpr int kMaxThreads = 1024, kWaveThreads = 512, kWaveBlocksPerSm = 2;

// One block reads this many packs in the time that a second launch would take.
constexpr int64_t kOneBlockPacks = 4 * kPacksAtOnce * kMaxThreads;

// Squares of doubles can overflow or underflow. So, as in Blue's algorithm for the 2-norm, there
// are three sums: of elements that were scaled down, not scaled, and scaled up. Each thread adds to
// one of them.
struct ScaledSquares : Sums<double, 3> {
  __device__ static ScaledSquares of(double total, double scale) {
    return {{{scale < 1 ? total : 0, scale == 1 ? total : 0, scale > 1 ? total : 0}}};
  }

  __device__ double root() const {
    const double down = cmx_scale_for_squares(INFINITY, kCuDouble),
                 up = cmx_scale_for_squares(0, kCuDouble);
    if (at[0] == 0 && at[2] == 0 && isfinite(at[1])) return sqrt(at[1]);
    if (isnan(at[0] + at[1] + at[2])) return NAN;
    return norm3d(sqrt(at[0]) / down, sqrt(at[1]), sqrt(at[2]) / up);
  }
};

template <cmx_reduction kFormula, class T>
constexpr bool kScalesSquares = kFormula == kCmxReduceNorm2 &&std::is_same_v<T, double>;

template <cmx_reduction kFormula, class T>
using TotalOf =
    std::conditional_t<kScalesSquares<kFormula, T>, ScaledSquares, Total<cmx_fold_of(kFormula)>>;

template <cmx_reduction kFormula>
struct Result {
  void *to;
  CuDtype type;
  double alpha, beta;

  __device__ void store(Total<cmx_fold_of(kFormula)> total) const {
    cmx_store_real(to, type, result_of<kFormula>(total.value, alpha, beta));
  }
  __device__ void store(ScaledSquares total) const { cmx_store_real(to, type, total.root()); }
};

// One logarithm per element would be compute-bound, so this takes the logarithm of a product of
// four. It adds back the product's rounding error, which keeps the result accurate near 1. It
// returns false if the product could overflow or underflow.
__device__ bool add_logs(float &total, const Pack<float> &pack) {
  const float *x = pack.at;
  if (fminf(fminf(x[0], x[1]), fminf(x[2], x[3])) < 0x1p-24F ||
      fmaxf(fmaxf(x[0], x[1]), fmaxf(x[2], x[3])) > 0x1p24F)
    return false;
  const float a = __fmul_rn(x[0], x[1]), b = __fmul_rn(x[2], x[3]), product = __fmul_rn(a, b);
  const float lost = fmaf(a, b, -product) + fmaf(x[0], x[1], -a) * b + fmaf(x[2], x[3], -b) * a;
  total = logf(product) + __fdividef(lost, product);
  return true;
}

template <cmx_reduction kFormula, class T>
struct Terms {
  using Number = std::conditional_t<std::is_integral_v<T>, double, Widened<T>>;
  static constexpr cmx_fold kFold = cmx_fold_of(kFormula);
  static constexpr bool kHasB = cmx_reduction_inputs(kFormula) == 2;
  PackedShape<kPackSize<T>> shape;
  Operand<T> a, b, out;
  Number alpha, beta;

  template <class R = Number>
  __device__ R fold(Spot spot, Pack<T> x, const Pack<T> &y) const {
    R total = R(cmx_fold_start(kFold));
    if constexpr (kFormula == kCmxReduceSumLog && std::is_same_v<T, float> &&
                  std::is_same_v<R, float>) {
      if (add_logs(total, x)) return total;  // never an incomplete pack, whose padding is zero
    }
#pragma unroll
    for (int i = 0; i < kPackSize<T>; i++) {
      const R first = Number(x.at[i]), second = kHasB ? Number(y.at[i])
                                                : cmx_reduction_marks_diagonal(kFormula)
                                                    ? spot.row - spot.col == i
                                                    : beta;
      const R term = term_of<kFormula>(first, second, R(alpha));
      if (i < spot.count) total = cmx_fold_terms(kFold, total, term);
      if constexpr (cmx_reduction_clips(kFormula)) x.at[i] = cmx_clipped(first, second, term);
    }
    if (cmx_reduction_clips(kFormula)) out.store(spot, x);
    return total;
  }

  // Sums all of the thread's packs again in double, after its sum overflowed or underflowed.
  __device__ double add_in_double(int64_t first, int64_t stride) const {
    double total = 0;
#pragma unroll 1
    for (; first < shape.packs; first += stride) {
#pragma unroll 1
      for (int p = 0; p < kPacksAtOnce; p++) {
        const Spot spot = shape.spot(first + p * blockDim.y);
        total += fold<double>(spot, a.load(spot), kHasB ? b.load(spot) : Pack<T>{});
      }
    }
    return total;
  }
};

// If `partials` is set, block i writes its total to partials[i].
template <cmx_reduction kFormula, class T>
__global__ __launch_bounds__(kMaxThreads) void add_terms(Terms<kFormula, T> terms,
                                                         Result<kFormula> result,
                                                         TotalOf<kFormula, T> *partials) {
  constexpr cmx_fold kFold = cmx_fold_of(kFormula);
  grid_dependency_wait();
  const int64_t block_packs = kPacksAtOnce * blockDim.y,
                start = blockIdx.x * block_packs + threadIdx.y;
  Total<kFold> total;
  for (int64_t first = start; first < terms.shape.packs; first += gridDim.x * block_packs) {
    Spot spots[kPacksAtOnce];
    Pack<T> x[kPacksAtOnce], y[kPacksAtOnce];
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
      spots[p] = terms.shape.spot(first + p * blockDim.y);
      x[p] = terms.a.load(spots[p]);
      y[p] = terms.kHasB ? terms.b.load(spots[p]) : Pack<T>{};
    }
    const auto pair = [&](int p) {
      return cmx_fold_terms(kFold, terms.fold(spots[p], x[p], y[p]),
                            terms.fold(spots[p + 1], x[p + 1], y[p + 1]));
    };
    total.absorb({cmx_fold_terms(kFold, pair(0), pair(2))});
  }
  if constexpr (std::is_same_v<Widened<T>, float> && cmx_reduction_can_overflow(kFormula)) {
    if (cmx_total_needs_double(kFormula, total.value))
      total.value = terms.add_in_double(start, gridDim.x * block_packs);
  }
  // The caller may use the clipped output on another stream as soon as it sees the count, so those
  // writes must be visible first.
  if (cmx_reduction_clips(kFormula) && partials == nullptr) __threadfence();
  TotalOf<kFormula, T> all;
  if constexpr (kScalesSquares<kFormula, T>) {
    // The threshold of 2^900 also keeps the team's sum from overflowing.
    terms.alpha = total.value > 0x1p900 ? cmx_scale_for_squares(INFINITY, kCuDouble)
                                        : cmx_scale_for_squares(total.value, kCuDouble);
    if (terms.alpha != 1) total.value = terms.add_in_double(start, gridDim.x * block_packs);
    all = ScaledSquares::of(total.value, terms.alpha);
  } else {
    all = total;
  }
  all = Team<decltype(all)>().reduce(all);
  if (threadIdx.y != 0) return;
  partials != nullptr ? void(partials[blockIdx.x] = all) : result.store(all);
}

template <cmx_reduction kFormula, class Part>
__global__ void add_parts(const Part *partials, int count, Result<kFormula> result) {
  grid_dependency_wait();
  Part total;
  for (int i = threadIdx.y; i < count; i += blockDim.y) total.absorb(partials[i]);
  total = Team<Part>().reduce(total);
  if (threadIdx.y == 0) result.store(total);
}

Grid grid_of(int64_t blocks, int64_t threads) {
  const dim3 block(1, unsigned(cmx_min(cmx_round_up(threads, kWarp), kMaxThreads)));
  return {blocks, block, 1, false, Team<ScaledSquares>::shared_bytes(block)};
}

// Only a vector can have a clipped output, so that output's rows never need joining.
template <cmx_reduction kFormula, class T>
cudaError_t reduce(const Target &target, const cmx_reduce_task &task) {
  using Number = typename Terms<kFormula, T>::Number;
  cmx_view a = task.a, b = cmx_view_is_present(&task.b) ? task.b : task.a;
  if (!cmx_reduction_marks_diagonal(kFormula)) cmx_view_join_rows(&a, &b);
  const Terms<kFormula, T> terms = {
      PackedShape<kPackSize<T>>(a), Operand<T>(a),      Operand<T>(b),
      Operand<T>(task.clipped),     Number(task.alpha), Number(task.beta)};
  const Result<kFormula> result = {task.total.data, task.total.dtype, task.alpha, task.beta};
  const int64_t threads = cmx_ceil_div(terms.shape.packs, kPacksAtOnce);
  Scratch<TotalOf<kFormula, T>> partials(target);
  if (terms.shape.packs <= kOneBlockPacks)
    return launch(target, grid_of(1, threads), add_terms<kFormula, T>, terms, result,
                  partials.data());

  // A reduction that also writes is faster with many waves of short-lived blocks.
  const int wave = kWaveBlocksPerSm * target.gpu->processors,
            waves = cmx_reduction_clips(kFormula) ? 32 : 1;
  const int blocks = int(cmx_min(cmx_ceil_div(threads, kWaveThreads), waves * wave));
  CMX_CUDA_TRY(partials.allocate(blocks));
  CMX_CUDA_TRY(launch(target, grid_of(blocks, kWaveThreads), add_terms<kFormula, T>, terms, result,
                      partials.data()));
  return launch(target, grid_of(1, blocks), add_parts<kFormula, TotalOf<kFormula, T>>,
                partials.data(), blocks, result);
}

template <cmx_reduction kFormula>
cudaError_t reduce_any_type(const Target &target, const cmx_reduce_task &task) {
  if constexpr (kFormula == kCmxReduceMax || kFormula == kCmxReduceMin) {
    if (task.a.dtype == kCuInt32) return reduce<kFormula, int32_t>(target, task);
  }
  // Only in pool.cu.
  if constexpr (kFormula != kCmxReduceLogSumExp && kFormula != kCmxReduceWeight) {
    return with_stored<cmx_reduction_takes_16bit(kFormula)>(
        task.a.dtype, [&](auto real) { return reduce<kFormula, decltype(real)>(target, task); });
  }
  return cudaErrorInvalidValue;
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_reduce(const cmx_cuda_target *target, const cmx_reduce_task *task) {
  switch (task->formula) {
#define LAUNCH(name, ...) \
  case kCmxReduce##name: return cmx::reduce_any_type<kCmxReduce##name>(*target, *task);
    CMX_REDUCTIONS(LAUNCH)
#undef LAUNCH
  }
  return cudaErrorInvalidValue;
}
