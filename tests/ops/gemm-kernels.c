// The fused GEMM kernels, in every tiling.
#include <link.h>

#include "tests/ops/layer.h"
#include "tests/trial.h"

#define TILING(kernel, m, n, slices, split) \
  { kCmxBy##kernel, m, n, slices, .split_k = (split) }
#define SWAPPED(n, split) \
  { kCmxByWgmma, 128, n, 1, split, .swaps = true }
static const cmx_gemm_plan kTilings[] = {TILING(Mma, 16, 16, 1, 8),
                                         TILING(Mma, 16, 32, 1, 1),
                                         TILING(Mma, 16, 16, 16, 1),
                                         TILING(Mma, 32, 32, 5, 2),
                                         TILING(Mma, 16, 64, 2, 4),
                                         TILING(Mma, 64, 32, 3, 8),
                                         TILING(Mma, 128, 64, 1, 1),
                                         TILING(Wgmma, 128, 80, 1, 1),
                                         TILING(Wgmma, 128, 128, 1, 1),
                                         TILING(Wgmma, 128, 160, 1, 1),
                                         TILING(Wgmma, 128, 256, 1, 1),
                                         TILING(Wgmma, 128, 80, 1, 2),
                                         TILING(Wgmma, 128, 128, 1, 5),
                                         TILING(Wgmma, 128, 128, 1, 8),
                                         TILING(Wgmma, 128, 160, 1, 3),
                                         TILING(Wgmma, 128, 256, 1, 2),
                                         TILING(Sgemm, 128, 128, 1, 1),
                                         TILING(Wgmma, 128, 64, 1, 1),
                                         TILING(Wgmma, 128, 96, 1, 2),
                                         TILING(Wgmma, 128, 192, 1, 1),
                                         SWAPPED(64, 3),
                                         SWAPPED(128, 1),
                                         SWAPPED(160, 1),
                                         SWAPPED(192, 2)};

// Float is split only on a data-centre GPU.
static bool takes_kind(int tiling, int kind) {
  const cmx_gemm_plan *t = &kTilings[tiling];
  if ((kind == kPlainSplit || kind == kPlainFull) && !gpu_emulates_fp32()) return false;
  if (t->kernel != kCmxByWgmma) return t->kernel == kCmxByMma || kind == kPlain;
  if (kind == kPlainFull) return t->tile_n != 80;
  if (kind == kPlain || t->swaps) return false;
  return t->tile_n == 80 || t->tile_n == 128 || t->tile_n == 160 ||
         (t->tile_n == 256 && kind != kCuWeightsFloat && kind != kPlainSplit);
}

// A mode allows several methods, and weights have only one.
static void force_tiling(int tiling, int kind) {
  cmx_gemm_plan plan = kTilings[tiling];
  const cmx_gemm_method methods[kKinds] = {[kPlain] = kCmxFp32,
                                           kCmxFp16x3,
                                           plan.kernel == kCmxByMma ? kCmxFp32AsFp16 : kCmxFp16,
                                           kCmxBf16x6};
  plan.method = methods[kind];
  force_plan(plan);
}

#define FOR_EACH_TILING(i)                  \
  for (int i = 0; i < COUNT(kTilings); i++) \
    if (gpu_has_plan(kTilings[i]))

// sgemm.cu takes K only in multiples of four.
static int64_t k_for(int tiling, int64_t k) {
  return kTilings[tiling].kernel == kCmxBySgemm ? cmx_round_up(k, 4) : k;
}

// It does nothing for a kind that the tiling's kernel does not have.
static void check_tiling(int tiling, layer_spec p) {
  if (!takes_kind(tiling, p.kind)) return;
  force_tiling(tiling, p.kind);
  check_layer(p);
  check_that_the_plan_ran();
}

// ---- Tests ----

static int is_cublas(struct dl_phdr_info *library, size_t size, void *unused) {
  (void)size, (void)unused;
  return strstr(library->dlpi_name, "libcublas") != NULL;
}

// It comes first, before another test has opened the library.
TEST(weights_never_open_cublas, kOnGpu) {
  CuDeviceProperties gpu;
  CHECK_OK(CuDevice_GetProperties(CuDevice_Selected(), &gpu));
  if (gpu.compute_major != 9) test_skip("that is promised for an H100");
  static const int64_t kShapes[][3] = {{1, 1, 1}, {50, 1, 300}, {70, 90, 1}, {3001, 1999, 257}};
  for (int i = 0; i < kPlain * COUNT(kShapes); i++) {
    const int64_t *s = kShapes[i / kPlain];
    check_layer((layer_spec){s[0], s[1], {s[2]}, .kind = i % kPlain});
  }
  CHECK(!dl_iterate_phdr(is_cublas, NULL));
  const CuMatrix a = new_matrix(9, 9, kCuDouble), c = new_matrix(9, 9, kCuDouble);
  CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuNoTrans, 0));
  CHECK(dl_iterate_phdr(is_cublas, NULL));
}

