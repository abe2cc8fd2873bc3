// Attention: the choice of kernel, and the combining of results where several blocks split the keys
// (split-KV, as in Flash-Decoding).
#include "config.h"
#include "cudamatrix/cuda/attention/row.cuh"

namespace cmx {
namespace {

constexpr int kRowsInBlock = 4;

// There are at most kWarp splits. A lane finds the weight of one, and then adds up its own columns.
template <class T>
__global__ __launch_bounds__(kRowsInBlock *kWarp) void combine_splits(
    const __grid_constant__ cmx_attention_task t, Partials partials, int splits,
    cmx_index_alarm alarm) {
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, kRowsInBlock, alarm);
  const int row = tile.top + threadIdx.x / kWarp, lane = threadIdx.x % kWarp,
            width = int(partials.width);
  if (row >= tile.end) return;
  const float *own = partials.at(min(lane, splits - 1), row, tile.head) + width;
  const float base = lane < splits ? own[1] : -INFINITY, own_total = own[0];
  float row_max = base;
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    row_max = fmaxf(row_max, __shfl_xor_sync(~0U, row_max, distance));
  const float weight = expf(base - finite_or_zero(row_max)), total = warp_sum(weight * own_total);
  float sums[kMaxTensorCoreHeadDim / kWarp] = {};
#pragma unroll 8
  for (int split = 0; split < splits; split++) {
    const float *from = partials.at(split, row, tile.head) + lane,
                w = __shfl_sync(~0U, weight, split);
#pragma unroll
    for (int i = 0; i < CMX_COUNT(sums); i++)
      sums[i] += lane + i * kWarp < width ? w * from[i * kWarp] : 0;
  }
  const Head<T> out(t.out, t, tile.head, row);
  bool is_right = !cmx_all_scores_overflowed(&t, &tile.sequence, row, total);
#pragma unroll
  for (int i = 0; i < CMX_COUNT(sums); i++) {
    const float result = total == 0 ? 0 : sums[i] / total;
    is_right &= stays_finite<T>(result);
    if (lane + i * kWarp < width) out.data[lane + i * kWarp] = T(result);
  }
  if (!__all_sync(~0U, is_right)) recompute_row<T>(t, tile, row);
}

// Tiles of 128 queries read the keys half as often as tiles of 64, but need enough queries to fill
// the GPU. With fewer, several blocks split the keys, if that saves more than the second kernel
// costs. For example, 12 heads of 128 float queries over 1,500 keys make 12 blocks of 24 key tiles.
// On 132 SMs they become 8 splits of 3 tiles, which saves 21 tiles.
AttentionPlan plan_attention(const Target &target, const cmx_attention_task &t) {
  const bool is_float = t.out.dtype == kCuFloat;
  const int sms = target.gpu->processors, blocks_per_sm = is_float ? 1 : 2,
            combining_cost_in_tiles = is_float ? 3 : 7;
  const bool is_tall =
      is_float || (!has_wide_heads(t) && blocks_for(t, 128) >= blocks_per_sm * sms &&
                   t.queries.rows > 64 * t.sequences);
  const int tile_m = is_tall ? 128 : 64;
  const int64_t tiles = cmx_ceil_div(max_keys_seen(t, tile_m), kTileKeys),
                max_splits = cmx_clamp(blocks_per_sm * sms / blocks_for(t, tile_m), 1, kWarp),
                each = cmx_ceil_div(tiles, max_splits);
  return {tile_m, tiles - each >= combining_cost_in_tiles ? int(cmx_ceil_div(tiles, each)) : 1};
}

#ifdef CMX_HAVE_WGMMA
bool suits_tma(const cmx_view &v, int64_t heads) {
  return v.rows > 0 && v.cols > 0 && v.cols / heads % 8 == 0 && packs_are_aligned(v, 8, 2);
}
#endif

auto tensor_kernel([[maybe_unused]] const Target &target,
                   [[maybe_unused]] const cmx_attention_task &t) {
#ifdef CMX_HAVE_WGMMA
  if (!target.hopper || target.gpu->capability != 90) return attend_by_mma;
  if (t.out.dtype == kCuFloat) return attend_floats_by_wgmma;
  if (!has_wide_heads(t) && suits_tma(t.queries, t.heads) && suits_tma(t.keys, t.heads) &&
      suits_tma(t.values, t.heads))
    return attend_16bit_by_wgmma;
#endif
  return attend_by_mma;
}

// In decoding, a tile for the tensor cores would hold only a query or two. But a very long KV cache
// needs more blocks than rows.cu can put in a cluster.
bool is_quicker_by_rows(const Target &target, const cmx_attention_task &t, const Grid &rows) {
  return t.queries.rows <= 2 * t.sequences &&
         (4 * rows.blocks * rows.parts >= target.gpu->processors ||
          max_keys_seen(t, 1) <= 32 * rows.parts * rows.threads.y);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_attention(const cmx_cuda_target *target, const cmx_attention_task *task) {
  using namespace cmx;
  if (task->key_heads != task->heads || cmx_view_is_present(&task->key_rows) ||
      task->out.dtype != task->keys.dtype)
    return cudaErrorNotSupported;
  Grid rows = plan_rows(*target, *task);
  if (target->gpu->architecture < 80 || cmx_max_head_dim(task) > kMaxTensorCoreHeadDim ||
      is_quicker_by_rows(*target, *task, rows)) {
    const cudaError_t error = attend_by_rows(*target, *task, rows);
    if (error != cudaErrorInvalidClusterSize) return error;
    cudaGetLastError();  // a GPU that is small or partitioned can refuse a cluster
    rows.parts = 1, rows.clustered = false;
    return attend_by_rows(*target, *task, rows);
  }
  const AttentionPlan plan = plan_attention(*target, *task);
  Scratch<float> scratch(*target);
  if (plan.splits > 1)
    CMX_CUDA_TRY(
        scratch.allocate(plan.splits * task->out.rows * (task->out.cols + 2 * task->heads)));
  const Partials partials = {scratch.data(), task->out.rows, task->heads,
                             task->out.cols / task->heads};
  CMX_CUDA_TRY(tensor_kernel(*target, *task)(*target, *task, plan, partials));
  if (plan.splits == 1) return cudaSuccess;
  return with_activations(task->out.dtype, [&](auto stored) {
    return launch(*target, {blocks_for(*task, kRowsInBlock), kRowsInBlock * kWarp},
                  combine_splits<decltype(stored)>, *task, partials, plan.splits, target->alarm);
  });
}
