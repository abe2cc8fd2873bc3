// Tests the edge cases that random operands do not reach.
#include <float.h>
#include <pthread.h>

#include "tests/cases/cells.h"
#include "tests/trial.h"

static long double soft_hinge(long double x) { return x > 99 ? x : log1pl(expl(x)); }
static long double logistic(long double x) { return 1 / (1 + expl(-x)); }
static long double root(long double x) { return powl(x, 0.5); }
static long double inverse_root(long double x) { return powl(x, -0.5); }
static CuStatus take_root(CuMatrix dst, CuMatrix src) { return CuMatrix_Pow(dst, src, 0.5); }
static CuStatus take_inverse_root(CuMatrix dst, CuMatrix src) {
  return CuMatrix_Pow(dst, src, -0.5);
}

// Values from every binade with both signs, more densely where exp is finite and near 1, and the
// special values.
static CuMatrix whole_range(CuDtype t) {
  enum { kCount = 12000 };
  const double special[] = {0,
                            -0.0,
                            INFINITY,
                            -INFINITY,
                            NAN,
                            1,
                            -1,
                            FLT_MAX,
                            FLT_MIN,
                            0x1p-149,
                            t == kCuFloat ? 2 : DBL_MAX,
                            t == kCuFloat ? 3 : 0x1p-1074};
  const double binades = t == kCuFloat ? 149 : 1074, finite = t == kCuFloat ? 110 : 750;
  double *x = new_memory(kCount * sizeof *x);
  for (int i = 0; i < kCount; i++) {
    const double u = random_between(-1, 1), sign = random_below(2) ? 1 : -1;
    x[i] = i < COUNT(special) ? special[i]
           : i % 4 == 0       ? sign * exp2(binades * u)
           : i % 4 == 1       ? finite * u
           : i % 4 == 2       ? 3 * u
                              : 1 + sign * exp2(-20 * fabs(u));
  }
  return matrix_from(1, kCount, t, x);
}

TEST(functions_are_accurate_over_the_whole_range, kOnEachInstructionSet) {
  static const struct {
    const char *name;
    CuStatus (*ours)(CuMatrix, CuMatrix);
    long double (*exact)(long double);
    int epsilons;
  } kFunctions[] = {{"exp", CuMatrix_Exp, expl, 2},
                    {"log", CuMatrix_Log, logl, 2},
                    {"tanh", CuMatrix_Tanh, tanhl, 3},
                    {"sigmoid", CuMatrix_Sigmoid, logistic, 3},
                    {"soft hinge", CuMatrix_SoftHinge, soft_hinge, 4},
                    {"root", take_root, root, 1},
                    {"inverse root", take_inverse_root, inverse_root, 2}};
  for (int i = 0; i < 2 * COUNT(kFunctions); i++) {
    const CuDtype t = kCaseTypes[i % 2].in;
    const CuMatrix in = whole_range(t), out = new_matrix(1, in.cols, t);
    CHECK_OK(kFunctions[i / 2].ours(out, in));
    const double *x = matrix_values(in), *y = matrix_values(out);
    for (int64_t j = 0; j < in.cols; j++) {
      const long double exact = kFunctions[i / 2].exact(x[j]);
      const int epsilons = kFunctions[i / 2].epsilons;
      const long double allowed =
          epsilons * (t == kCuFloat ? FLT_EPSILON : DBL_EPSILON) * fabsl(exact);
      if (!is_close(y[j], exact, allowed, t))
        FAIL("%s(%a) in %s is %a, not %La", kFunctions[i / 2].name, x[j], CuDtype_Name(t), y[j],
             exact);
    }
  }
}

