// A fused GEMM: a sum of products A * B', and the steps of a fused task after it, in one kernel.
//
// K is cut into K-tiles, product after product. A stays as the caller has it, and a warp converts
// each K-tile in registers. B has a row for each column of the result.
#pragma once

#include "base/task/fusion.h"
#include "base/task/weights.h"
#include "cudamatrix/cuda/kernels/kernels.h"
#include "cudamatrix/device/gemm-plan.h"

CMX_BEGIN_C

// The planes of BF16x6 come in shorter K-tiles: see bf16x6.cuh.
enum { kCmxTileK = 64, kCmxPlaneK = 32 };

// ---- Methods ----

CMX_SHARED bool cmx_reads_floats(cmx_gemm_method m) { return m >= kCmxFp32; }

// A split B has a plane for each part of its values, the most significant first.
CMX_SHARED int cmx_planes_of(cmx_gemm_method m) {
  return m == kCmxBf16x6 ? 3 : m == kCmxFp16x3 ? 2 : 1;
}
CMX_SHARED int cmx_mma_products_of(cmx_gemm_method m) {
  return cmx_planes_of(m) * (cmx_planes_of(m) + 1) / 2;
}

// Then B is weights, with a scale for each row.
CMX_SHARED bool cmx_has_scales(cmx_gemm_method m) { return m < kCmxBf16x6; }

CMX_SHARED int cmx_element_bytes_of(cmx_gemm_method m) {
  return cmx_reads_floats(m) ? 4 : m == kCmxInt8 ? 1 : 2;
}

// int8 weights will have been widened to half.
CMX_SHARED bool cmx_a_needs_no_conversion(cmx_gemm_method m, CuDtype a) {
  return m == kCmxBf16 ? a == kCuBFloat16 : cmx_planes_of(m) == 1 && a == kCuHalf;
}

// Only the data-centre GPUs are enough faster in 16 bits than in FP32 to afford several products.
static inline bool cmx_emulates_fp32(const cmx_cuda_gpu *gpu) {
  return gpu->architecture >= 80 &&
         (gpu->capability == 80 || gpu->capability == 90 || gpu->capability / 10 == 10);
}

static inline cmx_gemm_method cmx_method_of_weights(const cmx_cuda_gpu *gpu, CuDtype format) {
  if (format == kCuFloat) return cmx_emulates_fp32(gpu) ? kCmxFp16x3 : kCmxFp32;
  return format == kCuHalf ? kCmxFp16 : format == kCuBFloat16 ? kCmxBf16 : kCmxInt8;
}

// ---- Operands ----

static inline bool cmx_has_aligned_rows(const cmx_view *v) {
  const int64_t step = v->rows > 1 ? v->row_step * cmx_dtype_size(v->dtype) : 0;
  return v->col_step == 1 && ((int64_t)(uintptr_t)v->data | step) % 16 == 0;
}

// The last vector of a float row is loaded whole, so a partial one could reach past the matrix.
static inline bool cmx_has_whole_vectors(const cmx_view *v) {
  return cmx_has_aligned_rows(v) && v->cols % 4 == 0;
}

typedef struct {
  char *data;
  int64_t n_stride, k_stride, plane_stride;  // in bytes
  float *scales;                             // one for each row, if B is prepacked
} cmx_operand_b;

static inline cmx_operand_b cmx_operand_b_of(const cmx_view *b, cmx_gemm_method method) {
  const int64_t size = cmx_element_bytes_of(method), n_stride = b->row_step * size;
  const cmx_operand_b found = {b->data, n_stride, b->col_step * size,
                               cmx_round_up(b->rows, kCmxPanel) * n_stride,
                               cmx_view_is_prepacked(b) ? cmx_weights_scales(b) : NULL};
  return found;
}

typedef struct {
  cmx_view a;
  cmx_operand_b b;
  // BF16x6 multiplies by these, and `b` is the floats, for the fallback. In a swapped plan they are
  // the planes of A. Each plane holds all the members of a batch, in turn.
  cmx_operand_b planes;
  int k, k_tiles;
  bool a_is_aligned;  // as cmx_has_aligned_rows
  bool b_is_aligned;  // as cmx_has_whole_vectors
} cmx_product;