// Sizes just short of a tile, equal to it, and just past. A kind of -1 is each format of weights.
static void try_edges(int tiling, int kind, flavour inputs) {
  const cmx_gemm_plan *t = &kTilings[tiling];
  const case_type *type = kCaseTypes;
  while (kind >= kPlain && type->mode != kPlainModes[kind - kPlain]) type++;
  const bool needs_vectors = t->kernel == kCmxBySgemm;
  for (int i = 0; i < (inputs == kNonFinite || t->tile_m > 64 ? 4 : 12); i++) {
    if (!takes_kind(tiling, kind < 0 ? i % 4 : kind)) continue;
    problem p = {operation_named(kind < 0 ? "AddMatWeights" : "AddMatMatEx"),
                 type,
                 {t->tile_m + random_below(3) - 1, t->tile_n + random_below(3) - 1,
                  64 * (1 + random_below(3)) + k_for(tiling, 1) * (random_below(3) - 1)},
                 .variant = needs_vectors ? 1 : i % 4};
    if (inputs == kNonFinite) p.sizes[0] = 19, p.sizes[1] = 13;  // long double is slow with them
    choose_scalars(&p);
    force_tiling(tiling, kind < 0 ? i % 4 : kind);
    trial(p, needs_vectors ? kOwnLayout : (layout_choice)random_below(kLayouts), inputs);
    check_that_the_plan_ran();
  }
}

TEST(weights_match_at_the_edges_of_every_tiling, kOnGpu) {
  FOR_EACH_TILING(i) try_edges(i, -1, kMixedSigns), try_edges(i, -1, kNonFinite);
}

TEST(plain_products_match_at_the_edges_of_every_tiling, kOnGpu) {
  FOR_EACH_TILING(i) {
    try_edges(i, kPlain, kMixedSigns);
    try_edges(i, kPlainSplit, i % 3 == 0 ? kNonFinite : kMixedSigns);
    try_edges(i, kPlainFull, kMixedSigns), try_edges(i, kPlainFull, kNonFinite);
    try_edges(i, kPlainFull, (flavour)(kWideRange + i % (kHostileEnd - kWideRange)));
  }
}

TEST(a_plan_that_is_impossible_is_refused, kOnGpu) {
  const CuMatrix a = new_matrix(40, 40, kCuDouble), c = new_matrix(40, 40, kCuDouble);
  force_plan(kTilings[1]);
  const CuStatus status = CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuNoTrans, 0);
  force_plan((cmx_gemm_plan){0});
  CHECK_EQUAL(status, kCuErrorArgument);
  CuError_TakeFirst(NULL);
}

static void multiply_in_tiling(int tiling, CuMatrix y, CuMatrix x, CuWeights w) {
  force_plan(kTilings[tiling]);
  CHECK_OK(CuMatrix_Set(y, NAN) || CuMatrix_AddMatWeights(y, 1, x, w, 0));
  check_that_the_plan_ran();
}

