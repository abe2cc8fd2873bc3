// Tests convolutions against their definition, alone and with a fused epilogue.
#include "tests/ops/forced-plan.h"
#include "tests/ops/guarded.h"

typedef struct {
  int64_t frames, inputs, outputs, taps;  // the frames of a sequence, and the channels of a group
  CuConv1dOptions o;
} filter;

static const CuDtype kTypes[] = {kCuFloat, kCuHalf, kCuBFloat16};

// The error is measured against the weights as they are stored. The kernel may round x to the
// weights' format, and then rounds y to its own type.
static double allowed_error(CuWeightFormat f, CuDtype t) {
  static const double kOfX[] = {1e-6, 5e-4, 4e-3, 2e-2};
  return kOfX[f == kCuWeightsInt8 && CuDevice_Enabled() ? kCuWeightsHalf : f] + (t == kCuHalf ? 1e-3
                                                                                 : t == kCuBFloat16
                                                                                     ? 8e-3
                                                                                     : 0);
}

typedef enum { kNoEpilogue, kBiasGelu, kBiasTanh, kEpilogues } epilogue;

static void apply_epilogue(epilogue e, CuMatrix y, CuVector bias, CuMatrix bypass) {
  if (e == kNoEpilogue) return;
  CHECK_OK(CuMatrix_AddVecToRows(y, 1, bias, 1));
  CHECK_OK(e == kBiasGelu ? CuMatrix_Gelu(y, y) : CuMatrix_Tanh(y, y));
  CHECK_OK(CuMatrix_AddMat(y, 0.5, bypass, kCuNoTrans));
}

static void check_filter(filter f, CuWeightFormat format, CuDtype t, epilogue e) {
  const bool aligned = random_below(3) > 0;
  const int64_t filter_length = f.inputs * f.taps, cols = f.outputs * f.o.groups,
                sequences = cmx_max(1, f.o.sequences),
                rows = CuConv1d_NumFrames(sequences * f.frames, f.taps, &f.o);
  const double beta = e == kNoEpilogue ? (double)random_below(2) / 2 : 0;
  const CuMatrix m = normal_matrix(cols, filter_length),
                 x = new_guarded(sequences * f.frames, f.inputs * f.o.groups, t, 1, aligned).m,
                 bypass = new_guarded(rows, cols, t, 1, aligned).m,
                 bias = new_guarded(1, cols, random_below(2) ? t : kCuFloat, 1, true).m;
  const guarded y = new_guarded(rows, cols, t, beta != 0 ? 1 : NAN, aligned);
  CuWeights w = {0};
  CHECK_OK(CuMatrix_Scale(m, 1 / sqrt((double)filter_length)) || CuWeights_Init(&w, m, format) ||
           CuWeights_CopyToMat(m, w));

  const CuMatrix wanted = in_doubles(y.m), old = in_doubles(y.m), exact_x = in_doubles(x),
                 exact_m = in_doubles(m);
  for (int64_t r = 0; r < rows; r++) {
    const int64_t frames = rows / sequences;
    reference_convolution(row_in(wanted, r), r % frames,
                          CuMatrix_RowRange(exact_x, r / frames * f.frames, f.frames), exact_m,
                          &f.o);
  }
  CHECK_OK(CuMatrix_Scale(wanted, -0.75) ||
           (beta != 0 && CuMatrix_AddMat(wanted, beta, old, kCuNoTrans)));
  apply_epilogue(e, wanted, CuMatrix_Row(in_doubles(bias), 0), in_doubles(bypass));

  CuGraph graph = {0};
  CuGraphStats stats = {0};
  CHECK_OK(CuGraph_Begin() || CuMatrix_AddConv1d(y.m, -0.75, x, w, beta, &f.o));
  apply_epilogue(e, y.m, CuMatrix_Row(bias, 0), bypass);
  CHECK_OK(CuGraph_End(&graph) || CuGraph_Optimize(graph) || CuGraph_GetStats(graph, &stats) ||
           CuGraph_Replay(graph));
  const double error = error_of(y, wanted);
  if (!(error <= allowed_error(format, t)) || stats.nodes > 1) {
    FAIL(
        "%d frames, %d groups of %d -> %d, %d taps, stride %d, format %d, %s, epilogue %d, %s: "
        "error %g in %d nodes",
        (int)f.frames, (int)f.o.groups, (int)f.inputs, (int)f.outputs, (int)f.taps, (int)f.o.stride,
        format, CuDtype_Name(t), e, last_plan(), error, (int)stats.nodes);
  }
  CHECK_OK(CuGraph_Free(&graph) || CuWeights_Free(&w));
  fixtures_end();
}

static void check_some_forms(filter f, int count) {
  for (int i = 0; i < count; i++) {
    const CuWeightFormat format = i == 0 ? kCuWeightsFloat : (CuWeightFormat)random_below(4);
    check_filter(f, format, i == 0 ? kCuFloat : kTypes[random_below(3)],
                 (epilogue)random_below(kEpilogues));
  }
}