// The exponents are on both sides of the largest that the CPU's own polynomials take.
TEST(cpu_powers_are_within_an_ulp_and_exact_if_they_can_be, kOnEachInstructionSet) {
  static const double kPowers[] = {3, 4, -3, 1.5, -2.75, 0.125, 0x1p-30, 0, 15.875, -16, 17, 40.5};
  if (CuDevice_Enabled()) test_skip("a GPU uses CUDA's powers");
  for (int i = 0; i < 2 * COUNT(kPowers); i++) {
    const CuDtype t = kCaseTypes[i % 2].in;
    const CuMatrix in = whole_range(t), out = new_matrix(1, in.cols, t);
    for (int k = 1; k <= 200; k++)
      CHECK_OK(CuMatrix_SetElement(in, 0, in.cols - k, k % 2 ? -k : k * k / 4));
    CHECK_OK(CuMatrix_Pow(out, in, kPowers[i / 2]));
    const double *x = matrix_values(in), *y = matrix_values(out);
    for (int64_t j = 0; j < in.cols; j++) {
      const long double exact = powl(x[j], kPowers[i / 2]);
      const bool fits = j >= in.cols - 200 && exact == (float)exact;
      const long double ulp =
          ldexpl(t == kCuFloat ? FLT_EPSILON : DBL_EPSILON, isnormal(exact) ? ilogbl(exact) : 0);
      if (!is_close(y[j], exact, fits ? 0 : ulp, t) ||
          (exact == 0 && !signbit(y[j]) != !signbit(exact)))
        FAIL("pow(%a, %g) in %s is %a, not %La", x[j], kPowers[i / 2], CuDtype_Name(t), y[j],
             exact);
    }
  }
}

TEST(norms_survive_large_and_small_elements, kOnEachKernelSet) {
  static const double kScales[] = {1e30, 1e-30, 1e250, 1e-250};
  for (int i = 0; i < COUNT(kScales); i++) {
    const double s = kScales[i];
    const CuMatrix m = MATRIX(1, 3, kCaseTypes[i / 2].in, 3 * s, -4 * s, 5 * s),
                   out = new_matrix(1, 1, m.dtype);
    double norm = 0;
    CHECK_OK(CuVector_Norm(CuMatrix_Row(m, 0), 3, &norm));
    CHECK_NEAR(norm / s, 6, 1e-5);
    CHECK_OK(CuMatrix_FrobeniusNorm(m, &norm));
    CHECK_NEAR(norm / s, sqrt(50), 1e-5);
    CHECK_OK(CuMatrix_GroupPnorm(out, m, 3));
    CHECK_MATRIX(out, 1e-5 * s, 6 * s);
  }
}

TEST(bad_scalars_are_refused, kOnEachDevice) {
  const CuMatrix m = MATRIX(1, 2, kCuFloat, 1, 2), one = new_matrix(1, 1, kCuFloat);
  const CuVector v = CuMatrix_Row(m, 0);
  double x = 0;
  int64_t index = 0;
  CHECK_ERROR(CuVector_Norm(v, -1, &x), kCuErrorArgument, "p must be");
  CHECK_EQUAL(x, NAN);
  CHECK_ERROR(CuVector_NormInto(CuMatrix_Row(one, 0), v, 3), kCuErrorArgument, "0, 1, 2 or");
  CHECK_ERROR(CuMatrix_GroupPnorm(one, m, NAN), kCuErrorArgument, "p must be");
  CHECK_ERROR(CuMatrix_ApplyExpLimited(m, 1, 0), kCuErrorArgument, "lower must be");
  CHECK_ERROR(CuMatrix_EnsureNonzero(m, m, 0), kCuErrorArgument, "epsilon");
  CHECK_ERROR(CuMatrix_NormalizePerRow(m, m, 0, false), kCuErrorArgument, "target_rms");
  CHECK_ERROR(CuVector_Add(new_vector(2, kCuInt32), 0.5), kCuErrorArgument, "int32 value");
  CHECK_ERROR(CuVector_FloorWithCount(v, v, 9, NULL), kCuErrorArgument, "count is a null");
  CHECK_ERROR(CuVector_MaxWithIndex(new_vector(0, kCuFloat), &x, &index), kCuErrorShape, "empty");
  CHECK_ERROR(CuVector_CopyRowFromMat(v, m, 1), kCuErrorRange, "there is no row 1");
  CHECK_ERROR(CuMatrix_CopyRangeFromMatClamped(new_matrix(2, 2, kCuFloat), m, 0, 2, 0, 1),
              kCuErrorRange, "within src");
  CHECK_ERROR(
      CuMatrix_CopyRangeFromMatClamped(new_matrix(1, 2, kCuFloat), m, INT64_MAX, INT64_MIN, 0, 0),
      kCuErrorShape, "end - start");
  CHECK_ERROR(CuMatrix_AddMatBlocks(new_matrix(2, 1, kCuFloat), 1, m, kCuNoTrans), kCuErrorShape,
              "tiles");
  CHECK_ERROR(CuMatrix_GroupMax(new_matrix(1, 3, kCuFloat), m), kCuErrorShape, "whole number");
  CHECK_ERROR(CuMatrix_TopKPerRow(new_matrix(1, 3, kCuFloat), new_matrix(1, 3, kCuInt32), m),
              kCuErrorShape, "no more columns");
  CHECK_MATRIX(m, 0, 1, 2);
}

