// Tests softmax and log-softmax along rows, columns and the axes of arrays.
#include "tests/trial.h"

static const char *either(const char *first, const char *second) {
  return random_below(2) ? first : second;
}

static flavour some_logits(void) { return kLogits + random_below(kFarBelow - kLogits + 1); }

// The choice of kernel changes only at powers of two.
TEST(rows_match_at_every_kernel_boundary, kOnEachKernelSet) {
  for (int64_t width = 1; width <= 70; width++) {
    trials(either("SoftMaxPerRow", "LogSoftMaxPerRow"), 5, width, 0, some_logits());
  }
  for (int64_t power = 128; power <= 1 << 18; power *= 2) {
    const int64_t widths[] = {power - 1, power, power + 1, power + power / 2 + 3};
    for (int i = 0; i < COUNT(widths); i++) {
      sampled_trials(either("SoftMaxPerRow", "ApplyLogSoftMaxPerRow"), 2, widths[i], 0,
                     some_logits());
    }
  }
}

TEST(many_rows_match, kOnEachKernelSet) {
  static const int64_t kWidths[] = {1, 7, 64, 200, 1000, 2052, 6024};
  for (int i = 0; i < COUNT(kWidths); i++) {
    sampled_trials(either("ApplySoftMaxPerRow", "LogSoftMaxPerRow"), 300000 / kWidths[i],
                   kWidths[i], 0, some_logits());
  }
}

TEST(columns_match_at_every_kernel_boundary, kOnEachKernelSet) {
  static const int64_t kWidths[] = {2, 3, 8, 17, 36, 63, 130, 255, 520};
  for (int64_t power = 1; power <= 1 << 16; power *= 2) {
    for (int i = 0; i < COUNT(kWidths) && power * kWidths[i] < 600000; i++) {
      sampled_trials(either("SoftMaxPerCol", "ApplyLogSoftMaxPerCol"), power + random_below(2),
                     kWidths[i], 0, some_logits());
    }
  }
}

TEST(each_layout_matches_on_lines_of_each_size, kOnEachKernelSet) {
  static const int64_t kLengths[] = {300, 3001, 40001};
  for (int i = 0; i < COUNT(kLengths); i++) {
    trials("ApplySoftMax", kLengths[i], 0, 0, kMasked);
    trials("LogSumExpPerRow", 3, kLengths[i], 0, kMasked);
    trials("LogSoftMaxPerCol", kLengths[i], 5, 0, kMasked);
    trials("DiffSoftmaxPerRow", 2, kLengths[i], 0, kMixedSigns);
    trials("DiffLogSoftmaxPerRow", 2, kLengths[i], 0, kMixedSigns);
    trials("SoftMaxPerRow", 3, kLengths[i], 0, kNonFinite);
    trials("ApplySoftMaxPerCol", kLengths[i], 4, 0, kNonFinite);
  }
}

TEST(very_long_lines_match, kOnEachKernelSet) {
  sampled_trials("ApplySoftMax", 2500001, 0, 0, kLogits);
  sampled_trials("ApplyLogSoftMax", 300001, 0, 0, kFarBelow);
  sampled_trials("LogSumExp", 300001, 0, 0, kFarAbove);
  sampled_trials("MatrixLogSumExp", 601, 599, 0, kMasked);
  sampled_trials("DiffSoftmaxPerRow", 2, 300001, 0, kMixedSigns);
  sampled_trials("DiffLogSoftmaxPerRow", 2, 300001, 0, kMixedSigns);
  sampled_trials("SoftMaxAlongAxis", 3, 9001, 12, kLogits);
  sampled_trials("LogSoftMaxAlongAxis", 40, 300, 24, kMasked);
}

TEST(every_axis_of_a_rank_seven_array_matches, kOnEachKernelSet) {
  static const int64_t kShape[] = {2, 3, 4, 5, 6, 7, 8};
  enum { kRank = COUNT(kShape), kSize = 40320 };
  const CuVector src = new_vector(kSize, kCuFloat), plain = new_vector(kSize, kCuFloat),
                 logs = new_vector(kSize, kCuFloat);
  CHECK_OK(CuVector_SetRandn(src));
  const double *x = vector_values(src);
  for (int64_t axis = kRank - 1, step = 1; axis >= 0; step *= kShape[axis--]) {
    CHECK_OK(CuVector_SoftMaxAlongAxis(plain, src, kShape, kRank, (int32_t)axis));
    CHECK_OK(CuVector_LogSoftMaxAlongAxis(logs, src, kShape, kRank, (int32_t)axis - kRank));
    const double *p = vector_values(plain), *log_p = vector_values(logs);
    for (int64_t i = 0; i < kSize; i++) {
      const int64_t first = i - i / step % kShape[axis] * step;
      double sum = 0;
      for (int64_t j = 0; j < kShape[axis]; j++) sum += exp(x[first + j * step]);
      CHECK_NEAR(p[i], exp(x[i]) / sum, 1e-6 * exp(x[i]) / sum);
      CHECK_NEAR(log_p[i], x[i] - log(sum), 2e-6);
    }
  }
}

