#include "tests/trial.h"

TEST(products_match_at_awkward_sizes, kOnEachKernelSet) {
  static const int64_t kShapes[][3] = {{1, 1, 700}, {6, 64, 16},  {7, 65, 257}, {64, 1, 31},
                                       {1, 70, 33}, {390, 17, 9}, {13, 520, 5}, {50, 40, 1}};
  for (int i = 0; i < COUNT(kShapes); i++)
    sampled_trials("AddMatMat", kShapes[i][0], kShapes[i][1], kShapes[i][2], kMixedSigns);
}

TEST(float_products_are_true_float, kOnEachDevice) {
  const CuMatrix a = new_matrix(256, 256, kCuFloat), identity = new_matrix(256, 256, kCuFloat);
  const CuMatrix c = new_matrix(256, 256, kCuFloat);
  CHECK_OK(CuMatrix_Set(a, 1024.5));
  CHECK_OK(CuVector_Set(CuMatrix_Diag(identity), 1));
  CHECK_OK(CuMatrix_Set(c, NAN));
  CHECK_OK(CuMatrix_AddMatMat(c, 1, a, kCuNoTrans, identity, kCuNoTrans, 0));
  const double *values = matrix_values(c);
  for (int i = 0; i < 256 * 256; i++) CHECK_EQUAL(values[i], 1024.5);
}

TEST(a_product_may_not_overlap_its_factors, kOnEachDevice) {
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
