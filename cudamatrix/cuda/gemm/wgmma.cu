// A fused GEMM in large tiles on Hopper: a persistent, warp-specialised kernel. Each of a block's
// four warpgroups has one job:
//
//   the producer   has TMA load K-tiles of A and B into a ring of stages;
//   two consumers  each take 64 rows of the tile. While one multiplies, the other converts its next
//                  K-tile of A in registers, unless A already has the type of B;
//   the epilogue   warpgroup finishes a tile and stores it, while the next tile is multiplied.
//
// Where tiles are few, the blocks of a cluster split K. Their epilogue warpgroups then add up the
// partial sums from distributed shared memory, in a fixed order.
//
// A subtile whose sums are not all finite is skipped, and recomputed once the rest is done.
#include "cudamatrix/cuda/gemm/wgmma-epilogue.cuh"
#include "cudamatrix/cuda/gemm/wgmma-mainloops.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 4 * kWarpgroupThreads;

// A convolution has a map of A for each phase of its stride. Rows outside a map read as zeros.
struct TensorMaps {
  CUtensorMap a[kCmxMaxProducts], b[kCmxMaxProducts];
};

// ---- The producer ----

// Where a K-tile comes from.
struct Source {
  int map_of_a;
  Coordinates a, b;
};

template <class V>
__device__ Source source_of(const cmx_fused_gemm &gemm, const TileScheduler &tiles,
                            Coordinates tile, int product, unsigned k_tile) {
  const int k = int(k_tile) * V::kTileK;
  if (V::kIsBf16x6) {
    return {product,
            {tile.row, k, tile.group * tiles.member_groups},
            {tile.col / 2 + tile.group * tiles.member_rows, 0, int(k_tile)}};
  }
  if (!V::kMayConvolve || gemm.taps.count == 0) return {product, {tile.row, k}, {tile.col, k}};
  const int per_tap = unsigned(gemm.channels + kCmxTileK - 1) / kCmxTileK;
  const int tap = k_tile / per_tap, channel = k_tile % per_tap * kCmxTileK;
  const unsigned row = im2col(gemm, 0, gemm.taps.pad, 0).row + tap * gemm.taps.dilation;
  return {int(row % gemm.taps.stride),
          {tile.row + int(row / gemm.taps.stride) - gemm.taps.pad, channel, tile.group},
          {tile.group * gemm.group_n + tile.col, tap * gemm.channels + channel}};
}

// One thread cannot keep up with quick K-tiles, so a few warps take them in turn. With more of them
// than stages, one could mistake one phase of a barrier for another.
template <class V>
__device__ void produce(Shared &shared, const cmx_fused_gemm &gemm, const TileScheduler &tiles,
                        const TensorMaps &maps) {
  constexpr int kPlanes = V::kIsBf16x6 ? 3 : V::kSplits ? 2 : 1, kBoxFloats = kSwizzleBytes / 4;
  const int a_boxes = !V::kIsBf16x6 && gemm.of[0].a.dtype == kCuFloat ? 2 : 1;
  const unsigned warps = tiles.stages.count >= 4  ? 4
                         : tiles.stages.count > 2 ? 2
                                                  : 1,
                 warp = warp_uniform(threadIdx.x / kWarp);
  if (warp >= warps || threadIdx.x % kWarp != 0) return;
  PipelineState state = {tiles.stages};
  tiles.for_each_tile([&](int tile) {
    const Coordinates corner = tiles.corner<V>(tile);
    for_each_product(gemm, [&](int p, int first, int end) {
#pragma unroll 1
      for (int k_tile = first; k_tile < end; k_tile++, state.advance()) {
        if ((state.k_tiles & (warps - 1)) != warp) continue;
        Mbarrier &full = shared.full[state.stage()];
        char *a = shared.a(state), *b = shared.b(state);
        Source from = source_of<V>(gemm, tiles, corner, p, k_tile);
        shared.empty[state.stage()].wait(state.phase() - 1);
        if (V::kIsBf16x6) fence_proxy_async();  // after the consumers' loads, which wgmma has used
        full.arrive_expect_tx(a_boxes * kBoxBytes + state.stages.b_bytes);
        const CUtensorMap &map = maps.a[from.map_of_a];
        if (V::kSplits && tiles.is_m_major) {
#pragma unroll 1
          for (int m = 0; m < kTileM; m += kBoxFloats)
            tma_load(a + m * V::kTileK * 4, map, {from.a.col, from.a.row + m, from.a.group}, full);
        } else {
          tma_load(a, map, from.a, full);
          from.a.col += kBoxFloats;
          if (a_boxes == 2) tma_load(a + kBoxBytes, map, from.a, full);
        }
#pragma unroll
        for (int plane = 0; plane < kPlanes; plane++, from.b.row += tiles.plane_rows)
          tma_load(b + plane * tiles.tile_n * V::kTileK * 2, maps.b[p], from.b, full);
      }
    });
  });
}

