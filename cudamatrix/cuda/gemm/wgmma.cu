// A layer in large tiles, on Hopper. A block stays on its multiprocessor and takes tile after tile.
// Its four groups of warps each have one job:
//
//   the producers  have the copy engine bring slabs of x and w to shared memory;
//   two consumers  each take 64 rows, and use the tensor cores in turn: while one multiplies, the
//                  other rounds its next slab of x, unless that has the weights' type;
//   the finisher   takes a tile's sums through the epilogue, while the next tile is multiplied.
//
// Where tiles are few, the blocks of a cluster each take a part of the sum. Their finishers then
// read each other's shared memory, in a fixed order.
//
// Sums that are not finite are passed over, and recomputed once the block has done the rest.
#include "cudamatrix/cuda/gemm/recompute.cuh"
#include "cudamatrix/cuda/gemm/wgmma-totals.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 4 * kWarpgroupThreads;

// A convolution's x has one for each phase of its stride. Rows outside read as zeros.
struct Maps {
  CUtensorMap x[kCmxMaxProducts], w[kCmxMaxProducts];
};

// ---- The order of the work, which all the groups follow ----

struct Tiles {
  int cols;  // of each
  int down, across;
  int across_group;  // no tile lies in two groups of a convolution
  Stages stages;

  // They go down bands of rows, so that those under way share their slabs in the L2 cache.
  template <bool kMayConvolve>
  __device__ Corner corner(int tile) const {
    constexpr int kBand = 16;
    const int band = tile / (kBand * across), within = tile % (kBand * across);
    const int high = min(kBand, down - band * kBand), n = within / high;
    const int group = kMayConvolve ? unsigned(n) / across_group : 0;
    return {(band * kBand + within % high) * kRows, (n - group * across_group) * cols, group};
  }

  template <class Body>
  __device__ void for_each(Body body) const {
#pragma unroll 1
    for (int tile = blockIdx.x; tile < down * across; tile += gridDim.x) body(tile);
  }

  __device__ int count_for_block() const {
    return (down * across - 1 - blockIdx.x) / gridDim.x + 1;
  }
};

__device__ int first_slab_of(const cmx_layer &layer, unsigned part) {
  return layer.slabs * part / gridDim.y;
}

// Calls `body` with each product, and the range of its slabs that falls to this block.
template <class Body>
__device__ void for_each_product(const cmx_layer &layer, Body body) {
  int first = first_slab_of(layer, blockIdx.y), end = first_slab_of(layer, blockIdx.y + 1);
#pragma unroll 1
  for (int p = 0; p < layer.products; p++) {
    const int slabs = layer.of[p].slabs;
    body(p, max(first, 0), min(end, slabs));
    first -= slabs, end -= slabs;
  }
}

// The scales of N neighbouring columns, or any others if they are outside the layer.
template <int N>
__device__ Pack<float, N> scales_at(const cmx_layer &layer, int product, int col) {
  return *reinterpret_cast<const Pack<float, N> *>(layer.of[product].w.scales +
                                                   (col < layer.cols ? col : 0));
}

// ---- The producers ----

// Where a slab comes from.
struct Source {
  int map;  // of x
  Corner x, w;
};

template <bool kMayConvolve>
__device__ Source source_of(const cmx_layer &layer, Corner tile, int product, unsigned slab) {
  if (!kMayConvolve || layer.taps.count == 0)
    return {product, {tile.row, int(slab) * kCmxTileK}, {tile.col, int(slab) * kCmxTileK}};
  const int each = unsigned(layer.channels + kCmxTileK - 1) / kCmxTileK;
  const int tap = slab / each, channel = slab % each * kCmxTileK;
  const unsigned row = term_at(layer, 0, layer.taps.pad, 0).row + tap * layer.taps.dilation;
  return {int(row % layer.taps.stride),
          {tile.row + int(row / layer.taps.stride) - layer.taps.pad, channel, tile.group},
          {tile.group * layer.group_cols + tile.col, tap * layer.channels + channel}};
}

