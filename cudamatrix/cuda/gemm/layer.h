// A layer: a sum of products x * w', and the steps of a fused task after it, in one kernel of ours.
//
// The sum is cut into slabs of 64 terms, product after product. x stays as the caller has it. A
// warp brings each row of a slab into half's range with a power of two, and rounds it in registers.
#pragma once

#include "base/task/fusion.h"
#include "base/task/weights.h"
#include "cudamatrix/cuda/kernels/kernels.h"
#include "cudamatrix/device/tiling.h"

CMX_BEGIN_C

enum { kCmxTileK = 64 };

// How w is held, and so how it is multiplied.
typedef enum {
  // Three half products give a float one (Ootomo and Yokota, arXiv:2203.03341). The high halves of
  // all the weights come first, and then the low ones.
  kCmxInSplit,
  kCmxInHalf,
  kCmxInBFloat16,
  kCmxInInt8,  // widened to half
  // These two read floats with any steps, and no scales.
  kCmxInFloat,
  kCmxInFloatAsHalf,
} cmx_method;

CMX_SHARED bool cmx_reads_floats(cmx_method m) { return m >= kCmxInFloat; }
CMX_SHARED int cmx_planes_of(cmx_method m) { return m == kCmxInSplit ? 2 : 1; }
CMX_SHARED int cmx_bytes_in_a_plane(cmx_method m) {
  return cmx_reads_floats(m) ? 4 : m == kCmxInInt8 ? 1 : 2;
}

static inline bool cmx_runs_layers(const cmx_cuda_target *t) { return t->gpu->architecture >= 80; }

// Only the data-centre GPUs are enough faster in half than in float to afford three products.
static inline bool cmx_splits_floats(const cmx_cuda_target *t) {
  const int capability = t->gpu->capability;
  return cmx_runs_layers(t) && (capability == 80 || capability == 90 || capability / 10 == 10);
}

static inline cmx_method cmx_method_of_weights(const cmx_cuda_target *t, CuDtype format) {
  if (format == kCuFloat) return cmx_splits_floats(t) ? kCmxInSplit : kCmxInFloat;
  return format == kCuHalf ? kCmxInHalf : format == kCuBFloat16 ? kCmxInBFloat16 : kCmxInInt8;
}

// A row for each output.
typedef struct {
  char *data;
  int64_t row_bytes, term_bytes, plane_bytes;
  float *scales;
} cmx_gpu_weights;

static inline cmx_gpu_weights cmx_gpu_weights_of(const cmx_view *w, cmx_method method) {
  const int64_t size = cmx_bytes_in_a_plane(method), row_bytes = w->row_step * size;
  const cmx_gpu_weights found = {w->data, row_bytes, w->col_step * size,
                                 cmx_round_up(w->rows, kCmxPanel) * row_bytes,
                                 cmx_view_is_prepacked(w) ? cmx_weights_scales(w) : NULL};
  return found;
}

typedef struct {
  cmx_view x;
  cmx_gpu_weights w;
  int terms, slabs;
  bool x_is_aligned;  // the terms are contiguous, and rows start on 16 bytes
  bool w_is_aligned;  // likewise, and the terms come in fours
} cmx_factors;

typedef struct {
  int rows, cols, products, slabs;
  cmx_method method;
  bool has_constant_weights;  // which may be fetched while the kernel before still runs
  cmx_taps taps;
  int channels, group_cols;  // of x and of the result, in one group of a convolution
  cmx_factors of[kCmxMaxProducts];
} cmx_layer;

// ---- convolve.cu, for any GPU, and for groups or sums too small for the tensor cores ----

cudaError_t cmx_cuda_convolve_directly(const cmx_cuda_target *target, const cmx_layer *layer,
                                       const cmx_fused_task *task);

// ---- mma.cu, for few rows and for any GPU from Ampere on ----

// The sides of a tile, and its parts, are powers of two.
enum { kCmxWarpRows = 16, kCmxNarrowTile = 16, kCmxWideTile = 64, kCmxMaxWarps = 16 };

