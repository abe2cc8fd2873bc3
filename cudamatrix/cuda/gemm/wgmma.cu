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
#include "cudamatrix/cuda/gemm/recompute.cuh"
#include "cudamatrix/cuda/gemm/wgmma-mainloops.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 4 * kWarpgroupThreads;

// A convolution has a map of A for each phase of its stride. Rows outside a map read as zeros.
struct TensorMaps {
  CUtensorMap a[kCmxMaxProducts], b[kCmxMaxProducts];
};

// ---- The order of the work, which all the warpgroups follow ----

struct TileScheduler {
  int tile_n;
  int down, across, across_group;  // numbers of tiles
  Stages stages;

  // The tiles go down bands of rows, so that those under way share their operands in the L2 cache.
  template <bool kMayConvolve>
  __device__ Coordinates corner(int tile) const {
    constexpr int kBand = 16;
    const int band = tile / (kBand * across), within = tile % (kBand * across);
    const int high = min(kBand, down - band * kBand), n = within / high;
    const int group = kMayConvolve ? unsigned(n) / across_group : 0;
    return {(band * kBand + within % high) * kTileM, (n - group * across_group) * tile_n, group};
  }

  template <class Body>
  __device__ void for_each_tile(Body body) const {
#pragma unroll 1
    for (int tile = blockIdx.x; tile < down * across; tile += gridDim.x) body(tile);
  }

  __device__ int tiles_of_block() const { return (down * across - 1 - blockIdx.x) / gridDim.x + 1; }
  __device__ int subtiles_of_block() const { return subtiles_in(tile_n) * tiles_of_block(); }
};

__device__ int first_k_tile_of(const cmx_fused_gemm &gemm, unsigned rank) {
  return gemm.k_tiles * rank / gridDim.y;
}

// Calls `body` with each product, and the range of its K-tiles that falls to this block.
template <class Body>
__device__ void for_each_product(const cmx_fused_gemm &gemm, Body body) {
  int first = first_k_tile_of(gemm, blockIdx.y), end = first_k_tile_of(gemm, blockIdx.y + 1);
#pragma unroll 1
  for (int p = 0; p < gemm.products; p++) {
    const int k_tiles = gemm.of[p].k_tiles;
    body(p, max(first, 0), min(end, k_tiles));
    first -= k_tiles, end -= k_tiles;
  }
}

// The scales of B for N neighbouring columns. Columns past the edge get any others.
template <int N>
__device__ Pack<float, N> scales_at(const cmx_fused_gemm &gemm, int product, int col) {
  return *reinterpret_cast<const Pack<float, N> *>(gemm.of[product].b.scales +
                                                   (col < gemm.n ? col : 0));
}

// ---- The producer ----

// Where a K-tile comes from.
struct Source {
  int map_of_a;
  Coordinates a, b;
};

template <bool kMayConvolve>
__device__ Source source_of(const cmx_fused_gemm &gemm, Coordinates tile, int product,
                            unsigned k_tile) {
  if (!kMayConvolve || gemm.taps.count == 0)
    return {product, {tile.row, int(k_tile) * kCmxTileK}, {tile.col, int(k_tile) * kCmxTileK}};
  const int per_tap = unsigned(gemm.channels + kCmxTileK - 1) / kCmxTileK;
  const int tap = k_tile / per_tap, channel = k_tile % per_tap * kCmxTileK;
  const unsigned row = im2col(gemm, 0, gemm.taps.pad, 0).row + tap * gemm.taps.dilation;
  return {int(row % gemm.taps.stride),
          {tile.row + int(row / gemm.taps.stride) - gemm.taps.pad, channel, tile.group},
          {tile.group * gemm.group_n + tile.col, tap * gemm.channels + channel}};
}

