// Tests the behaviour of symmetric, triangular and compressed matrices that the case table does not
// cover.
#include "tests/harness.h"

TEST(packed_matrices_are_made_resized_and_freed, kOnEachDevice) {
  CuSpMatrix s;
  CuTpMatrix l;
  CHECK_ERROR(CuSpMatrix_Init(&s, 2, kCuInt32), kCuErrorType, "float or double");
  CHECK_ERROR(CuTpMatrix_InitOn(&l, -1, kCuFloat, kCuHost, 0), kCuErrorShape, "CuTpMatrix_InitOn");
  CHECK_OK(CuSpMatrix_InitOn(&s, 1, kCuFloat, CuDevice_Selected(), kCuSetZero));
  CHECK_OK(CuTpMatrix_Init(&l, 1, kCuDouble));
  CHECK_OK(CuSpMatrix_SetUnit(s));
  CHECK_OK(CuSpMatrix_Resize(&s, 2, kCuCopyData));
  CHECK_MATRIX(s.full, 0, 1, 0, 0, 0);
  CHECK_OK(CuTpMatrix_Resize(&l, 2, kCuSetZero));
  CHECK_OK(CuSpMatrix_SetRandn(s));
  CHECK_OK(CuTpMatrix_SetRandn(l));
  const double *symmetric = matrix_values(s.full), *triangular = matrix_values(l.full);
  CHECK(symmetric[1] == symmetric[2] && symmetric[1] != 0);
  CHECK(triangular[1] == 0 && triangular[2] != 0);
  const CuSpMatrix copy = s;
  CHECK_OK(CuSpMatrix_Free(&s));
  CHECK_OK(CuTpMatrix_Free(&l));
  CHECK_ERROR(CuSpMatrix_SetZero(copy), kCuErrorLifetime, "CuSpMatrix_SetZero");
}

TEST(a_checked_copy_refuses_an_asymmetric_matrix, kOnEachDevice) {
  const CuSpMatrix s = {new_matrix(2, 2, kCuFloat)};
  CHECK_ERROR(CuSpMatrix_CopyFromMat(s, MATRIX(2, 2, kCuFloat, 1, 2, 3, 4), kCuTakeMeanAndCheck),
              kCuErrorArgument, "not symmetric");
  CHECK_MATRIX(s.full, 0, 0, 0, 0, 0);
  CHECK_OK(
      CuSpMatrix_CopyFromMat(s, MATRIX(2, 2, kCuDouble, 9, 2, 2.0625, 9), kCuTakeMeanAndCheck));
  CHECK_MATRIX(s.full, 0, 9, 2.03125, 2.03125, 9);
}

TEST(approximate_equality_is_relative_to_the_larger, kOnEachDevice) {
  const CuSpMatrix small = {MATRIX(1, 1, kCuFloat, 1)}, large = {MATRIX(1, 1, kCuFloat, 2)};
  bool equal = false;
  CHECK(CuSpMatrix_ApproxEqual(small, large, 0.6, &equal) == kCuOk && equal);
  CHECK(CuSpMatrix_ApproxEqual(large, small, 0.6, &equal) == kCuOk && equal);
  CHECK(CuSpMatrix_ApproxEqual(small, large, 0.4, &equal) == kCuOk && !equal);
}

// ---- Compressed matrices ----

static CuMatrix through_codes(CuMatrix m, CuCodeType type, double range, bool saturates) {
  CuCompressedMatrix c;
  const CuMatrix guarded = new_matrix(m.rows, m.cols + 1, m.dtype);
  const CuMatrix back = CuMatrix_ColRange(guarded, 0, m.cols);
  CHECK_OK(CuMatrix_Set(guarded, NAN));
  CHECK_OK(CuCompressedMatrix_Init(&c, type, range, saturates));
  CHECK_OK(CuCompressedMatrix_CopyFromMat(&c, new_matrix(1, 2, kCuFloat)));
  CHECK_OK(CuCompressedMatrix_CopyFromMat(&c, m));
  CHECK(c.rows == m.rows && c.cols == m.cols);
  CHECK_OK(CuCompressedMatrix_CopyToMat(back, c));
  CHECK_OK(CuCompressedMatrix_Free(&c));
  for (int64_t r = 0; r < m.rows; r++)
    CHECK(isnan(vector_values(CuMatrix_Row(guarded, r))[m.cols]));
  return back;
}

TEST(codes_are_within_half_a_step, kOnEachDevice) {
  static const double kLargest[] = {0, 127, 255, 32767, 65535};
  for (int i = 0; i < 8; i++) {
    const CuCodeType type = kCuCodeInt8 + i / 2;
    const CuMatrix m = CuMatrix_ColRange(new_matrix(37, 302, i % 2 ? kCuDouble : kCuFloat), 1, 301);
    CHECK_OK(CuMatrix_SetRandn(m));
    const double *given = matrix_values(m), *got = matrix_values(through_codes(m, type, 2, true));
    const double step = 2 / kLargest[type], lowest = type % 2 ? -2 - step : 0;
    for (int64_t k = 0; k < m.rows * m.cols; k++)
      CHECK_NEAR(got[k], fmax(lowest, fmin(given[k], 2)), step / 2 + 1e-6);
  }
}

TEST(codes_saturate_wrap_or_keep_the_sign, kOnEachDevice) {
  const CuMatrix m = MATRIX(1, 6, kCuFloat, 0.5, 1.5, 130, -129, NAN, -0.25);
  const CuMatrix held = through_codes(m, kCuCodeInt8, 127, true);
  const CuMatrix wrapped = through_codes(m, kCuCodeInt8, 127, false);
  const CuMatrix signs = through_codes(m, kCuCodeUint8, 0, true);
  CHECK_MATRIX(held, 0, 0, 2, 127, -128, 0, 0);
  CHECK_MATRIX(wrapped, 0, 0, 2, -126, 127, 0, 0);
  CHECK_MATRIX(signs, 0, 1, 1, 1, 0, 0, 0);
  CHECK_EQUAL(through_codes(new_matrix(0, 3, kCuFloat), kCuCodeInt16, 1, true).cols, 3);
}

TEST(bad_codes_and_shapes_are_refused, kOnEachDevice) {
  CuCompressedMatrix c;
  CHECK_ERROR(CuCompressedMatrix_Init(&c, 5, 1, true), kCuErrorArgument, "CuCodeType");
  CHECK_ERROR(CuCompressedMatrix_Init(&c, kCuCodeInt16, 0, true), kCuErrorArgument, "range");
  CHECK_OK(CuCompressedMatrix_Init(&c, kCuCodeInt16, 1, true));
  CHECK_OK(CuCompressedMatrix_CopyFromMat(&c, new_matrix(2, 3, kCuFloat)));
  CHECK_ERROR(CuCompressedMatrix_CopyToMat(new_matrix(3, 2, kCuFloat), c), kCuErrorShape, "");
  const CuCompressedMatrix copy = c;
  CHECK_OK(CuCompressedMatrix_Free(&c));
  CHECK_ERROR(CuCompressedMatrix_CopyToMat(new_matrix(2, 3, kCuFloat), copy), kCuErrorLifetime, "");
}