// Row r holds 102 of each digit, and one more of the four from 4r mod 10 on.
TEST(digits_give_the_known_answer, kOnEachKernelSet) {
  enum { kSide = 1024, kSize = kSide * kSide };
  double *digits = new_memory(kSize * sizeof *digits);
  for (int i = 0; i < kSize; i++) digits[i] = i % 10;
  const CuMatrix m = matrix_from(kSide, kSide, kCuFloat, digits);
  CHECK_OK(CuMatrix_ApplySoftMaxPerRow(m));
  const double *p = matrix_values(m);
  CHECK_NEAR(p[9], 6.19739e-3, 1e-8);
  for (int row = 0; row < kSide; row++) {
    double sum = 102 * (exp(10) - 1) / (exp(1) - 1);
    for (int extra = 0; extra < 4; extra++) sum += exp((4 * row + extra) % 10);
    for (int i = row * kSide; i < (row + 1) * kSide; i++)
      CHECK_NEAR(p[i] * sum / exp(i % 10), 1, 1e-6);
  }
}

TEST(special_values_give_the_documented_results, kOnEachKernelSet) {
  const double inf = INFINITY;
  for (int t = 0; t < kFloatingCaseTypes; t++) {
    const CuMatrix src = MATRIX(7, 2, kCaseTypes[t].in, -inf, -inf, 0, 0, 1000, 1000, -1000, -1000,
                                -inf, 5, inf, 0, NAN, 0);
    const CuMatrix dst = new_matrix(7, 2, kCaseTypes[t].in);
    const CuVector totals = new_vector(7, kCuDouble);
    CHECK_OK(CuMatrix_SoftMaxPerRow(dst, src));
    CHECK_MATRIX(dst, 0, NAN, NAN, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 1, NAN, NAN, NAN, NAN);
    CHECK_OK(CuMatrix_LogSoftMaxPerRow(dst, src));
    CHECK_MATRIX(CuMatrix_RowRange(dst, 4, 3), 0, -inf, 0, NAN, NAN, NAN, NAN);
    CHECK_OK(CuVector_LogSumExpPerRow(totals, src));
    CHECK_VECTOR(totals, 1e-6, -inf, M_LN2, 1000 + M_LN2, M_LN2 - 1000, 5, inf, NAN);
  }
  const CuVector extremes = VECTOR(3, kCuFloat, 3e38, -3e38, 3e38);
  CHECK_OK(CuVector_ApplySoftMax(extremes));
  CHECK_VECTOR(extremes, 0, 0.5, 0, 0.5);
}

TEST(strides_may_differ, kOnEachKernelSet) {
  const CuMatrix padded = new_matrix(2, 8, kCuFloat), zeros = new_matrix(2, 3, kCuFloat);
  CHECK(zeros.stride == 3 && padded.stride == 8);
  CHECK_OK(CuMatrix_Set(padded, 99));
  CHECK_OK(CuMatrix_LogSoftMaxPerRow(CuMatrix_ColRange(padded, 0, 3), zeros));
  const double l = -1.0986123;
  CHECK_MATRIX(padded, 2e-7, l, l, l, 99, 99, 99, 99, 99, l, l, l, 99, 99, 99, 99, 99);
}

TEST(the_log_sum_comes_with_the_result, kOnEachKernelSet) {
  for (int64_t n = 4; n <= 1 << 20; n *= 8) {
    const CuVector v = new_vector(n, kCuFloat);
    double log_sum = 0;
    CHECK_OK(CuVector_Set(v, 3));
    CHECK_OK(CuVector_ApplySoftMaxWithLogSum(v, &log_sum));
    CHECK_NEAR(log_sum, 3 + log((double)n), 2e-6);
    CHECK_NEAR(vector_sum(v), 1, 1e-6);
    CHECK_OK(CuVector_SetZero(v));
    CHECK_OK(CuVector_ApplyLogSoftMaxWithLogSum(v, &log_sum));
    CHECK_NEAR(log_sum, log((double)n), 2e-6);
    CHECK_NEAR(vector_values(v)[n - 1], -log_sum, 2e-6);
  }
}

