// The fused GEMM kernel whose operands are all half or all bfloat16, in every tiling.
#include "tests/ops/layer.h"
#include "tests/trial.h"

#define TILING(m, n, split) \
  { kCmxByWgmma16Bit, m, n, 1, .split_k = (split) }
#define MULTICAST(n) \
  { kCmxByWgmma16Bit, 128, n, 1, 1, .multicasts = true }
static const cmx_gemm_plan kPlans[] = {TILING(64, 32, 1),   TILING(64, 32, 8),   TILING(64, 64, 1),
                                       TILING(64, 64, 4),   TILING(64, 128, 1),  TILING(64, 128, 2),
                                       TILING(128, 128, 1), TILING(128, 160, 1), MULTICAST(128),
                                       MULTICAST(160)};

static const ending kUsualEndings[] = {kNoSteps, kResidualBias, kResidualGelu,
                                       kGated,   kGatedSilu,    kPlainRelu};

static void require_the_kernel(void) {
  if (!gpu_has_plan(kPlans[0])) test_skip("that needs Hopper");
}

// `n` goes through the formats and the endings.
static void check_plan(cmx_gemm_plan plan, int64_t rows, int64_t cols, int64_t k, int n) {
  force_plan(plan);
  check_layer((layer_spec){rows,
                           cols,
                           {k},
                           kCuWeightsHalf + (n + n / 6) % 3,
                           kUsualEndings[n % COUNT(kUsualEndings)],
                           .is_16bit = true,
                           .masked_every = n % 12 == 0 ? 50 : 0});
  check_that_the_plan_ran();
}

static int64_t random_k(cmx_gemm_plan plan, int64_t extra_tiles) {
  return 64 * (plan.split_k + random_below(extra_tiles));
}

// The longest sums go round the ring twice. With one row a residual would be taken for a second
// bias.
TEST(transformer_layers_match_in_each_16_bit_plan, kOnGpu) {
  require_the_kernel();
  for (int i = 0; i < COUNT(kPlans); i++) {
    for (int n = 0; n < 2 * COUNT(kUsualEndings); n++) {
      check_plan(kPlans[i], 2 + random_below(n % 2 ? 40 : 300), 8 * (1 + random_below(45)),
                 random_k(kPlans[i], n == 1 ? 40 : 5) - random_below(64), n + i);
    }
    check_plan(kPlans[i], 1, 40, 2200, COUNT(kUsualEndings));
  }
}

TEST(products_of_16_bits_keep_within_their_edges_and_take_hostile_data, kOnGpu) {
  require_the_kernel();
  for (int i = 0; i < COUNT(kPlans); i++) {
    for (flavour inputs = kMixedSigns; inputs < kHostileEnd; inputs++) {
      if (inputs == kFlavours || (inputs > kMixedSigns && inputs < kNonFinite)) continue;
      const bool in_half = random_below(2), is_small = inputs == kNonFinite;
      problem p = {operation_named("AddMatWeights"),
                   &kCaseTypes[in_half ? kCuHalf : kCuBFloat16],
                   {is_small ? 19 : kPlans[i].tile_m + random_below(3) - 1,
                    is_small ? 16 : kPlans[i].tile_n + 8 * (random_below(3) - 1),
                    random_k(kPlans[i], 2) - random_below(2)},
                   .variant = in_half ? kCuWeightsHalf : kCuWeightsBFloat16};
      choose_scalars(&p);
      force_plan(kPlans[i]);
      trial(p, kGuardedLayout, inputs);
      check_that_the_plan_ran();
    }
  }
}

TEST(transformer_layers_take_the_16_bit_kernel, kOnGpu) {
  require_the_kernel();
  static const int64_t kShapes[][3] = {{32, 1280, 1280}, {250, 512, 512}, {4300, 2200, 128}};
  for (int i = 0; i < COUNT(kShapes); i++) {
    const int64_t *s = kShapes[i];
    check_layer((layer_spec){s[0], s[1], {s[2]}, kCuWeightsHalf, kResidualBias, .is_16bit = true});
    CHECK_EQUAL(cmx_last_gemm_plan.kernel, kCmxByWgmma16Bit);
  }
}

#ifdef CMX_HAVE_CUDA
// With few SMs each block has an odd or an even number of tiles, and some have a single K-tile.
TEST(a_16_bit_block_takes_tile_after_tile, kOnGpu) {
  require_the_kernel();
  cmx_cuda_gpu *gpu = cmx_cuda_gpu_of(CuDevice_Selected());
  const int processors = gpu->processors;
  gpu->processors = 2;
  for (int i = 0; i < COUNT(kPlans); i++) {
    const cmx_gemm_plan plan = kPlans[i];
    for (int n = 0; n < 3; n++)
      check_plan(plan, 2 * plan.tile_m + 9, 2 * plan.tile_n + 8, 64 * (plan.split_k + n * n),
                 3 * i + n);
  }
  gpu->processors = processors;
}
#endif
