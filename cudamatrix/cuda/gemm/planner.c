// Lists the plans that a product can take, and chooses the quickest.
#include "cudamatrix/cuda/gemm/planner.h"

#include "config.h"

typedef cmx_gemm_shape shape;
typedef cmx_gemm_plan plan;

// The estimates are rough, and a product must not lose to cuBLAS. Another plan is therefore taken
// only if it promises to need less than this share of cuBLAS's time.
static const double kShareOfCublas = 0.85;

// ---- What is possible ----

static bool is_fused(const shape *s) { return s->products > 1 || s->has_steps; }

// Float weights that are not split are a plain matrix to cuBLAS, if A is float too.
static bool has_opaque_b(const shape *s) {
  return s->has_weights &&
         (s->a.type != kCuFloat || cmx_method_of_weights(s->gpu, s->b.type) != kCmxFp32);
}

static bool may_use_method(const shape *s, cmx_gemm_method method) {
  if (s->is_convolution || has_opaque_b(s))
    return method == cmx_method_of_weights(s->gpu, s->b.type);
  switch (method) {
    case kCmxFp32: return s->mode != kCuMathHalf;
    case kCmxFp32AsFp16:
    case kCmxFp16: return s->mode == kCuMathHalf;
    case kCmxFp16x3: return s->mode == kCuMathSplit && cmx_emulates_fp32(s->gpu);
    // With a shorter K its error could pass the bound for FP32 arithmetic.
    case kCmxBf16x6: return s->mode != kCuMathFp32 && cmx_emulates_fp32(s->gpu) && s->k >= 8;
    default: return false;
  }
}

static bool has_wgmma(CMX_UNUSED const shape *s) {
#ifdef CMX_HAVE_WGMMA
  return s->hopper && s->capability == 90 && s->wgmma_k_tiles > 0;
#else
  return false;
#endif
}

static int max_split_k(const shape *s) {
  return s->hopper && CUDART_VERSION >= 12010 ? kCmxMaxSplitK : 1;
}

// The tensor cores would be mostly idle with a short K or a small group. The fused kernels also
// need each vector of four outputs to lie within one group.
static bool convolves_directly(const shape *s) {
  enum { kShortK = 32, kSmallGroup = 8 };
  const int64_t outputs = s->n / s->groups;
  return s->is_convolution && s->k_tiles > 0 &&
         (s->gpu->architecture < 80 || s->k <= kShortK ||
          (s->groups > 1 && (outputs < kSmallGroup || outputs % 4 != 0)));
}

static bool is_possible(const shape *s, const plan *p) {
  if (s->gpu->architecture < 80 || s->k_tiles == 0 || convolves_directly(s) ||
      p->split_k > max_split_k(s) || !may_use_method(s, p->method))
    return false;
  const bool is_wgmma_bf16x6 = p->kernel == kCmxByWgmma && p->method == kCmxBf16x6;
  if ((p->swaps || s->batch > 0) && !is_wgmma_bf16x6) return false;
  // The operand that TMA loads is not copied for a batch.
  if (s->batch > 0 && !(s->is_strided && (p->swaps ? s->b : s->a).suits_tma)) return false;
  switch (p->kernel) {
    case kCmxByWgmma:
      return has_wgmma(s) && cmx_wgmma_has_tile(p->method, p->tile_n) &&
             cmx_waves_of_plan(s, p) * cmx_max(s->wgmma_k_tiles, s->short_k_tiles) <=
                 kCmxMaxKTilesPerBlock;
    case kCmxByWgmma16Bit:
      return has_wgmma(s) && s->suits_wgmma_16bit && cmx_wgmma_16bit_has_tile(p) &&
             p->split_k <= s->k_tiles && cmx_tiles_of_plan(s, p) < INT32_MAX / 2;
    case kCmxBySkinny:
      return s->has_weights && cmx_has_scales(p->method) && !s->is_convolution &&
             s->products == 1 && s->a.is_vectorized && s->k % 8 == 0 && p->slices <= s->k_tiles &&
             cmx_skinny_bytes(p, s->m, s->k_tiles) <= s->gpu->shared_bytes;
    case kCmxBySgemm:
      return p->method == kCmxFp32 && !s->is_convolution && s->a.type == kCuFloat &&
             s->a.is_vectorized && s->b.is_vectorized && kCmxSgemmBytes <= s->gpu->shared_bytes;
    default: return cmx_mma_memory_for(p, s->k_tiles).total <= s->gpu->shared_bytes;
  }
}