TEST(layers_match_in_every_tiling, kOnGpu) {
  FOR_EACH_TILING(i) {
    for (int kind = 0; kind < kKinds; kind++) {
      const int64_t rows = 131 + random_below(130), cols = 257 + random_below(70);
      check_tiling(i, (layer_spec){rows,
                                   cols,
                                   {160, k_for(i, 1 + random_below(700)), k_for(i, kind % 2 * 33)},
                                   kind,
                                   .ending = (ending)((i + kind) % kEndings)});
    }
  }
}

TEST(the_endings_of_transformers_match_in_every_tiling, kOnGpu) {
  FOR_EACH_TILING(i) {
    for (ending how = kEndings; how < kAllEndings; how++) {
      const int kind = (i + (int)how) % kPlain;
      check_tiling(
          i,
          (layer_spec){133, 270, {k_for(i, 200)}, kind, how, .is_16bit = kind != kCuWeightsFloat});
    }
  }
}

// The tilings give a slice one K-tile or several rounds of them, and a thread one pack or several.
TEST(layers_of_few_rows_match, kOnGpu) {
  static const cmx_gemm_plan kPlans[] = {TILING(Skinny, 16, 8, 1, 1), TILING(Skinny, 16, 24, 8, 1),
                                         TILING(Skinny, 16, 72, 2, 1)};
  static const int64_t kHeights[] = {1, 5, 8, 9, 16, 21};
  if (!gpu_has_plan(kTilings[1])) test_skip("this GPU is older than Ampere");
  for (int i = 0; i < COUNT(kPlans) * COUNT(kHeights) * kPlain * 2; i++) {
    const cmx_gemm_plan plan = kPlans[i % COUNT(kPlans)];
    const int kind = i / COUNT(kPlans) % kPlain, rest = i / COUNT(kPlans) / kPlain;
    if (kind == kCuWeightsFloat && !gpu_emulates_fp32()) continue;
    const bool is_16bit = rest % 2 && kind != kCuWeightsFloat, is_masked = random_below(5) == 0;
    const int64_t k = plan.tile_n > 24 ? 8 * (9 + random_below(30)) : 8 * (73 + random_below(100));
    force_plan(plan);
    check_layer((layer_spec){kHeights[rest / 2],
                             100 + random_below(70),
                             {k},
                             kind,
                             (ending)random_below(is_masked ? kEndings : kAllEndings),
                             .x_sizes = {is_16bit ? 1 : pow(1e25, (double)random_below(3) - 1)},
                             is_16bit,
                             .masked_every = is_masked ? 4 : 0});
    check_that_the_plan_ran();
  }
}

TEST(products_of_few_rows_take_any_activations_and_hostile_data, kOnGpu) {
  for (int i = 0; i < 2 * kPlain; i++) {
    const CuDtype type = i % 2 ? kCuHalf : kCuBFloat16;
    layer l = draw_layer((layer_spec){3 + i, 170, {200}, .kind = i / 2});
    l.x[0] = in_type(l.x[0], type);
    const CuMatrix y = in_type(l.residual, kCuFloat), wanted = in_type(y, kCuDouble);
    run_layer(&l, y, l.columns, l.residual), run_layer(&l, wanted, l.columns, l.residual);
    CHECK_NEAR(difference(y, wanted).frobenius, 0, fmax(kErrors[i / 2], kErrors[kPlain]));
    CHECK_OK(CuWeights_Free(&l.w[0]));
  }
  for (flavour inputs = kNonFinite; inputs < kHostileEnd; inputs++) {
    if (inputs != kFlavours) trials("AddMatWeights", 1 + random_below(16), 13, 136, inputs);
  }
}

TEST(layers_of_many_tiles_match, kOnGpu) {
  FOR_EACH_TILING(i) {
    if (kTilings[i].kernel == kCmxByWgmma)
      check_tiling(
          i, (layer_spec){4300, 1100, {8, 150}, kPlainFull, .ending = (ending)(i % kEndings)});
    const int kind = i % 2 == 0 ? kCuWeightsFloat : kCuWeightsHalf + i % 3;
    if (kTilings[i].kernel == kCmxByWgmma)
      check_tiling(i, (layer_spec){4300, 1100, {8, 150}, kind, .ending = (ending)(i % kEndings)});
  }
}

