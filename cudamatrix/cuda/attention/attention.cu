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
  const Head<T> out = query_head<T>(t.out, t, tile.head, row);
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
  const bool is_tall = is_float || (!has_wide_heads(t) && blocks_for(t, 64) > blocks_per_sm * sms &&
                                    t.queries.rows > 64 * t.sequences);
  const int tile_m = is_tall ? 128 : 64;
  const int64_t tiles = cmx_ceil_div(max_keys_seen(t, tile_m), kTileKeys),
                max_splits = cmx_clamp(blocks_per_sm * sms / blocks_for(t, tile_m), 1, kWarp),
                each = cmx_ceil_div(tiles, max_splits);
  return {tile_m, tiles - each >= combining_cost_in_tiles ? int(cmx_ceil_div(tiles, each)) : 1};
}

// Whether every head of the inputs is made of whole, aligned 16-byte vectors of 16-bit elements.
bool has_aligned_16bit_heads(const cmx_attention_task &t) {
  const auto is_aligned = [](const cmx_view &v, int64_t heads) {
    return v.rows > 0 && v.cols > 0 && v.cols / heads % 8 == 0 && packs_are_aligned(v, 8, 2);
  };
  return t.queries.dtype != kCuFloat && is_aligned(t.queries, t.heads) &&
         is_aligned(t.keys, t.key_heads) && is_aligned(t.values, t.key_heads);
}

auto tensor_kernel([[maybe_unused]] const Target &target,
                   [[maybe_unused]] const cmx_attention_task &t) {
#ifdef CMX_HAVE_WGMMA
  if (!target.hopper || target.gpu->capability != 90) return attend_by_mma;
  if (t.out.dtype == kCuFloat) return attend_floats_by_wgmma;
  if (!has_wide_heads(t) && has_aligned_16bit_heads(t)) return attend_16bit_by_wgmma;
#endif
  return attend_by_mma;
}

cudaError_t attend_by_tiles(const Target &target, const cmx_attention_task &t) {
  const AttentionPlan plan = plan_attention(target, t);
  Scratch<float> scratch(target);
  if (plan.splits > 1)
    CMX_CUDA_TRY(scratch.allocate(plan.splits * t.out.rows * (t.out.cols + 2 * t.heads)));
  const Partials partials = {scratch.data(), t.out.rows, t.heads, t.out.cols / t.heads};
  CMX_CUDA_TRY(tensor_kernel(target, t)(target, t, plan, partials));
  if (plan.splits == 1) return cudaSuccess;
  return with_activations(t.out.dtype, [&](auto stored) {
    return launch(target, {blocks_for(t, kRowsInBlock), kRowsInBlock * kWarp},
                  combine_splits<decltype(stored)>, t, partials, plan.splits, target.alarm);
  });
}

// With many queries, copying the 16-bit inputs to float costs little beside the products.
cudaError_t attend_by_float_tiles(const Target &target, cmx_attention_task t) {
  cmx_view *const inputs[] = {&t.queries, &t.keys, &t.values, &t.bias};
  Scratch<float> copies[] = {Scratch<float>(target), Scratch<float>(target), Scratch<float>(target),
                             Scratch<float>(target)};
  for (int i = 0; i < CMX_COUNT(inputs); i++) {
    cmx_copy_task copy = {};
    copy.from = *inputs[i];
    if (!cmx_dtype_is_16bit(copy.from.dtype) || cmx_view_is_empty(&copy.from)) continue;
    CMX_CUDA_TRY(copies[i].allocate(copy.from.rows * copy.from.cols));
    copy.to = *inputs[i] = cmx_view_tight(copies[i].data(), copy.from.rows, copy.from.cols,
                                          kCuFloat, copy.from.device);
    CMX_CUDA_TRY(cmx_cuda_copy(&target, &copy));
  }
  return attend_by_tiles(target, t);
}

// A very long KV cache needs more blocks than the kernels for few queries can put in a cluster.
bool fills_the_gpu(const Target &target, const cmx_attention_task &t, const Grid &grid,
                   int64_t keys_in_block) {
  return 4 * grid.blocks * grid.parts >= target.gpu->processors ||
         max_keys_seen(t, 1) <= grid.parts * keys_in_block;
}

template <class Launcher>
cudaError_t attend_in_clusters(const Target &target, const cmx_attention_task &t, Grid grid,
                               Launcher attend) {
  const cudaError_t error = attend(target, t, grid);
  if (error != cudaErrorInvalidClusterSize) return error;
  cudaGetLastError();  // a GPU that is small or partitioned can refuse a cluster
  grid.parts = 1, grid.clustered = false;
  return attend(target, t, grid);
}

}  // namespace
}  // namespace cmx

// A tile of 64 queries or more would be nearly empty in decoding.
cudaError_t cmx_cuda_attention(const cmx_cuda_target *target, const cmx_attention_task *task) {
  using namespace cmx;
  constexpr int kFewQueries = 16, kQuickKeys = 2048;
  const cmx_attention_task &t = *task;
  const bool suits_tensor_cores =
                 target->gpu->architecture >= 80 && cmx_max_head_dim(task) <= kMaxTensorCoreHeadDim,
             has_table = cmx_view_is_present(&t.key_rows), is_mixed = t.out.dtype != t.keys.dtype;
  const int64_t queries = cmx_ceil_div(t.queries.rows, t.sequences);
  if (suits_tensor_cores && has_aligned_16bit_heads(t) && (queries <= kFewQueries || has_table)) {
    const Grid grid = plan_decoding(*target, t);
    if (has_table || is_mixed || fills_the_gpu(*target, t, grid, kQuickKeys))
      return attend_in_clusters(*target, t, grid, attend_for_decoding);
  }
  const Grid rows = plan_rows(*target, t);
  if (!suits_tensor_cores || has_table ||
      (is_mixed ? queries <= kFewQueries
                : queries <= 2 && fills_the_gpu(*target, t, rows, 32 * rows.threads.y)))
    return attend_in_clusters(*target, t, rows, attend_by_rows);
  return is_mixed ? attend_by_float_tiles(*target, t) : attend_by_tiles(*target, t);
}
