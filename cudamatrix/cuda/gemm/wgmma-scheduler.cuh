// The order of the work in wgmma.cu, which all of its warpgroups follow.
#pragma once

#include "cudamatrix/cuda/gemm/wgmma-pipeline.cuh"

namespace cmx {

// The main loops that share a compiled kernel. The last two are for half and bfloat16 weights.
enum class Family { kBf16x6, kFp16x3, kConvertedA, kSharedA };

// What one compiled kernel can do. The branches for anything else would cost it registers.
template <Family kFamily, bool kIsLean>
struct Variant {
  static constexpr bool kIsBf16x6 = kFamily == Family::kBf16x6,
                        kSplits = kIsBf16x6 || kFamily == Family::kFp16x3,
                        kHasSharedA = kFamily == Family::kSharedA;
  static constexpr bool kMayConvolve = !kIsLean && !kIsBf16x6, kMayHave16BitA = kMayConvolve;
  static constexpr cmx_gemm_method kMethod = kIsBf16x6 ? kCmxBf16x6
                                             : kSplits ? kCmxFp16x3
                                                       : kCmxFp16;  // or kCmxBf16
  static constexpr int kTileK = kIsBf16x6 ? kCmxPlaneK : kCmxTileK;
};

// A tile's row and column among the tiles. They go down bands of rows, so that those under way
// share their operands in the L2 cache.
__device__ inline Coordinates in_bands(int tile, int down, int across) {
  constexpr int kBand = 16;
  const int band = tile / (kBand * across), within = tile % (kBand * across);
  const int high = min(kBand, down - band * kBand);
  return {band * kBand + within % high, within / high};
}

// Tiles are counted in the kernel's own orientation. If the plan swaps the operands, a tile's rows
// are columns of the result.
struct TileScheduler {
  int tile_n;
  int count, down, across, across_group;  // numbers of tiles. A member of a batch is a group.
  Stages stages;
  bool swaps, is_m_major, is_lower_triangle;
  // From one member of a batch to the next: groups in the map of A, and rows in that of B.
  int member_groups, member_rows;
  int plane_rows;  // in the map of B

  template <class V>
  __device__ Coordinates corner(int tile) const {
    if (V::kIsBf16x6 && is_lower_triangle) {
      int row = int(__fsqrt_rz(2.F * tile));
      row -= unsigned(row) * (row + 1) / 2 > tile;
      return {row * kTileM, int(tile - unsigned(row) * (row + 1) / 2) * kTileM};
    }
    const Coordinates at = in_bands(tile, down, across);
    const int group = V::kMayConvolve || V::kIsBf16x6 ? unsigned(at.col) / across_group : 0;
    return {at.row * kTileM, (at.col - group * across_group) * tile_n, group};
  }

  template <class Body>
  __device__ void for_each_tile(Body body) const {
#pragma unroll 1
    for (int tile = blockIdx.x; tile < count; tile += gridDim.x) body(tile);
  }

  __device__ int tiles_of_block() const { return (count - 1 - blockIdx.x) / gridDim.x + 1; }
  __device__ int subtiles_of_block() const { return subtiles_in(tile_n) * tiles_of_block(); }
};

__device__ inline int first_k_tile_of(const cmx_fused_gemm &gemm, unsigned rank) {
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

}  // namespace cmx