// The sums are long enough to go round the longest ring twice.
TEST(layers_of_16_bits_match, kOnGpu) {
  FOR_EACH_TILING(i) {
    if (kTilings[i].kernel != kCmxByWgmma) continue;
    for (int kind = kCuWeightsHalf; kind < kPlain; kind++) {
      check_tiling(i, (layer_spec){150,
                                   270,
                                   {1000 + random_below(100), 70},
                                   kind,
                                   (ending)((i + kind) % kEndings),
                                   .is_16bit = true});
    }
  }
}

// Some tiles are recomputed and some are not. The old y counts, so none may be stored twice.
TEST(tiles_with_infinities_are_recomputed_in_every_tiling, kOnGpu) {
  FOR_EACH_TILING(i) {
    for (int n = 0; n <= kPlain; n++) {
      const int kind = n < kPlain ? n : kPlainFull;
      check_tiling(i, (layer_spec){300,
                                   200 + random_below(70),
                                   {70 + random_below(200), 33},
                                   kind,
                                   (ending)((i + kind) % kEndings),
                                   .is_16bit = n % kPlain != 0 && i % 2,
                                   .masked_every = 260});
    }
    if (kTilings[i].kernel == kCmxByWgmma)
      check_tiling(i, (layer_spec){4300, 1100, {70}, i % 2, .masked_every = 300});
  }
}

TEST(products_of_very_different_scales_add_up, kOnGpu) {
  FOR_EACH_TILING(i) {
    for (int kind = 0; kind < kPlain; kind++) {
      check_tiling(
          i, (layer_spec){70, 100, {130, 64, 99}, kind, kNoSteps, .x_sizes = {1e-30, 1e30, 1e-8}});
      check_tiling(
          i, (layer_spec){70, 100, {130, 64, 99}, kind, kNoSteps, .x_sizes = {1e30, 1e-30, 1}});
    }
  }
}

// The largest error in each tiling, as a share of the sum of its terms' absolute values, and the
// Frobenius error.
static void check_float_weights(CuMatrix x, CuMatrix m, double of_sizes, double frobenius) {
  const CuMatrix wanted = exact_product(x, m), x_sizes = in_type(x, kCuFloat),
                 m_sizes = in_type(m, kCuFloat), y = new_matrix(x.rows, m.rows, kCuFloat);
  CHECK(CuMatrix_ApplyPowAbs(x_sizes, 1, false) == kCuOk &&
        CuMatrix_ApplyPowAbs(m_sizes, 1, false) == kCuOk);
  const double *sizes = matrix_values(exact_product(x_sizes, m_sizes)),
               *exact = matrix_values(wanted);
  CuWeights w;
  CHECK_OK(CuWeights_Init(&w, m, kCuWeightsFloat));
  FOR_EACH_TILING(t) {
    if (!takes_kind(t, kCuWeightsFloat)) continue;
    multiply_in_tiling(t, y, x, w);
    const double *got = matrix_values(y);
    for (int64_t i = 0; i < y.rows * y.cols; i++) CHECK_NEAR(got[i], exact[i], of_sizes * sizes[i]);
    CHECK_NEAR(difference(y, wanted).frobenius, 0, frobenius);
  }
  CHECK_OK(CuWeights_Free(&w));
}

TEST(long_sums_have_a_fraction_of_floats_error, kOnGpu) {
  if (!gpu_emulates_fp32()) test_skip("this GPU multiplies float weights in true float");
  const CuMatrix x = normal_matrix(40, 4096), m = normal_matrix(90, 4096);
  check_float_weights(x, m, 0x1p-22, 3e-7);
  CHECK(CuMatrix_SetRandUniform(x) == kCuOk && CuMatrix_SetRandUniform(m) == kCuOk);
  check_float_weights(x, m, 0x1p-20, 3e-7);
}

