// Tests GEMM in every type and math mode.
#include "cudamatrix/device/gemm-plan.h"
#include "tests/trial.h"

TEST(products_match_at_awkward_sizes, kOnEachKernelSet) {
  static const int64_t kShapes[][3] = {{1, 1, 700}, {6, 64, 16},  {7, 65, 257}, {64, 1, 31},
                                       {1, 70, 33}, {390, 17, 9}, {13, 520, 5}, {50, 40, 1}};
  for (int i = 0; i < COUNT(kShapes); i++)
    sampled_trials("AddMatMat", kShapes[i][0], kShapes[i][1], kShapes[i][2], kMixedSigns);
}

TEST(few_rows_match_at_awkward_sizes, kOnEachInstructionSet) {
  static const int64_t kShapes[][3] = {{1, 131, 4200}, {2, 64, 40},   {3, 35, 64},   {4, 9, 1100},
                                       {5, 81, 47},    {11, 67, 810}, {32, 70, 259}, {17, 130, 20}};
  for (int i = 0; i < COUNT(kShapes); i++)
    sampled_trials("AddMatMat", kShapes[i][0], kShapes[i][1], kShapes[i][2], kMixedSigns);
  sampled_trials("AddMatMat", 3, 67, 35, kNonFinite);
}

static void try_every_type(void) {
  static const int64_t kShapes[][3] = {{1, 1, 1},    {16, 16, 16},  {7, 33, 515}, {35, 1, 31},
                                       {1, 70, 33},  {387, 3, 9},   {2, 515, 5},  {33, 34, 1},
                                       {40, 36, 48}, {5, 131, 130}, {3, 17, 1100}};
  for (int i = 0; i < COUNT(kShapes); i++)
    sampled_trials("AddMatMatEx", kShapes[i][0], kShapes[i][1], kShapes[i][2], kMixedSigns);
}

TEST(every_type_matches_at_awkward_sizes, kOnEachProductKernel) { try_every_type(); }

TEST(every_type_matches_when_repacked, kOnGpu) {
  cmx_always_repack = true;
  try_every_type();
  trials("AddMatMatEx", 19, 11, 6, kNonFinite);
  cmx_always_repack = false;
}

TEST(int8_is_transposed_across_tiles, kOnGpu) {
  cmx_always_repack = true;
  for (const case_type *t = kCaseTypes; t < kCaseTypes + kCaseTypeCount; t++) {
    if (!is_integer(t->in)) continue;
    const operation *op = operation_named("AddMatMatEx");
    trial((problem){op, t, {1, 1, 1}, 0, 1, .beta = -2}, kMixedLayout, kMixedSigns);
    trial((problem){op, t, {130, 19, 261}, 2, .alpha = 1}, kShiftedLayout, kMixedSigns);
    CHECK(cmx_last_gemm_plan.kernel == kCmxByInt8Cublas && cmx_last_gemm_plan.repacks_a);
  }
  cmx_always_repack = false;
}

// The last part of K is very short, whole, and of an odd length.
TEST(int8_matches_with_a_k_that_is_split, kOnGpu) {
  static const int64_t kShapes[][3] = {{3, 6, 32784}, {8, 4, 36864}, {7, 5, 70001}};
  const operation *op = operation_named("AddMatMatEx");
  for (const case_type *t = kCaseTypes; t < kCaseTypes + kCaseTypeCount; t++) {
    for (int i = 0; i < COUNT(kShapes) && is_integer(t->in); i++) {
      const int64_t *size = kShapes[i];
      trial((problem){op, t, {size[0], size[1], size[2]}, i, 2, .beta = i - 1},
            i < 2 ? kGuardedLayout : kShiftedLayout, kMixedSigns);
    }
    CHECK(!is_integer(t->in) || cmx_last_gemm_plan.kernel == kCmxByInt8Cublas);
  }
}

static CuMatrix pattern(int64_t rows, int64_t cols, CuTranspose t, CuDtype type, uint64_t seed) {
  const CuMatrix m = new_matrix(t ? cols : rows, t ? rows : cols, type);
  CHECK_OK(CuMatrix_SetPattern(m, seed));
  return m;
}