// ---- The candidates ----

typedef struct {
  const shape *s;
  cmx_plan_visitor *visit;
  void *context;
} listing;

static void offer(const listing *l, plan p) {
  if (!(l->s->excluded >> p.kernel & 1)) l->visit(l->context, l->s, &p);
}

static void offer_fused_kernel(const listing *l, plan p) {
  const bool is_wgmma = p.kernel == kCmxByWgmma || p.kernel == kCmxByWgmma16Bit;
  const shape *s = l->s;
  const bool takes_m_major = cmx_planes_of(p.method) > 1 && !s->is_convolution;
  p.repacks_a = p.swaps || (is_wgmma && !s->a.is_vectorized && !(takes_m_major && s->a.suits_tma));
  if (p.swaps) {
    p.repacks_b = !s->b.suits_tma;
  } else if (s->has_weights && p.method == cmx_method_of_weights(s->gpu, s->b.type)) {
    p.repacks_b = is_wgmma && p.method == kCmxInt8;
  } else {
    p.repacks_b = !cmx_reads_floats(p.method);
  }
  if (is_possible(s, &p)) offer(l, p);
}

// A product of a new shape is planned before it starts, so these leave out the plans that are
// unlikely to win.

// For each size of block, mma.cu takes the fewest slices that need the fewest rounds.
static void list_slices(const listing *l, plan p) {
  const int64_t k_tiles = cmx_ceil_div(l->s->k_tiles, p.split_k);
  for (int warps = kCmxMaxWarps, before = 0; warps >= kCmxMaxWarps / 2; warps /= 2) {
    const int64_t rounds = cmx_ceil_div(k_tiles, warps * kCmxWarpRows / p.tile_m);
    p.slices = (int)cmx_ceil_div(k_tiles, rounds);
    if (p.slices != before) offer_fused_kernel(l, p);
    before = p.slices;
  }
}

// Tiles and split-K should give at least half of the SMs a block, and make at most three waves of
// warps. Beyond that range, only the smallest or the largest tiles are worth trying.
static void list_mma_plans(const listing *l, plan p) {
  enum { kMaxTileM = 8 * kCmxWarpRows, kMaxWaves = 3 };
  const shape *s = l->s;
  // The tensor cores need more columns to repay the conversion of A.
  const int min_tile_n = p.method == kCmxFp32 ? kCmxMinMmaTileN : 2 * kCmxMinMmaTileN;
  const int64_t sms = s->gpu->processors, max_split = cmx_min(max_split_k(s), s->k_tiles);
  for (p.tile_m = kCmxWarpRows; p.tile_m <= kMaxTileM; p.tile_m *= 2) {
    const bool is_tallest = p.tile_m >= s->m || p.tile_m == kMaxTileM;
    const int64_t warps = cmx_min(kCmxMaxWarps, (int64_t)s->k_tiles * p.tile_m / kCmxWarpRows);
    for (p.tile_n = min_tile_n; p.tile_n <= kCmxMaxMmaTileN; p.tile_n *= 2) {
      const int64_t tiles = cmx_tiles_of_plan(s, &p);
      const bool is_small = p.tile_m * p.tile_n <= 2 * kCmxWarpRows * min_tile_n,
                 is_large = is_tallest && 2 * p.tile_n >= kCmxMaxMmaTileN;
      for (p.split_k = 1; p.split_k <= max_split; p.split_k *= 2) {
        const int64_t blocks = tiles * p.split_k;
        if (blocks * warps > sms * kMaxWaves * kCmxMaxWarps && !(is_large && p.split_k == 1)) break;
        if (blocks >= sms / 2 || is_small) list_slices(l, p);
      }
    }
    if (is_tallest) break;
  }
}

