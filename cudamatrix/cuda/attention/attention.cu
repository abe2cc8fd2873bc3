// Attention: the choice of kernel, and the joining of parts.
#include "config.h"
#include "cudamatrix/cuda/attention/row.cuh"

namespace cmx {
namespace {

constexpr int kRowsInBlock = 4;

// There are at most kWarp parts. A lane weighs one of them, and then adds up its own columns.
template <class T>
__global__ __launch_bounds__(kRowsInBlock *kWarp) void join_parts(
    const __grid_constant__ cmx_attention_task t, Partials partials, int parts,
    cmx_index_alarm alarm) {
  grid_dependency_wait();
  const QueryTile tile = tile_of_block(t, kRowsInBlock, alarm);
  const int row = tile.top + threadIdx.x / kWarp, lane = threadIdx.x % kWarp,
            width = int(partials.width);
  if (row >= tile.end) return;
  const float *own = partials.at(min(lane, parts - 1), row, tile.head) + width;
  const float base = lane < parts ? own[1] : -INFINITY, own_total = own[0];
  float peak = base;
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, distance));
  const float weight = expf(base - usable(peak)), total = warp_sum(weight * own_total);
  float sums[kMaxTensorCoreHeadDim / kWarp] = {};
#pragma unroll 8
  for (int part = 0; part < parts; part++) {
    const float *from = partials.at(part, row, tile.head) + lane,
                w = __shfl_sync(~0U, weight, part);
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

// Tall blocks halve the reads of the keys, if the queries are enough to fill the GPU.
// Where they are few, blocks share the keys, if that saves more than a second launch costs.
AttentionPlan plan_attention(const Target &target, const cmx_attention_task &t) {
  const bool splits = t.out.dtype == kCuFloat;
  const int processors = target.gpu->processors;
  const bool is_tall = splits || (!has_wide_heads(t) && blocks_for(t, 128) >= 2 * processors &&
                                  t.queries.rows > 64 * t.sequences);
  const int height = is_tall ? 128 : 64;
  const int64_t tiles = cmx_ceil_div(most_keys_seen(t, height), kTileKeys),
                parts = cmx_clamp((splits ? 1 : 2) * processors / blocks_for(t, height), 1, kWarp),
                each = cmx_ceil_div(tiles, parts);
  return {height, tiles - each >= (splits ? 3 : 7) ? int(cmx_ceil_div(tiles, each)) : 1};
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
  if (t.out.dtype == kCuFloat) return attend_by_wgmma;
  if (!has_wide_heads(t) && suits_tma(t.queries, t.heads) && suits_tma(t.keys, t.heads) &&
      suits_tma(t.values, t.heads))
    return attend_by_pipeline;
#endif
  return attend_by_mma;
}

// A tile would hold only a query or two. But a very long cache needs more blocks than a cluster's.
bool is_quicker_by_rows(const Target &target, const cmx_attention_task &t, const Grid &rows) {
  return t.queries.rows <= 2 * t.sequences &&
         (4 * rows.blocks * rows.parts >= target.gpu->processors ||
          most_keys_seen(t, 1) <= 32 * rows.parts * rows.threads.y);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_attention(const cmx_cuda_target *target, const cmx_attention_task *task) {
  using namespace cmx;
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
  if (plan.parts > 1)
    CMX_CUDA_TRY(
        scratch.allocate(plan.parts * task->out.rows * (task->out.cols + 2 * task->heads)));
  const Partials partials = {scratch.data(), task->out.rows, task->heads,
                             task->out.cols / task->heads};
  CMX_CUDA_TRY(tensor_kernel(*target, *task)(*target, *task, plan, partials));
  if (plan.parts == 1) return cudaSuccess;
  return with_activations(task->out.dtype, [&](auto stored) {
    return launch(*target, {blocks_for(*task, kRowsInBlock), kRowsInBlock * kWarp},
                  join_parts<decltype(stored)>, *task, partials, plan.parts, target->alarm);
  });
}
