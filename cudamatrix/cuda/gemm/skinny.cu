// A product of a few rows by weights, as in decoding. Reading the weights bounds its speed.
//
// A block takes some columns of the result over the whole of K. Weights are constant, so it copies
// all that it needs to shared memory while earlier kernels still run. After the wait it only loads
// A, multiplies, and adds up its slices (sliced-K). Each lane copies exactly the weights that it
// will multiply, so no barrier comes before the products. The order of K is free, and is chosen so
// that every access is 16 bytes wide.
#include "cudamatrix/cuda/gemm/recompute.cuh"

namespace cmx {
namespace {

// A lane has two chunks of eight neighbouring elements in each row of a K-tile.
constexpr int kChunk = 8;

template <cmx_gemm_method kMethod>
constexpr int kChunkStride = kMethod == kCmxInt8 ? kChunk : 4 * kChunk;

// The warps before the slices only run the epilogue, so that its loads are issued early.
constexpr int kMaxEpilogueWarps = 2;

// A warp's part of the block's work.
struct Slice {
  int first_k_tile, end_k_tile;
  int top, rows;      // of the result
  int left, n_steps;  // of eight columns each
  int row = threadIdx.x % kWarp / 4, quarter = threadIdx.x % 4;

  template <cmx_gemm_method kMethod>
  __device__ int k_of(int k_tile, int chunk) const {
    return k_tile * kCmxTileK + quarter * (kMethod == kCmxInt8 ? 2 * kChunk : kChunk) +
           chunk * kChunkStride<kMethod>;
  }
};

// ---- The weights ----

// A lane's weights of one K-tile and N-step.
template <cmx_gemm_method kMethod>
struct Weights {
  static constexpr int kPerPlane = kMethod == kCmxInt8 ? 1 : 2,
                       kVectors = kMethod == kCmxFp16x3 ? 2 * kPerPlane : kPerPlane;
  uint4 vectors[kVectors];

  __device__ static uint4 *place(const Slice &s, int k_tile, int n_step) {
    extern __shared__ uint4 staged[];
    return staged + (k_tile * s.n_steps + n_step) * kVectors * kWarp + threadIdx.x % kWarp;
  }

  // Rows past the edge repeat the last one, since their sums are never stored.
  __device__ static void stage(const cmx_fused_gemm &gemm, const Slice &s) {
    const cmx_product &p = gemm.of[0];
#pragma unroll 1
    for (int n_step = 0; n_step < s.n_steps; n_step++) {
      const char *row = p.b.data + min(s.left + 8 * n_step + s.row, gemm.n - 1) * p.b.n_stride;
#pragma unroll 1
      for (int k_tile = s.first_k_tile; k_tile < s.end_k_tile; k_tile++) {
#pragma unroll
        for (int v = 0; v < kVectors; v++) {
          const int k = s.k_of<kMethod>(k_tile, v % kPerPlane);
          const char *from = row + v / kPerPlane * p.b.plane_stride +
                             (k < p.k ? k : 0) * cmx_element_bytes_of(kMethod);
          cp_async<16>(place(s, k_tile, n_step) + v * kWarp, from, k < p.k ? 16 : 0);
        }
      }
    }
  }

  __device__ Weights(const Slice &s, int k_tile, int n_step) {
#pragma unroll
    for (int v = 0; v < kVectors; v++) vectors[v] = place(s, k_tile, n_step)[v * kWarp];
  }

  __device__ uint2 fragment(int plane, int step) const {
    if constexpr (kMethod == kCmxInt8) {
      const unsigned bytes = bit_cast<Pack<unsigned>>(vectors[0]).at[step];
      return {int8_to_halves(bytes, 0), int8_to_halves(bytes, 1)};
    } else {
      return bit_cast<Pack<uint2>>(vectors[kPerPlane * plane + step / 2]).at[step % 2];
    }
  }
};

// ---- A K-tile of A. A lane has kRows rows, 8 apart. What lies outside A reads as zero. ----

// Reads a lane's chunks of A, K-tile after K-tile. Its addresses are worked out before the wait.
template <cmx_gemm_method kMethod, int kRows>
struct ReaderOfA {
  const char *rows[kRows];
  int left[kRows];  // the elements from there to the end of the slice
  int element_bytes;

