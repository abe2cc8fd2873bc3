// Tests sums, dot products and approximate equality.
#include "tests/trial.h"

TEST(sums_match_at_every_kernel_boundary, kOnEachKernelSet) {
  for (int64_t n = 1; n <= 1 << 17; n *= 2) {
    for (int64_t odd = -1; odd <= 1; odd++) {
      trials("Sum", n + odd, 0, 0, kMixedSigns);
      trials("VecVec", n + odd, 0, 0, kMixedSigns);
    }
  }
  sampled_trials("SumInto", 3000001, 0, 0, kMixedSigns);
  sampled_trials("VecVecInto", 3000001, 0, 0, kMixedSigns);
  trials("MatrixSum", 50001, 3, 0, kMixedSigns);
  trials("MatrixSum", 3, 70001, 0, kMixedSigns);
  trials("MatrixSumInto", 601, 599, 0, kMixedSigns);
}

// A tolerance would hide one element lost among millions; small integers do not.
TEST(long_sums_count_every_element_once, kOnEachKernelSet) {
  const int64_t n = 5000003;
  double *values = new_memory((size_t)n * sizeof *values);
  double sum = 0, squares = 0, dot = 0;
  for (int64_t i = 0; i < n; i++) {
    values[i] = (double)(1 + random_below(7));
    sum += values[i];
    squares += values[i] * values[i];
  }
  for (int t = 0; t < 2; t++) {
    const CuVector v = CuMatrix_Row(matrix_from(1, n, kCaseTypes[t].in, values), 0);
    CHECK_EQUAL(vector_sum(v), sum);
    CHECK_EQUAL(vector_sum(CuVector_Range(v, 1, n - 2)), sum - values[0] - values[n - 1]);
    CHECK_OK(CuVector_VecVec(v, v, &dot));
    CHECK_EQUAL(dot, squares);
  }
}

TEST(a_float_sum_does_not_drift, kOnEachKernelSet) {
  const CuVector v = new_vector(1392640, kCuFloat);
  double dot = 0;
  CHECK_OK(CuVector_Set(v, 0.1));
  CHECK_NEAR(vector_sum(v), 139264, 139264e-6);
  CHECK_OK(CuVector_VecVec(v, v, &dot));
  CHECK_NEAR(dot, 13926.4, 13926.4e-6);
}

TEST(a_result_on_the_device_may_have_the_other_type, kOnEachDevice) {
  const CuVector singles = VECTOR(2, kCuFloat, 9, 9), doubles = VECTOR(2, kCuDouble, 9, 9);
  CHECK_OK(CuVector_SumInto(CuVector_Range(singles, 1, 1), VECTOR(2, kCuDouble, 1, 2)));
  CHECK_OK(CuVector_SumInto(CuVector_Range(doubles, 0, 1), singles));
  CHECK_VECTOR(singles, 0, 9, 3);
  CHECK_VECTOR(doubles, 0, 12, 9);
}

TEST(refused_reductions_give_nan, kOnEachDevice) {
  const CuVector v = VECTOR(3, kCuFloat, 1, 2, 3);
  double x = 0;
  CHECK_ERROR(CuVector_VecVec(v, new_vector(4, kCuFloat), &x), kCuErrorShape,
              "CuVector_VecVec: a and b have different sizes [a: 3 float");
  CHECK_EQUAL(x, NAN);
  CHECK_ERROR(CuVector_VecVec(v, new_vector(3, kCuDouble), &x), kCuErrorType, "different types");
  CHECK_ERROR(CuVector_Sum(new_vector(3, kCuInt32), &x), kCuErrorType, "half or bfloat16");
  CHECK_ERROR(CuVector_Sum(v, NULL), kCuErrorArgument, "sum is a null pointer");
  CHECK_ERROR(CuVector_SumInto(new_vector(2, kCuFloat), v), kCuErrorShape, "length 1");
  CHECK_ERROR(CuVector_SumInto(CuVector_Range(v, 2, 1), v), kCuErrorOverlap, "result overlaps v");
  CHECK_VECTOR(v, 0, 1, 2, 3);
}

static bool approximately_equal(CuVector a, CuVector b, double tolerance) {
  bool equal = false;
  CHECK_OK(CuVector_ApproxEqual(a, b, tolerance, &equal));
  return equal;
}

TEST(approx_equal_compares_norms_at_any_scale, kOnEachKernelSet) {
  static const double kScales[2][3] = {{1, 1e30, 1e-30}, {1, 1e250, 1e-250}};
  for (int i = 0; i < 6; i++) {
    const CuDtype t = kCaseTypes[i / 3].in;
    const double s = kScales[i / 3][i % 3];
    const CuVector a = VECTOR(2, t, 3 * s, 4 * s), b = VECTOR(2, t, 3.5 * s, 4 * s);
    CHECK(approximately_equal(a, a, 0));
    CHECK(approximately_equal(a, b, 0.101));
    CHECK(!approximately_equal(a, b, 0.099));
  }
  const CuVector zero = new_vector(1, kCuFloat), one = VECTOR(1, kCuFloat, 1);
  const CuVector nan = VECTOR(1, kCuFloat, NAN), infinite = VECTOR(1, kCuFloat, INFINITY);
  CHECK(approximately_equal(zero, zero, 0.01));
  CHECK(!approximately_equal(zero, one, 0.01));
  CHECK(!approximately_equal(nan, nan, 1) && !approximately_equal(one, nan, 1));
  CHECK(!approximately_equal(infinite, one, 1) && !approximately_equal(infinite, infinite, 1));

  bool equal = true;
  const CuMatrix m = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4);
  CHECK_OK(CuMatrix_ApproxEqual(m, MATRIX(2, 2, kCuFloat, 1, 2, 3, 5), 0.1, &equal));
  CHECK(!equal);
  CHECK_OK(CuMatrix_ApproxEqual(m, MATRIX(2, 2, kCuFloat, 1, 2, 3, 5), 0.2, &equal));
  CHECK(equal);
  CHECK_ERROR(CuMatrix_ApproxEqual(m, m, NAN, &equal), kCuErrorArgument, "tolerance");
  CHECK(!equal);
}
