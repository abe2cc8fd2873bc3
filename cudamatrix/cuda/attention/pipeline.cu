// Attention in 16 bits on Hopper, for aligned heads of up to 64 columns. The copy engine brings the
// tiles. A group of four warps has 64 queries and waits for no other group. It weighs one tile's
// keys while the tensor cores add the values of the tile before (Shah et al., arXiv:2407.08608).
#include "cudamatrix/cuda/attention/warp.cuh"
#include "cudamatrix/cuda/gemm/hopper.cuh"

namespace cmx {
namespace {

constexpr int kMaxGroups = 2, kGroupRows = 16 * kWarpgroupWarps, kStages = 6, kBlocks = 2;

struct Maps {
  CUtensorMap queries, keys, values;
};

struct Stage {
  Plane<kUsualHead> keys, values;
};

struct Shared {
  Plane<kUsualHead> queries[kMaxGroups];
  Stage stages[kStages];
  Barrier full[kStages], empty[kStages];
};

// A block's tiles of keys. The last comes first, since only it can be cut short.
struct Feed {
  Shared &shared;
  const Maps &maps;
  const QueryTile &tile;
  const KeyShare share;
  const int count = warp_uniform((share.end - share.start + kTileKeys - 1) / kTileKeys);
  // Those that have queries.
  const int groups = warp_uniform((tile.end - tile.top + kGroupRows - 1) / kGroupRows);

  __device__ int first_key(int n) const { return share.start + (count - 1 - n) * kTileKeys; }

  __device__ void fetch(unsigned n) const {
    const Corner corner = {int(tile.sequence.keys.first) + first_key(n), 0, tile.head};
    Barrier &full = shared.full[n % kStages];
    full.arrive_and_expect(sizeof(Stage) + (n == 0 ? groups * sizeof shared.queries[0] : 0));
    tma_load(&shared.stages[n % kStages].keys, maps.keys, corner, full);
    tma_load(&shared.stages[n % kStages].values, maps.values, corner, full);
  }

  // The whole block calls this. Values past the end may be anything, and a NaN among them
  // would send every row to the fallback.
  __device__ void start() const {
    if (threadIdx.x == 0) {
      for (int i = 0; i < kStages; i++)
        shared.full[i].init(1), shared.empty[i].init(groups * kWarpgroupWarps);
      fence_proxy_async();
      fetch(0);
      for (int g = 0; g < groups; g++)
        tma_load(&shared.queries[g], maps.queries, {tile.top + g * kGroupRows, 0, tile.head},
                 shared.full[0]);
#pragma unroll 1
      for (int n = 1; n < min(count, kStages); n++) fetch(n);
    }
    __syncthreads();
    const int keys = share.end - first_key(0);
    if (warp_uniform(keys == kTileKeys)) return;
    await(0);
    auto *packs = reinterpret_cast<uint4 *>(shared.stages[0].values.elements);
#pragma unroll 1
    for (int i = 8 * keys + threadIdx.x; i < 8 * kTileKeys; i += blockDim.x) packs[i] = {};
    fence_proxy_async();
    __syncthreads();
  }

  __device__ void await(unsigned n) const { shared.full[n % kStages].await(n / kStages); }
  __device__ void release(unsigned n) const { arrive_for_warp(shared.empty[n % kStages]); }

  // Puts a later tile in the place of this one, once all the groups have released it.
  __device__ void replace(int n) const {
    if (threadIdx.x == 0 && n >= 0 && n + kStages < count) {
      shared.empty[unsigned(n) % kStages].await(unsigned(n) / kStages);
      fetch(n + kStages);
    }
    __syncwarp();
  }
};

template <class T, class Base = Warp<T, kUsualHead, 1>>
struct PipedWarp : Base {
  using Sums = float[32];

  __device__ static void start_scoring(Sums &scores, Box queries, Box keys) {
    wgmma_fence();
    wgmma<false, Base::kBFloat16>(scores, queries.at(0, 0), keys.at(0, 0));
#pragma unroll
    for (int step = 1; step < kUsualHead / kStepTerms; step++)
      wgmma<true, Base::kBFloat16>(scores, queries.at(0, step), keys.at(0, step));
    wgmma_commit();
  }