static CuConv1dOptions random_options(int64_t groups) {
  return (CuConv1dOptions){1 + random_below(2) * random_below(5),
                           1 + random_below(2) * random_below(3), random_below(2) * random_below(9),
                           random_below(2) * random_below(9), .groups = groups};
}

TEST(convolutions_match_in_every_kind_of_group, kOnEachProductKernel) {
  static const int64_t kGroups[][3] = {{1, 1, 37},  {1, 7, 5},  {1, 64, 24}, {1, 200, 70},
                                       {137, 1, 1}, {8, 1, 1},  {5, 1, 3},   {6, 3, 1},
                                       {3, 12, 16}, {2, 7, 12}, {3, 20, 48}, {2, 9, 10}};
  for (int i = 0; i < 4 * COUNT(kGroups); i++) {
    const int64_t *g = kGroups[i / 4], taps = 1 + random_below(g[1] == 1 ? 40 : 9);
    check_some_forms((filter){i % 4 == 0 ? random_below(taps + 2) : 50 + random_below(200), g[1],
                              g[2], taps, random_options(g[0])},
                     3);
  }
}

// The second length is shorter than the filter, so each frame sees the padding at both ends.
TEST(each_sequence_of_a_batch_is_convolved_by_itself, kOnEachProductKernel) {
  static const int64_t kGroups[][3] = {
      {1, 1, 37}, {1, 64, 24}, {137, 1, 1}, {6, 3, 1}, {3, 12, 16}};
  for (int i = 0; i < 2 * COUNT(kGroups); i++) {
    const int64_t *g = kGroups[i / 2];
    filter f = {20 + random_below(70), g[1], g[2], 1 + random_below(9), random_options(g[0])};
    if (i % 2 != 0) f = (filter){3, g[1], g[2], 7, {1, 1, 3, 3, .groups = g[0]}};
    f.o.sequences = 2 + random_below(6);
    check_some_forms(f, 3);
  }
}

TEST(long_convolutions_match, kOnEachDevice) {
  check_some_forms((filter){90000, 1, 8, 10, {5, 1, .groups = 1}}, 2);
  check_some_forms(
      (filter){CuDevice_Enabled() ? 9000 : 900, 1, 1, 31, {1, 1, 15, 15, .groups = 260}}, 2);
  check_some_forms((filter){700, 1, 1, 7, {4, 70, 200, 3, .groups = 20}}, 2);
  check_some_forms((filter){2001, 128, 96, 3, {2, 1, .groups = 1}}, 3);
}

// Float weights have no tile of 256 columns, and wgmma.cu takes strides of up to 4.
static void check_tiling(cmx_gemm_plan tiling, filter f) {
  if (tiling.kernel == kCmxByWgmma) f.o.stride = cmx_min(f.o.stride, 4);
  const CuWeightFormat first = tiling.tile_n == 256 ? kCuWeightsHalf : kCuWeightsFloat;
  for (int i = 0; i < 3; i++) {
    force_plan(tiling);
    check_filter(f, i == 0 ? first : first + (CuWeightFormat)random_below(4 - first),
                 i == 0 ? kCuFloat : kTypes[random_below(3)], (epilogue)random_below(kEpilogues));
    check_that_the_plan_ran();
  }
}

TEST(convolutions_match_in_each_tiling, kOnGpu) {
  static const cmx_gemm_plan kTilings[] = {
      {kCmxByMma, 16, 16, 1, .split_k = 8},     {kCmxByMma, 32, 32, 5, .split_k = 2},
      {kCmxByMma, 128, 64, 1, .split_k = 1},    {kCmxByWgmma, 128, 80, 1, .split_k = 1},
      {kCmxByWgmma, 128, 128, 1, .split_k = 2}, {kCmxByWgmma, 128, 160, 1, .split_k = 3},
      {kCmxByWgmma, 128, 256, 1, .split_k = 1}};
  for (int i = 0; i < COUNT(kTilings); i++) {
    const cmx_gemm_plan t = kTilings[i];
    if (!gpu_has_plan(t)) continue;
    check_tiling(t, (filter){400, 128, 90, 3, random_options(1)});
    check_tiling(t, (filter){300, 64, 40, 5, {1 + i % 4, 2, 3, 4, .groups = 1}});
    check_tiling(t, (filter){150, t.kernel == kCmxByMma ? 12 : 24, 20, 16, random_options(3)});
    check_tiling(t, (filter){140, 72, 84 + 44 * random_below(3), 2, random_options(1 + i % 2)});
  }
}

