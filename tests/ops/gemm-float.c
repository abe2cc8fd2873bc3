// Tests what float products promise in the default mode, where a GPU multiplies by BF16x6: exact
// results where FP32 is exact, and FP32's error bound for every finite input.
#include <float.h>

#include "tests/ops/forced-plan.h"
#include "tests/trial.h"

// The first leaves the choice to the planner, and is the only one on the CPU.
static const cmx_gemm_plan kPlans[] = {{.kernel = kCmxNoKernel},
                                       {kCmxByWgmma, 128, 128, 1, 1, .method = kCmxBf16x6},
                                       {kCmxByWgmma, 128, 160, 1, 3, .method = kCmxBf16x6},
                                       {kCmxByWgmma, 128, 96, 1, 1, kCmxBf16x6, .swaps = true},
                                       {kCmxByMma, 128, 64, 1, 1, .method = kCmxBf16x6},
                                       {kCmxByMma, 32, 32, 2, 2, .method = kCmxBf16x6}};

#define FOR_EACH_PLAN(i)                  \
  for (int i = 0; i < COUNT(kPlans); i++) \
    if (i == 0 || (gpu_has_plan(kPlans[i]) && gpu_emulates_fp32()))

typedef double element_function(int64_t row, int64_t col);

static CuMatrix matrix_of(int64_t rows, int64_t cols, element_function *element) {
  double *values = new_memory((size_t)(rows * cols) * sizeof *values);
  for (int64_t i = 0; i < rows * cols; i++) values[i] = (float)element(i / cols, i % cols);
  return matrix_from(rows, cols, kCuFloat, values);
}

static CuMatrix stored_as(CuMatrix m, CuTranspose t) {
  const CuMatrix stored = new_matrix(t ? m.cols : m.rows, t ? m.rows : m.cols, kCuFloat);
  CHECK_OK(CuMatrix_CopyFromMat(stored, m, t));
  return stored;
}

// Checks a * b' in each plan and transposition. The error allowed is `bound` times the sum of the
// terms' absolute values, plus what FP32 would lose if each term underflowed.
static void check_product(CuMatrix a, CuMatrix b, double bound) {
  const CuMatrix c = new_matrix(a.rows, b.rows, kCuFloat), abs_a = stored_as(a, kCuNoTrans),
                 abs_b = stored_as(b, kCuNoTrans);
  CHECK_OK(CuMatrix_ApplyAbs(abs_a) || CuMatrix_ApplyAbs(abs_b));
  const double *exact = matrix_values(exact_product(a, b)),
               *magnitudes = matrix_values(exact_product(abs_a, abs_b)),
               underflow = bound > 0 ? 0x1p-150 * (double)a.cols : 0;
  FOR_EACH_PLAN(p) {
    for (int t = 0; t < 4; t++) {
      const CuMatrix x = stored_as(a, t / 2), y = stored_as(b, !(t % 2));
      force_plan(kPlans[p]);
      CHECK_OK(CuMatrix_Set(c, NAN) || CuMatrix_AddMatMat(c, 1, x, t / 2, y, t % 2, 0));
      check_that_the_plan_ran();
      const double *got = matrix_values(c);
      for (int64_t i = 0; i < c.rows * c.cols; i++) {
        if (!(fabs(got[i] - exact[i]) <= bound * magnitudes[i] + underflow))
          FAIL("%s, %s: element %d is %a, not %a", last_plan(), kTranspositions[t], (int)i, got[i],
               exact[i]);
      }
    }
  }
  fixtures_end();
}

static double with_exponent(double low, double high) {
  return random_between(1, 2) * exp2(floor(random_between(low, high))) * (random_below(2) ? 1 : -1);
}

// Rows from 128 on are large enough for the fallback, and the others include subnormals.
static double any_float(int64_t row, CMX_UNUSED int64_t col) {
  return with_exponent(-149, row < 128 ? 80 : 127);
}

enum { kHeight = 150, kK = 203 };

static double unit(int64_t row, int64_t col) { return row == col; }
static double permutation(int64_t row, int64_t col) { return (row * 40 + 7) % kK == col; }
static double one_hot(int64_t row, int64_t col) { return row * row % 31 == col; }

TEST(unit_permutation_and_one_hot_matrices_give_exact_results, kOnEachDevice) {
  element_function *const selections[] = {unit, permutation, one_hot};
  for (int i = 0; i < COUNT(selections); i++) {
    check_product(matrix_of(kHeight, kK, any_float), matrix_of(kK, kK, selections[i]), 0);
    check_product(matrix_of(kK, kK, selections[i]), matrix_of(kHeight, kK, any_float), 0);
  }
}