// One thread is too slow for short slabs, so a few take them in turn. More than the ring is deep
// could take one phase of a barrier for another.
template <bool kMayConvolve>
__device__ void produce(Shared &shared, const cmx_layer &layer, const Tiles &tiles,
                        const Maps &maps) {
  const int planes = cmx_planes_of(layer.method), x_boxes = layer.of[0].x.dtype == kCuFloat ? 2 : 1;
  const unsigned producers = tiles.stages.depth >= 4  ? 4
                             : tiles.stages.depth > 2 ? 2
                                                      : 1,
                 own = warp_uniform(threadIdx.x / kWarp);
  if (own >= producers || threadIdx.x % kWarp != 0) return;
  Ring ring = {tiles.stages};
  tiles.for_each([&](int tile) {
    const Corner corner = tiles.corner<kMayConvolve>(tile);
    for_each_product(layer, [&](int p, int first, int end) {
#pragma unroll 1
      for (int slab = first; slab < end; slab++, ring.advance()) {
        if ((ring.count & (producers - 1)) != own) continue;
        Barrier &full = shared.full[ring.x()];
        char *x = shared.x(ring), *w = shared.w(ring);
        Source from = source_of<kMayConvolve>(layer, corner, p, slab);
        shared.empty[ring.x()].await(ring.phase() - 1);
        full.arrive_and_expect(x_boxes * kBoxBytes + ring.stages.w_bytes);
        tma_load(x, maps.x[from.map], from.x, full);
        from.x.col += kCmxTileK / 2;
        if (x_boxes == 2) tma_load(x + kBoxBytes, maps.x[from.map], from.x, full);
        tma_load(w, maps.w[p], from.w, full);
        from.w.row += int(cmx_round_up(layer.cols, kCmxPanel));
        if (planes == 2) tma_load(w + tiles.cols * kBoxRowBytes, maps.w[p], from.w, full);
      }
    });
  });
}

// ---- The consumers ----

// Each product's weights have their own scales. The finisher applies those of the last. A lane
// works out the ratios of two columns in each 64. One that underflows becomes NaN, to be
// recomputed.
template <class T>
__device__ void change_scales(T &totals, const cmx_layer &layer, int product, int left) {
  const int lane = threadIdx.x % kWarp;
  float ratios[(T::kCols + 63) / 64][2];
  bool same = true;
#pragma unroll
  for (int n = 0; 64 * n < T::kCols; n++) {
    const int col = left + 64 * n + 2 * lane;
    const auto before = scales_at<2>(layer, product, col),
               after = scales_at<2>(layer, product + 1, col);
    for (int i = 0; i < 2; i++) {
      const float ratio = before.at[i] * quick_reciprocal_of(after.at[i]);
      ratios[n][i] = ratio >= FLT_MIN ? ratio : NAN;
      same &= ratio == 1;
    }
  }
  if (__all_sync(~0U, same)) return;
  totals.settle();
#pragma unroll
  for (int n = 0; n < T::kCols / 4; n++) {
    const int eighth = n / 2, i = n % 2;
    const float ratio = __shfl_sync(~0U, ratios[eighth / 8][i], eighth % 8 * 4 + lane % 4);
    totals.pair(0, eighth)[i] *= ratio, totals.pair(1, eighth)[i] *= ratio;
  }
}

template <class T>
__device__ void hand_over(Shared &shared, T &totals, unsigned &handed, const Consumer &me) {
  constexpr int kHalves = handovers_for(T::kCols), kEighths = T::kCols / kHalves / 8;
  const int first_row = T::kRoundsX ? me.row : me.top + threadIdx.x % kWarp / 4;
#pragma unroll
  for (int half = 0; half < kHalves; half++, handed++) {
    shared.sums_empty.await(handed - 1);
    RangeCheck check;
#pragma unroll
    for (int i = 0; i < 2 * kEighths; i++) {
      const float *pair = totals.pair(i % 2, half * kEighths + i / 2);
      auto *row = reinterpret_cast<float2 *>(shared.sums(T::kCols, first_row + i % 2 * 8));
      row[i / 2 * 4 + me.quarter] = {pair[0], pair[1]};
      check.add(pair[0], pair[1]);
    }
    if (check.has_failed()) shared.mark_nonfinite(handed);
    if (gridDim.y > 1) release_to_peers();
    // With no condition, ptxas spills in the main loop.
    if (threadIdx.x >= hidden_zero()) shared.sums_full.arrive();
  }
}

