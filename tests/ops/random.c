// Tests the random generators: their distributions, and that a seed fixes their values.
#include <pthread.h>

#include "tests/harness.h"

// The published answer of Philox4x32-10 to a zero key and counter.
TEST(seed_zero_gives_the_philox_test_vector, kOnEachDevice) {
  const CuVector v = new_vector(4, kCuFloat);
  CuRand_Seed(0);
  CHECK_OK(CuVector_SetRandUniform(v));
  CHECK_VECTOR(v, 1e-7, 0x6627e8d5p-32, 0xe169c58dp-32, 0xbc57ac4cp-32, 0x9b00dbd8p-32);
}

static void check_distribution(CuDtype t, bool normal) {
  enum { kCount = 400000, kBins = 20 };
  const CuVector v = new_vector(kCount, t);
  CHECK_OK(normal ? CuVector_SetRandn(v) : CuVector_SetRandUniform(v));
  const double *x = vector_values(v);
  double bins[kBins + 1] = {0}, neighbours = 0, chi_squared = 0;
  for (int i = 0; i < kCount; i++) {
    const double quantile = normal ? erfc(-x[i] / M_SQRT2) / 2 : x[i];
    CHECK(quantile > 0 && quantile <= 1);
    bins[(int)ceil(quantile * kBins)]++;
    if (i > 0) neighbours += normal ? x[i] * x[i - 1] : 12 * (x[i] - 0.5) * (x[i - 1] - 0.5);
  }
  const double expected = (double)kCount / kBins;
  for (int i = 1; i <= kBins; i++) chi_squared += pow(bins[i] - expected, 2) / expected;
  CHECK(chi_squared < 51);  // exceeded by chance once in 10,000
  CHECK_NEAR(neighbours / sqrt(kCount), 0, 4);
}

TEST(values_follow_their_distributions, kOnEachDevice) {
  CuRand_Seed(7);
  for (int i = 0; i < 4; i++) check_distribution(i / 2 ? kCuDouble : kCuFloat, i % 2);
}

static const double *second_fill(CuMatrix m, bool normal) {
  CuRand_Seed(UINT64_C(0x123456789abcdef));
  for (int i = 0; i < 2; i++) CHECK_OK(normal ? CuMatrix_SetRandn(m) : CuMatrix_SetRandUniform(m));
  return matrix_values(m);
}

TEST(a_seed_fixes_the_values_for_any_stride_device_or_thread_count, kOnEachDevice) {
  static const int64_t kShapes[][2] = {{1, 9}, {9, 1}, {7, 3}, {5, 8}, {301, 203}};
  for (int i = 0; i < 4 * COUNT(kShapes); i++) {
    const int64_t rows = kShapes[i / 4][0], cols = kShapes[i / 4][1];
    const CuDtype t = i % 2 ? kCuDouble : kCuFloat;
    const bool normal = i / 2 % 2;
    CHECK_OK(CuCpu_SetNumThreads(1));
    const double *wanted = second_fill(new_matrix_on(kCuHost, 1, rows * cols, t), normal);
    CHECK_OK(CuCpu_SetNumThreads(3));
    const double *owned = second_fill(new_matrix(rows, cols, t), normal);
    const double *viewed =
        second_fill(CuMatrix_ColRange(new_matrix(rows, cols + 2, t), 1, cols), normal);
    const double rounding = !normal || !CuDevice_Enabled() ? 0 : t == kCuFloat ? 4e-6 : 1e-14;
    for (int64_t j = 0; j < rows * cols; j++) {
      CHECK_NEAR(owned[j], wanted[j], rounding);
      CHECK_EQUAL(viewed[j], owned[j]);
    }
  }
}

TEST(only_the_view_is_filled, kOnEachDevice) {
  const CuMatrix m = new_matrix(3, 5, kCuFloat);
  CHECK_OK(CuMatrix_Set(m, 99));
  CHECK_OK(CuMatrix_SetRandn(CuMatrix_Range(m, 1, 1, 1, 3)));
  const double *x = matrix_values(m);
  for (int i = 0; i < 15; i++) CHECK(i >= 6 && i < 9 ? fabs(x[i]) < 7 : x[i] == 99);
  CHECK_ERROR(CuMatrix_SetRandn(new_matrix(1, 1, kCuInt32)), kCuErrorType, "half or bfloat16");
}