// The loss is the weighted sum of the output, so the weights are the gradient there.
static double loss(bool is_log, const double *x, CuMatrix weights, CuMatrix value) {
  const CuMatrix src = matrix_from(1, weights.cols, kCuDouble, x);
  CHECK_OK(is_log ? CuMatrix_LogSoftMaxPerRow(value, src) : CuMatrix_SoftMaxPerRow(value, src));
  double dot = 0;
  CHECK_OK(CuVector_VecVec(CuMatrix_Row(value, 0), CuMatrix_Row(weights, 0), &dot));
  return dot;
}

TEST(gradients_agree_with_finite_differences_in_place, kOnEachDevice) {
  for (int is_log = 0; is_log < 2; is_log++) {
    double x[] = {0.3, -1.2, 2, 0.5}, slopes[COUNT(x)];
    const double h = 1e-5;
    const CuMatrix weights = MATRIX(1, 4, kCuDouble, 1, -2, 0.5, 3),
                   value = new_matrix(1, 4, kCuDouble);
    for (int i = 0; i < COUNT(x); i++) {
      x[i] += h;
      slopes[i] = loss(is_log, x, weights, value);
      x[i] -= 2 * h;
      slopes[i] = (slopes[i] - loss(is_log, x, weights, value)) / (2 * h);
      x[i] += h;
    }
    loss(is_log, x, weights, value);
    CHECK_OK(is_log ? CuMatrix_DiffLogSoftmaxPerRow(weights, value, weights)
                    : CuMatrix_DiffSoftmaxPerRow(value, value, weights));
    CHECK_MATRIX(is_log ? weights : value, 1e-9, slopes[0], slopes[1], slopes[2], slopes[3]);
  }
}

TEST(bad_softmaxes_are_refused, kOnEachDevice) {
  const CuMatrix m = MATRIX(2, 3, kCuFloat, 1, 2, 3, 4, 5, 6);
  const CuVector v = new_vector(6, kCuFloat);
  CHECK_ERROR(CuMatrix_SoftMaxPerRow(m, new_matrix(3, 2, kCuFloat)), kCuErrorShape, "src: 3x2");
  CHECK_ERROR(CuMatrix_SoftMaxPerCol(m, new_matrix(2, 3, kCuHalf)), kCuErrorType,
              "different types");
  CHECK_ERROR(CuMatrix_ApplySoftMaxPerRow(new_matrix(2, 3, kCuInt8)), kCuErrorType, "bfloat16");
  CHECK_ERROR(CuMatrix_SoftMaxPerRow(CuMatrix_ColRange(m, 0, 2), CuMatrix_ColRange(m, 1, 2)),
              kCuErrorOverlap, "dst overlaps src");
  CHECK_ERROR(CuVector_LogSumExpPerRow(v, m), kCuErrorShape, "length 2");
  CHECK_ERROR(CuVector_SoftMaxAlongAxis(v, v, (int64_t[]){2, 3}, 2, 2), kCuErrorRange, "no axis 2");
  CHECK_ERROR(CuVector_SoftMaxAlongAxis(v, v, (int64_t[]){2, 4}, 2, 0), kCuErrorShape, "multiply");
  CHECK_ERROR(CuVector_SoftMaxAlongAxis(v, v, (int64_t[]){-2, -3}, 2, 0), kCuErrorShape,
              "negative");
  CHECK_ERROR(CuVector_SoftMaxAlongAxis(v, v, (int64_t[]){INT64_MAX, INT64_MAX, 6}, 3, 0),
              kCuErrorShape, "multiply");
  CHECK_ERROR(CuVector_SoftMaxAlongAxis(v, v, NULL, 2, 0), kCuErrorArgument, "shape");
  CHECK_ERROR(
      CuVector_SoftMaxAlongAxis(CuMatrix_Col(m, 0), CuMatrix_Col(m, 0), (int64_t[]){2}, 1, 0),
      kCuErrorShape, "stride 1");
  CHECK_MATRIX(m, 0, 1, 2, 3, 4, 5, 6);
}