static double medium_integer(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return (double)(random_below(573) - 286);
}

// With zero_or_one, each sum comes within a thousand of 2^24.
static double nearly_2_to_24(int64_t row, int64_t col) {
  return col == row ? 0x1p24 - 3 * kK - 2 - (double)random_below(300) : (double)random_below(4);
}

static double zero_or_one(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return random_below(8) > 0;
}

static double two_of_12_bits(int64_t row, int64_t col) {
  return (row + col) % 102 == 0 ? (double)(2049 + random_below(840)) : 0;
}

TEST(integer_sums_below_2_to_24_are_exact, kOnEachDevice) {
  check_product(matrix_of(kHeight, kK, medium_integer), matrix_of(90, kK, medium_integer), 0);
  check_product(matrix_of(kHeight, kK, nearly_2_to_24), matrix_of(90, kK, zero_or_one), 0);
  check_product(matrix_of(90, kK, zero_or_one), matrix_of(kHeight, kK, nearly_2_to_24), 0);
  check_product(matrix_of(kHeight, kK, two_of_12_bits), matrix_of(110, kK, two_of_12_bits), 0);
}

// Each column has a scale of its own, which the other operand undoes. So every term counts.
static double scale_of_column(int64_t col) { return exp2((double)(col * 37 % 231 - 110)); }
static double scaled_up(CMX_UNUSED int64_t row, int64_t col) {
  return with_exponent(-9, 0) / scale_of_column(col);
}
static double scaled_down(CMX_UNUSED int64_t row, int64_t col) {
  return with_exponent(-9, 0) * scale_of_column(col) * 0x1p-10;
}

static double posterior(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return exp(random_between(-104, 0));
}
static double subnormal(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return with_exponent(-149, -126);
}
static double large(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return with_exponent(60, 100);
}
static double ordinary(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return random_between(-1, 1);
}

// With nearly_constant, neighbouring terms cancel to their last few bits.
static double alternating(int64_t row, int64_t col) {
  return (col % 2 ? 1 : -1) * (1 + (double)((row + col / 2) % 97) / 97);
}
static double nearly_constant(CMX_UNUSED int64_t row, CMX_UNUSED int64_t col) {
  return 1e4 * (1 + 1e-6 * random_between(-1, 1));
}

// The documented bound is K times FLT_EPSILON. Data like this needs far less.
TEST(float_products_keep_their_bound_on_hostile_data, kOnEachDevice) {
  element_function *const pairs[][2] = {{scaled_up, scaled_down}, {posterior, ordinary},
                                        {posterior, posterior},   {subnormal, large},
                                        {subnormal, ordinary},    {alternating, nearly_constant}};
  for (int i = 0; i < 2 * COUNT(pairs); i++) {
    const int64_t k = i < 4 ? 8 : kK + 1;
    check_product(matrix_of(140, k, pairs[i / 2][i % 2]), matrix_of(70, k, pairs[i / 2][1 - i % 2]),
                  8 * FLT_EPSILON);
  }
  check_product(matrix_of(140, kK, scaled_up), matrix_of(70, kK, scaled_down), 8 * FLT_EPSILON);
}

static double frobenius_error(CuMatrix m, CuMatrix wanted) {
  CuDifference d;
  CHECK_OK(CuMatrix_Difference(m, wanted, &d));
  return d.frobenius;
}

TEST(large_products_use_the_tensor_cores_unless_the_mode_is_fp32, kOnGpu) {
  if (!gpu_has_plan(kPlans[1])) test_skip("that is promised for an H100");
  const CuMatrix a = normal_matrix(1024, 4096), b = normal_matrix(1100, 4096),
                 wanted = new_matrix(1024, 1100, kCuDouble), c = new_matrix(1024, 1100, kCuFloat),
                 again = new_matrix(1024, 1100, kCuFloat);
  CHECK_OK(CuMatrix_AddMatMatReference(wanted, (CuComplex){1, 0}, a, kCuNoTrans, b, kCuTrans,
                                       (CuComplex){0, 0}));
  CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, b, kCuTrans, 0) ||
           CuMatrix_AddMatMat(again, 1, a, kCuNoTrans, b, kCuTrans, 0));
  CHECK_EQUAL(cmx_last_gemm_plan.method, kCmxBf16x6);
  CHECK_EQUAL(frobenius_error(c, again), 0);
  CHECK_NEAR(frobenius_error(c, wanted), 0, 3e-7);
  CHECK_OK(CuDevice_SetMathMode(kCuMathFp32));
  const CuStatus status = CuMatrix_AddMatMatEx(again, (CuComplex){1, 0}, a, kCuNoTrans, b, kCuTrans,
                                               (CuComplex){0, 0}, kCuMathFull);
  CHECK_OK(CuDevice_SetMathMode(kCuMathDefault) || status);
  CHECK_EQUAL(cmx_last_gemm_plan.kernel, kCmxByCublas);
  CHECK(frobenius_error(again, wanted) > frobenius_error(c, wanted));
}

