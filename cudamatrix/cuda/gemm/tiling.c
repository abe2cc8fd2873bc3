// Chooses a layer's tiling, by estimating the time of each. The estimates are microseconds, fitted
// to every tiling of a hundred shapes on an H100.
#include "config.h"
#include "cudamatrix/cuda/gemm/gemm.h"

enum { kMaxParts = 8, kMaxWidths = 4 };

// All that the choice depends on.
typedef struct {
  const cmx_cuda_gpu *gpu;
  int rows, cols, slabs;         // the rows are rounded up to whole warps
  int sgemm_slabs, wgmma_slabs;  // or 0 if that kernel cannot read the factors
  cmx_method method;
  bool hopper, alike;
  int groups;     // each of `cols`
  double passes;  // the time of those that wgmma needs first
} problem;

// ---- What is possible ----

static bool has_wgmma(CMX_UNUSED const problem *p) {
#ifdef CMX_HAVE_WGMMA
  return p->hopper && p->wgmma_slabs > 0 && p->gpu->capability == 90 &&
         !cmx_reads_floats(p->method);
#else
  return false;
#endif
}

// The widths of wgmma's tiles. Split weights leave registers for only the first three.
static const int kWidths[kMaxWidths] = {80, 128, 160, 256};

static int widths_for(const problem *p) {
  return !has_wgmma(p) ? 0 : p->method == kCmxInSplit ? 3 : kMaxWidths;
}

static int most_parts(const problem *p) {
  return p->hopper && CUDART_VERSION >= 12010 ? kMaxParts : 1;
}

static bool is_possible(const problem *p, cmx_tiling t) {
  if (t.rows == 0 || t.parts > most_parts(p)) return false;
  if (t.kernel == kCmxBySgemm) return p->sgemm_slabs > 0 && kCmxSgemmBytes <= p->gpu->shared_bytes;
  if (t.kernel == kCmxByWgmma) return widths_for(p) > 0 && t.cols <= kWidths[widths_for(p) - 1];
  return cmx_mma_memory_for(p->method, p->slabs, t).total <= p->gpu->shared_bytes;
}

// ---- Estimates ----

static double tiles_of(const problem *p, cmx_tiling t) {
  return (double)(cmx_ceil_div(p->rows, t.rows) * cmx_ceil_div(p->cols, t.cols) * p->groups);
}

static double blocks_for_each_processor(const problem *p, cmx_tiling t) {
  return ceil(tiles_of(p, t) / cmx_clusters_at_once(p->gpu, t.parts));
}

static double time_with_mma(const problem *p, cmx_tiling t) {
  const cmx_mma_memory memory = cmx_mma_memory_for(p->method, p->slabs, t);
  const int warps = t.rows / kCmxWarpRows * t.slices;
  const double resident =
      (double)cmx_min(kCmxMaxWarps / warps, p->gpu->shared_bytes / memory.total);
  const double each = blocks_for_each_processor(p, t), width = (double)t.cols / 32;
  const double rounds = ceil((double)p->slabs / (t.parts * t.slices));
  const double slab = 0.047 + width * (p->method == kCmxInFloat   ? 0.14
                                       : p->method == kCmxInSplit ? 0.029
                                                                  : 0.01);
  const double latency = 1.13 + (t.parts > 1 ? 0.33 : 0) + rounds * 14.5 * slab;
  const double work = rounds * (warps * slab + 0.54e-5 * memory.stage) + 0.051 * warps * width;
  return ceil(each / resident) * latency + each * work;
}

static double time_with_wgmma(const problem *p, cmx_tiling t) {
  const double crowding = 1 + 0.48 * fmin(1, tiles_of(p, t) * t.parts / p->gpu->processors);
  const double slab = p->alike                   ? 0.02 + 0.002 * t.cols
                      : p->method != kCmxInSplit ? 0.33 + 0.0019 * t.cols
                      : t.cols <= 128            ? 0.46 + 0.0042 * t.cols
                                                 : 1.33;
  // With slabs that quick the finisher counts for more, and its lanes take 128 columns at a time.
  const double finishing = t.parts > 1 ? 1.2 + (0.007 + 0.0021 * t.parts) * t.cols
                                       : 0.012 * (double)cmx_round_up(t.cols, p->alike ? 128 : 1);
  const double tile = ceil((double)p->wgmma_slabs / t.parts) * slab * crowding + finishing;
  const double each = blocks_for_each_processor(p, t);
  return each * p->wgmma_slabs > kCmxMaxSlabsInBlock ? INFINITY : p->passes + 2.8 + each * tile;
}

static double time_with_sgemm(const problem *p, cmx_tiling t) {
  return 5 + blocks_for_each_processor(p, t) * (4 + 3.2 * p->sgemm_slabs);
}

// ---- Choosing ----