// Each element has a size of its own over 2^24, and each row one from 1e-18 to 1e18.
static CuMatrix of_wide_range(int64_t rows, int64_t cols) {
  double *values = new_memory((size_t)(rows * cols) * sizeof *values);
  for (int64_t i = 0; i < rows * cols; i++) {
    const double of_row = pow(10, (double)(i / cols % 13 * 3 - 18));
    values[i] = of_row * random_between(-1, 1) * exp2(random_between(-24, 0));
  }
  return matrix_from(rows, cols, kCuFloat, values);
}

TEST(data_of_wide_range_keeps_its_accuracy, kOnGpu) {
  check_float_weights(of_wide_range(30, 700), of_wide_range(45, 700), 0x1p-19, 1e-6);
}

TEST(sums_that_cancel_keep_their_bound, kOnGpu) {
  const CuMatrix x = normal_matrix(20, 600), m = normal_matrix(50, 600);
  const CuMatrix x_rest = CuMatrix_ColRange(x, 300, 300), m_rest = CuMatrix_ColRange(m, 300, 300);
  CHECK_OK(CuMatrix_CopyFromMat(m_rest, CuMatrix_ColRange(m, 0, 300), kCuNoTrans));
  CHECK_OK(CuMatrix_Scale(x_rest, 1e-4));
  CHECK_OK(CuMatrix_AddMat(x_rest, -1, CuMatrix_ColRange(x, 0, 300), kCuNoTrans));
  check_float_weights(x, m, 0x1p-21, 1e-2);
}

// A row's scale has to follow it up and down.
TEST(half_weights_follow_a_row_that_grows, kOnGpu) {
  const CuMatrix x = normal_matrix(33, 640), m = normal_matrix(70, 640), y = normal_matrix(33, 70);
  for (int64_t k_tile = 0; k_tile < 10; k_tile++) {
    const double size = pow(3, (double)(k_tile < 7 ? k_tile : 10 - k_tile));
    CHECK_OK(CuMatrix_Scale(CuMatrix_Range(x, 3, 20, 64 * k_tile, 64), 1e20 * size));
  }
  const CuMatrix wanted = exact_product(x, m);
  CuWeights w;
  CHECK_OK(CuWeights_Init(&w, m, kCuWeightsHalf));
  FOR_EACH_TILING(t) {
    if (!takes_kind(t, kCuWeightsHalf)) continue;
    multiply_in_tiling(t, y, x, w);
    for (int64_t row = 0; row < y.rows; row++) {
      const CuMatrix got = CuMatrix_RowRange(y, row, 1);
      CHECK_NEAR(difference(got, CuMatrix_RowRange(wanted, row, 1)).frobenius, 0, 5e-4);
    }
  }
  CHECK_OK(CuWeights_Free(&w));
}

TEST(activations_of_16_bits_match_in_every_tiling, kOnGpu) {
  FOR_EACH_TILING(t) {
    for (int i = 0; i < 2 * kPlain; i++) {
      if (!takes_kind(t, i / 2)) continue;
      const CuDtype type = i % 2 ? kCuHalf : kCuBFloat16;
      layer l = draw_layer((layer_spec){140, 170 + t, {200 + random_below(2)}, .kind = i / 2});
      l.x[0] = CuMatrix_ColRange(in_type(normal_matrix(140, 208), type), t % 2, l.m[0].cols);
      const CuMatrix y = in_type(l.residual, t % 3 == 0 ? kCuFloat : type),
                     wanted = in_type(y, kCuDouble);
      force_plan(kTilings[t]);
      run_layer(&l, y, l.columns, l.residual);
      check_that_the_plan_ran();
      run_layer(&l, wanted, l.columns, l.residual);
      CHECK_NEAR(difference(y, wanted).frobenius, 0, kErrors[i / 2] + (i % 2 ? 0x1p-11 : 0x1p-8));
      CHECK_OK(CuWeights_Free(&l.w[0]));
      fixtures_end();
    }
  }
}