static const CuComplex kOne = {1, 0}, kZero = {0, 0};

static CuDifference error_of(CuMatrix c, CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb) {
  const CuMatrix exact =
      new_matrix(c.rows, c.cols, is_complex(c.dtype) ? kCuComplexDouble : kCuDouble);
  CuDifference d;
  CHECK_OK(CuMatrix_AddMatMatReference(exact, kOne, a, ta, b, tb, kZero));
  CHECK_OK(CuMatrix_Difference(c, exact, &d));
  return d;
}

// Rounding errors in the accumulation grow like a random walk in K. Those of the operands and the
// result do not grow.
static double expected_error(const case_type *t, int64_t k) {
  const double walk = sqrt((double)k);
  if (t->out == kCuInt32) return 0;
  if (t->out == kCuDouble || t->out == kCuComplexDouble) return 0x1p-52 * walk;
  if (t->mode == kCuMathHalfSums) return 0x1p-11 * walk;
  const bool eleven_bits = t->mode == kCuMathTf32 || t->mode == kCuMathHalf || t->out == kCuHalf;
  return 0x1p-23 * walk + (t->out == kCuBFloat16 ? 0x1p-8 : eleven_bits ? 0x1p-10 : 0);
}

// On a GPU the sizes are those at which repacking pays.
TEST(every_type_matches_the_librarys_reference, kOnEachDevice) {
  const int64_t scale = CuDevice_Enabled() ? 16 : 1, m = 80 * scale - 1, n = 72 * scale + 1,
                k = 64 * scale + 3;
  for (int i = 0; i < 4 * kCaseTypeCount; i++) {
    const case_type *t = &kCaseTypes[i / 4];
    const CuTranspose ta = i / 2 % 2 * kCuConjTrans, tb = i % 2;
    const CuMatrix a = pattern(m, k, ta, t->in, 1), b = pattern(k, n, tb, t->in, 2),
                   c = pattern(m, n, kCuNoTrans, t->out, 3);
    CHECK_OK(CuMatrix_AddMatMatEx(c, kOne, a, ta, b, tb, kZero, t->mode));
    const CuMatrix last_rows =
        ta ? CuMatrix_ColRange(a, m - 40, 40) : CuMatrix_RowRange(a, m - 40, 40);
    const double error = error_of(CuMatrix_RowRange(c, m - 40, 40), last_rows, ta, b, tb).frobenius;
    if (!(error <= expected_error(t, k)))
      FAIL("%s/%s has an error of %g", t->name, t->mode_name, error);
    fixtures_end();
  }
}

static double error_in_mode(CuMathMode mode, CuMatrix c, CuMatrix a, CuMatrix b) {
  CHECK_OK(CuDevice_SetMathMode(mode));
  const CuStatus status = CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, b, kCuNoTrans, 0);
  CHECK_OK(CuDevice_SetMathMode(kCuMathDefault));
  CHECK_OK(status);
  return error_of(CuMatrix_RowRange(c, 0, 16), CuMatrix_RowRange(a, 0, 16), kCuNoTrans, b,
                  kCuNoTrans)
      .frobenius;
}

TEST(split_mode_is_about_as_accurate_as_float, kOnGpu) {
  const CuMatrix a = new_matrix(4096, 4096, kCuFloat), b = new_matrix(4096, 4096, kCuFloat),
                 c = new_matrix(4096, 4096, kCuFloat);
  for (int uniform = 0; uniform < 2; uniform++) {
    CuStatus (*const fill)(CuMatrix) = uniform ? CuMatrix_SetRandUniform : CuMatrix_SetRandn;
    CHECK(fill(a) == kCuOk && fill(b) == kCuOk);
    const double full = error_in_mode(kCuMathFull, c, a, b),
                 split = error_in_mode(kCuMathSplit, c, a, b);
    printf("# %s data: full %.2g, split %.2g\n", uniform ? "uniform" : "normal", full, split);
    CHECK(split <= (uniform ? 4 : 1) * full);
    CHECK(error_in_mode(kCuMathHalf, c, a, b) > 2 * full);  // so the thread's mode does apply
  }
}