static void consider(cmx_layer_plan *best, const problem *p, cmx_tiling t) {
  static double (*const kTimes[])(const problem *, cmx_tiling) = {[kCmxByMma] = time_with_mma,
                                                                  [kCmxByWgmma] = time_with_wgmma,
                                                                  [kCmxBySgemm] = time_with_sgemm};
  if (!is_possible(p, t)) return;
  const double seconds = 1e-6 * kTimes[t.kernel](p, t);
  if (seconds < best->seconds) *best = (cmx_layer_plan){t, seconds};
}

// For each size of block, as few slices as take the fewest rounds.
static void consider_slices(cmx_layer_plan *best, const problem *p, cmx_tiling t) {
  const int64_t slabs = cmx_ceil_div(p->slabs, t.parts);
  for (int warps = kCmxMaxWarps; warps >= kCmxMaxWarps / 2; warps /= 2) {
    t.slices = (int)cmx_ceil_div(slabs, cmx_ceil_div(slabs, warps * kCmxWarpRows / t.rows));
    consider(best, p, t);
  }
}

static cmx_layer_plan plan(const problem *p) {
  cmx_layer_plan best = {.seconds = INFINITY};
  const cmx_tiling sgemm = {kCmxBySgemm, kCmxSgemmTile, kCmxSgemmTile, 1, 1};
  consider(&best, p, sgemm);
  if (is_possible(p, sgemm) && tiles_of(p, sgemm) >= p->gpu->processors) return best;
  // Tensor cores need more columns to repay the rounding of x.
  const int narrowest = p->method == kCmxInFloat ? kCmxNarrowTile : 2 * kCmxNarrowTile;
  for (int parts = 1; parts <= most_parts(p) && parts <= p->slabs; parts++) {
    for (int i = 0; i < widths_for(p) && (parts <= 4 || parts == kMaxParts); i++)
      consider(&best, p, (cmx_tiling){kCmxByWgmma, kCmxGroupTileRows, kWidths[i], 1, parts});
    if ((parts & (parts - 1)) != 0) continue;
    for (int rows = kCmxWarpRows; rows <= 8 * kCmxWarpRows && rows < 2 * p->rows; rows *= 2) {
      for (int cols = narrowest; cols <= kCmxWideTile; cols *= 2)
        consider_slices(&best, p, (cmx_tiling){kCmxByMma, rows, cols, 1, parts});
    }
  }
  return best;
}

static problem problem_of(const cmx_cuda_target *target, const cmx_layer *layer) {
  problem p = {target->gpu,
               (int)cmx_round_up(layer->rows, kCmxWarpRows),
               layer->group_cols,
               layer->slabs,
               .method = layer->method,
               .hopper = target->hopper,
               .alike = cmx_factors_are_alike(layer),
               .wgmma_slabs = cmx_wgmma_takes_taps(layer) ? cmx_wgmma_slabs(layer) : 0,
               .groups = layer->cols / layer->group_cols};
  bool aligned_floats = layer->method == kCmxInFloat && layer->taps.count == 0;
  for (const cmx_factors *f = layer->of; f < layer->of + layer->products; f++) {
    aligned_floats &= f->x_is_aligned && f->w_is_aligned && f->x.dtype == kCuFloat;
    if (!f->x_is_aligned) p.passes += 1e6 * cmx_pass_seconds(2 * cmx_bytes_of(&f->x));
    if (layer->method == kCmxInInt8)
      p.passes += 1e6 * cmx_pass_seconds(3.0 * f->terms * layer->cols);
  }
  if (aligned_floats) p.sgemm_slabs = cmx_sgemm_slabs(layer);
  return p;
}

static bool are_equal(const problem *a, const problem *b) {
  return a->gpu == b->gpu && a->rows == b->rows && a->cols == b->cols && a->slabs == b->slabs &&
         a->sgemm_slabs == b->sgemm_slabs && a->method == b->method && a->hopper == b->hopper &&
         a->wgmma_slabs == b->wgmma_slabs && a->alike == b->alike && a->groups == b->groups &&
         a->passes == b->passes;
}

// Planning takes as long as a launch, so each thread remembers its latest plans.
cmx_layer_plan cmx_plan_layer(const cmx_cuda_target *target, const cmx_layer *layer) {
  enum { kRemembered = 23 };
  static _Thread_local struct {
    problem p;
    cmx_layer_plan plan;
  } known[kRemembered];
  const problem p = problem_of(target, layer);
  if (is_possible(&p, cmx_forced_tiling)) return (cmx_layer_plan){cmx_forced_tiling, 0};
  const int64_t i =
      (p.rows + INT64_C(7) * p.cols + INT64_C(131) * p.slabs + p.method) % kRemembered;
  if (!are_equal(&known[i].p, &p)) known[i].p = p, known[i].plan = plan(&p);
  return known[i].plan;
}