  __device__ ReaderOfA(const cmx_product &p, const Slice &s, int bytes) : element_bytes(bytes) {
    const int k = s.k_of<kMethod>(s.first_k_tile, 0);
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const int row = s.row + 8 * r;
      rows[r] = p.a.data + ((s.top + row) * p.a.row_step + k) * bytes;
      left[r] = row < s.rows ? min(p.k, s.end_k_tile * kCmxTileK) - k : 0;
      asm volatile("" : "+l"(rows[r]), "+r"(left[r]));
      __builtin_assume(__isGlobal(rows[r]));
    }
  }

  // `k_tile` is counted from the reader's position.
  template <class T>
  __device__ Pack<T, kChunk> chunk(int k_tile, int row, int index) const {
    const int k = k_tile * kCmxTileK + index * kChunkStride<kMethod>;
    const auto *from = reinterpret_cast<const uint4 *>(rows[row] + k * sizeof(T));
    uint4 vectors[kChunk / kPackSize<T>] = {};
    for (int v = 0; v < CMX_COUNT(vectors); v++) {
      if (k < left[row]) vectors[v] = from[v];
    }
    return bit_cast<Pack<T, kChunk>>(vectors);
  }

  __device__ void advance(int k_tiles) {
    for (int r = 0; r < kRows; r++)
      rows[r] += k_tiles * kCmxTileK * element_bytes, left[r] -= k_tiles * kCmxTileK;
  }
};

// A has the type that the tensor cores multiply.
template <cmx_gemm_method kMethod, int kRows>
struct DirectTile {
  static constexpr int kHeld = cmx_skinny_k_tiles_held(false, 8 * kRows);
  unsigned a[2 * kRows][4];

  __device__ static int element_bytes(CuDtype) { return 2; }

  // With up to 8 rows, the instruction's other 8 take the next K-step. Zeros there would have to be
  // moved into place for every instruction.
  __device__ void load(const ReaderOfA<kMethod, kRows> &reader, CuDtype, int k_tile) {
#pragma unroll
    for (int n = 0; n < 2 * kRows; n++) {
      const int row = n / 2, chunk = n % 2;
      const auto pairs =
          bit_cast<Pack<unsigned>>(reader.template chunk<uint16_t>(k_tile, row, chunk));
      for (int i = 0; i < 4; i++)
        a[kRows == 1 ? chunk : 2 * chunk + i / 2][i % 2 * 2 + (kRows == 1 ? i / 2 : row)] =
            pairs.at[i];
    }
  }

  // This makes ptxas put the registers in order once, and not again for each N-step.
  __device__ void convert() {
#pragma unroll
    for (int n = 0; n < 8 * kRows; n++) a[n / 4][n % 4] |= opaque_zero();
  }

  __device__ void add_product(Accumulator &totals, const Weights<kMethod> &b) const {
    Accumulator sums[2] = {};
#pragma unroll
    for (int step = 0; step < kKSteps; step++)
      mma_m16n8k16<kMethod == kCmxBf16>(sums[step % 2], a[kRows == 1 ? step / 2 : step],
                                        b.fragment(0, step));
    for (int i = 0; i < 2 * kRows; i++) totals[i] += sums[0][i] + sums[1][kRows == 1 ? 2 + i : i];
  }
};

// A has any other type, and is scaled and rounded as in mma.cu.
template <cmx_gemm_method kMethod, int kRows>
struct ConvertedTile {
  static constexpr int kHeld = cmx_skinny_k_tiles_held(true, 8 * kRows);
  FloatFragments floats = {};
  Fragments high, low;
  float unscales[2] = {1, 1};

  __device__ static int element_bytes(CuDtype type) { return type == kCuFloat ? 4 : 2; }

  __device__ void load(const ReaderOfA<kMethod, kRows> &reader, CuDtype type, int k_tile) {
#pragma unroll
    for (int n = 0; n < 2 * kRows; n++) {
      const int row = n / 2, chunk = n % 2;
      const Pack<float, kChunk> wide =
          type == kCuFloat ? reader.template chunk<float>(k_tile, row, chunk)
                           : in_float(reader.template chunk<uint16_t>(k_tile, row, chunk), type);
      memcpy(&floats.at[row][2 * chunk], &wide, sizeof wide);
    }
  }

