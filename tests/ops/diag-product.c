// Tests AddDiagMatMat, the diagonal of a matrix product.
#include "tests/trial.h"

TEST(diagonal_products_match_at_awkward_sizes, kOnEachKernelSet) {
  static const int64_t kSizes[] = {1, 3, 4, 15, 16, 17, 65, 130};
  for (int i = 0; i < COUNT(kSizes); i++) {
    for (int j = 0; j < COUNT(kSizes); j++)
      sampled_trials("AddDiagMatMat", kSizes[i], kSizes[j], 0, kMixedSigns);
  }
  trials("AddDiagMatMat", 257, 259, 0, kMixedSigns);
}

TEST(diagonal_products_match_when_long_or_many, kOnEachKernelSet) {
  static const int64_t kShapes[][2] = {{1, 150001},  {7, 40003}, {70, 9001},
                                       {1024, 1024}, {9001, 37}, {70001, 2}};
  for (int i = 0; i < COUNT(kShapes); i++)
    sampled_trials("AddDiagMatMat", kShapes[i][0], kShapes[i][1], 0, kMixedSigns);
}

TEST(a_diagonal_product_ignores_operands_whose_alpha_or_beta_is_zero, kOnEachKernelSet) {
  const CuVector v = VECTOR(1, kCuFloat, NAN);
  const CuMatrix a = MATRIX(1, 2, kCuFloat, 1, 2), b = MATRIX(2, 1, kCuFloat, 3, 4);
  CHECK_OK(CuVector_AddDiagMatMat(v, 1, a, kCuNoTrans, b, kCuNoTrans, 0));
  CHECK_VECTOR(v, 0, 11);
  CHECK_OK(CuMatrix_Set(a, NAN));
  CHECK_OK(CuVector_AddDiagMatMat(v, 0, a, kCuNoTrans, b, kCuNoTrans, 2));
  CHECK_VECTOR(v, 0, 22);
}

TEST(bad_diagonal_products_are_refused, kOnEachDevice) {
  const CuMatrix a = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4), wide = new_matrix(2, 3, kCuFloat);
  const CuVector v = VECTOR(2, kCuFloat, 5, 6);
  CHECK_ERROR(CuVector_AddDiagMatMat(v, 1, wide, kCuNoTrans, a, kCuNoTrans, 0), kCuErrorShape,
              "a: 2x3");
  CHECK_ERROR(CuVector_AddDiagMatMat(v, 1, a, kCuNoTrans, wide, kCuNoTrans, 0), kCuErrorShape,
              "2x3 product");
  CHECK_ERROR(CuVector_AddDiagMatMat(v, 1, a, 111, a, kCuNoTrans, 0), kCuErrorArgument,
              "transposition of a");
  CHECK_ERROR(CuVector_AddDiagMatMat(CuMatrix_Diag(a), 1, a, kCuNoTrans, a, kCuTrans, 0),
              kCuErrorOverlap, "v overlaps a");
  CHECK_VECTOR(v, 0, 5, 6);
  CHECK_MATRIX(a, 0, 1, 2, 3, 4);
}