typedef struct {
  int m, n, products, k_tiles;
  cmx_gemm_method method;
  bool b_is_constant;  // so it may be loaded while the previous kernel still runs
  cmx_taps taps;
  int channels, group_n;  // the columns of A and of the result in one group of a convolution
  bool is_symmetric;      // then only the lower triangle is needed
  // A strided batch has this many members, and else it is 1. Each member's operands are so many
  // elements after the last one's, and its result so many rows and columns.
  int members, c_row_step, c_col_step;
  int64_t a_step, b_step;
  cmx_product of[kCmxMaxProducts];
} cmx_fused_gemm;

// BF16x6 by wgmma leaves out the tiles above the diagonal of a symmetric result, if they are
// square.
static inline bool cmx_skips_upper_tiles(const cmx_gemm_plan *p, bool is_symmetric) {
  return is_symmetric && p->kernel == kCmxByWgmma && p->method == kCmxBf16x6 &&
         p->tile_m == p->tile_n && !p->swaps;
}

// No tile spans two groups of a convolution.
static inline int64_t cmx_gemm_tiles(const cmx_gemm_plan *p, int64_t m, int64_t n, int64_t groups) {
  if (p->swaps) return cmx_ceil_div(n, p->tile_m) * cmx_ceil_div(m, p->tile_n);
  return cmx_round_up(cmx_ceil_div(m, p->tile_m), 1 + p->multicasts) *
         cmx_ceil_div(n / groups, p->tile_n) * groups;
}

// How many clusters of that size run at once, if each block takes a whole SM.
static inline int64_t cmx_resident_clusters(const cmx_cuda_gpu *gpu, int size) {
  return cmx_max(1, cmx_min(gpu->processors / size, size > 1 ? gpu->clusters[size] : INT32_MAX));
}

// ---- The kernels. `task` gives the result, alpha, beta and the steps. ----

typedef cudaError_t cmx_gemm_launcher(const cmx_cuda_target *target, const cmx_fused_gemm *gemm,
                                      const cmx_gemm_plan *plan, const cmx_fused_task *task);

// convolve.cu runs on any GPU, without the tensor cores.
cmx_gemm_launcher cmx_cuda_convolve_directly;

// skinny.cu is for one product of very few rows by 16-bit or int8 weights, on any GPU from Ampere
// on. The rows of A are aligned, and K is a multiple of 8.
cmx_gemm_launcher cmx_cuda_skinny_gemm;
enum { kCmxMaxSkinnySlices = 8 };

// The K-tiles of A that a warp holds in registers at once, for up to 8 rows or for more.
CMX_CONSTEXPR int cmx_skinny_k_tiles_held(bool converts_a, int64_t rows) {
  return converts_a ? (rows <= 8 ? 2 : 1) : (rows <= 8 ? 4 : 2);
}

// A block's shared memory holds all its weights, and then its slices' partial sums.
static inline int64_t cmx_skinny_weight_bytes(const cmx_gemm_plan *p, int64_t k_tiles) {
  return k_tiles * kCmxTileK * p->tile_n * cmx_planes_of(p->method) *
         cmx_element_bytes_of(p->method);
}

static inline int64_t cmx_skinny_bytes(const cmx_gemm_plan *p, int64_t m, int64_t k_tiles) {
  return cmx_skinny_weight_bytes(p, k_tiles) + cmx_min(m, p->tile_m) * p->slices * p->tile_n * 4;
}

// mma.cu is for few rows, and for any GPU from Ampere on. Its tile's sides and its split-K are
// powers of two.
cmx_gemm_launcher cmx_cuda_gemm_by_mma;
enum { kCmxWarpRows = 16, kCmxMinMmaTileN = 16, kCmxMaxMmaTileN = 64, kCmxMaxWarps = 16 };

// The extra floats in each row of partial sums, which avoid bank conflicts.
enum { kCmxSumPadding = 8 };