TEST(matrices_with_a_structure_are_recognised, kOnEachDevice) {
  const CuMatrix m = new_matrix(70, 70, kCuFloat);
  bool unit = false, diagonal = false, symmetric = false;
#define STRUCTURE_IS(a, b, c)                                                      \
  CHECK_OK(CuMatrix_IsUnit(m, 0, &unit) || CuMatrix_IsDiagonal(m, 0, &diagonal) || \
           CuMatrix_IsSymmetric(m, 0, &symmetric));                                \
  CHECK(unit == (a) && diagonal == (b) && symmetric == (c))
  CHECK_OK(CuMatrix_SetUnit(m));
  STRUCTURE_IS(true, true, true);
  CHECK_OK(CuMatrix_SetElement(m, 69, 69, 2));
  STRUCTURE_IS(false, true, true);
  CHECK_OK(CuMatrix_SetElement(m, 68, 1, 1e-9));
  STRUCTURE_IS(false, false, false);
  CHECK_OK(CuMatrix_CopyLowerToUpper(m));
  STRUCTURE_IS(false, false, true);
  CHECK_OK(CuMatrix_IsSymmetric(CuMatrix_RowRange(m, 0, 1), 1, &symmetric));
  CHECK(!symmetric);
}

// Each answer must flip exactly at the measure that the header defines, which shows that every
// element counts once.
TEST(structure_predicates_flip_at_their_cutoffs, kOnEachKernelSet) {
  enum { kSide = 301 };
  const CuMatrix m = new_matrix(kSide, kSide, kCuFloat);
  CuRand_Seed(1);
  CHECK_OK(CuMatrix_SetRandUniform(m) || CuMatrix_AddToDiag(m, 50));
  const double *x = matrix_values(m);
  double from_unit = 0, on = 0, off = 0, odd = 0, even = 0;
  for (int i = 0; i < kSide; i++) {
    for (int j = 0; j < kSide; j++) {
      const double here = x[i * kSide + j], across = x[j * kSide + i];
      from_unit += (here - (i == j)) * (here - (i == j));
      *(i == j ? &on : &off) += here;
      if (j <= i) odd += fabs(here - across), even += here + across;
    }
  }
  for (int above = 0; above < 2; above++) {
    const double nudge = above ? 1 + 1e-5 : 1 - 1e-5;
    bool unit = !above, diagonal = !above, symmetric = !above;
    CHECK_OK(CuMatrix_IsUnit(m, nudge * from_unit / kSide, &unit));
    CHECK_OK(CuMatrix_IsDiagonal(m, nudge * off / on, &diagonal));
    CHECK_OK(CuMatrix_IsSymmetric(m, nudge * odd / even, &symmetric));
    CHECK(unit == above && diagonal == above && symmetric == above);
  }
}

// The sizes are twice a tile's. The first tiles' rows are whole 16-byte vectors, and the second's
// are not.
TEST(tiles_of_a_million_elements_match, kOnGpu) {
  sampled_trials("AddMatBlocks", 2 * 1028, 2 * 1024, 0, kMixedSigns);
  sampled_trials("RepeatBlocks", 2 * 1031, 2 * 1021, 0, kMixedSigns);
}

TEST(normalised_rows_are_exact_and_repeat, kOnEachDevice) {
  enum { kHeight = 4096, kWidth = 1024 };
  const CuMatrix in = new_matrix(kHeight, kWidth, kCuFloat),
                 out = new_matrix(kHeight, kWidth, kCuFloat),
                 first = new_matrix(kHeight, kWidth, kCuFloat);
  const CuVector numbers = new_vector(kHeight, kCuInt32);
  CHECK_OK(CuVector_Sequence(numbers, 1));
  CHECK_OK(CuMatrix_CopyColsFromVec(in, numbers));
  double low = 0, high = 0;
  CHECK_OK(CuMatrix_NormalizePerRow(first, in, 1, false) || CuMatrix_Min(first, &low) ||
           CuMatrix_Max(first, &high));
  CHECK(low >= 1 - 2 * FLT_EPSILON && high <= 1 + 2 * FLT_EPSILON);
  for (int run = 0; run < (CuDevice_Enabled() ? 100 : 3); run++) {
    bool same = false;
    CHECK_OK(CuMatrix_NormalizePerRow(out, in, 1, false) ||
             CuMatrix_ApproxEqual(out, first, 0, &same));
    CHECK(same);
  }
}