// The largest has more tiles than an H100 has SMs.
// A GPU computes the whole of a smaller result.
TEST(symmetric_products_match_in_each_plan, kOnEachDevice) {
  FOR_EACH_PLAN(p) {
    for (CuTranspose t = kCuNoTrans; t <= kCuTrans; t++) {
      const int64_t n = p == 1 ? 2200 : CuDevice_Enabled() ? 600 : 300;
      const CuMatrix a = normal_matrix(n, 70), wanted = exact_product(a, a), x = stored_as(a, t),
                     c = new_matrix(n, n, kCuFloat);
      force_plan(kPlans[p]);
      CHECK_OK(CuMatrix_Set(c, 3) || CuMatrix_SymAddMat2(c, -0.5, x, t, 2));
      check_that_the_plan_ran();
      CHECK_OK(CuMatrix_Scale(wanted, -0.5) || CuMatrix_Add(wanted, 6) ||
               CuMatrix_SetZeroAboveDiag(wanted) || CuMatrix_SetZeroAboveDiag(c));
      CHECK_NEAR(frobenius_error(c, wanted), 0, 3e-7);
      fixtures_end();
    }
  }
}

// The members lie side by side, or one below another, or share one block.
static CuBlocks blocks_of(int64_t rows, int64_t cols, int64_t count, int arrangement) {
  const int64_t row_step = arrangement == 0 ? rows : 0, col_step = arrangement == 1 ? cols + 4 : 0;
  return (CuBlocks){normal_matrix(rows + (count - 1) * row_step, cols + (count - 1) * col_step),
                    rows, cols, row_step, col_step};
}

static CuMatrix member(CuBlocks b, int64_t i) {
  return CuMatrix_Range(b.whole, i * b.row_step, b.rows, i * b.col_step, b.cols);
}

TEST(batches_match_in_each_plan, kOnEachDevice) {
  enum { kCount = 3, kM = 140, kN = 200, kDepth = 108 };
  FOR_EACH_PLAN(p) {
    for (int n = 0; n < 12 && kPlans[p].kernel != kCmxByMma; n++) {
      const CuTranspose ta = n / 2 % 2, tb = n % 2;
      const CuBlocks a = blocks_of(ta ? kDepth : kM, ta ? kM : kDepth, kCount, n % 3),
                     b = blocks_of(tb ? kN : kDepth, tb ? kDepth : kN, kCount, n / 4),
                     c = blocks_of(kM, kN, kCount, n / 3 % 2);
      CuBlocks wanted = c;
      wanted.whole = new_matrix(c.whole.rows, c.whole.cols, kCuDouble);
      CuMatrix lists[3][kCount];
      // This value is too large to split, so its tiles are recomputed.
      if (n % 4 == 3) CHECK_OK(CuMatrix_SetElement(member(a, 1), 5, 5, 0x1p115));
      CHECK_OK(CuMatrix_CopyFromMat(wanted.whole, c.whole, kCuNoTrans));
      for (int i = 0; i < kCount; i++) {
        lists[0][i] = member(c, i), lists[1][i] = member(a, i), lists[2][i] = member(b, i);
        CHECK_OK(CuMatrix_AddMatMatReference(member(wanted, i), (CuComplex){2, 0}, member(a, i), ta,
                                             member(b, i), tb, (CuComplex){0.5, 0}));
      }
      force_plan(kPlans[p]);
      CHECK_OK(n % 5 == 0
                   ? CuMatrix_AddMatMatBatched(lists[0], 2, lists[1], ta, lists[2], tb, 0.5, kCount)
                   : CuMatrix_AddMatMatStrided(c, 2, a, ta, b, tb, 0.5, kCount));
      check_that_the_plan_ran();
      const double *got = matrix_values(c.whole), *exact = matrix_values(wanted.whole);
      for (int64_t i = 0; i < c.whole.rows * c.whole.cols; i++)
        CHECK_NEAR(got[i], exact[i], 1e-4 + 1e-6 * fabs(exact[i]));
      fixtures_end();
    }
  }
}