template <class T>
__device__ __forceinline__ void consume_as(Shared &shared, const cmx_layer &layer,
                                           const Tiles &tiles) {
  const unsigned slabs = first_slab_of(layer, blockIdx.y + 1) - first_slab_of(layer, blockIdx.y);
  Consumer me = {shared,
                 layer.of[0].x.dtype,
                 slabs * tiles.count_for_block(),
                 {Stages(T::kRoundsX, T::kPlanes, T::kCols)}};
  unsigned handed = 0;
  if (T::kRoundsX) me.load(me.ring);
  tiles.for_each([&](int tile) {
    T totals;
    for_each_product(layer, [&](int p, int first, int end) {
#pragma unroll 1
      for (int slab = first; slab < end; slab++, me.ring.advance()) {
        if (T::kRoundsX) me.release_after_loads();
        totals.add(me);
        if (!T::kRoundsX) me.release();
      }
      if (p + 1 < layer.products) change_scales(totals, layer, p, tiles.corner<false>(tile).col);
    });
    totals.settle();
    hand_over(shared, totals, handed, me);
  });
}

template <template <int, int> class T>
__device__ __forceinline__ void consume_directly(Shared &shared, const cmx_layer &layer,
                                                 const Tiles &tiles) {
  switch (tiles.cols) {
    case 80: return consume_as<T<1, 80>>(shared, layer, tiles);
    case 128: return consume_as<T<1, 128>>(shared, layer, tiles);
    case 160: return consume_as<T<2, 80>>(shared, layer, tiles);
    default: return consume_as<T<2, 128>>(shared, layer, tiles);
  }
}

template <bool kMayBeAlike>
__device__ __forceinline__ void consume(Shared &shared, const cmx_layer &layer,
                                        const Tiles &tiles) {
  if (kMayBeAlike && cmx_factors_are_alike(&layer)) {
    return layer.method == kCmxInHalf
               ? consume_directly<Alike<false>::BoxTotals>(shared, layer, tiles)
               : consume_directly<Alike<true>::BoxTotals>(shared, layer, tiles);
  }
  if (layer.method == kCmxInHalf) return consume_directly<HalfTotals>(shared, layer, tiles);
  if (layer.method == kCmxInBFloat16) return consume_directly<BFloat16Totals>(shared, layer, tiles);
  if (tiles.cols == 80) return consume_as<SplitTotals<80>>(shared, layer, tiles);
  if (tiles.cols == 128) return consume_as<SplitTotals<128>>(shared, layer, tiles);
  consume_as<SplitTotals<160>>(shared, layer, tiles);
}

// ---- The finisher ----

// A lane's column of packs in the sums that have been handed over.
struct SumColumn {
  const float4 *top;
  int step;
  Pack<float> scales;

  template <int P>
  __device__ void read(Pack<float> (&sums)[P], int row) const {
    const auto at = [&](int p) { return top + (row + p) * step; };
    if (gridDim.y == 1) {
#pragma unroll
      for (int p = 0; p < P; p++) sums[p] = bit_cast<Pack<float>>(*at(p));
    } else {
      for (Pack<float> &sum : sums) sum = {};
#pragma unroll 1
      for (unsigned part = 0; part < gridDim.y; part++) {
#pragma unroll
        for (int p = 0; p < P; p++) {
          const auto theirs = bit_cast<Pack<float>>(read_in_peer(part, at(p)));
          for (int i = 0; i < 4; i++) sums[p].at[i] += theirs.at[i];
        }
      }
    }
#pragma unroll
    for (int n = 0; n < 4 * P; n++) sums[n / 4].at[n % 4] *= scales.at[n % 4];
  }
};

// An arrival in a peer is slow, so the finisher makes one for all of its block's consumers.
__device__ void await_all_parts(Shared &shared, int taken, unsigned thread) {
  shared.sums_full.await(taken);
  if (gridDim.y == 1) return;
  if (thread < gridDim.y && thread != blockIdx.y) {
    release_to_peers();
    shared.peers_full.arrive_in_peer(thread);
  }
  shared.peers_full.await(taken);
  acquire_from_peers();
}

__device__ void free_all_parts(Shared &shared) {
  shared.sums_empty.arrive();
#pragma unroll 1
  for (unsigned other = 1; other < gridDim.y; other++)
    shared.sums_empty.arrive_in_peer(other <= blockIdx.y ? other - 1 : other);
}

__device__ int handovers_in_block(const Tiles &tiles) {
  return handovers_for(tiles.cols) * tiles.count_for_block();
}

