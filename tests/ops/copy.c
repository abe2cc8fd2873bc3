// Tests copies and fills across types, devices, strides and transposition.
#include "tests/harness.h"

enum { kTypes = kCuInt16 + 1 };

static bool is_complex(CuDtype t) { return t >= kCuComplexInt8 && t <= kCuComplexDouble; }

// Complex elements are read as two doubles each.
static const double *complex_values(CuMatrix m) {
  double *values = new_memory((size_t)(m.rows * m.cols) * 2 * sizeof *values);
  CHECK_OK(CuMatrix_CopyFromMat(
      CuMatrix_Wrap(values, m.rows, m.cols, m.cols, kCuComplexDouble, kCuHost), m, kCuNoTrans));
  return values;
}

typedef struct {
  CuDevice device;
  CuDtype dtype;
} place;

// Copies small integers, which every type holds exactly, between views inside guarded matrices.
static void check_copy(place to, place from, int64_t rows, int64_t cols, CuTranspose t,
                       int64_t margin) {
  const int64_t src_rows = t ? cols : rows, src_cols = t ? rows : cols;
  double *values = new_memory((size_t)(rows * cols) * 2 * sizeof *values);
  for (int64_t i = 0; i < rows * cols; i++) values[i] = (double)(random_below(199) - 99);
  const CuMatrix src =
      CuMatrix_Range(new_matrix_on(from.device, src_rows, src_cols + margin, from.dtype), 0,
                     src_rows, margin, src_cols);
  const CuMatrix parent = new_matrix_on(to.device, rows + 2, cols + 2 * margin, to.dtype);
  CHECK_OK(CuMatrix_CopyFromMat(
      src, CuMatrix_Wrap(values, src_rows, src_cols, src_cols, kCuDouble, kCuHost), kCuNoTrans));
  CHECK_OK(CuMatrix_Set(parent, 100));
  CHECK_OK(CuMatrix_CopyFromMat(CuMatrix_Range(parent, 1, rows, margin, cols), src, t));
  const double *got = complex_values(parent);
  for (int64_t i = 0; i < parent.rows * parent.cols; i++) {
    const int64_t r = i / parent.cols - 1, c = i % parent.cols - margin;
    const bool inside = r >= 0 && r < rows && c >= 0 && c < cols;
    const double wanted = !inside ? 100 : values[t ? c * rows + r : r * cols + c];
    if (got[2 * i] == wanted && got[2 * i + 1] == 0) continue;
    FAIL("%s on %d from %s on %d, transposed %d: (%d, %d) of %dx%d is %g, not %g",
         CuDtype_Name(to.dtype), to.device, CuDtype_Name(from.dtype), from.device, t, (int)r,
         (int)c, (int)rows, (int)cols, got[2 * i], wanted);
  }
}

TEST(copies_cross_types_devices_and_transposition, kOnEachKernelSet) {
  static const int64_t kShapes[][2] = {{1, 1},   {1, 37},  {37, 1}, {3, 2},
                                       {16, 16}, {67, 35}, {9, 130}};
  const CuDevice d = CuDevice_Selected();
  const CuDevice routes[][2] = {{d, d}, {d, kCuHost}, {kCuHost, d}};
  for (int i = 0; i < kTypes * kTypes * 2 * (d == kCuHost ? 1 : COUNT(routes)); i++) {
    const CuDevice *route = routes[i / kTypes / kTypes / 2];
    const place to = {route[0], i % kTypes}, from = {route[1], i / kTypes % kTypes};
    if (is_complex(from.dtype) && !is_complex(to.dtype)) continue;
    for (int s = 0; s < COUNT(kShapes); s++) {
      check_copy(to, from, kShapes[s][0], kShapes[s][1], i / kTypes / kTypes % 2,
                 random_below(2) * 3);
    }
  }
}

TEST(large_copies_are_split_correctly, kOnEachKernelSet) {
  const place singles = {CuDevice_Selected(), kCuFloat}, doubles = {CuDevice_Selected(), kCuDouble};
  check_copy(singles, singles, 517, 601, kCuTrans, 0);
  check_copy(doubles, singles, 3, 70001, kCuNoTrans, 1);
  check_copy(singles, doubles, 70001, 3, kCuTrans, 0);
}