TEST(split_mode_keeps_the_range_of_float, kOnEachDevice) {
  const double inf = INFINITY, huge = 0x1.234568p120, tiny = 0x1.345678p-120, denormal = 0x3p-149;
  const CuMatrix a = MATRIX(6, 2, kCuFloat, huge, huge, tiny, 0, denormal, 0, inf, 1, NAN, 1, 0, 0);
  const CuMatrix b = MATRIX(2, 3, kCuFloat, 1, 0x1p-3, -0x1p-60, 1, 0, 1),
                 c = new_matrix(6, 3, kCuFloat);
  cmx_always_repack = true;
  const CuStatus status =
      CuMatrix_AddMatMatEx(c, kOne, a, kCuNoTrans, b, kCuNoTrans, kZero, kCuMathSplit);
  cmx_always_repack = false;
  CHECK_OK(status);
  const double wanted[] = {2 * huge, huge / 8, huge, tiny, tiny / 8, 0,   denormal, 0, 0,
                           inf,      inf,      -inf, NAN,  NAN,      NAN, 0,        0, 0};
  const double *got = matrix_values(c);
  for (int i = 0; i < COUNT(wanted); i++)
    CHECK_NEAR(got[i], wanted[i], isinf(wanted[i]) ? 0 : 0x1p-21 * fabs(wanted[i]));
}

TEST(products_follow_the_threads_stream, kOnGpu) {
  const CuDevice gpu = CuDevice_Selected();
  const CuMatrix a = new_matrix(2048, 2048, kCuFloat), c = new_matrix(2048, 2048, kCuFloat);
  for (int i = 1; i <= 4; i++) {
    void *stream = NULL;
    CHECK_OK(CuDevice_Synchronize());
    if (i < 4) CHECK_OK(CuDevice_CreateStream(gpu, &stream));
    CHECK_OK(CuDevice_SetStream(gpu, stream));
    CHECK_OK(CuMatrix_Set(a, i));
    CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuNoTrans, 0));
    CHECK_EQUAL(matrix_sum(c), 0x1p33 * i * i);
    CHECK_OK(CuDevice_DestroyStream(gpu, stream));
  }
}

TEST(the_built_in_product_gives_the_same_bits_on_any_number_of_threads, kOnHost) {
  const CuMatrix a = pattern(400, 300, kCuNoTrans, kCuHalf, 1),
                 b = pattern(300, 530, kCuNoTrans, kCuHalf, 2);
  const CuMatrix first = new_matrix(400, 530, kCuFloat), later = new_matrix(400, 530, kCuFloat);
  for (int threads = 1; threads <= 16; threads *= 4) {
    CuDifference d;
    CHECK_OK(CuCpu_SetNumThreads(threads));
    CHECK_OK(CuMatrix_AddMatMat(threads == 1 ? first : later, 1, a, kCuNoTrans, b, kCuNoTrans, 0));
    CHECK_OK(CuMatrix_Difference(later, first, &d));
    CHECK_EQUAL(d.frobenius, threads == 1);
  }
}

TEST(few_rows_give_the_same_bits_on_any_number_of_threads, kOnHost) {
  for (int i = 0; i < 4; i++) {
    const int64_t rows = i < 2 ? 1 : 13;
    const CuMatrix a = pattern(rows, 900, kCuNoTrans, kCuFloat, 1),
                   b = pattern(900, 1001, i % 2, kCuFloat, 2);
    const CuMatrix results[] = {new_matrix(rows, 1001, kCuFloat), new_matrix(rows, 1001, kCuFloat)};
    for (int k = 0; k < 2; k++) {
      CHECK_OK(CuCpu_SetNumThreads(k == 0 ? 1 : 5));
      CHECK_OK(CuMatrix_AddMatMat(results[k], 1, a, kCuNoTrans, b, i % 2, 0));
    }
    CuDifference d;
    CHECK(CuMatrix_Difference(results[1], results[0], &d) == kCuOk && d.absolute == 0);
    CHECK(error_of(results[1], a, kCuNoTrans, b, i % 2).frobenius < 1e-6);
  }
}

