// Attention in 16 bits on Hopper, for aligned heads of up to 64 columns. TMA loads the tiles. Each
// warpgroup has 64 queries, and waits for no other. It computes one tile's softmax while the tensor
// cores add the values of the tile before, as in FlashAttention-3 (Shah et al., arXiv:2407.08608).
#include "cudamatrix/cuda/attention/warp.cuh"
#include "cudamatrix/cuda/ptx/wgmma.cuh"

namespace cmx {
namespace {

constexpr int kMaxWarpgroups = 2, kStages = 6, kBlocks = 2;

struct TensorMaps {
  CUtensorMap queries, keys, values;
};

struct Stage {
  Plane<kUsualHeadDim> keys, values;
};

struct Shared {
  Plane<kUsualHeadDim> queries[kMaxWarpgroups];
  Stage stages[kStages];
  Mbarrier full[kStages], empty[kStages];
};

// A block's tiles of keys. The last comes first, since only it can be partial.
struct Pipeline {
  Shared &shared;
  const TensorMaps &maps;
  const QueryTile &tile;
  const KeySplit share;
  const int key_head;
  const int count = warp_uniform((share.end - share.start + kTileKeys - 1) / kTileKeys);
  // The warpgroups that have queries.
  const int warpgroups = warp_uniform((tile.end - tile.top + kWgmmaM - 1) / kWgmmaM);
  const bool is_first_warp = warp_uniform(threadIdx.x / kWarp) == 0;

  __device__ int first_key(int n) const { return share.start + (count - 1 - n) * kTileKeys; }

  __device__ void fetch(unsigned n) const {
    const Coordinates corner = {int(tile.sequence.keys.first) + first_key(n), 0, key_head};
    Mbarrier &full = shared.full[n % kStages];
    full.arrive_expect_tx(sizeof(Stage) + (n == 0 ? warpgroups * sizeof shared.queries[0] : 0));
    tma_load(&shared.stages[n % kStages].keys, maps.keys, corner, full);
    tma_load(&shared.stages[n % kStages].values, maps.values, corner, full);
  }

  // The whole block calls this, and its warps share the first loads. Values past the end may be
  // anything, and a NaN among them would send every row to the fallback.
  __device__ void start() const {
    if (threadIdx.x < kStages) {
      shared.full[threadIdx.x].init(1),
          shared.empty[threadIdx.x].init(warpgroups * kWarpgroupWarps);
      fence_proxy_async();
    }
    __syncthreads();
    grid_dependency_wait();
    const int warp = warp_uniform(threadIdx.x / kWarp), warpgroup = warp / kWarpgroupWarps;
    if (elect_one()) {
      if (warp % kWarpgroupWarps == kWarpgroupWarps - 1 && warpgroup < warpgroups)
        tma_load(&shared.queries[warpgroup], maps.queries,
                 {tile.top + warpgroup * kWgmmaM, 0, tile.head}, shared.full[0]);
#pragma unroll 1
      for (int n = warp; n < min(count, kStages); n += blockDim.x / kWarp) fetch(n);
    }
    __syncwarp();
    const int keys = share.end - first_key(0);
    if (warp_uniform(keys == kTileKeys)) return;
    wait(0);
    auto *packs = reinterpret_cast<uint4 *>(shared.stages[0].values.elements);
#pragma unroll 1
    for (int i = 8 * keys + threadIdx.x; i < 8 * kTileKeys; i += blockDim.x) packs[i] = {};
    fence_proxy_async();
    __syncthreads();
  }

  __device__ void wait(unsigned n) const { shared.full[n % kStages].wait(n / kStages); }
  __device__ void release(unsigned n) const {
    if (elect_one()) shared.empty[n % kStages].arrive();
  }

  // Refills tile n's stage with a later tile, once all the warpgroups have released it.
  __device__ void refill(int n) const {
    if (is_first_warp && n >= 0 && n + kStages < count && elect_one()) {
      shared.empty[unsigned(n) % kStages].wait(unsigned(n) / kStages);
      fetch(n + kStages);
    }
    __syncwarp();
  }
};

template <class T, class Base = Warp<T, kUsualHeadDim, 1>>
struct PipelinedWarp : Base {
  using Sums = float[32];

  __device__ static void start_scoring(Sums &scores, TileDescriptor queries, TileDescriptor keys) {
    wgmma_fence();
    wgmma<false, Base::kBFloat16>(scores, queries.at(0, 0), keys.at(0, 0));
#pragma unroll
    for (int step = 1; step < kUsualHeadDim / kMmaK; step++)
      wgmma<true, Base::kBFloat16>(scores, queries.at(0, step), keys.at(0, step));
    wgmma_commit();
  }