TEST(strided_vectors_copy_to_and_from_the_host, kOnEachDevice) {
  const CuMatrix m = MATRIX(2, 3, kCuFloat, 1, 2, 3, 4, 5, 6);
  float host[] = {7, 7, 7, 7};
  const CuVector spaced = CuVector_Wrap(host, 2, 3, kCuFloat, kCuHost);
  CHECK_OK(CuVector_CopyFromVec(spaced, CuMatrix_Col(m, 2)));
  CHECK(host[0] == 3 && host[1] == 7 && host[2] == 7 && host[3] == 6);
  CHECK_OK(CuVector_CopyFromVec(CuMatrix_Col(m, 0), spaced));
  CHECK_OK(CuVector_CopyFromVec(CuMatrix_Col(m, 2), CuMatrix_Col(m, 1)));
  CHECK_MATRIX(m, 0, 3, 2, 2, 6, 5, 5);
}

TEST(complex_copies_keep_the_imaginary_part, kOnEachDevice) {
  const double parts[] = {1, -2, 3.25, 300};
  const CuMatrix singles = new_matrix(1, 2, kCuComplexFloat),
                 bytes = new_matrix(2, 1, kCuComplexInt8);
  CHECK_OK(CuMatrix_CopyFromMat(
      singles, CuMatrix_WrapConst(parts, 1, 2, 2, kCuComplexDouble, kCuHost), kCuNoTrans));
  CHECK_OK(CuMatrix_CopyFromMat(bytes, singles, kCuTrans));
  const double *got = complex_values(bytes);
  CHECK(got[0] == 1 && got[1] == -2 && got[2] == 3 && got[3] == 127);
  CHECK_ERROR(CuMatrix_CopyFromMat(new_matrix(1, 2, kCuFloat), singles, kCuNoTrans), kCuErrorType,
              "complex");
}

static double decoded(int bits, int fraction_bits) {
  const int exponent_bits = 15 - fraction_bits, bias = (1 << (exponent_bits - 1)) - 1;
  const int exponent = bits >> fraction_bits & ((1 << exponent_bits) - 1);
  const double fraction = ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
  double magnitude =
      exponent == 0 ? ldexp(fraction, 1 - bias) : ldexp(1 + fraction, exponent - bias);
  if (exponent == 2 * bias + 1) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 ? -magnitude : magnitude;
}

// Converts on the selected device, whatever a copy to the host might do.
static void convert(void *to, CuDtype to_type, const void *from, CuDtype from_type, int64_t n) {
  const CuVector source = new_vector(n, from_type), target = new_vector(n, to_type);
  CHECK_OK(CuVector_CopyFromVec(source, CuVector_WrapConst(from, n, 1, from_type, kCuHost)));
  CHECK_OK(CuVector_CopyFromVec(target, source));
  CHECK_OK(CuVector_CopyFromVec(CuVector_Wrap(to, n, 1, to_type, kCuHost), target));
}

static void check_sixteen_bit_type(CuDtype t, int fraction_bits) {
  enum { kPatterns = 1 << 16 };
  uint16_t *bits = new_memory(kPatterns * sizeof *bits);
  float *singles = new_memory(kPatterns * sizeof *singles);
  double *doubles = new_memory(kPatterns * sizeof *doubles);
  for (int i = 0; i < kPatterns; i++) bits[i] = (uint16_t)i;
  convert(singles, kCuFloat, bits, t, kPatterns);
  convert(doubles, kCuDouble, bits, t, kPatterns);
  for (int i = 0; i < kPatterns; i++) {
    CHECK_EQUAL(singles[i], decoded(i, fraction_bits));
    CHECK_EQUAL(doubles[i], decoded(i, fraction_bits));
  }
  // A tie rounds to even. A double just above the tie must round up, even though it would be a tie
  // in float.
  const int finite = (0x7fff >> fraction_bits << fraction_bits) - 1;
  for (int i = 0; i < finite; i++) {
    singles[i] = (float)((decoded(i, fraction_bits) + decoded(i + 1, fraction_bits)) / 2);
    doubles[i] = singles[i] * (1 + 1e-12);
  }
  convert(bits, t, singles, kCuFloat, finite);
  for (int i = 0; i < finite; i++) CHECK_EQUAL(bits[i], i + i % 2);
  convert(bits, t, doubles, kCuDouble, finite);
  for (int i = 0; i < finite; i++) CHECK_EQUAL(bits[i], i + 1);
}

TEST(sixteen_bit_types_convert_exactly_and_round_to_even, kOnEachKernelSet) {
  check_sixteen_bit_type(kCuHalf, 10);
  check_sixteen_bit_type(kCuBFloat16, 7);
}