// ---- The consumers ----

// Each product's B has its own scales, and the epilogue applies those of the last. So between two
// products the totals are multiplied by the ratios of their scales. A lane works out the ratios of
// two columns in each 64. One that underflows becomes NaN, so that its tile is recomputed.
template <class Loop>
__device__ void change_scales(Loop &totals, const cmx_fused_gemm &gemm, int product, int left) {
  const int lane = threadIdx.x % kWarp;
  float ratios[(Loop::kTileN + 63) / 64][2];
  bool same = true;
#pragma unroll
  for (int n = 0; 64 * n < Loop::kTileN; n++) {
    const int col = left + 64 * n + 2 * lane;
    const auto before = scales_at<2>(gemm, product, col),
               after = scales_at<2>(gemm, product + 1, col);
    for (int i = 0; i < 2; i++) {
      const float ratio = before.at[i] * quick_reciprocal_of(after.at[i]);
      ratios[n][i] = ratio >= FLT_MIN ? ratio : NAN;
      same &= ratio == 1;
    }
  }
  if (__all_sync(~0U, same)) return;
  totals.unscale();
#pragma unroll
  for (int n = 0; n < Loop::kTileN / 4; n++) {
    const int n_step = n / 2, i = n % 2;
    const float ratio = __shfl_sync(~0U, ratios[n_step / 8][i], n_step % 8 * 4 + lane % 4);
    totals.pair(0, n_step)[i] *= ratio, totals.pair(1, n_step)[i] *= ratio;
  }
}

// `subtile` counts those that the block has passed so far.
template <class Loop>
__device__ void pass_to_epilogue(Shared &shared, Loop &totals, unsigned &subtile,
                                 const Consumer &me, bool transposes) {
  constexpr int kSubtiles = subtiles_in(Loop::kTileN), kNSteps = Loop::kTileN / kSubtiles / 8;
  const int first_row = Loop::kConvertsA ? me.row : me.top + threadIdx.x % kWarp / 4;
#pragma unroll
  for (int part = 0; part < kSubtiles; part++, subtile++) {
    shared.sums_empty.wait(subtile - 1);
    RangeCheck check;
    const auto for_each_pair = [&](auto store) {
#pragma unroll
      for (int i = 0; i < 2 * kNSteps; i++) {
        const float *pair = totals.pair(i % 2, part * kNSteps + i / 2);
        store(first_row + i % 2 * 8, i / 2 * 8 + 2 * me.quarter, float2{pair[0], pair[1]});
        check.add(pair[0], pair[1]);
      }
    };
    float *sums = reinterpret_cast<float *>(shared.sums(Loop::kTileN));
    if (transposes) {
      constexpr int kStride = 4 * packs_in_a_row(kTileM);
      for_each_pair([&](int row, int col, float2 x) {
        sums[col * kStride + row] = x.x, sums[(col + 1) * kStride + row] = x.y;
      });
    } else {
      for_each_pair([&](int row, int col, float2 x) {
        *reinterpret_cast<float2 *>(sums + row * 4 * packs_in_a_row(Loop::kTileN) + col) = x;
      });
    }
    if (check.has_failed()) shared.mark_nonfinite(subtile);
    if (gridDim.y > 1) fence_release_cluster();
    // Without this condition, which is always true, ptxas spills in the main loop.
    if (threadIdx.x >= opaque_zero()) shared.sums_full.arrive();
  }
}