TEST(half_products_accumulate_in_float, kOnEachDevice) {
  const CuMatrix a = new_matrix(64, 2, kCuHalf), b = new_matrix(2, 64, kCuHalf),
                 c = new_matrix(64, 64, kCuHalf);
  CHECK(CuVector_Set(CuMatrix_Col(a, 0), 256) == kCuOk &&
        CuVector_Set(CuMatrix_Col(a, 1), -256) == kCuOk);
  CHECK(CuMatrix_Set(b, 256) == kCuOk && CuMatrix_Set(c, NAN) == kCuOk);
  CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, b, kCuNoTrans, 0));
  const double *values = matrix_values(c);
  for (int i = 0; i < 64 * 64; i++) CHECK_EQUAL(values[i], 0);

  // The sums exceed half's range, and alpha brings them back.
  const CuMatrix square = new_matrix(64, 64, kCuHalf);
  CHECK_OK(CuMatrix_Set(square, 256));
  for (int beta = 0; beta < 3; beta++)
    CHECK_OK(CuMatrix_AddMatMat(c, 0x1p-20, square, kCuNoTrans, square, kCuTrans, beta));
  CHECK_EQUAL(matrix_values(c)[100], 20);
}

static double long_sum(int64_t k, double x, CuDtype out) {
  const CuMatrix a = new_matrix(4, k, kCuInt8), c = new_matrix(4, 4, out);
  CHECK_OK(CuMatrix_Set(a, x));
  CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuTrans, 0));
  return matrix_values(c)[15];
}

TEST(integer_sums_are_exact_and_then_wrap, kOnEachProductKernel) {
  CHECK_EQUAL(long_sum(30001, 127, kCuInt32), 30001 * 127 * 127);
  CHECK_EQUAL(long_sum(131071, -128, kCuInt32), 131071 * 128 * 128);
  CHECK_EQUAL(long_sum(131072, -128, kCuInt32), INT32_MIN);
  CHECK_EQUAL(long_sum(400000, -128, kCuFloat), 400000.0 * 128 * 128);
}

TEST(a_product_with_zero_alpha_scales_any_type, kOnEachDevice) {
  const CuMatrix nan = MATRIX(1, 1, kCuComplexFloat, NAN), c = MATRIX(1, 1, kCuComplexFloat, 3);
  CHECK_OK(CuMatrix_AddMatMatEx(c, kZero, nan, kCuConjTrans, nan, kCuNoTrans, (CuComplex){0, 2},
                                kCuMathDefault));
  float parts[2];
  CHECK_OK(
      CuMatrix_CopyFromMat(CuMatrix_Wrap(parts, 1, 1, 1, kCuComplexFloat, kCuHost), c, kCuNoTrans));
  CHECK(parts[0] == 0 && parts[1] == 6);
}

TEST(other_combinations_are_refused_with_the_list, kOnEachDevice) {
  int accepted = 0;
  for (CuDtype in = kCuFloat; in <= kCuInt16; in++) {
    const CuMatrix a = new_matrix(4, 4, in);
    for (CuDtype out = kCuFloat; out <= kCuInt16; out++) {
      const CuMatrix c = new_matrix(4, 4, out);
      for (CuMathMode mode = kCuMathFull; mode <= kCuMathFp32; mode++) {
        const CuStatus status =
            CuMatrix_AddMatMatEx(c, kOne, a, kCuNoTrans, a, kCuNoTrans, kZero, mode);
        if (status != kCuOk) CHECK_ERROR(status, kCuErrorType, "int8 -> int32 or float");
        accepted += status == kCuOk;
      }
    }
  }
  CHECK_EQUAL(accepted, kCaseTypeCount);
}

