// Attention's products by mma.sync, which every GPU from Ampere on has.
#include "cudamatrix/cuda/attention/warp.cuh"

namespace cmx {
namespace {

template <class T, int kDim, int kMSteps, class Base = Warp<T, kDim, kMSteps>>
struct MmaWarp : Base {
  using Base::kBFloat16, Base::kPlanes, Base::kIsFloat, Base::lane;
  static constexpr int kWarps = kIsFloat ? 8 : 4, kThreads = kWarps * kWarp,
                       kTileM = kWarps * 16 * kMSteps;
  // An SM has the registers for 16 warps, or for 8 with more sums or planes.
  static constexpr int kResidentBlocks =
      (kIsFloat || kMSteps * kDim > kUsualHeadDim ? 8 : 16) / kWarps;
  using Stager =
      std::conditional_t<kIsFloat, FloatStager<kDim, kThreads>, Stager16Bit<kDim, kThreads>>;
  typename Base::Queries queries = {};

  // Multiplies for two N-steps, given what ldmatrix loaded from each plane of operand B.
  __device__ static void multiply_pair(Accumulator &first, Accumulator &second,
                                       const typename Base::Fragment &a,
                                       const uint4 (&b)[kPlanes]) {
#pragma unroll
    for (int product = kIsFloat ? 0 : kFloatProducts - 1; product < kFloatProducts; product++) {
      const PlanePair planes = planes_of_product(product);
      mma_m16n8k16<kBFloat16>(first, a[planes.a], {b[planes.b].x, b[planes.b].y});
      mma_m16n8k16<kBFloat16>(second, a[planes.a], {b[planes.b].z, b[planes.b].w});
    }
  }

  // Adds to two N-steps. Floats are summed from zero first, or the tensor cores would truncate
  // their small products against the whole sum.
  __device__ static void add_pair(Accumulator *to, const typename Base::Fragment &a,
                                  const uint4 (&b)[kPlanes]) {
    if (!kIsFloat) return multiply_pair(to[0], to[1], a, b);
    Accumulator from_zero[2] = {};
    multiply_pair(from_zero[0], from_zero[1], a, b);
#pragma unroll
    for (int n = 0; n < 8; n++) to[n / 4][n % 4] += from_zero[n / 4][n % 4];
  }

  __device__ void score(typename Base::Scores &scores, const KeyTile<kDim> &staged) const {
#pragma unroll
    for (int n = 0; n < kDim / kMmaK * kKeySteps; n++) {
      const int step = n / kKeySteps, pair = n % kKeySteps;
      uint4 keys[kPlanes];
      for (int p = 0; p < kPlanes; p++)
        keys[p] = ldmatrix_x4<false>(
            staged.keys[p].at(16 * pair + lane / 16 * 8 + lane % 8, 16 * step + lane / 8 % 2 * 8));
      for (int b = 0; b < kMSteps; b++) add_pair(&scores[b][2 * pair], queries[b][step], keys);
    }
  }

  __device__ void add_values(const typename Base::Weights &weights, const KeyTile<kDim> &staged) {
#pragma unroll
    for (int n = 0; n < kDim / 16 * kKeySteps; n++) {
      const int pair = n / kKeySteps, step = n % kKeySteps;
      uint4 values[kPlanes];
      for (int p = 0; p < kPlanes; p++)
        values[p] = ldmatrix_x4<true>(
            staged.values[p].at(16 * step + lane % 16, 16 * pair + lane / 16 * 8));
      for (int b = 0; b < kMSteps; b++)
        add_pair(&this->sums[b][2 * pair], weights[b][step], values);
    }
  }
};

template <class W>
__global__ __launch_bounds__(W::kThreads, W::kResidentBlocks) void attend(
    const __grid_constant__ cmx_attention_task t, Partials partials, cmx_index_alarm alarm) {
  using Stager = typename W::Stager;
  using Stored = typename Stager::Stored;
  extern __shared__ __align__(1024) char memory[];
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, W::kTileM, alarm);
  if (tile.top >= tile.end) return;
  const auto [start, end] = KeySplit(t, tile);
  Stager stager = {*reinterpret_cast<typename Stager::Shared *>(memory),
                   {key_head<Stored>(t.keys, t, tile.head, tile.sequence.keys.first),
                    key_head<Stored>(t.values, t, tile.head, tile.sequence.keys.first)}};
  if (start < end) stager.fetch(start, end);
  W warp = {{t, tile, end}};
  warp.load_queries(warp.queries);
#pragma unroll 1
  for (int first = start; first < end; first += kTileKeys) {
    const auto staged = stager.take();
    if (first + kTileKeys < end) stager.fetch(first + kTileKeys, end);
    if (warp.top >= tile.end) continue;
    typename W::Scores scores = {};
    float correction[W::kRows];
    warp.score(scores, staged);
    warp.softmax_step(scores, first, correction);
    typename W::Weights weights;
    warp.round_weights(weights, scores);
    warp.rescale_sums(correction);
    warp.add_values(weights, staged);
  }
  warp.store(partials);
}

template <class W>
cudaError_t launch_warps(const Target &target, const cmx_attention_task &task, int splits,
                         Partials partials) {
  CMX_CUDA_TRY(allow_all_shared_memory<attend<W>>(target));
  const Grid grid = {blocks_for(task, W::kTileM), W::kThreads, splits, false,
                     sizeof(typename W::Stager::Shared)};
  return launch(target, grid, attend<W>, task, partials, target.alarm);
}

}  // namespace

cudaError_t attend_by_mma(const Target &target, const cmx_attention_task &task, AttentionPlan plan,
                          Partials partials) {
  return with_activations(task.out.dtype, [&](auto stored) {
    using T = decltype(stored);
    constexpr int kMaxMSteps = sizeof(T) == 2 ? 2 : 1;
    const auto launcher = has_wide_heads(task) ? launch_warps<MmaWarp<T, kMaxTensorCoreHeadDim, 1>>
                          : plan.tile_m > 64   ? launch_warps<MmaWarp<T, kUsualHeadDim, kMaxMSteps>>
                                               : launch_warps<MmaWarp<T, kUsualHeadDim, 1>>;
    return launcher(target, task, plan.splits, partials);
  });
}

}  // namespace cmx
