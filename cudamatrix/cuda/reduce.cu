// Sums. A thread adds a few packs in the element type and keeps its total in double, which bounds
// the error at any length. A small input takes one block, so that the result costs one launch. A
// large one takes a full wave of blocks, whose totals a second launch adds in a fixed order.
#include "cudamatrix/cuda/team.cuh"

namespace cmx {
namespace {

constexpr int kPacksAtOnce = 4;
constexpr int kMostThreads = 1024, kWaveThreads = 512, kWaveBlocksPerProcessor = 2;

// A second launch takes as long as one block does to read this much.
constexpr int64_t kOneBlockPacks = 4 * kPacksAtOnce * kMostThreads;

using Total = Sums<double, 1>;

template <cmx_reduction kFormula>
struct Formula;

#define DEFINE(name, inputs, term)                                                \
  template <>                                                                     \
  struct Formula<kCmxReduce##name> {                                              \
    static constexpr int kInputs = inputs;                                        \
    template <class T>                                                            \
    __device__ static T of(T a, [[maybe_unused]] T b, [[maybe_unused]] T alpha) { \
      return term;                                                                \
    }                                                                             \
  };
CMX_REDUCTIONS(DEFINE)
#undef DEFINE

// Block i writes its sum to totals[i].
template <class F, class T>
__global__ __launch_bounds__(kMostThreads) void add_terms(PackedShape<kPackSize<T>> shape,
                                                          Operand<T> a, Operand<T> b, T alpha,
                                                          void *totals, CuDtype total_type) {
  await_earlier_work();
  const int64_t share = kPacksAtOnce * blockDim.y;
  Total total;
  for (int64_t first = blockIdx.x * share + threadIdx.y; first < shape.packs;
       first += gridDim.x * share) {
    Pack<T> x[kPacksAtOnce], y[kPacksAtOnce];
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
      const Spot spot = shape.spot(first + p * blockDim.y);
      x[p] = a.load(spot);
      y[p] = F::kInputs == 2 ? b.load(spot) : Pack<T>{};
    }
    T sums[kPacksAtOnce] = {};
#pragma unroll
    for (int p = 0; p < kPacksAtOnce; p++) {
#pragma unroll
      for (int i = 0; i < kPackSize<T>; i++) sums[p] += F::of(x[p].at[i], y[p].at[i], alpha);
    }
    total.at[0] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  total = Team<Total>().reduce(total);
  if (threadIdx.y != 0) return;
  if (total_type == kCuFloat) {
    static_cast<float *>(totals)[blockIdx.x] = float(total.at[0]);
  } else {
    static_cast<double *>(totals)[blockIdx.x] = total.at[0];
  }
}

template <class F, class T>
cudaError_t add_into(const Target &target, const cmx_view &totals, const cmx_view &a,
                     const cmx_view &b, double alpha) {
  const PackedShape<kPackSize<T>> shape(a);
  const int64_t wanted = totals.cols > 1 ? kWaveThreads : cmx_ceil_div(shape.packs, kPacksAtOnce);
  const dim3 block(1, unsigned(cmx_min(cmx_round_up(wanted, kWarp), kMostThreads)));
  return launch(target, {totals.cols, block, 1, false, Team<Total>::shared_bytes(block)},
                add_terms<F, T>, shape, Operand<T>(a), Operand<T>(b), T(alpha),
                static_cast<void *>(totals.data), totals.dtype);
}

template <class F, class T>
cudaError_t reduce(const Target &target, const cmx_task &task) {
  cmx_view a = task.a, b = F::kInputs == 2 ? task.b : task.a;
  cmx_view_join_rows(&a, &b);
  const int64_t packs = PackedShape<kPackSize<T>>(a).packs;
  if (packs <= kOneBlockPacks) return add_into<F, T>(target, task.total, a, b, task.alpha);

  const int64_t blocks = cmx_min(cmx_ceil_div(packs, kPacksAtOnce * kWaveThreads),
                                 int64_t(kWaveBlocksPerProcessor) * target.processors);
  Scratch<double> scratch(target);
  CMX_CUDA_TRY(scratch.allocate(blocks));
  const cmx_view partials = cmx_view_tight(scratch.data(), 1, blocks, kCuDouble, a.device);
  CMX_CUDA_TRY((add_into<F, T>(target, partials, a, b, task.alpha)));
  return add_into<Formula<kCmxReduceSum>, double>(target, task.total, partials, partials, 1);
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_reduce(const Target *target, const cmx_task *task) {
  return with_real(task->a.dtype, [&](auto real) {
    switch (cmx_reduction(task->variant)) {
#define LAUNCH(name, inputs, term) \
  case kCmxReduce##name:           \
    return reduce<Formula<kCmxReduce##name>, decltype(real)>(*target, *task);
      CMX_REDUCTIONS(LAUNCH)
#undef LAUNCH
    }
    return cudaErrorInvalidValue;
  });
}