TEST(normalising_floors_its_scale_and_works_in_place, kOnEachKernelSet) {
  const CuMatrix m = MATRIX(2, 3, kCuDouble, 0, 0, 9, 3, -3, 9), x = CuMatrix_ColRange(m, 0, 2);
  const CuMatrix diff = MATRIX(2, 3, kCuDouble, 1, 2, 5, 6, 6, 18),
                 gradient = CuMatrix_ColRange(diff, 0, 2);
  CHECK_OK(CuMatrix_DiffNormalizePerRow(gradient, x, diff, 1, true));
  CHECK_MATRIX(diff, 1e-12, 0x1p33, 0x1p34, 5, 5, -1, 18);
  CHECK_OK(CuMatrix_NormalizePerRow(m, x, 1, true));
  CHECK_MATRIX(m, 1e-12, 0, 0, -33 * M_LN2, 1, -1, log(3));
}

TEST(the_variance_is_accurate_despite_a_large_mean, kOnEachKernelSet) {
  const CuVector mean = new_vector(1, kCuDouble), variance = new_vector(1, kCuFloat);
  CHECK_OK(CuVector_MeanAndVariancePerCol(mean, variance,
                                          MATRIX(4, 1, kCuFloat, 1e7, 1e7 + 1, 1e7 + 2, 1e7 + 3)));
  CHECK_VECTOR(mean, 0, 1e7 + 1.5);
  CHECK_VECTOR(variance, 0, 1.25);
}

TEST(short_rows_match, kOnEachKernelSet) {
  static const char *const kNames[] = {
      "CopyFromMat", "CopyRows",   "CopyCols",        "AddCols",         "AddRowSumMat",
      "AddMatVec",   "TopKPerRow", "NormalizePerRow", "LayerNormPerRow", "DiffNormalizePerRow"};
  for (int i = 0; i < COUNT(kNames); i++) {
    sampled_trials(kNames[i], 301, 23, 10, kMixedSigns);
    sampled_trials(kNames[i], 130, 80, 10, kLogits);
  }
  sampled_trials("AddColSumMat", 16400, 23, 0, kMixedSigns);
}

TEST(a_few_very_long_rows_match, kOnEachDevice) {
  static const char *const kNames[] = {"AddRowSumMat", "MeanAndVariancePerCol", "AddVecToRows",
                                       "AddMat"};
  for (int i = 0; i < COUNT(kNames); i++)
    sampled_trials(kNames[i], 2 + 3 * (i % 2), 34001, 0, kMixedSigns);
  sampled_trials("AddRowSumMat", 13, 17000, 0, kLargeOffsets);
}

// The GPU multiplies several elements together, and takes one logarithm of their product.
TEST(a_sum_of_logs_keeps_its_digits_near_1_and_far_from_it, kOnEachDevice) {
  const double a = 1 + 0x1p-12, b = 1 - 0x1p-13, huge = 0x1p100;
  double sum = 0;
  CHECK_OK(CuVector_SumLog(VECTOR(4, kCuFloat, a, a, b, a), &sum));
  CHECK(fabs(sum / (3 * log(a) + log(b)) - 1) < 1e-6);
  CHECK_OK(CuVector_SumLog(VECTOR(4, kCuFloat, huge, huge, huge, huge), &sum));
  CHECK(fabs(sum / (4 * log(huge)) - 1) < 1e-6);
  CHECK_OK(CuVector_SumLog(VECTOR(4, kCuFloat, -1, -1, 1, 1), &sum));
  CHECK(isnan(sum));
}