// How a block's shared memory is divided, in bytes. The slices' sums take the stages' place.
typedef struct {
  int slab, stage, inbox_start, total;
} cmx_mma_memory;

enum { kCmxSumPadding = 8 };  // spreads the rows over the banks

static inline cmx_mma_memory cmx_mma_memory_for(cmx_method method, int slabs, cmx_tiling t) {
  const int weight = cmx_planes_of(method) * cmx_bytes_in_a_plane(method);
  const int slab = t.cols * (kCmxTileK * weight + 4), stage = t.slices * slab;
  const int stages = slabs > t.slices * t.parts ? 2 * stage : stage;
  const int sums = t.slices * t.rows * (t.cols + kCmxSumPadding) * 4;
  const int start = stages > sums ? stages : sums;
  const cmx_mma_memory memory = {slab, stage, start,
                                 start + (t.parts > 1 ? t.rows * t.cols * 4 : 0)};
  return memory;
}

// `task` gives the result, alpha, beta and the steps.
cudaError_t cmx_cuda_layer_by_mma(const cmx_cuda_target *target, const cmx_layer *layer,
                                  cmx_tiling tiling, const cmx_fused_task *task);

// ---- sgemm.cu, for large layers of aligned floats ----

enum { kCmxSgemmTile = 128, kCmxSgemmTileK = 32, kCmxSgemmBytes = 108 << 10 };

static inline int cmx_sgemm_slabs(const cmx_layer *layer) {
  int slabs = 0;
  for (int p = 0; p < layer->products; p++)
    slabs += (int)cmx_ceil_div(layer->of[p].terms, kCmxSgemmTileK);
  return slabs;
}

cudaError_t cmx_cuda_layer_by_sgemm(const cmx_cuda_target *target, const cmx_layer *layer,
                                    const cmx_fused_task *task);

// ---- wgmma.cu, for compute capability 9.0. x is aligned, and w is split, half or bfloat16. ----

enum { kCmxGroupTileRows = 128, kCmxMaxSlabsInBlock = 1000000000 };

// Then x needs no rounding. int8 weights will have been widened to half.
CMX_SHARED bool cmx_factors_are_alike(const cmx_layer *l) {
  const CuDtype x = l->of[0].x.dtype;
  return l->method == kCmxInBFloat16 ? x == kCuBFloat16 : l->method != kCmxInSplit && x == kCuHalf;
}

// A tap's weights must start on 16 bytes, and each phase of the stride takes a product's
// description of x.
static inline bool cmx_wgmma_takes_taps(const cmx_layer *l) {
  return l->taps.count == 0 ||
         (l->channels % 8 == 0 && l->taps.stride <= cmx_min(kCmxMaxProducts, l->of[0].x.rows));
}

// A slab lies within a tap, and is filled up with zeros.
static inline int cmx_wgmma_slabs(const cmx_layer *l) {
  return l->taps.count == 0 ? l->slabs : l->taps.count * (int)cmx_ceil_div(l->channels, kCmxTileK);
}

// A cluster lies within one group of multiprocessors, so larger ones leave some of them idle.
static inline int cmx_clusters_at_once(const cmx_cuda_gpu *gpu, int parts) {
  const int percent = parts <= 2 ? 100 : parts == 3 ? 89 : parts == 4 ? 91 : 85;
  return (int)cmx_max(1, gpu->processors * percent / (100 * parts));
}

cudaError_t cmx_cuda_layer_by_wgmma(const cmx_cuda_target *target, const cmx_layer *layer,
                                    cmx_tiling tiling, const cmx_fused_task *task);

// ---- weights.cu ----

// Copies int8 weights to half ones, exactly.
cudaError_t cmx_cuda_widen_weights(const cmx_cuda_target *target, const cmx_view *to,
                                   const cmx_view *from);

// ---- tiling.c ----

typedef struct {
  cmx_tiling tiling;
  double seconds;  // an estimate
} cmx_layer_plan;

// The quickest tiling, counting the passes that wgmma needs first.
cmx_layer_plan cmx_plan_layer(const cmx_cuda_target *target, const cmx_layer *layer);

CMX_END_C
