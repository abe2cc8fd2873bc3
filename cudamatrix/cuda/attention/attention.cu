// Attention: the choice of kernel, the one for any GPU and head, and the joining of parts.
#include "config.h"
#include "cudamatrix/cuda/attention/tiles.cuh"

namespace cmx {
namespace {

constexpr int kRowsInBlock = 4, kEach = kCmxWidestHead / kWarp;

// A warp has one query, and its lanes share the head's columns.
__global__ __launch_bounds__(kRowsInBlock *kWarp) void attend_by_rows(
    const __grid_constant__ cmx_attention_task t, cmx_index_alarm alarm) {
  await_earlier_work();
  report_bad_ranges(t, alarm);
  const QueryTile tile = tile_of_block(t, kRowsInBlock);
  const int row = tile.top + threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  if (row >= tile.end) return;
  const int depth = int(t.keys.cols / t.heads), width = int(t.values.cols / t.heads);
  const auto load = [&](const cmx_view &v, int64_t r, int cols, int i) {
    const int col = lane + i * kWarp;
    return col < cols ? float_at(v.data, r * v.row_step + tile.head * int64_t(cols) + col, v.dtype)
                      : 0;
  };
  float query[kEach], sums[kEach] = {}, peak = -INFINITY, total = 0;
#pragma unroll
  for (int i = 0; i < kEach; i++) query[i] = t.scale * load(t.queries, row, depth, i);
  const cmx_interval seen = cmx_keys_seen(&t, &tile.sequence, row);
#pragma unroll 2
  for (int key = int(seen.first); key < seen.end; key++) {
    const int64_t r = tile.sequence.keys.first + key;
    float score = 0;
#pragma unroll
    for (int i = 0; i < kEach && i * kWarp < depth; i++)
      score += query[i] * load(t.keys, r, depth, i);
    score = warp_sum(score) + (cmx_view_is_present(&t.bias) ? bias_at(t, tile.head, row, key) : 0);
    const float base = usable(fmaxf(peak, score)), kept = expf(peak - base),
                weight = expf(score - base);
    peak = fmaxf(peak, score), total = total * kept + weight;
#pragma unroll
    for (int i = 0; i < kEach && i * kWarp < width; i++)
      sums[i] = sums[i] * kept + weight * load(t.values, r, width, i);
  }
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    if (lane + i * kWarp < width)
      cmx_view_set(&t.out, row, tile.head * int64_t(width) + lane + i * kWarp,
                   total == 0 ? 0 : sums[i] / total);
  }
}

// There are at most kWarp parts. A lane weighs one of them, and then adds up its own columns.
__global__ __launch_bounds__(kRowsInBlock *kWarp) void join_parts(
    const __grid_constant__ cmx_attention_task t, Partials partials, int parts) {
  await_earlier_work();
  const QueryTile tile = tile_of_block(t, kRowsInBlock);
  const int row = tile.top + threadIdx.x / kWarp, lane = threadIdx.x % kWarp,
            width = int(partials.width);
  if (row >= tile.end) return;
  const float *own = partials.at(min(lane, parts - 1), row, tile.head) + width;
  const float base = lane < parts ? own[1] : -INFINITY, own_total = own[0];
  float peak = base;
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, distance));
  const float weight = exp2f(base - usable(peak)), total = warp_sum(weight * own_total);
  float sums[kWidestTensorHead / kWarp] = {};
#pragma unroll 8
  for (int part = 0; part < parts; part++) {
    const float *from = partials.at(part, row, tile.head) + lane,
                w = __shfl_sync(~0U, weight, part);
#pragma unroll
    for (int i = 0; i < CMX_COUNT(sums); i++)
      sums[i] += lane + i * kWarp < width ? w * from[i * kWarp] : 0;
  }
#pragma unroll
  for (int i = 0; i < CMX_COUNT(sums); i++) {
    if (lane + i * kWarp < width)
      cmx_view_set(&t.out, row, tile.head * int64_t(width) + lane + i * kWarp,
                   total == 0 ? 0 : sums[i] / total);
  }
}

// Tall blocks halve the reads of the keys, if the queries are enough to fill the GPU.
// Where they are few, blocks share the keys, if that saves more than a second launch costs.
AttentionPlan plan_attention(const Target &target, const cmx_attention_task &t) {
  const bool splits = t.out.dtype == kCuFloat;
  const int processors = target.gpu->processors;
  const bool is_tall = splits || (!has_wide_heads(t) && blocks_for(t, 128) >= 2 * processors &&
                                  t.queries.rows > 64 * t.sequences);
  const int height = is_tall ? 128 : 64;
  const int64_t keys = cmx_view_is_present(&t.indexes) ? t.keys.rows : t.keys.rows / t.sequences,
                tiles = cmx_ceil_div(cmx_min(keys, t.left + t.right + height), kTileKeys),
                parts = cmx_clamp((splits ? 1 : 2) * processors / blocks_for(t, height), 1, kWarp),
                each = cmx_ceil_div(tiles, parts);
  return {height, tiles - each >= (splits ? 3 : 7) ? int(cmx_ceil_div(tiles, each)) : 1};
}

auto tensor_kernel([[maybe_unused]] const Target &target,
                   [[maybe_unused]] const cmx_attention_task &t) {
#ifdef CMX_HAVE_WGMMA
  if (target.hopper && target.gpu->capability == 90 && !has_wide_heads(t)) return attend_by_wgmma;
#endif
  return attend_by_mma;
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_attention(const cmx_cuda_target *target, const cmx_attention_task *task) {
  using namespace cmx;
  const Grid by_rows = {blocks_for(*task, kRowsInBlock), kRowsInBlock * kWarp};
  if (target->gpu->architecture < 80 ||
      cmx_max(task->keys.cols, task->values.cols) > kWidestTensorHead * task->heads)
    return launch(*target, by_rows, attend_by_rows, *task, target->alarm);
  const AttentionPlan plan = plan_attention(*target, *task);
  Scratch<float> scratch(*target);
  if (plan.parts > 1)
    CMX_CUDA_TRY(
        scratch.allocate(plan.parts * task->out.rows * (task->out.cols + 2 * task->heads)));
  const Partials partials = {scratch.data(), task->out.rows, task->heads,
                             task->out.cols / task->heads};
  CMX_CUDA_TRY(tensor_kernel(*target, *task)(*target, *task, plan, partials));
  return plan.parts > 1 ? launch(*target, by_rows, join_parts, *task, partials, plan.parts)
                        : cudaSuccess;
}
