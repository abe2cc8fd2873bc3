// Attention without the tensor cores. It serves decoding with float queries, and any GPU, head size
// and alignment. One team of threads takes each query.
#include "cudamatrix/cuda/attention/row.cuh"

namespace cmx {
namespace {

constexpr int kMaxThreads = 512;

template <class T>
__global__ __launch_bounds__(kMaxThreads) void attend_rows(
    const __grid_constant__ cmx_attention_task t, cmx_index_alarm alarm) {
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, blockDim.z, alarm);
  const int row = tile.top + threadIdx.z;
  if (row >= tile.end) return;
  const Team<OnlineSoftmax<float>> team(gridDim.y);
  const RowShare share = {int(threadIdx.x), int(blockDim.x),
                          int(blockIdx.y * blockDim.y + threadIdx.y), int(gridDim.y * blockDim.y)};
  const auto softmax = team.reduce(attend_row<float, T, true>(t, tile, row, share, &alarm));
  if (share.key * share.across >= kWarp) return;
  const bool is_right =
      share.key > 0 || (store_row<T, true>(t, tile.head, row, softmax, share) &&
                        !cmx_all_scores_overflowed(&t, &tile.sequence, row, softmax.total));
  if (!__all_sync(~0U, is_right)) recompute_row<T, true>(t, tile, row);
}

}  // namespace

// A warp for each query, or if those are too few to fill the GPU, a block or a cluster.
Grid plan_rows(const Target &target, const cmx_attention_task &t) {
  constexpr int kGoodThreads = 256;
  const int across =
      power_of_two_covering(cmx_ceil_div(cmx_max_head_dim(&t), kColsPerThread), kWarp);
  const int64_t queries = t.heads * t.queries.rows, processors = target.gpu->processors,
                threads = cmx_min(across * cmx_ceil_div(max_keys_seen(t, 1), kKeysInFlight<float>),
                                  2 * kMaxThreads * processors / queries);
  const int parts = target.hopper && kToolkitHasClusters
                        ? int(cmx_clamp(cmx_min(threads / kGoodThreads, 2 * processors / queries),
                                        1, kPortableCluster))
                        : 1;
  const dim3 block =
      team_block(across, cmx_clamp(cmx_ceil_div(threads, parts), kWarp, kMaxThreads) / across);
  return {blocks_for(t, block.z), block, parts, parts > 1,
          Team<OnlineSoftmax<float>>::shared_bytes(block, parts)};
}

cudaError_t attend_by_rows(const Target &target, const cmx_attention_task &task, const Grid &grid) {
  return with_activations(task.keys.dtype, [&](auto stored) {
    return launch(target, grid, attend_rows<decltype(stored)>, task, target.alarm);
  });
}

}  // namespace cmx