  __device__ static void start_adding(Sums &sums, const typename Base::Weights &weights,
                                      TileDescriptor values) {
    fence_registers(sums);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeySteps; step++)
      wgmma<true, Base::kBFloat16, true>(sums, weights[0][step][0], values.at(step * kMmaK, 0));
    wgmma_commit();
  }

  __device__ void attend(const Pipeline &pipeline, TileDescriptor queries) {
    typename Base::Scores scores = {};
    typename Base::Weights weights = {};  // so the first pass adds nothing
    float correction[Base::kRows];
    Sums &all_scores = reinterpret_cast<Sums &>(scores),
         &all_sums = reinterpret_cast<Sums &>(this->sums);
    const TileDescriptor stages(pipeline.shared.stages);
    const auto keys = [&](unsigned n) { return stages.from_row(n % kStages * 2 * kTileKeys); };
    const auto values = [&](unsigned n) { return keys(n).from_row(kTileKeys); };
#pragma unroll 1
    for (int n = 0; n < pipeline.count; n++) {
      pipeline.wait(n);
      start_scoring(all_scores, queries, keys(n));
      start_adding(all_sums, weights, values(max(n - 1, 0)));
      wgmma_wait<1>(all_scores);
      const bool keeps_maxes = this->try_keeping_maxes(scores, pipeline.first_key(n));
      if (__builtin_expect(!keeps_maxes, 0))
        this->softmax_step(scores, pipeline.first_key(n), correction);
      pipeline.refill(n - 2);  // its branch also keeps ptxas from moving the wait up
      wgmma_wait<0>(all_sums);
      if (n > 0) pipeline.release(n - 1);
      this->round_weights(weights, scores);
      if (__builtin_expect(!keeps_maxes, 0)) this->rescale_sums(correction);
    }
    start_adding(all_sums, weights, values(pipeline.count - 1));
    wgmma_wait<0>(all_sums);
  }
};

template <class T>
__global__ __launch_bounds__(kMaxWarpgroups *kWarpgroupThreads, kBlocks) void attend_16bit(
    const __grid_constant__ TensorMaps maps, const __grid_constant__ cmx_attention_task t,
    QueryTiling tiling, Partials partials, cmx_index_alarm alarm) {
  extern __shared__ __align__(1024) char memory[];
  if (threadIdx.x == 0)
    prefetch_tensor_map(maps.keys), prefetch_tensor_map(maps.values),
        prefetch_tensor_map(maps.queries);
  prefetch_argument(t);
  const QueryTile tile = find_tile(t, tiling, alarm, [](int, int) {});
  if (warp_uniform(tile.top >= tile.end)) return;
  const Pipeline pipeline = {*reinterpret_cast<Shared *>(memory), maps, tile, KeySplit(t, tile),
                             key_head_of(t, tile.head)};
  PipelinedWarp<T> warp = {{t, tile, pipeline.share.end}};
  const int warpgroup = warp_uniform(threadIdx.x / kWarpgroupThreads);
  if (pipeline.count > 0) {
    pipeline.start();
    if (warpgroup < pipeline.warpgroups)
      warp.attend(pipeline, TileDescriptor(&pipeline.shared.queries[warpgroup]));
  } else {
    grid_dependency_wait();
  }
  warp.store(partials);
}

}  // namespace

cudaError_t attend_16bit_by_wgmma(const Target &target, const cmx_attention_task &task,
                                  AttentionPlan plan, Partials partials) {
  TensorMaps maps;
  CMX_CUDA_TRY(
      cmx_cuda_encode_column_groups(&maps.queries, task.queries, int(task.heads), kWgmmaM));
  CMX_CUDA_TRY(
      cmx_cuda_encode_column_groups(&maps.keys, task.keys, int(task.key_heads), kTileKeys));
  CMX_CUDA_TRY(
      cmx_cuda_encode_column_groups(&maps.values, task.values, int(task.key_heads), kTileKeys));
  const Grid grid = {blocks_for(task, plan.tile_m), plan.tile_m / kWgmmaM * kWarpgroupThreads,
                     plan.splits, false, sizeof(Shared)};
  const auto launch_as = [&](auto stored) {
    constexpr auto kKernel = attend_16bit<decltype(stored)>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(target));
    return launch(target, grid, kKernel, maps, task, QueryTiling(task, plan.tile_m, 1), partials,
                  target.alarm);
  };
  return task.out.dtype == kCuHalf ? launch_as(__half{}) : launch_as(__nv_bfloat16{});
}

}  // namespace cmx