template <class V, class Loop>
__device__ __forceinline__ void consume_by(Shared &shared, const cmx_fused_gemm &gemm,
                                           const TileScheduler &tiles) {
  const unsigned k_tiles =
      first_k_tile_of(gemm, blockIdx.y + 1) - first_k_tile_of(gemm, blockIdx.y);
  Consumer me = {shared,
                 V::kMayHave16BitA ? gemm.of[0].a.dtype : CuDtype(kCuFloat),
                 V::kSplits && tiles.is_m_major,
                 k_tiles * tiles.tiles_of_block(),
                 {Stages(Loop::kConvertsA, Loop::kPlanes, Loop::kTileN)}};
  unsigned subtile = 0;
  if (Loop::kLoadsAhead) me.load(me.state);
  tiles.for_each_tile([&](int tile) {
    Loop totals;
    for_each_product(gemm, [&](int p, int first, int end) {
#pragma unroll 1
      for (int k_tile = first; k_tile < end; k_tile++, me.state.advance()) {
        if (Loop::kLoadsAhead) me.release_after_loads();
        totals.add_k_tile(me);
      }
      if (!V::kIsBf16x6 && p + 1 < gemm.products)
        change_scales(totals, gemm, p, tiles.corner<Variant<Family::kFp16x3, true>>(tile).col);
    });
    totals.unscale();
    pass_to_epilogue(shared, totals, subtile, me, V::kIsBf16x6 && tiles.swaps);
  });
}

template <class V, template <int, int> class Loop>
__device__ __forceinline__ void consume_16bit(Shared &shared, const cmx_fused_gemm &gemm,
                                              const TileScheduler &tiles) {
  switch (tiles.tile_n) {
    case 80: return consume_by<V, Loop<1, 80>>(shared, gemm, tiles);
    case 128: return consume_by<V, Loop<1, 128>>(shared, gemm, tiles);
    case 160: return consume_by<V, Loop<2, 80>>(shared, gemm, tiles);
    default: return consume_by<V, Loop<2, 128>>(shared, gemm, tiles);
  }
}

template <class V>
__device__ __forceinline__ void consume(Shared &shared, const cmx_fused_gemm &gemm,
                                        const TileScheduler &tiles) {
  if constexpr (V::kIsBf16x6) {
    switch (tiles.tile_n) {
      case 64: return consume_by<V, Bf16x6Loop<1, 64>>(shared, gemm, tiles);
      case 96: return consume_by<V, Bf16x6Loop<1, 96>>(shared, gemm, tiles);
      case 128: return consume_by<V, Bf16x6Loop<1, 128>>(shared, gemm, tiles);
      case 160: return consume_by<V, Bf16x6Loop<2, 80>>(shared, gemm, tiles);
      case 192: return consume_by<V, Bf16x6Loop<2, 96>>(shared, gemm, tiles);
      default: return consume_by<V, Bf16x6Loop<4, 64>>(shared, gemm, tiles);
    }
  } else if constexpr (V::kSplits) {
    if (tiles.tile_n == 80) return consume_by<V, Fp16x3Loop<80>>(shared, gemm, tiles);
    if (tiles.tile_n == 128) return consume_by<V, Fp16x3Loop<128>>(shared, gemm, tiles);
    consume_by<V, Fp16x3Loop<160>>(shared, gemm, tiles);
  } else if constexpr (V::kHasSharedA) {
    gemm.method == kCmxFp16 ? consume_16bit<V, SharedA<false>::Loop>(shared, gemm, tiles)
                            : consume_16bit<V, SharedA<true>::Loop>(shared, gemm, tiles);
  } else {
    gemm.method == kCmxFp16 ? consume_16bit<V, Fp16Loop>(shared, gemm, tiles)
                            : consume_16bit<V, Bf16Loop>(shared, gemm, tiles);
  }
}

// ---- The kernel ----