// Offers a tile without split-K. If tiles are few, it also offers the split that leaves each block
// the least work, counting an epilogue as two K-tiles.
static void list_wgmma_splits(const listing *l, plan p) {
  const shape *s = l->s;
  const int64_t tiles = cmx_tiles_of_plan(s, &p), max_split = cmx_min(max_split_k(s), s->k_tiles);
  offer_fused_kernel(l, p);
  if (max_split < 2 || tiles >= 2 * (int64_t)s->gpu->processors) return;
  int64_t least = INT64_MAX;
  for (int split = 2; split <= max_split; split++) {
    const int64_t work = cmx_ceil_div(tiles, cmx_resident_clusters(s->gpu, split)) *
                         (cmx_ceil_div(s->k_tiles, split) + 2);
    if (work < least) least = work, p.split_k = split;
  }
  offer_fused_kernel(l, p);
}

// Split-K pays only while all the clusters run at once, and multicast only over many waves.
static void list_wgmma_16bit_plans(const listing *l, plan p) {
  enum { kFewWaves = 5 };
  const shape *s = l->s;
  for (p.tile_m = 64; p.tile_m <= 128; p.tile_m *= 2) {
    for (p.tile_n = kCmxWgmmaBoxCols; p.tile_n <= 160; p.tile_n += kCmxWgmmaBoxCols) {
      plan other = p;
      offer_fused_kernel(l, p);
      while (other.split_k *= 2,
             other.split_k <= kCmxMaxSplitK && cmx_waves_of_plan(s, &other) == 1)
        offer_fused_kernel(l, other);
      other = p, other.multicasts = true;
      if (cmx_waves_of_plan(s, &p) > kFewWaves && max_split_k(s) > 1) offer_fused_kernel(l, other);
    }
  }
}

// How many times the warps of a skinny block load K-tiles of A, in all.
static int64_t skinny_batches(const shape *s) {
  const bool converts =
      !cmx_a_needs_no_conversion(cmx_method_of_weights(s->gpu, s->b.type), s->a.type);
  return cmx_ceil_div(s->k_tiles, cmx_skinny_k_tiles_held(converts, s->m));
}

// Every skinny block reads all of A. Beyond these limits that takes longer than split-K would.
static bool is_skinny(const shape *s) {
  enum { kMaxBytesOfA = 96 << 10, kMaxRounds = 4 };
  return s->m <= kCmxWarpRows && s->a_elements * cmx_dtype_size(s->a.type) <= kMaxBytesOfA &&
         skinny_batches(s) <= (int64_t)kMaxRounds * kCmxMaxSkinnySlices &&
         !(s->excluded >> kCmxBySkinny & 1);
}

// Decoding is a chain of short kernels, in which each loads its weights while the earlier ones run.
// So there is about one block for each SM, as long as two kernels' blocks then fit on an SM
// together. More weights than that stream through smaller blocks, of which three fit.
static plan skinny_plan(const shape *s) {
  enum { kStep = 8, kMaxSteps = 16 };
  plan p = {kCmxBySkinny, kCmxWarpRows, kStep, .split_k = 1,
            .method = cmx_method_of_weights(s->gpu, s->b.type)};
  p.slices = (int)cmx_min(skinny_batches(s), kCmxMaxSkinnySlices);
  const int64_t step_bytes = cmx_skinny_bytes(&p, s->m, s->k_tiles), sms = s->gpu->processors,
                steps = (cmx_gemm_tiles(&p, s->m, s->n, 1) + sms / 2) / sms,
                fitting = 2 * steps * step_bytes <= s->gpu->shared_bytes
                              ? steps
                              : s->gpu->shared_bytes / (3 * step_bytes);
  p.tile_n = kStep * (int)cmx_clamp(fitting, 1, kMaxSteps);
  return p;
}