TEST(top_k_and_argmax_match_for_long_rows_and_large_k, kOnEachKernelSet) {
  sampled_trials("TopKPerRow", 2, 70001, 3, kMixedSigns);
  sampled_trials("TopKPerRow", 1, 300, 290, kLogits);
  for (int k = 1; k <= 17; k += 4) sampled_trials("TopKPerRow", 9, 500 + k, k, kMixedSigns);
  for (int cols = 31; cols <= 4097; cols += cols - 1) {
    sampled_trials("FindRowMaxId", 5, cols + 2, 0, kNonFinite);
    sampled_trials("TopKPerRow", 5, cols + 2, 4, kNonFinite);
  }
  sampled_trials("MaxWithIndex", 3, 100003, 0, kLogits);
  const CuVector ids = new_vector(3, kCuInt32);
  CHECK_OK(CuMatrix_FindRowMaxId(
      ids, MATRIX(3, 2, kCuFloat, -INFINITY, -INFINITY, -0.0, 0, INFINITY, -NAN)));
  CHECK_VECTOR(ids, 0, 0, 0, 1);
}

TEST(an_outlier_in_the_first_row_costs_the_moments_no_digits, kOnEachDevice) {
  enum { kFrames = 10000 };
  const long double outlier = 0x1p40, usual = 0.1,
                    mean = (outlier + (kFrames - 1) * usual) / kFrames,
                    variance =
                        (outlier - usual) * (outlier - usual) * (kFrames - 1) / kFrames / kFrames;
  const CuMatrix m = new_matrix(kFrames, 1, kCuDouble);
  const CuVector means = new_vector(1, kCuDouble), variances = new_vector(1, kCuDouble);
  CHECK_OK(CuMatrix_Set(m, 0.1) || CuMatrix_Set(CuMatrix_RowRange(m, 0, 1), 0x1p40));
  CHECK_OK(CuVector_MeanAndVariancePerCol(means, variances, m));
  CHECK_OK(CuVector_Scale(means, (double)(1 / mean)) ||
           CuVector_Scale(variances, (double)(1 / variance)));
  CHECK_VECTOR(means, 1e-13, 1);
  CHECK_VECTOR(variances, 1e-13, 1);
}

TEST(many_entries_with_one_target_all_count, kOnEachKernelSet) {
  enum { kEntries = 20001 };
  const CuMatrix ones = new_matrix(kEntries, 3, kCuFloat), sums = new_matrix(2, 3, kCuFloat);
  CHECK_OK(CuMatrix_Set(ones, 1));
  CHECK_OK(CuMatrix_AddToRows(sums, 2, ones, new_vector(kEntries, kCuInt32)));
  CHECK_OK(CuMatrix_AddElements(sums, 1, new_matrix(kEntries, 2, kCuInt32), CuMatrix_Col(ones, 1)));
  CHECK_MATRIX(sums, 0, 3 * kEntries, 2 * kEntries, 2 * kEntries, 0, 0, 0);
}

TEST(negative_indexes_follow_each_operations_rule, kOnEachDevice) {
  const CuMatrix src = MATRIX(1, 1, kCuFloat, 5), dst = MATRIX(2, 1, kCuFloat, 7, 8);
  const CuVector indexes = VECTOR(2, kCuInt32, -2, 0);
  CHECK_OK(CuMatrix_MulRows(dst, src, indexes));
  const CuStatus at_once = CuMatrix_AddRows(dst, 1, src, indexes);
  CHECK_ERROR(CuDevice_Enabled() ? CuDevice_Synchronize() : at_once, kCuErrorRange,
              "CuMatrix_AddRows");
  CHECK_MATRIX(dst, 0, 7, 45);
  CHECK_OK(CuMatrix_AddRowRanges(dst, src, MATRIX(2, 2, kCuInt32, -1, -1, 0, 1)));
  CHECK_OK(CuMatrix_Randomize(dst, src, VECTOR(1, kCuInt32, 0)));
  CHECK_MATRIX(dst, 0, 5, 50);
  CHECK_OK(CuMatrix_CopyRows(dst, src, indexes));
  CHECK_MATRIX(dst, 0, 0, 5);
}

static void *synchronize(void *status) {
  *(CuStatus *)status = CuDevice_Synchronize();
  return NULL;
}

