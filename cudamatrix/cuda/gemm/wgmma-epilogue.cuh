// The epilogue warpgroup of wgmma.cu, and the recomputing of subtiles that it has to skip.
#pragma once

#include "cudamatrix/cuda/gemm/bf16x6.cuh"
#include "cudamatrix/cuda/gemm/recompute.cuh"
#include "cudamatrix/cuda/gemm/wgmma-scheduler.cuh"

namespace cmx {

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
__device__ inline void wait_for_cluster_sums(Shared &shared, int subtile, unsigned thread) {
  shared.sums_full.wait(subtile);
  if (gridDim.y == 1) return;
  if (thread < gridDim.y && thread != blockIdx.y) {
    fence_release_cluster();
    shared.remote_sums_full.arrive_remote(thread);
  }
  shared.remote_sums_full.wait(subtile);
  fence_acquire_cluster();
}

__device__ inline void release_cluster_sums(Shared &shared) {
  shared.sums_empty.arrive();
#pragma unroll 1
  for (unsigned other = 1; other < gridDim.y; other++)
    shared.sums_empty.arrive_remote(other <= blockIdx.y ? other - 1 : other);
}

template <class V>
__device__ Region region_of_subtile(const cmx_fused_gemm &gemm, const TileScheduler &tiles, int n) {
  const int parts = subtiles_in(tiles.tile_n), width = tiles.tile_n / parts;
  const Coordinates corner = tiles.corner<V>(blockIdx.x + n / parts * gridDim.x);
  const int start = V::kMayConvolve ? corner.group * gemm.group_n : 0,
            left = start + corner.col + n % parts * width;
  if (V::kIsBf16x6 && tiles.swaps)
    return {left, min(left + width, gemm.m), corner.row, min(corner.row + kTileM, gemm.n),
            corner.group};
  return {corner.row, min(corner.row + kTileM, gemm.m), left,
          min(left + width, start + gemm.group_n), corner.group};
}

template <class Epilogue, int P>
__device__ void store_strip(const Epilogue &epilogue, Strip<P> strip,
                            const typename Epilogue::Columns &columns, const SumColumn &sums,
                            int row_in_tile) {
  // This keeps ptxas from hoisting the comparisons with `count`. It would spill their predicates,
  // and the first read of local memory takes a microsecond.
  strip.count += row_in_tile & opaque_zero();
  Pack<float> loaded[P] = {}, values[P];
  epilogue.load(strip, loaded);
  sums.read(values, row_in_tile);
  epilogue.run(strip, columns, loaded, values);
}

// A lane keeps to one column of packs, and the warps of the whole cluster take its strips in turn.
// The consumers join in for the last subtile, when they have nothing left to multiply.
template <class V, class Epilogue>
__device__ void run_epilogue(Shared &shared, const cmx_fused_gemm &gemm, const TileScheduler &tiles,
                             const Epilogue &epilogue) {
  constexpr int P = Epilogue::kStripRows;
  const int thread = threadIdx.x - kWarpgroupThreads, pack = thread % kWarp;
  const int last = tiles.subtiles_of_block() - 1;
#pragma unroll 1
  for (int subtile = warp_uniform(thread < kWarpgroupThreads) ? 0 : last; subtile <= last;
       subtile++) {
    const int stride = (subtile < last ? 1 : 3) * kWarpgroupWarps * gridDim.y * P;
    const Region region = region_of_subtile<V>(gemm, tiles, subtile);
    const int member = V::kIsBf16x6 ? region.group : 0, top = region.top + member * gemm.c_row_step,
              left = region.left + member * gemm.c_col_step, height = region.bottom - region.top,
              width = region.right - region.left, col = left + 4 * pack, count = width - 4 * pack;
#pragma unroll 1
    for (int c = 0; c < width && thread < height; c += 32)
      epilogue.prefetch(top + thread, left + c);
    const auto columns = epilogue.load_columns(col, count);
    const SumColumn sums = {shared.sums(tiles.tile_n) + pack,
                            packs_in_a_row(V::kIsBf16x6 && tiles.swaps ? kTileM : tiles.tile_n),
                            V::kIsBf16x6 ? pack_of<float, 4>(kProductUnlift)
                                         : scales_at<4>(gemm, gemm.products - 1, col)};
    wait_for_cluster_sums(shared, subtile, thread);
    const int rows = count > 0 && !shared.is_nonfinite(subtile) ? height : 0;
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
template <class V, class Epilogue>
__device__ void recompute_marked(const Shared &shared, const cmx_fused_gemm &gemm,
                                 const TileScheduler &tiles, const Epilogue &epilogue) {
  static_assert(sizeof shared.nonfinite == 2 * kWarp * sizeof(unsigned));
  const unsigned *marks = shared.nonfinite + threadIdx.x % kWarp;
  if (!__any_sync(~0U, (marks[0] | marks[kWarp]) != 0)) return;
  warpgroup_sync();
  setmaxnreg_inc<160>();
  const int warps = 3 * kWarpgroupWarps * gridDim.y;
  int warp = (threadIdx.x / kWarp - kWarpgroupWarps) * gridDim.y + blockIdx.y;
#pragma unroll 1
  for (int n = 0; n < tiles.subtiles_of_block(); n++) {
    if (shared.is_nonfinite(n))
      warp = recompute_nonfinite<V::kMethod>(gemm, epilogue, region_of_subtile<V>(gemm, tiles, n),
                                             warp, warps);
  }
}

}  // namespace cmx