TEST(bad_scalars_and_modes_are_refused, kOnEachDevice) {
  const CuMatrix a = new_matrix(1, 1, kCuInt8), c = MATRIX(1, 1, kCuInt32, 7);
  CHECK_ERROR(CuMatrix_AddMatMat(c, 0.5, a, kCuNoTrans, a, kCuNoTrans, 0), kCuErrorArgument,
              "int32 values");
  CHECK_ERROR(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, a, kCuNoTrans, NAN), kCuErrorArgument,
              "int32 values");
  CHECK_ERROR(CuMatrix_AddMatMat(c, 1, a, 3, a, kCuNoTrans, 0), kCuErrorArgument, "transposition");
  CHECK_ERROR(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, new_matrix(1, 1, kCuHalf), kCuNoTrans, 0),
              kCuErrorType, "b: 1x1 half");
  CHECK_ERROR(
      CuMatrix_AddMatMatEx(c, (CuComplex){1, 1}, a, kCuNoTrans, a, kCuNoTrans, kZero, kCuMathFull),
      kCuErrorArgument, "must be real");
  CHECK_ERROR(CuMatrix_AddMatMatEx(c, kOne, a, kCuNoTrans, a, kCuNoTrans, kZero, kCuMathFp32 + 1),
              kCuErrorArgument, "not a math mode");
  CHECK_ERROR(CuDevice_SetMathMode(kCuMathHalfSums), kCuErrorArgument, "float products");
  CHECK_EQUAL(CuDevice_MathMode(), kCuMathFull);
  CHECK_MATRIX(c, 0, 7);
}

TEST(float_products_keep_full_precision, kOnEachDevice) {
  const CuMatrix a = new_matrix(256, 256, kCuFloat), identity = new_matrix(256, 256, kCuFloat);
  const CuMatrix c = new_matrix(256, 256, kCuFloat);
  CHECK_OK(CuMatrix_Set(a, 1024.5));
  CHECK_OK(CuVector_Set(CuMatrix_Diag(identity), 1));
  CHECK_OK(CuMatrix_Set(c, NAN));
  CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, identity, kCuNoTrans, 0));
  const double *values = matrix_values(c);
  for (int i = 0; i < 256 * 256; i++) CHECK_EQUAL(values[i], 1024.5);
}

TEST(a_product_may_not_overlap_its_operands, kOnEachDevice) {
  const CuMatrix parent = MATRIX(2, 6, kCuFloat, 1, 2, 1, 0, 9, 9, 3, 4, 1, 1, 9, 9);
  const CuMatrix a = CuMatrix_ColRange(parent, 0, 2), b = CuMatrix_ColRange(parent, 2, 2);
  CHECK_ERROR(CuMatrix_AddMatMat(a, 1, a, kCuNoTrans, b, kCuNoTrans, 0), kCuErrorOverlap,
              "c overlaps a");
  CHECK_ERROR(CuMatrix_AddMatMat(CuMatrix_ColRange(parent, 3, 2), 1, a, kCuNoTrans, b, kCuTrans, 0),
              kCuErrorOverlap, "c overlaps b");
  CHECK_OK(CuMatrix_AddMatMat(CuMatrix_ColRange(parent, 4, 2), 1, a, kCuNoTrans, b, kCuNoTrans, 0));
  CHECK_MATRIX(parent, 0, 1, 2, 1, 0, 3, 2, 3, 4, 1, 1, 7, 4);
}

TEST(a_product_of_the_wrong_shape_names_the_shapes, kOnEachDevice) {
  const CuMatrix c = MATRIX(1, 2, kCuDouble, 7, 8), a = new_matrix(3, 1, kCuDouble);
  CHECK_ERROR(CuMatrix_AddMatMat(c, 1, a, kCuTrans, new_matrix(4, 2, kCuDouble), kCuNoTrans, 0),
              kCuErrorShape, "a: 3x1 transposed double");
  CHECK_ERROR(CuMatrix_AddMatMat(c, 1, a, kCuTrans, new_matrix(3, 3, kCuDouble), kCuNoTrans, 0),
              kCuErrorShape, "1x3 product");
  CHECK_MATRIX(c, 0, 7, 8);
}