TEST(a_gpu_reports_a_bad_index_once_to_the_thread_that_gave_it, kOnGpu) {
  const CuMatrix src = MATRIX(1, 1, kCuFloat, 5), dst = MATRIX(1, 1, kCuFloat, 7);
  const CuVector bad = VECTOR(1, kCuInt32, 1);
  double x = 0;
  CuStatus elsewhere = kCuErrorCuda;
  pthread_t other;
  CHECK_OK(CuMatrix_CopyRows(dst, src, bad));
  CHECK(pthread_create(&other, NULL, synchronize, &elsewhere) == 0 &&
        pthread_join(other, NULL) == 0);
  CHECK_OK(elsewhere);
  CHECK_ERROR(CuMatrix_Sum(dst, &x), kCuErrorRange, "an earlier CuMatrix_CopyRows skipped");
  CHECK_OK(CuMatrix_CopyCols(dst, src, bad));
  CHECK_ERROR(CuMatrix_GetElement(dst, 0, 0, &x), kCuErrorRange, "CuMatrix_CopyCols");
  CHECK_MATRIX(dst, 0, 7);
}

TEST(a_result_on_the_device_scales_a_later_call, kOnEachDevice) {
  const CuVector v = VECTOR(2, kCuFloat, 3, -4), norm = new_vector(1, kCuDouble);
  CHECK_OK(CuVector_NormInto(norm, v, 2) || CuVector_InvertElements(norm) ||
           CuVector_ScaleBy(v, norm));
  CHECK_VECTOR(v, 1e-7, 0.6, -0.8);
  CHECK_OK(CuVector_ApplyFloorVec(v, VECTOR(2, kCuFloat, NAN, 0), NULL));
  CHECK_VECTOR(v, 0, NAN, 0);
}

TEST(reshaping_copies_cross_devices_and_types, kOnEachDevice) {
  const CuMatrix m = new_matrix(2, 3, kCuFloat), host = new_matrix_on(kCuHost, 6, 2, kCuInt32);
  const CuVector gapped = CuMatrix_Col(host, 1),
                 whole = CuMatrix_Row(new_matrix_on(kCuHost, 1, 6, kCuDouble), 0);
  CHECK_OK(CuVector_Sequence(gapped, 1) || CuMatrix_CopyColsFromVec(m, gapped));
  CHECK_MATRIX(m, 0, 1, 3, 5, 2, 4, 6);
  CHECK_OK(CuVector_CopyRowsFromMat(whole, m) || CuMatrix_CopyColsFromVec(m, whole) ||
           CuVector_CopyRowsFromMat(gapped, m));
  CHECK_VECTOR(gapped, 0, 1, 5, 4, 3, 2, 6);
  CHECK_OK(CuMatrix_CopyRowsFromVec(m, CuVector_Range(gapped, 0, 3)) ||
           CuMatrix_CopyColFromVec(m, CuVector_Range(gapped, 4, 2), 1));
  CHECK_MATRIX(m, 0, 1, 2, 4, 1, 6, 4);
  CHECK_OK(CuVector_CopyColFromMat(CuVector_Range(gapped, 0, 2), m, 1));
  CHECK_MATRIX(host, 0, 0, 2, 0, 6, 0, 4, 0, 3, 0, 2, 0, 6);
}

TEST(a_scatter_puts_the_top_k_back, kOnEachDevice) {
  for (CuDtype t = kCuFloat; t <= kCuDouble; t++) {
    const CuMatrix whole = MATRIX(2, 5, t, 1, -4, 3, 2, 77, -8, -7, -9, -6, 77),
                   m = CuMatrix_ColRange(whole, 0, 4);
    const CuMatrix values = new_matrix(2, 2, t), ids = new_matrix(2, 2, kCuInt32);
    CHECK_OK(CuMatrix_TopKPerRow(values, ids, m) ||
             CuMatrix_ScatterPerRow(m, values, ids, -INFINITY));
    CHECK_MATRIX(whole, 0, -INFINITY, -INFINITY, 3, 2, 77, -INFINITY, -7, -INFINITY, -6, 77);
    const CuStatus status =
        CuMatrix_ScatterPerRow(m, values, MATRIX(2, 2, kCuInt32, 1, 1, 4, 0), 0);
    CHECK_EQUAL(status != kCuOk ? status : CuDevice_Synchronize(), kCuErrorRange);
    CHECK_OK(CuMatrix_ApplyAbs(CuMatrix_RowRange(m, 0, 1)) ||
             CuVector_ApplyAbs(CuMatrix_Col(m, 0)));
    CHECK_MATRIX(whole, 0, 0, 2, 0, 0, 77, 7, 0, 0, 0, 77);
  }
}