template <Family kFamily, class Epilogue>
__global__ __launch_bounds__(kThreads,
                             1) void gemm_by_wgmma(const __grid_constant__ TensorMaps maps,
                                                   const __grid_constant__ cmx_fused_gemm gemm,
                                                   const __grid_constant__ TileScheduler tiles,
                                                   const __grid_constant__ Epilogue epilogue) {
  using V = Variant<kFamily, Epilogue::kLean>;
  extern __shared__ __align__(1024) char memory[];
  Shared &shared = *reinterpret_cast<Shared *>(memory);
  if (threadIdx.x == 0) {
    for (int i = 0; i < kMaxStages; i++)
      shared.full[i].init(1), shared.empty[i].init(2 * kWarpgroupWarps);
    for (Mbarrier &turn : shared.turns) turn.init(kWarpgroupWarps);
    shared.sums_full.init(2 * kWarpgroupThreads);
    shared.remote_sums_full.init(max(gridDim.y - 1, 1U));
    shared.sums_empty.init(kWarpgroupThreads * gridDim.y);
    fence_mbarrier_init();
    for (int p = 0; p < gemm.products; p++)
      prefetch_tensor_map(maps.a[p]), prefetch_tensor_map(maps.b[p]);
  }
  if (threadIdx.x < CMX_COUNT(shared.nonfinite)) shared.nonfinite[threadIdx.x] = 0;
  if (gridDim.y > 1) fence_release_cluster();
  __syncthreads();
  cluster_sync();
  grid_dependency_wait();
  const int warpgroup = warp_uniform(threadIdx.x / kWarpgroupThreads);
  if (warpgroup == 0) {
    setmaxnreg_dec<24>();
    return produce<V>(shared, gemm, tiles, maps);
  }
  // The lean epilogue can spare some registers, without which the widest FP16x3 tile spills.
  constexpr int kEpilogueRegisters = V::kHasSharedA ? 128 : Epilogue::kLean ? 88 : 104;
  if (warpgroup > 1) {
    setmaxnreg_inc<(512 - 24 - kEpilogueRegisters) / 16 * 8>();
    consume<V>(shared, gemm, tiles);
    warpgroup_sync();
  }
  setmaxnreg_dec<kEpilogueRegisters>();
  run_epilogue<V>(shared, gemm, tiles, epilogue);
  cluster_sync();  // the other blocks read this one's shared memory until now
  recompute_marked<V>(shared, gemm, tiles, epilogue);
}

// The operand that goes through the consumers' registers, with a row for each row of a tile.
cmx_view loaded_operand(const cmx_fused_gemm &gemm, const cmx_product &p, bool swaps) {
  if (!swaps) return p.a;
  cmx_view b = cmx_view_tight(p.b.data, gemm.n, p.k, kCuFloat, p.a.device);
  b.row_step = p.b.n_stride / 4, b.col_step = p.b.k_stride / 4;
  return b;
}

TileScheduler scheduler_for(const cmx_fused_gemm &gemm, const cmx_gemm_plan &plan) {
  const int m = plan.swaps ? gemm.n : gemm.m, n = plan.swaps ? gemm.m : gemm.n,
            b_rows = int(cmx_round_up(n, kCmxPanel)) / (gemm.method == kCmxBf16x6 ? 2 : 1),
            groups = gemm.n / gemm.group_n, down = int(cmx_ceil_div(m, kTileM)),
            across_group = int(cmx_ceil_div(n / groups, plan.tile_n)),
            across = groups * gemm.members * across_group;
  const bool is_lower = cmx_skips_upper_tiles(&plan, gemm.is_symmetric),
             shares_a = (plan.swaps ? gemm.b_step : gemm.a_step) == 0,
             shares_b = (plan.swaps ? gemm.a_step : gemm.b_step) == 0;
  bool is_m_major = false;
  for (int i = 0; i < gemm.products; i++) {
    const cmx_view a = loaded_operand(gemm, gemm.of[i], plan.swaps);
    is_m_major |= !cmx_has_aligned_rows(&a);
  }
  return {plan.tile_n,
          is_lower ? down * (down + 1) / 2 : down * across,
          down,
          across,
          across_group,
          Stages(!cmx_a_needs_no_conversion(gemm.method, gemm.of[0].a.dtype),
                 cmx_planes_of(gemm.method), plan.tile_n),
          plan.swaps,
          is_m_major,
          is_lower,
          !shares_a,
          shares_b ? 0 : b_rows,
          b_rows * (shares_b ? 1 : gemm.members)};
}