  __device__ void convert() {
    if (kMethod != kCmxBf16) floats.normalise<kRows>(unscales);
    high = kMethod == kCmxBf16 ? floats.rounded<bfloat16s>() : floats.rounded<halves>();
    low = floats.rounded<low_halves>();
  }

  __device__ void add_product(Accumulator &totals, const Weights<kMethod> &b) const {
    Accumulator sums;
    multiply_k_tile<kMethod>(sums, high, low,
                             [&](int plane, int step) { return b.fragment(plane, step); });
    for (int i = 0; i < 2 * kRows; i++) totals[i] += sums[i] * unscales[i / 2];
  }
};

// ---- A slice ----

// Leaves the slice's partial sums at `sums`, in row-major order. Returns false unless all are
// finite.
template <cmx_gemm_method kMethod, int kRows, template <cmx_gemm_method, int> class TileOf>
__device__ bool multiply_slice(const cmx_fused_gemm &gemm, const Slice &s, float2 *sums) {
  using Tile = TileOf<kMethod, kRows>;
  const cmx_product &p = gemm.of[0];
  Weights<kMethod>::stage(gemm, s);
  ReaderOfA<kMethod, kRows> reader(p, s, Tile::element_bytes(p.a.dtype));
  grid_dependency_wait();
  RangeCheck check;
#pragma unroll 1
  for (int first = s.first_k_tile; first < s.end_k_tile; first += Tile::kHeld) {
    Tile tiles[Tile::kHeld];
#pragma unroll
    for (int i = 0; i < Tile::kHeld; i++) tiles[i].load(reader, p.a.dtype, i);
    reader.advance(Tile::kHeld);
#pragma unroll
    for (Tile &tile : tiles) tile.convert();
#pragma unroll 1
    for (int n_step = 0; n_step < s.n_steps; n_step++) {
      cp_async_wait();  // outside this loop, ptxas would move it above the loads of A
      Accumulator totals = {};
#pragma unroll
      for (int i = 0; i < Tile::kHeld; i++) {  // a tile past the end is zeros, times any weights
        const int k_tile = first + i;
        tiles[i].add_product(totals, {s, k_tile < s.end_k_tile ? k_tile : first, n_step});
      }
#pragma unroll
      for (int row = 0; row < kRows; row++) {
        if (s.row + 8 * row >= s.rows) continue;
        float2 &sum = sums[((s.row + 8 * row) * s.n_steps + n_step) * 4 + s.quarter];
        const float2 before = first == s.first_k_tile ? float2{} : sum;
        sum = {before.x + totals[2 * row], before.y + totals[2 * row + 1]};
        check.add(totals[2 * row], totals[2 * row + 1]);
      }
    }
  }
  return !check.has_failed();
}

template <cmx_gemm_method kMethod>
__device__ bool multiply_slice(const cmx_fused_gemm &gemm, const Slice &s, float2 *sums) {
  if constexpr (kMethod != kCmxFp16x3) {
    if (cmx_a_needs_no_conversion(kMethod, gemm.of[0].a.dtype)) {
      return s.rows <= 8 ? multiply_slice<kMethod, 1, DirectTile>(gemm, s, sums)
                         : multiply_slice<kMethod, 2, DirectTile>(gemm, s, sums);
    }
  }
  return s.rows <= 8 ? multiply_slice<kMethod, 1, ConvertedTile>(gemm, s, sums)
                     : multiply_slice<kMethod, 2, ConvertedTile>(gemm, s, sums);
}

// ---- The kernel ----

struct Tiling {
  int tile_m, tile_n, slices;
  unsigned tiles_down;
  int sums_start;  // in shared memory, after the weights, in units of 16 bytes
};

template <class Epilogue>
__global__ __launch_bounds__((kCmxMaxSkinnySlices + kMaxEpilogueWarps) * kWarp,
                             2) void skinny_gemm(const __grid_constant__ cmx_fused_gemm gemm,
                                                 const __grid_constant__ Epilogue epilogue,
                                                 const Tiling t) {
  extern __shared__ uint4 staged[];
  launch_dependents();
  const int top = blockIdx.x % t.tiles_down * t.tile_m, left = blockIdx.x / t.tiles_down * t.tile_n,
            rows = min(t.tile_m, gemm.m - top), across = t.tile_n / 4, packs = rows * across;
  const int slice = warp_uniform(threadIdx.x / kWarp) - (blockDim.x / kWarp - t.slices);
  Pack<float> *sums = reinterpret_cast<Pack<float> *>(staged + t.sums_start);
  const auto place_of = [&](unsigned pack) {
    const int col = left + pack % across * 4;
    return Strip<1>{top + int(pack / across), col, pack < packs ? gemm.n - col : 0};
  };
  Strip<1> place = place_of(threadIdx.x);
  if (place.count > 0)
    epilogue.prefetch_columns(place.col), prefetch_to_l2(gemm.of[0].b.scales + place.col);
  prefetch_argument(gemm.of[0]), prefetch_argument(t);
  if constexpr (!std::is_same_v<Epilogue, GeneralEpilogue>) prefetch_argument(epilogue);
  bool is_finite = true;
  if (slice >= 0) {
    const Slice s = {slice * gemm.k_tiles / t.slices,
                     (slice + 1) * gemm.k_tiles / t.slices,
                     top,
                     rows,
                     left,
                     t.tile_n / 8};
    float2 *own = reinterpret_cast<float2 *>(sums + slice * packs);
    is_finite = gemm.method == kCmxFp16   ? multiply_slice<kCmxFp16>(gemm, s, own)
                : gemm.method == kCmxBf16 ? multiply_slice<kCmxBf16>(gemm, s, own)
                : gemm.method == kCmxInt8 ? multiply_slice<kCmxInt8>(gemm, s, own)
                                          : multiply_slice<kCmxFp16x3>(gemm, s, own);
  }

  // Every thread makes the first pass, which has the barrier.
#pragma unroll 1
  for (unsigned pack = threadIdx.x;; place = place_of(pack)) {
    Pack<float> scales, loaded[1];
    typename Epilogue::Columns columns;
    if (place.count > 0) {
      scales = *reinterpret_cast<const Pack<float> *>(gemm.of[0].b.scales + place.col);
      grid_dependency_wait();
      epilogue.load(place, loaded);
      columns = epilogue.load_columns(place.col, place.count);
    }
    if (pack == threadIdx.x && __syncthreads_or(!is_finite)) {
      return recompute_tile(gemm, epilogue,
                            {top, top + rows, left, min(left + t.tile_n, gemm.n), 0},
                            threadIdx.x / kWarp, blockDim.x / kWarp);
    }
    if (place.count > 0) {
      Pack<float> values[] = {sum_of(sums + pack, t.slices, packs)};
      for (int i = 0; i < 4; i++) values[0].at[i] *= scales.at[i];
      epilogue.run(place, columns, loaded, values);
    }
    if ((pack += blockDim.x) >= packs) return;
  }
}

template <class Epilogue>
cudaError_t launch_skinny(const Target &target, const cmx_fused_gemm &gemm,
                          const cmx_gemm_plan &plan, const Epilogue &epilogue) {
  CMX_CUDA_TRY(allow_all_shared_memory<skinny_gemm<Epilogue>>(target));
  const int rows = int(cmx_min(gemm.m, plan.tile_m)),
            epilogue_warps =
                int(cmx_min(cmx_ceil_div(rows * plan.tile_n / 4, kWarp), kMaxEpilogueWarps));
  const Tiling tiling = {plan.tile_m, plan.tile_n, plan.slices,
                         unsigned(cmx_ceil_div(gemm.m, plan.tile_m)),
                         int(cmx_skinny_weight_bytes(&plan, gemm.k_tiles) / 16)};
  const Grid grid = {cmx_gemm_tiles(&plan, gemm.m, gemm.n, 1),
                     unsigned(plan.slices + epilogue_warps) * kWarp, 1, false,
                     size_t(cmx_skinny_bytes(&plan, gemm.m, gemm.k_tiles))};
  return launch(target, grid, skinny_gemm<Epilogue>, gemm, epilogue, tiling);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_skinny_gemm(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                 const cmx_gemm_plan *plan, const cmx_fused_task *task) {
  return cmx::with_epilogue<false>(*task, [&](const auto &epilogue) {
    return cmx::launch_skinny(*target, *gemm, *plan, epilogue);
  });
}