static void list_fused_kernels(const listing *l, cmx_gemm_method method) {
  if (l->s->suits_wgmma_16bit)
    list_wgmma_16bit_plans(l,
                           (plan){kCmxByWgmma16Bit, .slices = 1, .split_k = 1, .method = method});
  offer_fused_kernel(l, (plan){kCmxBySgemm, kCmxSgemmTile, kCmxSgemmTile, 1, 1, .method = method});
  for (int tile_n = 16; tile_n <= 256 && has_wgmma(l->s); tile_n += 16) {
    if (!cmx_wgmma_has_tile(method, tile_n)) continue;
    plan p = {kCmxByWgmma, kCmxWgmmaTileM, tile_n, 1, 1, .method = method};
    list_wgmma_splits(l, p);
    p.swaps = true;
    if (method == kCmxBf16x6) list_wgmma_splits(l, p);
  }
  // On Hopper, mma.sync is too slow for six products to gain over cuBLAS.
  if (method != kCmxBf16x6 || !has_wgmma(l->s))
    list_mma_plans(l, (plan){kCmxByMma, .method = method});
}

// cublasGemmEx chooses its kernel anew on each call, which a small product notices. But it chooses
// better than cuBLASLt for products that are nearly vectors, for a long K in float or with
// unaligned rows, for unaligned TF32, and for an unaligned bfloat16 result whose B is not
// transposed.
static bool suits_cublaslt(const shape *s) {
  enum { kNearlyVector = 16, kShortK = 256 };
  const double short_seconds = 16e-6;
  const bool in_tf32 = s->mode == kCuMathTf32 || s->mode == kCuMathHalf;
  if (s->routine != kCmxBlasGemm || s->batch > 0 || cmx_min(s->m, s->n) <= kNearlyVector ||
      cmx_estimate_gemm(s, &(plan){.kernel = kCmxByCublas}, NULL).gpu_seconds > short_seconds)
    return false;
  if (cmx_min(s->a.alignment, s->b.alignment) < 16 &&
      (in_tf32 || s->k > kShortK || (s->c.type == kCuBFloat16 && !s->b.is_transposed)))
    return false;
  if (cmx_dtype_size(s->a.type) > 2) return s->k <= kShortK;
  return s->a.type != kCuComplexInt8 && (s->a.type != kCuInt8 || s->c.type == kCuInt32);
}

// The tensor cores want rows of whole 16-byte vectors, and M, N and K are padded to give them that.
static plan aligned_cublas_plan(const shape *s) {
  const int64_t vector = s->mode == kCuMathHalf ? 8 : 16 / cmx_dtype_size(s->a.type);
  const bool both = cmx_always_repack || s->mode == kCuMathHalf || s->k % vector != 0,
             pads_m = s->a.is_transposed && s->m % vector != 0, pads_n = s->n % vector != 0;
  return (plan){kCmxByAlignedCublas,
                .repacks_a = both || s->a.alignment < 16 || cmx_tf32_transposes_a(s),
                .repacks_b = both || s->b.alignment < 16 || pads_n || cmx_tf32_transposes_b(s),
                .repacks_c = cmx_always_repack || s->c.alignment < 16 || pads_m || pads_n};
}

// int8 is fast only with both operands contiguous along K, and an int32 result.
static plan int8_cublas_plan(const shape *s) {
  const bool all = cmx_always_repack || s->a.type == kCuComplexInt8, pads_n = s->n % 4 != 0;
  return (plan){kCmxByInt8Cublas, .repacks_a = all || s->a.is_transposed || s->a.alignment < 16,
                .repacks_b = all || !s->b.is_transposed || s->b.alignment < 16 || pads_n,
                .repacks_c = all || s->c.type != kCuInt32 || s->c.alignment < 16 || s->scales_c ||
                             s->k > kCmxMaxInt8K};
}

static void list_cublas_plans(const listing *l) {
  const shape *s = l->s;
  if (s->suits_cublas)
    offer(l, (plan){.kernel = suits_cublaslt(s) ? kCmxByCublasLt : kCmxByCublas});
  if (s->batch > 0) return;
  if (cmx_dtype_part(s->a.type) == kCuInt8) offer(l, int8_cublas_plan(s));
  if (cmx_dtype_is_16bit(s->a.type) || s->mode == kCuMathHalf ||
      (s->mode == kCuMathTf32 && s->capability >= 80))
    offer(l, aligned_cublas_plan(s));
}