#ifdef CMX_HAVE_CUDA
// With one SM a small product has several tiles for each block, so racecheck can follow it.
static void try_tile_after_tile(bool in_clusters) {
  cmx_cuda_gpu *gpu = cmx_cuda_gpu_of(CuDevice_Selected());
  const int processors = gpu->processors;
  gpu->processors = 1;
  FOR_EACH_TILING(i) {
    const cmx_gemm_plan *t = &kTilings[i];
    const int others[] = {[kCmxByMma] = 1 + i % (kKinds - 1),
                          [kCmxByWgmma] = kCuWeightsHalf + i % 3,
                          [kCmxBySgemm] = kPlain};
    const int forms = t->kernel == kCmxByWgmma ? 4 : 2;
    for (int n = 0; n < forms && in_clusters == (t->kernel == kCmxByWgmma && t->split_k > 1); n++) {
      check_tiling(i, (layer_spec){t->tile_m + 9,
                                   t->swaps ? 140 : 40,
                                   {8, k_for(i, 150)},
                                   n == 0   ? kCuWeightsFloat
                                   : n == 3 ? kPlainFull
                                            : others[t->kernel],
                                   .ending = (ending)((i + n) % kEndings),
                                   .is_16bit = n == 2,
                                   .masked_every = n % 3 == 0 && i % 2 ? t->tile_m + 9 : 0});
    }
  }
  gpu->processors = processors;
}

TEST(a_block_takes_tile_after_tile, kOnGpu) { try_tile_after_tile(false); }
TEST(a_cluster_takes_tile_after_tile, kOnGpu) { try_tile_after_tile(true); }

#if CUDART_VERSION >= 13000
// The kind of edge between two kernels that are captured under a driver of that version.
static int edge_under_driver(int version) {
  const CuVector v = new_vector(9, kCuFloat);
  const int own = cmx_driver.version;
  void *stream = NULL;
  cudaGraph_t graph = NULL;
  cudaGraphNode_t from = NULL, to = NULL;
  cudaGraphEdgeData edge = {0};
  CHECK_OK(CuDevice_CreateStream(v.device, &stream) || CuDevice_SetStream(v.device, stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  cmx_driver.version = version;
  const bool has_failed = CuVector_Add(v, 1) || CuVector_Add(v, 2);
  cmx_driver.version = own;
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaSuccess && !has_failed);
  CHECK(cudaGraphGetEdges(graph, &from, &to, &edge, &(size_t){1}) == cudaSuccess && from != NULL);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
  CHECK_OK(CuDevice_DestroyStream(v.device, stream));
  return edge.type;
}

TEST(captured_launches_overlap_only_under_a_driver_that_allows_it, kOnGpu) {
  if (cmx_cuda_gpu_of(CuDevice_Selected())->architecture < 90) test_skip("that needs Hopper");
  CHECK_EQUAL(edge_under_driver(12020), cudaGraphDependencyTypeDefault);
  CHECK_EQUAL(edge_under_driver(12030), cudaGraphDependencyTypeProgrammatic);
}
#endif

// A consumer card keeps float weights as they are, and one before Ampere widens the others.
TEST(weights_work_as_on_other_gpus, kOnGpu) {
  cmx_cuda_gpu *gpu = cmx_cuda_gpu_of(CuDevice_Selected());
  const cmx_cuda_gpu own = *gpu;
  for (int older = 0; older < 2; older++) {
    gpu->capability = older ? 75 : 86;
    gpu->architecture = (int)cmx_min(own.architecture, gpu->capability);
    gpu->shared_bytes = (int)cmx_min(own.shared_bytes, 98 << 10);
    for (int kind = kCuWeightsFloat; kind < kPlain; kind++) {
      check_layer((layer_spec){37, 100, {900, 50}, kind, .ending = kBiasRelu});
      check_layer((layer_spec){1500, 1100, {100}, kind, .ending = kOtherSteps});
    }
  }
  *gpu = own;
}
#endif
