// Attention's products by mma.sync, which every GPU from Ampere on has.
#include "cudamatrix/cuda/attention/warp.cuh"

namespace cmx {
namespace {

// Four squares of 8 x 8, of which each lane names one row.
template <bool kTransposes>
__device__ uint4 load_squares([[maybe_unused]] const uint16_t *row) {
  uint4 r = {};
#define LOAD(how)                                                                       \
  CMX_AMPERE_ASM("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)                           \
                 : "r"(shared_address(row))                                             \
                 : "memory")
  if constexpr (kTransposes) {
    LOAD(".trans");
  } else {
    LOAD("");
  }
#undef LOAD
  return r;
}

template <class T, int kDim, int kBands, class Base = Warp<T, kDim, kBands>>
struct MmaWarp : Base {
  using Base::kBFloat16, Base::kPlanes, Base::kSplits, Base::lane;
  static constexpr int kWarps = kSplits ? 8 : 4, kThreads = kWarps * kWarp,
                       kHeight = kWarps * 16 * kBands;
  // A multiprocessor has the registers for 16 warps, or for 8 with more sums or planes.
  static constexpr int kResidentBlocks = (kSplits || kBands * kDim > kUsualHead ? 8 : 16) / kWarps;
  using Stager =
      std::conditional_t<kSplits, SplitStager<kDim, kThreads>, NarrowStager<kDim, kThreads>>;
  typename Base::Queries queries = {};

  // Two pieces, from the squares in each plane of operand B.
  __device__ static void multiply_pair(Piece &first, Piece &second,
                                       const typename Base::Fragment &a,
                                       const uint4 (&b)[kPlanes]) {
#pragma unroll
    for (int product = kSplits ? 0 : kFloatProducts - 1; product < kFloatProducts; product++) {
      const PlanePair planes = planes_of_product(product);
      multiply<kBFloat16>(first, a[planes.a], {b[planes.b].x, b[planes.b].y});
      multiply<kBFloat16>(second, a[planes.a], {b[planes.b].z, b[planes.b].w});
    }
  }

  // Adds to two pieces. Floats are summed apart first, or the tensor cores would truncate their
  // small products against the whole sum.
  __device__ static void add_pair(Piece *to, const typename Base::Fragment &a,
                                  const uint4 (&b)[kPlanes]) {
    if (!kSplits) return multiply_pair(to[0], to[1], a, b);
    Piece apart[2] = {};
    multiply_pair(apart[0], apart[1], a, b);
#pragma unroll
    for (int n = 0; n < 8; n++) to[n / 4][n % 4] += apart[n / 4][n % 4];
  }

  __device__ void score(typename Base::Scores &scores, const KeyTile<kDim> &staged) const {
#pragma unroll
    for (int n = 0; n < kDim / kStepTerms * kKeySteps; n++) {
      const int step = n / kKeySteps, pair = n % kKeySteps;
      uint4 keys[kPlanes];
      for (int p = 0; p < kPlanes; p++)
        keys[p] = load_squares<false>(
            staged.keys[p].at(16 * pair + lane / 16 * 8 + lane % 8, 16 * step + lane / 8 % 2 * 8));
      for (int b = 0; b < kBands; b++) add_pair(&scores[b][2 * pair], queries[b][step], keys);
    }
  }

  __device__ void add_values(const typename Base::Weights &weights, const KeyTile<kDim> &staged) {
#pragma unroll
    for (int n = 0; n < kDim / 16 * kKeySteps; n++) {
      const int pair = n / kKeySteps, step = n % kKeySteps;
      uint4 values[kPlanes];
      for (int p = 0; p < kPlanes; p++)
        values[p] = load_squares<true>(
            staged.values[p].at(16 * step + lane % 16, 16 * pair + lane / 16 * 8));
      for (int b = 0; b < kBands; b++) add_pair(&this->sums[b][2 * pair], weights[b][step], values);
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
  const QueryTile tile = tile_of_block(t, W::kHeight, alarm);
  if (tile.top >= tile.end) return;
  const auto [start, end] = KeyShare(t, tile);
  Stager stager = {*reinterpret_cast<typename Stager::Shared *>(memory),
                   {Head<Stored>(t.keys, t, tile.head, tile.sequence.keys.first),
                    Head<Stored>(t.values, t, tile.head, tile.sequence.keys.first)}};
  if (start < end) stager.fetch(start, end);
  W warp = {{t, tile, end}};
  warp.load_queries(warp.queries);
#pragma unroll 1
  for (int first = start; first < end; first += kTileKeys) {
    const auto staged = stager.take();
    if (first + kTileKeys < end) stager.fetch(first + kTileKeys, end);
    if (warp.top >= tile.end) continue;
    typename W::Scores scores = {};
    float kept[W::kRows];
    warp.score(scores, staged);
    warp.weigh(scores, first, kept);
    typename W::Weights weights;
    warp.round_weights(weights, scores);
    warp.rescale_sums(kept);
    warp.add_values(weights, staged);
  }
  warp.store(partials);
}

template <class W>
cudaError_t launch_warps(const Target &target, const cmx_attention_task &task, int parts,
                         Partials partials) {
  CMX_CUDA_TRY(allow_all_shared_memory<attend<W>>(target));
  const Grid grid = {blocks_for(task, W::kHeight), W::kThreads, parts, false,
                     sizeof(typename W::Stager::Shared)};
  return launch(target, grid, attend<W>, task, partials, target.alarm);
}

}  // namespace

cudaError_t attend_by_mma(const Target &target, const cmx_attention_task &task, AttentionPlan plan,
                          Partials partials) {
  return with_activations(task.out.dtype, [&](auto stored) {
    using T = decltype(stored);
    constexpr int kMaxBands = sizeof(T) == 2 ? 2 : 1;
    const auto launcher = has_wide_heads(task) ? launch_warps<MmaWarp<T, kMaxTensorCoreHeadDim, 1>>
                          : plan.height > 64   ? launch_warps<MmaWarp<T, kUsualHead, kMaxBands>>
                                               : launch_warps<MmaWarp<T, kUsualHead, 1>>;
    return launcher(target, task, plan.parts, partials);
  });
}

}  // namespace cmx