TEST(conversion_to_smaller_types_saturates_or_overflows_as_documented, kOnEachKernelSet) {
  CHECK_VECTOR(VECTOR(6, kCuInt8, 2.5, -3.5, 1e9, -INFINITY, NAN, 126.6), 0, 2, -4, 127, -128, 0,
               127);
  CHECK_VECTOR(VECTOR(3, kCuInt32, 1e300, -3e9, 16777217), 0, INT32_MAX, INT32_MIN, 16777217);
  CHECK_VECTOR(VECTOR(4, kCuHalf, 65519, 65520, -1e300, NAN), 0, 65504, INFINITY, -INFINITY, NAN);
}

TEST(set_fills_views_of_every_type, kOnEachDevice) {
  for (CuDtype t = 0; t < kTypes; t++) {
    const CuMatrix m = new_matrix(3, 41, t);
    CHECK_OK(CuMatrix_Set(m, 1));
    CHECK_OK(CuMatrix_Set(CuMatrix_Range(m, 1, 2, 1, 39), -3));
    CHECK_OK(CuVector_SetZero(CuMatrix_Col(m, 5)));
    CHECK_OK(CuMatrix_SetZero(CuMatrix_Range(m, 2, 1, 16, 20)));
    const double *got = complex_values(m);
    for (int64_t i = 0; i < m.rows * m.cols; i++) {
      const int64_t r = i / 41, c = i % 41;
      const bool zeroed = c == 5 || (r == 2 && c >= 16 && c < 36);
      CHECK_EQUAL(got[2 * i], zeroed ? 0 : r >= 1 && c >= 1 && c < 40 ? -3 : 1);
      CHECK_EQUAL(got[2 * i + 1], 0);
    }
  }
}

TEST(elements_can_be_read_and_set, kOnEachDevice) {
  const CuMatrix m = new_matrix(2, 5, kCuHalf);
  double x = 0;
  CHECK_OK(CuMatrix_SetElement(m, 1, 4, 2.5));
  CHECK_OK(CuVector_SetElement(CuMatrix_Col(m, 0), 1, -1));
  CHECK_OK(CuVector_GetElement(CuMatrix_Row(m, 1), 4, &x));
  CHECK_EQUAL(x, 2.5);
  CHECK_OK(CuMatrix_GetElement(m, 1, 0, &x));
  CHECK_EQUAL(x, -1);
  CHECK_ERROR(CuMatrix_GetElement(m, 2, 0, &x), kCuErrorRange, "there is no row 2");
  CHECK_EQUAL(x, NAN);
  CHECK_ERROR(CuMatrix_GetElement(m, 0, 0, NULL), kCuErrorArgument, "x is a null pointer");
  CHECK_ERROR(CuVector_SetElement(CuMatrix_Row(m, 0), -1, 1), kCuErrorRange, "element -1");
  CHECK_MATRIX(m, 0, 0, 0, 0, 0, 0, -1, 0, 0, 0, 2.5);
}

TEST(a_copy_may_be_exactly_in_place_but_not_shifted_or_transposed, kOnEachDevice) {
  const CuMatrix m = MATRIX(2, 2, kCuFloat, 1, 2, 3, 4);
  CHECK_OK(CuMatrix_CopyFromMat(m, m, kCuNoTrans));
  CHECK_ERROR(CuMatrix_CopyFromMat(m, m, kCuTrans), kCuErrorOverlap, "dst overlaps src");
  CHECK_ERROR(CuVector_CopyFromVec(CuMatrix_Row(m, 0), CuMatrix_Col(m, 1)), kCuErrorOverlap,
              "overlaps");
  CHECK_ERROR(CuMatrix_CopyFromMat(m, new_matrix(2, 3, kCuFloat), kCuNoTrans), kCuErrorShape,
              "2x3");
  CHECK_MATRIX(m, 0, 1, 2, 3, 4);
}

TEST(shapes_past_the_grid_limits_work, kOnEachDevice) {
  const CuMatrix tall = new_matrix(65536 * 64 + 1, 2, kCuFloat),
                 wide = new_matrix(2, tall.rows, kCuFloat);
  CHECK_OK(CuMatrix_Set(CuMatrix_ColRange(tall, 1, 1), 2));
  CHECK_OK(CuMatrix_CopyFromMat(wide, tall, kCuTrans));
  CHECK_OK(CuMatrix_SetZero(tall));
  CHECK_OK(CuMatrix_CopyFromMat(tall, wide, kCuTrans));
  CHECK_MATRIX(CuMatrix_RowRange(tall, tall.rows - 1, 1), 0, 0, 2);
  CHECK_EQUAL(matrix_sum(wide), 2 * tall.rows);
}
