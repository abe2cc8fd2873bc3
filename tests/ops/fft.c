// Tests Fourier transforms at the lengths where the kernel changes. The case table covers the rest.
#include "tests/trial.h"

static void try_length(int64_t rows, int64_t reals) {
  sampled_trials("RealFftPerRow", rows, reals, 0, kMixedSigns);
  sampled_trials("ComplexFftPerRow", rows, reals, 0, kMixedSigns);
  sampled_trials("RealFftPowerPerRow", rows, reals, 0, kMixedSigns);
}

TEST(transforms_match_at_each_power_of_two, kOnEachInstructionSet) {
  for (int64_t reals = 2; reals <= 1 << 15; reals *= 2) try_length(reals <= 256 ? 67 : 3, reals);
}

// A single row has its own layout, with whole and partial tiles, and kept or computed tables.
TEST(a_single_row_matches_at_each_power_of_two_and_other_multiples_of_a_vector,
     kOnEachInstructionSet) {
  for (int64_t reals = 2; reals <= 1 << 16; reals *= 2) try_length(1, reals);
  for (int64_t reals = 24; reals <= 1536; reals *= 2) try_length(1, reals);
  try_length(1, 800);
}

// Each radix alone and mixed, and primes that need Bluestein's algorithm.
TEST(transforms_match_at_other_lengths, kOnEachInstructionSet) {
  static const int64_t kPoints[] = {3, 25, 7, 200, 11 * 13, 31, 2 * 3 * 5 * 7, 37, 4 * 41, 1009};
  for (int i = 0; i < COUNT(kPoints); i++) try_length(i % 2 ? 1 : 18, 2 * kPoints[i]);
}

// The last lengths lie on both sides of the limits of the GPU's kernel, in double and in float.
TEST(transforms_match_at_lengths_with_small_factors, kOnEachKernelSet) {
  static const int64_t kPoints[] = {6, 12, 24, 49, 63, 200, 243, 1008, 1029, 2025, 2058};
  for (int i = 0; i < COUNT(kPoints); i++) try_length(kPoints[i] < 100 ? 301 : 2, 2 * kPoints[i]);
}

// There are more lengths than there are kept plans.
TEST(a_row_gives_the_same_bits_alone_as_in_a_batch, kOnEachInstructionSet) {
  if (CuDevice_Enabled()) test_skip("cuFFT may choose its algorithm by the number of rows");
  for (int64_t i = 0; i < 2 * 40; i++) {
    const int64_t points = i / 2 < 12 ? 2 << i / 2 : 5 * (i / 2) + 1, rows = 19;
    const CuDtype t = i % 2 ? kCuDouble : kCuFloat;
    const CuMatrix frames = new_matrix(rows, 2 * points, t),
                   batch = new_matrix(rows, points + 1, t), alone = new_matrix(rows, points + 1, t);
    CHECK_OK(CuMatrix_SetRandn(frames) || CuMatrix_RealFftPowerPerRow(batch, frames));
    for (int64_t first = 0, count = 1; first < rows; first += count, count = count % 3 + 1) {
      CHECK_OK(CuMatrix_RealFftPowerPerRow(CuMatrix_RowRange(alone, first, count),
                                           CuMatrix_RowRange(frames, first, count)));
    }
    CuDifference difference = {.frobenius = NAN};
    CHECK_OK(CuMatrix_Difference(alone, batch, &difference));
    CHECK_EQUAL(difference.frobenius, 0);
  }
}

// On a GPU, the second shape takes several calls of cuFFT, the last of them with fewer rows. The
// single rows have the least alignment that cuFFT accepts.
TEST(a_transform_and_its_inverse_multiply_by_the_length, kOnEachDevice) {
  static const int64_t kShapes[][2] = {{11003, 400}, {11000, 404}, {1, 1 << 20}, {1, 2 * 100003}};
  for (int i = 0; i < COUNT(kShapes); i++) {
    const int64_t rows = kShapes[i][0], cols = kShapes[i][1], offset = rows == 1 ? 2 : 0;
    const CuMatrix start = normal_matrix(rows, cols),
                   m = CuMatrix_ColRange(new_matrix(rows, offset + cols, kCuFloat), offset, cols);
    CuDifference difference = {.frobenius = NAN};
    CHECK_OK(CuMatrix_AddMat(m, 1 / (double)m.cols, start, kCuNoTrans));
    CHECK_OK(CuMatrix_RealFftPerRow(m, true) || CuMatrix_RealFftPerRow(m, false) ||
             CuMatrix_Difference(m, start, &difference));
    CHECK_NEAR(difference.frobenius, 0, 2e-6);
  }
}

TEST(nan_reaches_every_bin_of_its_row_and_no_other_row, kOnEachInstructionSet) {
  static const int64_t kReals[] = {2, 8, 64, 74, 400, 512, 8192};
  for (int i = 0; i < 4 * COUNT(kReals); i++) {
    const int64_t reals = kReals[i / 4];
    const bool is_real = i % 2;
    const CuMatrix m = new_matrix(3, reals, kCuFloat);
    CHECK_OK(CuMatrix_SetElement(m, 1, i % 4 < 2 ? 0 : random_below(reals), NAN) ||
             (is_real ? CuMatrix_RealFftPerRow : CuMatrix_ComplexFftPerRow)(m, true));
    CHECK_EQUAL(matrix_sum(CuMatrix_EveryNthRow(m, 2)), 0);
    const double *bins = vector_values(CuMatrix_Row(m, 1));
    CHECK(!is_real || (isnan(bins[0]) && isnan(bins[1])));
    for (int64_t k = 0; k < reals; k += 2) CHECK(isnan(bins[k]) || isnan(bins[k + 1]));
  }
}

// Between the recording and the replay, the thread uses more lengths than its plan cache holds.
TEST(a_graph_keeps_its_cufft_plan, kOnGpu) {
  const CuVector v = new_vector(22, kCuFloat), other = new_vector(400, kCuFloat);
  CuGraph graph;
  CHECK_OK(CuVector_Set(v, 1) || CuGraph_Begin() || CuVector_RealFft(v, true) ||
           CuGraph_End(&graph));
  for (int64_t reals = 200; reals < 320; reals += 2)
    CHECK_OK(CuVector_ComplexFft(CuVector_Range(other, 0, reals), true));
  CHECK_OK(CuGraph_Replay(graph) || CuGraph_Free(&graph));
  const double *bins = vector_values(v);
  for (int64_t k = 0; k < v.dim; k++) CHECK_NEAR(bins[k], k == 0 ? 22 : 0, 1e-5);
}

TEST(an_odd_length_is_refused, kOnEachDevice) {
  CHECK_ERROR(CuVector_RealFft(new_vector(7, kCuFloat), true), kCuErrorShape, "even");
  CHECK_ERROR(CuVector_ComputePowerSpectrum(new_vector(4, kCuFloat), new_vector(7, kCuFloat)),
              kCuErrorShape, "2n reals");
}