// One thread cannot keep up with quick K-tiles, so a few warps take them in turn. With more of them
// than stages, one could mistake one phase of a barrier for another.
template <bool kMayConvolve>
__device__ void produce(Shared &shared, const cmx_fused_gemm &gemm, const TileScheduler &tiles,
                        const TensorMaps &maps) {
  const int planes = cmx_planes_of(gemm.method), a_boxes = gemm.of[0].a.dtype == kCuFloat ? 2 : 1;
  const unsigned warps = tiles.stages.count >= 4  ? 4
                         : tiles.stages.count > 2 ? 2
                                                  : 1,
                 warp = warp_uniform(threadIdx.x / kWarp);
  if (warp >= warps || threadIdx.x % kWarp != 0) return;
  PipelineState state = {tiles.stages};
  tiles.for_each_tile([&](int tile) {
    const Coordinates corner = tiles.corner<kMayConvolve>(tile);
    for_each_product(gemm, [&](int p, int first, int end) {
#pragma unroll 1
      for (int k_tile = first; k_tile < end; k_tile++, state.advance()) {
        if ((state.k_tiles & (warps - 1)) != warp) continue;
        Mbarrier &full = shared.full[state.stage()];
        char *a = shared.a(state), *b = shared.b(state);
        Source from = source_of<kMayConvolve>(gemm, corner, p, k_tile);
        shared.empty[state.stage()].wait(state.phase() - 1);
        full.arrive_expect_tx(a_boxes * kBoxBytes + state.stages.b_bytes);
        tma_load(a, maps.a[from.map_of_a], from.a, full);
        from.a.col += kCmxTileK / 2;
        if (a_boxes == 2) tma_load(a + kBoxBytes, maps.a[from.map_of_a], from.a, full);
        tma_load(b, maps.b[p], from.b, full);
        from.b.row += int(cmx_round_up(gemm.n, kCmxPanel));
        if (planes == 2) tma_load(b + tiles.tile_n * kSwizzleBytes, maps.b[p], from.b, full);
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
                                 const Consumer &me) {
  constexpr int kSubtiles = subtiles_in(Loop::kTileN), kNSteps = Loop::kTileN / kSubtiles / 8;
  const int first_row = Loop::kConvertsA ? me.row : me.top + threadIdx.x % kWarp / 4;
#pragma unroll
  for (int part = 0; part < kSubtiles; part++, subtile++) {
    shared.sums_empty.wait(subtile - 1);
    RangeCheck check;
#pragma unroll
    for (int i = 0; i < 2 * kNSteps; i++) {
      const float *pair = totals.pair(i % 2, part * kNSteps + i / 2);
      auto *row = reinterpret_cast<float2 *>(shared.sums(Loop::kTileN, first_row + i % 2 * 8));
      row[i / 2 * 4 + me.quarter] = {pair[0], pair[1]};
      check.add(pair[0], pair[1]);
    }
    if (check.has_failed()) shared.mark_nonfinite(subtile);
    if (gridDim.y > 1) fence_release_cluster();
    // Without this condition, which is always true, ptxas spills in the main loop.
    if (threadIdx.x >= opaque_zero()) shared.sums_full.arrive();
  }
}

template <class Loop>
__device__ __forceinline__ void consume_by(Shared &shared, const cmx_fused_gemm &gemm,
                                           const TileScheduler &tiles) {
  const unsigned k_tiles =
      first_k_tile_of(gemm, blockIdx.y + 1) - first_k_tile_of(gemm, blockIdx.y);
  Consumer me = {shared,
                 gemm.of[0].a.dtype,
                 k_tiles * tiles.tiles_of_block(),
                 {Stages(Loop::kConvertsA, Loop::kPlanes, Loop::kTileN)}};
  unsigned subtile = 0;
  if (Loop::kConvertsA) me.load(me.state);
  tiles.for_each_tile([&](int tile) {
    Loop totals;
    for_each_product(gemm, [&](int p, int first, int end) {
#pragma unroll 1
      for (int k_tile = first; k_tile < end; k_tile++, me.state.advance()) {
        if (Loop::kConvertsA) me.release_after_loads();
        totals.add_k_tile(me);
        if (!Loop::kConvertsA) me.release();
      }
      if (p + 1 < gemm.products) change_scales(totals, gemm, p, tiles.corner<false>(tile).col);
    });
    totals.unscale();
    pass_to_epilogue(shared, totals, subtile, me);
  });
}

template <template <int, int> class Loop>
__device__ __forceinline__ void consume_16bit(Shared &shared, const cmx_fused_gemm &gemm,
                                              const TileScheduler &tiles) {
  switch (tiles.tile_n) {
    case 80: return consume_by<Loop<1, 80>>(shared, gemm, tiles);
    case 128: return consume_by<Loop<1, 128>>(shared, gemm, tiles);
    case 160: return consume_by<Loop<2, 80>>(shared, gemm, tiles);
    default: return consume_by<Loop<2, 128>>(shared, gemm, tiles);
  }
}

template <bool kMayHave16BitA>
__device__ __forceinline__ void consume(Shared &shared, const cmx_fused_gemm &gemm,
                                        const TileScheduler &tiles) {
  if (kMayHave16BitA && cmx_a_needs_no_conversion(gemm.method, gemm.of[0].a.dtype)) {
    return gemm.method == kCmxFp16 ? consume_16bit<SharedA<false>::Loop>(shared, gemm, tiles)
                                   : consume_16bit<SharedA<true>::Loop>(shared, gemm, tiles);
  }
  if (gemm.method == kCmxFp16) return consume_16bit<Fp16Loop>(shared, gemm, tiles);
  if (gemm.method == kCmxBf16) return consume_16bit<Bf16Loop>(shared, gemm, tiles);
  if (tiles.tile_n == 80) return consume_by<Fp16x3Loop<80>>(shared, gemm, tiles);
  if (tiles.tile_n == 128) return consume_by<Fp16x3Loop<128>>(shared, gemm, tiles);
  consume_by<Fp16x3Loop<160>>(shared, gemm, tiles);
}

// ---- The epilogue warpgroup ----

// A lane's column of packs in the buffer of sums.
struct SumColumn {
  const float4 *top;
  int stride;
  Pack<float> scales;

  template <int P>
  __device__ void read(Pack<float> (&sums)[P], int row) const {
    const auto at = [&](int p) { return top + (row + p) * stride; };
    if (gridDim.y == 1) {
#pragma unroll
      for (int p = 0; p < P; p++) sums[p] = bit_cast<Pack<float>>(*at(p));
    } else {
      for (Pack<float> &sum : sums) sum = {};
#pragma unroll 1
      for (unsigned rank = 0; rank < gridDim.y; rank++) {
#pragma unroll
        for (int p = 0; p < P; p++) {
          const auto partial = bit_cast<Pack<float>>(load_remote(rank, at(p)));
          for (int i = 0; i < 4; i++) sums[p].at[i] += partial.at[i];
        }
      }
    }
#pragma unroll
    for (int n = 0; n < 4 * P; n++) sums[n / 4].at[n % 4] *= scales.at[n % 4];
  }
};

// A remote arrival is slow, so one thread makes it on behalf of all the block's consumers.
__device__ void wait_for_cluster_sums(Shared &shared, int subtile, unsigned thread) {
  shared.sums_full.wait(subtile);
  if (gridDim.y == 1) return;
  if (thread < gridDim.y && thread != blockIdx.y) {
    fence_release_cluster();
    shared.remote_sums_full.arrive_remote(thread);
  }
  shared.remote_sums_full.wait(subtile);
  fence_acquire_cluster();
}

__device__ void release_cluster_sums(Shared &shared) {
  shared.sums_empty.arrive();
#pragma unroll 1
  for (unsigned other = 1; other < gridDim.y; other++)
    shared.sums_empty.arrive_remote(other <= blockIdx.y ? other - 1 : other);
}

template <bool kMayConvolve>
__device__ Region region_of_subtile(const cmx_fused_gemm &gemm, const TileScheduler &tiles, int n) {
  const int parts = subtiles_in(tiles.tile_n), width = tiles.tile_n / parts;
  const Coordinates corner = tiles.corner<kMayConvolve>(blockIdx.x + n / parts * gridDim.x);
  const int left = corner.group * gemm.group_n + corner.col + n % parts * width;
  return {corner.row, min(corner.row + kTileM, gemm.m), left,
          min(left + width, (corner.group + 1) * gemm.group_n), corner.group};
}

template <class Epilogue, int P>
__device__ void store_strip(const Epilogue &epilogue, Strip<P> strip,
                            const typename Epilogue::Columns &columns, const SumColumn &sums,
                            int row_in_tile) {
  Pack<float> loaded[P] = {}, values[P];
  epilogue.load(strip, loaded);
  sums.read(values, row_in_tile);
  epilogue.run(strip, columns, loaded, values);
}

// A lane keeps to one column of packs, and the warps of the whole cluster take its strips in turn.
// The consumers join in for the last subtile, when they have nothing left to multiply.
template <class Epilogue>
__device__ void run_epilogue(Shared &shared, const cmx_fused_gemm &gemm, const TileScheduler &tiles,
                             const Epilogue &epilogue) {
  constexpr int P = Epilogue::kStripRows;
  const int thread = threadIdx.x - kWarpgroupThreads, pack = thread % kWarp;
  const int last = tiles.subtiles_of_block() - 1;
#pragma unroll 1
  for (int subtile = warp_uniform(thread < kWarpgroupThreads) ? 0 : last; subtile <= last;
       subtile++) {
    const int stride = (subtile < last ? 1 : 3) * kWarpgroupWarps * gridDim.y * P;
    const Region region = region_of_subtile<!Epilogue::kLean>(gemm, tiles, subtile);
    const int top = region.top, col = region.left + 4 * pack, count = region.right - col;
#pragma unroll 1
    for (int c = region.left; c < region.right && top + thread < region.bottom; c += 32)
      epilogue.prefetch(top + thread, c);
    const auto columns = epilogue.load_columns(col, count);
    const SumColumn sums = {shared.sums(tiles.tile_n, 0) + pack, packs_in_a_row(tiles.tile_n),
                            scales_at<4>(gemm, gemm.products - 1, col)};
    wait_for_cluster_sums(shared, subtile, thread);
    const int rows = count > 0 && !shared.is_nonfinite(subtile) ? region.bottom - top : 0;
    int row = (thread / kWarp * gridDim.y + blockIdx.y) * P;
#pragma unroll 1
    for (; row + P <= rows; row += stride)
      store_strip(epilogue, Strip<P>{top + row, col, count}, columns, sums, row);
#pragma unroll 1
    for (; row < rows; row++)
      store_strip(epilogue, Strip<1>{top + row, col, count}, columns, sums, row);
    if (subtile < last) release_cluster_sums(shared);
  }
}

// The three warpgroups that are left share their registers equally for this.
template <class Epilogue>
__device__ void recompute_marked(const Shared &shared, const cmx_fused_gemm &gemm,
                                 const TileScheduler &tiles, const Epilogue &epilogue) {
  const int subtiles = tiles.subtiles_of_block(), warps = 3 * kWarpgroupWarps * gridDim.y;
  unsigned marks = 0;
#pragma unroll 1
  for (int n = 0; n < subtiles; n += 32) marks |= shared.nonfinite[n / 32];
  if (warp_uniform(marks == 0)) return;
  warpgroup_sync();
  setmaxnreg_inc<160>();
  int warp = (threadIdx.x / kWarp - kWarpgroupWarps) * gridDim.y + blockIdx.y;
#pragma unroll 1
  for (int n = 0; n < subtiles; n++) {
    if (!shared.is_nonfinite(n)) continue;
    const Region region = region_of_subtile<!Epilogue::kLean>(gemm, tiles, n);
    warp = recompute_nonfinite(gemm, epilogue, region, warp, warps);
  }
}

template <class Epilogue>
__global__ __launch_bounds__(kThreads,
                             1) void gemm_by_wgmma(const __grid_constant__ TensorMaps maps,
                                                   const __grid_constant__ cmx_fused_gemm gemm,
                                                   const __grid_constant__ TileScheduler tiles,
                                                   const __grid_constant__ Epilogue epilogue) {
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
    return produce<!Epilogue::kLean>(shared, gemm, tiles, maps);
  }
  // The lean epilogue can spare some registers, without which the widest FP16x3 tile spills.
  constexpr int kEpilogueRegisters = Epilogue::kLean ? 88 : 104;
  if (warpgroup > 1) {
    setmaxnreg_inc<(512 - 24 - kEpilogueRegisters) / 2>();
    consume<!Epilogue::kLean>(shared, gemm, tiles);
    warpgroup_sync();
  }
  setmaxnreg_dec<kEpilogueRegisters>();
  run_epilogue(shared, gemm, tiles, epilogue);
  cluster_sync();  // the other blocks read this one's shared memory until now
  recompute_marked(shared, gemm, tiles, epilogue);
}

cudaError_t encode(TensorMaps &maps, const cmx_fused_gemm &gemm, int tile_n) {
  for (int i = 0; i < gemm.products; i++) {
    const cmx_product &p = gemm.of[i];
    const int64_t rows = cmx_planes_of(gemm.method) * cmx_round_up(gemm.n, kCmxPanel);
    const cmx_view b = cmx_view_tight(p.b.data, rows, p.b.n_stride / 2, kCuHalf, p.a.device);
    const int stride = max(1, gemm.taps.stride);
    for (int phase = 0; phase < stride; phase++) {
      cmx_view a =
          cmx_view_block(&p.a, {phase, cmx_ceil_div(p.a.rows - phase, stride), 0, p.a.cols});
      a.row_step *= stride;
      CMX_CUDA_TRY(
          cmx_cuda_encode_tensor_map(&maps.a[i + phase], &a, gemm.n / gemm.group_n, kTileM));
    }
    CMX_CUDA_TRY(cmx_cuda_encode_tensor_map(&maps.b[i], &b, 1, tile_n));
  }
  return cudaSuccess;
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_gemm_by_wgmma(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                   const cmx_gemm_plan *plan, const cmx_fused_task *task) {
  using namespace cmx;
  const int across_group = int(cmx_ceil_div(gemm->group_n, plan->tile_n));
  const TileScheduler tiles = {plan->tile_n, int(cmx_ceil_div(gemm->m, kTileM)),
                               gemm->n / gemm->group_n * across_group, across_group,
                               Stages(!cmx_a_needs_no_conversion(gemm->method, gemm->of[0].a.dtype),
                                      cmx_planes_of(gemm->method), plan->tile_n)};
  const int64_t count = tiles.down * tiles.across,
                blocks = cmx_round_up(cmx_ceil_div(count, kMaxTilesPerBlock),
                                      cmx_resident_clusters(target->gpu, plan->split_k));
  const Grid grid = {cmx_min(count, blocks), kThreads, plan->split_k, plan->split_k > 1,
                     sizeof(Shared)};
  TensorMaps maps = {};
  CMX_CUDA_TRY(encode(maps, *gemm, plan->tile_n));
  return with_epilogue(*task, [&](const auto &epilogue) {
    constexpr auto kKernel = gemm_by_wgmma<std::decay_t<decltype(epilogue)>>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(*target));
    return launch(*target, grid, kKernel, maps, *gemm, tiles, epilogue);
  });
}