cudaError_t encode(TensorMaps &maps, const cmx_fused_gemm &gemm, const TileScheduler &tiles) {
  const int tile_k = cmx_wgmma_tile_k(gemm.method);
  for (int i = 0; i < gemm.products; i++) {
    const cmx_product &p = gemm.of[i];
    if (gemm.method == kCmxBf16x6) {  // each K-tile is a group, in which two rows share 128 bytes
      const cmx_view b = cmx_view_tight(p.planes.data, 3 * tiles.plane_rows, kSwizzleBytes / 2,
                                        kCuHalf, p.a.device);
      // The planes were swizzled when they were prepacked.
      const cmx_tma_box box = {tiles.tile_n / 2, p.k_tiles, p.planes.k_stride / 2,
                               CU_TENSOR_MAP_SWIZZLE_NONE};
      CMX_CUDA_TRY(cmx_cuda_encode_tensor_map(&maps.b[i], &b, box));
    } else {
      const cmx_view b = cmx_view_tight(p.b.data, cmx_planes_of(gemm.method) * tiles.plane_rows,
                                        p.b.n_stride / 2, kCuHalf, p.a.device);
      CMX_CUDA_TRY(cmx_cuda_encode_column_groups(&maps.b[i], b, 1, tiles.tile_n));
    }
    if (gemm.taps.count > 0) break;
    cmx_view a = loaded_operand(gemm, p, tiles.swaps);
    if (tiles.is_m_major) a = cmx_view_transposed(a);
    const cmx_tma_box box = {tiles.is_m_major ? tile_k : kTileM,
                             tiles.member_groups ? gemm.members : 1,
                             tiles.swaps ? gemm.b_step : gemm.a_step, CU_TENSOR_MAP_SWIZZLE_128B};
    CMX_CUDA_TRY(cmx_cuda_encode_tensor_map(&maps.a[i], &a, box));
  }
  const cmx_view &input = gemm.of[0].a;
  for (int phase = 0; gemm.taps.count > 0 && phase < gemm.taps.stride; phase++) {
    cmx_view a = cmx_view_block(
        &input, {phase, cmx_ceil_div(input.rows - phase, gemm.taps.stride), 0, input.cols});
    a.row_step *= gemm.taps.stride;
    CMX_CUDA_TRY(cmx_cuda_encode_column_groups(&maps.a[phase], a, gemm.n / gemm.group_n, kTileM));
  }
  return cudaSuccess;
}

template <Family kFamily>
cudaError_t launch_family(const Target &target, const cmx_fused_gemm &gemm,
                          const cmx_gemm_plan &plan, const cmx_fused_task &task) {
  const TileScheduler tiles = scheduler_for(gemm, plan);
  const int64_t blocks = cmx_round_up(cmx_ceil_div(tiles.count, kMaxTilesPerBlock),
                                      cmx_resident_clusters(target.gpu, plan.split_k));
  const Grid grid = {cmx_min(tiles.count, blocks), kThreads, plan.split_k, plan.split_k > 1,
                     sizeof(Shared)};
  TensorMaps maps = {};
  CMX_CUDA_TRY(encode(maps, gemm, tiles));
  return with_epilogue<kFamily != Family::kSharedA>(task, [&](const auto &epilogue) {
    constexpr auto kKernel = gemm_by_wgmma<kFamily, std::decay_t<decltype(epilogue)>>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(target));
    return launch(target, grid, kKernel, maps, gemm, tiles, epilogue);
  });
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_gemm_by_wgmma(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                   const cmx_gemm_plan *plan, const cmx_fused_task *task) {
  using namespace cmx;
  const auto launcher = gemm->method == kCmxBf16x6   ? launch_family<Family::kBf16x6>
                        : gemm->method == kCmxFp16x3 ? launch_family<Family::kFp16x3>
                        : cmx_a_needs_no_conversion(gemm->method, gemm->of[0].a.dtype)
                            ? launch_family<Family::kSharedA>
                            : launch_family<Family::kConvertedA>;
  return launcher(*target, *gemm, *plan, *task);
}