template <bool kMayConvolve>
__device__ Region region_of_handover(const cmx_layer &layer, const Tiles &tiles, int n) {
  const int halves = handovers_for(tiles.cols), width = tiles.cols / halves;
  const Corner corner = tiles.corner<kMayConvolve>(blockIdx.x + n / halves * gridDim.x);
  const int left = corner.group * layer.group_cols + corner.col + n % halves * width;
  return {corner.row, min(corner.row + kRows, layer.rows), left,
          min(left + width, (corner.group + 1) * layer.group_cols), corner.group};
}

template <class Epilogue, int P>
__device__ void finish_strip(const Epilogue &epilogue, Strip<P> strip,
                             const typename Epilogue::Columns &columns, const SumColumn &sums,
                             int row_in_tile) {
  Pack<float> loaded[P] = {}, values[P];
  epilogue.load(strip, loaded);
  sums.read(values, row_in_tile);
  epilogue.run(strip, columns, loaded, values);
}

// A lane keeps to a column of packs. The warps of all the parts take its strips in turn. The
// consumers come when they have no more to multiply, and share the last sums.
template <class Epilogue>
__device__ void finish(Shared &shared, const cmx_layer &layer, const Tiles &tiles,
                       const Epilogue &epilogue) {
  constexpr int P = Epilogue::kStripRows;
  const int thread = threadIdx.x - kWarpgroupThreads, pack = thread % kWarp;
  const int last = handovers_in_block(tiles) - 1;
#pragma unroll 1
  for (int taken = warp_uniform(thread < kWarpgroupThreads) ? 0 : last; taken <= last; taken++) {
    const int hop = (taken < last ? 1 : 3) * kWarpgroupWarps * gridDim.y * P;
    const Region region = region_of_handover<!Epilogue::kLean>(layer, tiles, taken);
    const int top = region.top, col = region.left + 4 * pack, count = region.right - col;
#pragma unroll 1
    for (int c = region.left; c < region.right && top + thread < region.bottom; c += 32)
      epilogue.prefetch(top + thread, c);
    const auto columns = epilogue.load_columns(col, count);
    const SumColumn sums = {shared.sums(tiles.cols, 0) + pack, packs_in_a_row(tiles.cols),
                            scales_at<4>(layer, layer.products - 1, col)};
    await_all_parts(shared, taken, thread);
    const int rows = count > 0 && !shared.is_nonfinite(taken) ? region.bottom - top : 0;
    int row = (thread / kWarp * gridDim.y + blockIdx.y) * P;
#pragma unroll 1
    for (; row + P <= rows; row += hop)
      finish_strip(epilogue, Strip<P>{top + row, col, count}, columns, sums, row);
#pragma unroll 1
    for (; row < rows; row++)
      finish_strip(epilogue, Strip<1>{top + row, col, count}, columns, sums, row);
    if (taken < last) free_all_parts(shared);
  }
}

// The three warpgroups that are left share their registers equally for this.
template <class Epilogue>
__device__ void recompute_marked(const Shared &shared, const cmx_layer &layer, const Tiles &tiles,
                                 const Epilogue &epilogue) {
  const int handovers = handovers_in_block(tiles), warps = 3 * kWarpgroupWarps * gridDim.y;
  unsigned marks = 0;
#pragma unroll 1
  for (int n = 0; n < handovers; n += 32) marks |= shared.nonfinite[n / 32];
  if (warp_uniform(marks == 0)) return;
  warpgroup_sync();
  setmaxnreg_inc<160>();
  int warp = (threadIdx.x / kWarp - kWarpgroupWarps) * gridDim.y + blockIdx.y;
#pragma unroll 1
  for (int n = 0; n < handovers; n++) {
    if (!shared.is_nonfinite(n)) continue;
    const Region region = region_of_handover<!Epilogue::kLean>(layer, tiles, n);
    warp = recompute_nonfinite(layer, epilogue, region, warp, warps);
  }
}