TEST(an_infinity_reaches_only_the_frames_that_see_it, kOnEachDevice) {
  for (int64_t groups = 1; groups <= 64; groups *= 64) {
    const CuConv1dOptions o = {.pad_before = 1, .pad_after = 1, .groups = groups};
    const CuMatrix x = new_matrix(20, 64, kCuFloat), y = new_matrix(20, 64, kCuFloat),
                   m = new_matrix(64, 192 / groups, kCuFloat);
    CuWeights w;
    CHECK_OK(CuMatrix_Set(m, 1) || CuWeights_Init(&w, m, kCuWeightsFloat) ||
             CuMatrix_SetElement(x, 1, 5, INFINITY) || CuMatrix_AddConv1d(y, 1, x, w, 0, &o) ||
             CuWeights_Free(&w));
    CHECK_VECTOR(CuVector_Range(CuMatrix_Col(y, 5), 0, 4), 0, INFINITY, INFINITY, INFINITY, 0);
    CHECK_EQUAL(matrix_sum(CuMatrix_RowRange(y, 3, 17)), 0);
  }
}

// A K-tile of the first group spans the channels of both groups.
TEST(an_infinity_stays_in_its_group, kOnEachDevice) {
  const CuConv1dOptions o = {.groups = 2};
  const CuMatrix x = new_matrix(300, 64, kCuFloat), y = new_matrix(299, 32, kCuFloat),
                 m = new_matrix(32, 64, kCuFloat);
  CuWeights w;
  const cmx_gemm_plan tiling = {kCmxByWgmma, 128, 80, 1, .split_k = 1};
  if (gpu_has_plan(tiling)) force_plan(tiling);
  CHECK_OK(CuMatrix_Set(m, 1) || CuWeights_Init(&w, m, kCuWeightsFloat) || CuMatrix_Set(x, 1) ||
           CuMatrix_Set(CuMatrix_ColRange(x, 32, 32), INFINITY) ||
           CuMatrix_AddConv1d(y, 1, x, w, 0, &o) || CuWeights_Free(&w));
  check_that_the_plan_ran();
  CHECK_VECTOR(CuVector_Range(CuMatrix_Row(y, 200), 14, 4), 0, 64, 64, INFINITY, INFINITY);
}

TEST(filters_in_pytorchs_order_are_reordered, kOnEachDevice) {
  CuWeights w;
  const CuMatrix m = MATRIX(1, 6, kCuHalf, 1, 2, 3, 4, 5, 6);
  CHECK_ERROR(CuWeights_InitConv1d(&w, m, 4, kCuWeightsHalf), kCuErrorShape, "taps");
  CHECK_OK(CuWeights_InitConv1d(&w, m, 3, kCuWeightsHalf) || CuWeights_CopyToMat(m, w));
  CHECK_MATRIX(m, 0, 1, 4, 2, 5, 3, 6);

  const CuMatrix x = new_matrix(5, 2, kCuFloat), y = new_matrix(3, 1, kCuFloat);
  CHECK_OK(CuMatrix_AddConv1d(y, 1, x, w, 0, NULL));
  CHECK_ERROR(CuMatrix_AddConv1d(y, 1, x, w, 0, &(CuConv1dOptions){.stride = 2}), kCuErrorShape,
              "NumFrames");
  CHECK_ERROR(CuMatrix_AddConv1d(y, 1, x, w, 0, &(CuConv1dOptions){.groups = 2}), kCuErrorShape,
              "groups");
  CHECK_ERROR(CuMatrix_AddConv1d(y, 1, x, w, 0, &(CuConv1dOptions){.pad_after = -1}),
              kCuErrorArgument, "2^20");
  CHECK_ERROR(CuMatrix_AddConv1d(y, 1, x, w, 0, &(CuConv1dOptions){.sequences = 2}), kCuErrorShape,
              "sequences");
  CHECK_ERROR(CuMatrix_AddConv1d(y, 1, new_matrix(5, 4, kCuFloat), w, 0, NULL), kCuErrorShape,
              "taps");
  CHECK_OK(CuWeights_Free(&w));
}

TEST(the_frames_of_a_convolution_are_counted_as_pytorch_does, kOnHost) {
  CHECK_EQUAL(CuConv1d_NumFrames(160000, 10, &(CuConv1dOptions){.stride = 5}), 31999);
  CHECK_EQUAL(CuConv1d_NumFrames(10, 3, &(CuConv1dOptions){2, 3, 1, .pad_after = 2}), 4);
  CHECK_EQUAL(CuConv1d_NumFrames(30, 3, &(CuConv1dOptions){.stride = 2, .sequences = 3}), 12);
  CHECK_EQUAL(CuConv1d_NumFrames(31, 3, &(CuConv1dOptions){.sequences = 3}), -1);
  CHECK_EQUAL(CuConv1d_NumFrames(2, 3, NULL), 0);
  CHECK_EQUAL(CuConv1d_NumFrames(2, 0, NULL), -1);
}