  __device__ static void start_adding(Sums &sums, const typename Base::Weights &weights,
                                      Box values) {
    pin(sums);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kKeySteps; step++)
      wgmma<true, Base::kBFloat16, true>(sums, weights[0][step][0],
                                         values.at(step * kStepTerms, 0));
    wgmma_commit();
  }

  __device__ void attend(const Feed &feed, Box queries) {
    typename Base::Scores scores = {};
    typename Base::Weights weights;
    float kept[Base::kRows];
    Sums &all_scores = reinterpret_cast<Sums &>(scores),
         &all_sums = reinterpret_cast<Sums &>(this->sums);
    const Box stages(feed.shared.stages);
    const auto keys = [&](unsigned n) { return stages.from_row(n % kStages * 2 * kTileKeys); };
    const auto values = [&](unsigned n) { return keys(n).from_row(kTileKeys); };
    feed.await(0);
    start_scoring(all_scores, queries, keys(0));
    wgmma_wait<0>(all_scores);
    this->weigh(scores, feed.first_key(0), kept);
    this->round_weights(weights, scores);
#pragma unroll 1
    for (int n = 1; n < feed.count; n++) {
      feed.await(n);
      start_scoring(all_scores, queries, keys(n));
      start_adding(all_sums, weights, values(n - 1));
      wgmma_wait<1>(all_scores);
      this->weigh(scores, feed.first_key(n), kept);
      feed.replace(n - 2);  // its branch also keeps ptxas from moving the wait up
      wgmma_wait<0>(all_sums);
      feed.release(n - 1);
      this->round_weights(weights, scores);
      this->rescale_sums(kept);
    }
    start_adding(all_sums, weights, values(feed.count - 1));
    wgmma_wait<0>(all_sums);
  }
};

template <class T>
__global__ __launch_bounds__(kMaxGroups *kWarpgroupThreads, kBlocks) void attend_piped(
    const __grid_constant__ Maps maps, const __grid_constant__ cmx_attention_task t,
    Partials partials, cmx_index_alarm alarm) {
  extern __shared__ __align__(1024) char memory[];
  if (threadIdx.x == 0)
    prefetch_tensor_map(maps.keys), prefetch_tensor_map(maps.values),
        prefetch_tensor_map(maps.queries);
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, blockDim.x / kWarpgroupThreads * kGroupRows, alarm);
  if (warp_uniform(tile.top >= tile.end)) return;
  const Feed feed = {*reinterpret_cast<Shared *>(memory), maps, tile, KeyShare(t, tile)};
  PipedWarp<T> warp = {{t, tile, feed.share.end}};
  const int group = warp_uniform(threadIdx.x / kWarpgroupThreads);
  if (feed.count > 0) feed.start();
  if (feed.count > 0 && group < feed.groups) warp.attend(feed, Box(&feed.shared.queries[group]));
  warp.store(partials);
}

}  // namespace

cudaError_t attend_by_pipeline(const Target &target, const cmx_attention_task &task,
                               AttentionPlan plan, Partials partials) {
  Maps maps;
  CMX_CUDA_TRY(
      cmx_cuda_encode_tensor_map(&maps.queries, &task.queries, int(task.heads), kGroupRows));
  CMX_CUDA_TRY(cmx_cuda_encode_tensor_map(&maps.keys, &task.keys, int(task.heads), kTileKeys));
  CMX_CUDA_TRY(cmx_cuda_encode_tensor_map(&maps.values, &task.values, int(task.heads), kTileKeys));
  const Grid grid = {blocks_for(task, plan.height), plan.height / kGroupRows * kWarpgroupThreads,
                     plan.parts, false, sizeof(Shared)};
  const auto launch_as = [&](auto stored) {
    constexpr auto kKernel = attend_piped<decltype(stored)>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(target));
    return launch(target, grid, kKernel, maps, task, partials, target.alarm);
  };
  return task.out.dtype == kCuHalf ? launch_as(__half{}) : launch_as(__nv_bfloat16{});
}

}  // namespace cmx