// How mma.cu divides a block's shared memory, in bytes. The slices' partial sums overwrite the
// stages, and the inbox receives those of the other blocks in the cluster.
typedef struct {
  int k_tile, stage, inbox_start, total;
} cmx_mma_memory;

static inline cmx_mma_memory cmx_mma_memory_for(const cmx_gemm_plan *p, int k_tiles) {
  const int element = cmx_planes_of(p->method) * cmx_element_bytes_of(p->method);
  const int k_tile = p->tile_n * (kCmxTileK * element + 4), stage = p->slices * k_tile;
  const int stages = k_tiles > p->slices * p->split_k ? 2 * stage : stage;
  const int sums = p->slices * p->tile_m * (p->tile_n + kCmxSumPadding) * 4;
  const int start = stages > sums ? stages : sums;
  const cmx_mma_memory memory = {k_tile, stage, start,
                                 start + (p->split_k > 1 ? p->tile_m * p->tile_n * 4 : 0)};
  return memory;
}

// sgemm.cu is for large products of aligned floats, in FP32.
cmx_gemm_launcher cmx_cuda_gemm_by_sgemm;
enum { kCmxSgemmTile = 128, kCmxSgemmTileK = 32, kCmxSgemmBytes = 108 << 10 };

// wgmma.cu is for compute capability 9.0. B is prepacked in 16-bit planes, and TMA loads A: its
// rows are aligned, or if it is float and split, its columns may be.
cmx_gemm_launcher cmx_cuda_gemm_by_wgmma;
enum { kCmxWgmmaTileM = 128, kCmxMaxKTilesPerBlock = 1000000000 };

// Three planes of B leave no shared memory for longer K-tiles.
CMX_SHARED int cmx_wgmma_tile_k(cmx_gemm_method m) {
  return m == kCmxBf16x6 ? kCmxPlaneK : kCmxTileK;
}

// FP16x3 has too few registers for the widest tile.
static inline bool cmx_wgmma_has_tile(cmx_gemm_method m, int tile_n) {
  if (m == kCmxBf16x6) return tile_n % 32 == 0 && tile_n >= 64 && tile_n != 224;
  return !cmx_reads_floats(m) &&
         (tile_n == 80 || tile_n == 128 || tile_n == 160 || (tile_n == 256 && m != kCmxFp16x3));
}

// Each of its K-tiles lies within one tap of a convolution, and is padded with zeros.
static inline int cmx_wgmma_k_tiles_of_taps(int taps, int channels) {
  return taps * (int)cmx_ceil_div(channels, kCmxTileK);
}

// wgmma-16bit.cu is for one product on the same GPUs. A, the weights, the result and any residual
// have one 16-bit type and aligned rows, and the steps are those of a transformer's layer.
cmx_gemm_launcher cmx_cuda_gemm_by_wgmma_16bit;
bool cmx_wgmma_16bit_takes_epilogue(const cmx_fused_task *task);
enum { kCmxWgmmaBoxCols = 32 };  // its epilogue takes this many columns at a time

static inline bool cmx_wgmma_16bit_has_tile(const cmx_gemm_plan *p) {
  if (p->tile_m == 128) return (p->tile_n == 128 || p->tile_n == 160) && p->split_k == 1;
  return p->tile_m == 64 && (p->tile_n == 32 || p->tile_n == 64 || p->tile_n == 128) &&
         !p->multicasts;
}

// prepack.cu: copies int8 weights to half ones, exactly.
cudaError_t cmx_cuda_widen_weights(const cmx_cuda_target *target, const cmx_view *to,
                                   const cmx_view *from);

// prepack.cu: writes the three bfloat16 planes of `members` float matrices like `from`, which are
// `step` elements apart. Their rows are padded with zeros to whole panels, and their columns to
// whole K-tiles.
cudaError_t cmx_cuda_split_into_planes(const cmx_cuda_target *target, const cmx_operand_b *to,
                                       const cmx_view *from, int members, int64_t step);

CMX_END_C