static double next_value(void) {
  double x = NAN;
  CuVector_SetRandUniform(CuVector_Wrap(&x, 1, 1, kCuDouble, kCuHost));
  return x;
}

static void *draw_from_own_generator(void *result) {
  CuRand_SeedThread(5);
  *(double *)result = next_value();
  return NULL;
}

TEST(a_thread_generator_does_not_disturb_the_process_generator, kOnHost) {
  CuRand_Seed(5);
  const double first = next_value(), second = next_value();
  CHECK(first != second);
  CuRand_Seed(5);
  CHECK_EQUAL(next_value(), first);
  pthread_t thread;
  double own = 0;
  CHECK(pthread_create(&thread, NULL, draw_from_own_generator, &own) == 0);
  pthread_join(thread, NULL);
  CHECK_EQUAL(own, first);
  CHECK_EQUAL(next_value(), second);
  CuRand_Seed(6);
  CHECK(next_value() != first);
}

static void check_frequency(double count, double trials, double probability) {
  CHECK_NEAR(count, trials * probability, 4 * sqrt(trials * probability * (1 - probability)));
}

TEST(states_and_noise_follow_their_distributions, kOnEachDevice) {
  enum { kDraws = 100000 };
  static const double kProbabilities[] = {0, 0.01, 0.5, 0.9, 1};
  const CuMatrix m = new_matrix(kDraws, 5, kCuFloat);
  const CuVector means = new_vector(5, kCuDouble), variances = new_vector(5, kCuDouble);
  const CuVector probabilities = CuVector_WrapConst(kProbabilities, 5, 1, kCuDouble, kCuHost);
  CuRand_Seed(8);
  CHECK_OK(CuMatrix_CopyRowsFromVec(m, probabilities) || CuRand_BinarizeProbs(m, m) ||
           CuVector_MeanAndVariancePerCol(means, variances, m));
  for (int i = 0; i < 5; i++)
    check_frequency(vector_values(means)[i] * kDraws, kDraws, kProbabilities[i]);
  CHECK_OK(CuMatrix_CopyRowsFromVec(m, probabilities) || CuRand_AddGaussNoise(m, 3) ||
           CuVector_MeanAndVariancePerCol(means, variances, m));
  for (int i = 0; i < 5; i++) {
    CHECK_NEAR(vector_values(means)[i], kProbabilities[i], 4 * 3 / sqrt(kDraws));
    CHECK_NEAR(vector_values(variances)[i], 9, 4 * 9 * sqrt(2.0 / kDraws));
  }
}

TEST(categories_are_drawn_by_their_weights, kOnEachDevice) {
  enum { kDraws = 1000, kLength = 700 };
  static const int64_t kPlaces[] = {1, 255, 256, kLength - 1};
  const CuVector v = new_vector(kLength, kCuFloat);
  int64_t index = 0;
  double counts[kLength] = {0};
  CHECK_ERROR(CuVector_RandCategorical(v, &index), kCuErrorArgument, "sum above 0");
  for (int i = 0; i < 4; i++) CHECK_OK(CuVector_SetElement(v, kPlaces[i], i + 1));
  CuRand_Seed(9);
  for (int i = 0; i < kDraws; i++) {
    CHECK_OK(CuVector_RandCategorical(v, &index));
    counts[index]++;
  }
  CHECK_EQUAL(counts[1] + counts[255] + counts[256] + counts[kLength - 1], kDraws);
  for (int i = 0; i < 4; i++) check_frequency(counts[kPlaces[i]], kDraws, (i + 1) / 10.0);
  CHECK_OK(CuVector_SetElement(v, 0, -1e-9));
  CHECK_ERROR(CuVector_RandCategorical(v, &index), kCuErrorArgument, "no negative element");
  CHECK_EQUAL(index, -1);
}