void cmx_list_gemm_plans(const shape *s, cmx_plan_visitor *visit, void *context) {
  const listing l = {s, visit, context};
  const bool needs_own_kernel = s->is_convolution || has_opaque_b(s);
  if (convolves_directly(s)) {
    offer(&l, (plan){kCmxByDirectConv, .method = cmx_method_of_weights(s->gpu, s->b.type)});
    return;
  }
  if (needs_own_kernel && s->gpu->architecture >= 80 && s->k_tiles > 0) {
    const plan skinny = skinny_plan(s);
    if (is_skinny(s) && is_possible(s, &skinny)) {
      offer(&l, skinny);
      return;
    }
    list_fused_kernels(&l, cmx_method_of_weights(s->gpu, s->b.type));
    return;
  }
  if (needs_own_kernel) {
    offer(&l, is_fused(s) ? (plan){.kernel = kCmxByUnfusing}
                          : (plan){kCmxByWidenedCublas, .repacks_b = true});
    return;
  }
  // These are bound by the memory, and our own kernels come nearer to its speed than cuBLAS's.
  if (s->routine == kCmxBlasGer || (s->routine == kCmxBlasGemv && s->is_k_major)) {
    offer(&l, (plan){.kernel = s->routine == kCmxBlasGer ? kCmxByGer : kCmxByGemv});
    return;
  }
  is_fused(s) ? offer(&l, (plan){.kernel = s->suits_stacking ? kCmxByStacking : kCmxByUnfusing})
              : list_cublas_plans(&l);
  // With nothing to fuse, the kernels that read plain floats are known to gain only on an H100.
  const bool floats_may_gain = is_fused(s) || (s->capability == 90 && s->m > 1);
  for (cmx_gemm_method m = kCmxFp16x3; m < kCmxGemmMethodCount && s->routine != kCmxBlasGemv; m++) {
    // With less than one K-tile the stores dominate, and BF16x6 has nothing to gain.
    if (m == kCmxBf16x6 && s->k < kCmxPlaneK) continue;
    if (may_use_method(s, m) && (floats_may_gain || !cmx_reads_floats(m)))
      list_fused_kernels(&l, m);
  }
}

// ---- Choosing ----

typedef struct {
  plan best;
  double seconds, gpu_seconds;
  cmx_gemm_kernel only;  // or 0 for any
} choice;

// Of plans that the host bounds equally, the one with less work for the GPU wins in a graph.
static void keep_quickest(void *context, const shape *s, const plan *p) {
  choice *c = context;
  if (c->only != kCmxNoKernel && p->kernel != c->only) return;
  const cmx_gemm_time time = cmx_estimate_gemm(s, p, NULL);
  double seconds = fmax(time.host_seconds, time.gpu_seconds);
  if (p->kernel == kCmxByCublas || p->kernel == kCmxByCublasLt) seconds *= kShareOfCublas;
  if (cmx_always_repack && !p->repacks_b && !p->swaps) seconds += 1;
  if (seconds < c->seconds || (seconds == c->seconds && time.gpu_seconds < c->gpu_seconds))
    *c = (choice){*p, seconds, time.gpu_seconds, c->only};
}

cmx_gemm_shape cmx_forced_gemm_shape;

cmx_gemm_plan cmx_choose_gemm_plan(const shape *s, const plan *forced) {
  if (forced != NULL) cmx_forced_gemm_shape = *s;
  choice c = {.seconds = INFINITY, .only = forced != NULL ? forced->kernel : kCmxNoKernel};
  if (forced == NULL || forced->tile_m == 0) {
    cmx_list_gemm_plans(s, keep_quickest, &c);
  } else {
    plan p = *forced;
    for (p.method = kCmxFp16x3; p.method < kCmxGemmMethodCount; p.method++) {
      if (forced->method == kCmxNoMethod || forced->method == p.method)
        offer_fused_kernel(&(listing){s, keep_quickest, &c}, p);
    }
  }
  if (s->batch == 0 || forced != NULL) return c.best;
  shape member = *s;
  member.batch = 0, member.suits_cublas = true;
  choice one = {.seconds = INFINITY};
  cmx_list_gemm_plans(&member, keep_quickest, &one);
  return c.seconds < one.seconds * (double)s->batch ? c.best : (plan){.kernel = kCmxByUnbatching};
}