template <class Epilogue>
__global__ __launch_bounds__(kThreads, 1)  // the groups trade registers
    void layer_by_wgmma(const __grid_constant__ Maps maps, const __grid_constant__ cmx_layer layer,
                        const __grid_constant__ Tiles tiles,
                        const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) char memory[];
  Shared &shared = *reinterpret_cast<Shared *>(memory);
  if (threadIdx.x == 0) {
    for (int i = 0; i < kDeepestRing; i++)
      shared.full[i].init(1), shared.empty[i].init(2 * kWarpgroupWarps);
    for (Barrier &turn : shared.turns) turn.init(kWarpgroupWarps);
    shared.sums_full.init(2 * kWarpgroupThreads);
    shared.peers_full.init(max(gridDim.y - 1, 1U));
    shared.sums_empty.init(kWarpgroupThreads * gridDim.y);
    show_barriers_to_peers();
    for (int p = 0; p < layer.products; p++)
      prefetch_tensor_map(maps.x[p]), prefetch_tensor_map(maps.w[p]);
  }
  if (threadIdx.x < CMX_COUNT(shared.nonfinite)) shared.nonfinite[threadIdx.x] = 0;
  if (gridDim.y > 1) release_to_peers();
  __syncthreads();
  cluster_sync();
  grid_dependency_wait();
  const int group = warp_uniform(threadIdx.x / kWarpgroupThreads);
  if (group == 0) {
    setmaxnreg_dec<24>();
    return produce<!Epilogue::kLean>(shared, layer, tiles, maps);
  }
  // The lean epilogue can spare some, without which the widest split tile spills.
  constexpr int kFinisherRegisters = Epilogue::kLean ? 88 : 104;
  if (group > 1) {
    setmaxnreg_inc<(512 - 24 - kFinisherRegisters) / 2>();
    consume<!Epilogue::kLean>(shared, layer, tiles);
    warpgroup_sync();
  }
  setmaxnreg_dec<kFinisherRegisters>();
  finish(shared, layer, tiles, epilogue);
  cluster_sync();  // which read this block's memory until now
  recompute_marked(shared, layer, tiles, epilogue);
}

Tiles tiles_of(const cmx_layer &layer, int cols) {
  const int across_group = int(cmx_ceil_div(layer.group_cols, cols));
  return {cols, int(cmx_ceil_div(layer.rows, kRows)), layer.cols / layer.group_cols * across_group,
          across_group, Stages(!cmx_factors_are_alike(&layer), cmx_planes_of(layer.method), cols)};
}

cudaError_t describe(Maps &maps, const cmx_layer &layer, int tile_cols) {
  for (int p = 0; p < layer.products; p++) {
    const cmx_factors &f = layer.of[p];
    const int64_t rows = cmx_planes_of(layer.method) * cmx_round_up(layer.cols, kCmxPanel);
    const cmx_view w = cmx_view_tight(f.w.data, rows, f.w.row_bytes / 2, kCuHalf, f.x.device);
    const int stride = max(1, layer.taps.stride);
    for (int phase = 0; phase < stride; phase++) {
      cmx_view x =
          cmx_view_block(&f.x, {phase, cmx_ceil_div(f.x.rows - phase, stride), 0, f.x.cols});
      x.row_step *= stride;
      CMX_CUDA_TRY(
          cmx_cuda_encode_tensor_map(&maps.x[p + phase], &x, layer.cols / layer.group_cols, kRows));
    }
    CMX_CUDA_TRY(cmx_cuda_encode_tensor_map(&maps.w[p], &w, 1, tile_cols));
  }
  return cudaSuccess;
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_layer_by_wgmma(const cmx_cuda_target *target, const cmx_layer *layer,
                                    cmx_tiling tiling, const cmx_fused_task *task) {
  using namespace cmx;
  const Tiles tiles = tiles_of(*layer, tiling.cols);
  const int64_t count = tiles.down * tiles.across,
                at_once = cmx_clusters_at_once(target->gpu, tiling.parts),
                blocks =
                    cmx_min(count, cmx_round_up(cmx_ceil_div(count, kMaxTilesInBlock), at_once));
  const Grid grid = {blocks, kThreads, tiling.parts, tiling.parts > 1, sizeof(Shared)};
  Maps maps = {};
  CMX_CUDA_TRY(describe(maps, *layer, tiling.cols));
  return with_epilogue(*task, [&](const auto &epilogue) {
    constexpr auto kKernel = layer_by_wgmma<std::decay_t<decltype(epilogue)>>;
    CMX_CUDA_TRY(allow_all_shared_memory<kKernel>(*target));
    return launch(*target, grid, kKernel, maps, *layer, tiles, epilogue);
  });
}
