// Tests the library's functions for checking results: patterns, the reference product, differences
// and printing.
#include "tests/trial.h"

static CuDifference difference(CuMatrix m, CuMatrix reference) {
  CuDifference d;
  CHECK_OK(CuMatrix_Difference(m, reference, &d));
  return d;
}

TEST(a_pattern_depends_only_on_its_seed_and_indexes, kOnEachDevice) {
  for (CuDtype t = kCuFloat; t <= kCuInt16; t++) {
    const CuMatrix on_host = new_matrix_on(kCuHost, 50, 41, t), copy = new_matrix(50, 41, t);
    const CuMatrix view = CuMatrix_Range(new_matrix(52, 45, t), 1, 50, 3, 41);
    CHECK(CuMatrix_SetPattern(on_host, 7) == kCuOk && CuMatrix_SetPattern(view, 7) == kCuOk);
    CHECK_OK(CuMatrix_CopyFromMat(copy, on_host, kCuNoTrans));
    CHECK_EQUAL(difference(view, copy).frobenius, 0);
    const double max_abs = (is_integer(t) ? 128 : 1) * (is_complex(t) ? M_SQRT2 : 1);
    CHECK_NEAR(difference(view, new_matrix(50, 41, t)).absolute, 0.97 * max_abs, 0.031 * max_abs);
    CHECK_OK(CuMatrix_SetPattern(view, 8));
    CHECK_NEAR(difference(view, copy).frobenius, M_SQRT2, 0.1);
  }
}

TEST(the_reference_product_gives_known_answers, kOnEachDevice) {
  const CuMatrix c = MATRIX(1, 2, kCuDouble, 10, 20), a = MATRIX(2, 1, kCuInt8, 1, 2),
                 b = MATRIX(2, 2, kCuHalf, 3, 4, 5, INFINITY);
  CHECK_OK(CuMatrix_AddMatMatReference(c, (CuComplex){2, 0}, a, kCuTrans, b, kCuNoTrans,
                                       (CuComplex){-1, 0}));
  CHECK_MATRIX(c, 0, 16, INFINITY);
  CHECK_ERROR(CuMatrix_AddMatMatReference(c, (CuComplex){0, 1}, a, kCuTrans, b, kCuNoTrans,
                                          (CuComplex){0, 0}),
              kCuErrorType, "c is real");

  const CuMatrix z = new_matrix(1, 1, kCuComplexInt8), w = MATRIX(1, 1, kCuComplexDouble, 5);
  double parts[] = {1, 2};
  const CuMatrix seen = CuMatrix_Wrap(parts, 1, 1, 1, kCuComplexDouble, kCuHost);
  CHECK_OK(CuMatrix_CopyFromMat(z, seen, kCuNoTrans));
  CHECK_OK(CuMatrix_AddMatMatReference(w, (CuComplex){1, 1}, z, kCuConjTrans, z, kCuNoTrans,
                                       (CuComplex){0, 2}));
  CHECK_OK(CuMatrix_CopyFromMat(seen, w, kCuNoTrans));
  CHECK(parts[0] == 5 && parts[1] == 15);
}

static void check_difference(double x, double r, double absolute, double relative,
                             double frobenius) {
  const CuDifference d = difference(MATRIX(1, 2, kCuFloat, 3, x), MATRIX(1, 2, kCuDouble, 3, r));
  CHECK_EQUAL(d.absolute, absolute);
  CHECK_EQUAL(d.relative, relative);
  CHECK_NEAR(d.frobenius, frobenius, isinf(frobenius) ? 0 : 1e-15);
}

TEST(nan_and_zero_references_never_pass, kOnEachDevice) {
  const double inf = INFINITY;
  check_difference(5, 4, 1, 0.25, 0.2);
  check_difference(0, 0, 0, 0, 0);
  check_difference(inf, inf, 0, 0, 0);
  check_difference(1.5, 0, 1.5, inf, 0.5);
  check_difference(NAN, 4, inf, inf, inf);
  check_difference(NAN, NAN, inf, inf, inf);
  check_difference(4, -inf, inf, inf, inf);
  const CuMatrix zeros = new_matrix(2, 2, kCuFloat);
  CuDifference d = difference(zeros, zeros);
  CHECK(d.absolute == 0 && d.relative == inf && d.frobenius == inf);
  CHECK_ERROR(CuMatrix_Difference(zeros, new_matrix(2, 3, kCuFloat), &d), kCuErrorShape,
              "reference: 2x3");
  CHECK_EQUAL(d.absolute, inf);
}

TEST(a_planted_error_is_found_in_every_type, kOnEachDevice) {
  for (const case_type *t = kCaseTypes; t < kCaseTypes + kCaseTypeCount; t++) {
    const CuMatrix m = new_matrix(150, 151, t->out), reference = new_matrix(150, 151, t->out);
    CHECK(CuMatrix_Set(m, 2) == kCuOk && CuMatrix_Set(reference, 2) == kCuOk);
    CHECK_OK(CuMatrix_SetElement(m, 149, 150, 3));
    CHECK_EQUAL(difference(m, reference).relative, 0.5);

    call c;
    CHECK_OK(call_create(&c, &(problem){operation_named("AddMatMatEx"), t, {3, 4, 8}, .alpha = 1},
                         (layout){0}, (layout){0}));
    CHECK(CuMatrix_Set(c.a.m, 1) == kCuOk && CuMatrix_Set(c.b.m, 1) == kCuOk &&
          c.p.op->run(&c) == kCuOk);
    CHECK(call_verify(&c, kInFull) == NULL);
    CHECK_OK(CuMatrix_SetElement(c.out.m, 2, 3, 7));  // one term short
    CHECK(call_verify(&c, kInFull) != NULL);
    call_free(&c);
  }
}

static void check_prints(CuMatrix m, const char *wanted) {
  char text[128] = "";
  FILE *file = fmemopen(text, sizeof text, "w");
  const CuStatus status = CuMatrix_Print(m, file);
  fclose(file);
  CHECK_OK(status);
  if (strcmp(text, wanted) != 0) FAIL("printed %s", text);
}

TEST(every_type_prints, kOnEachDevice) {
  check_prints(MATRIX(2, 2, kCuFloat, 0.1, 16777215, -INFINITY, NAN),
               "[ 0.1 16777215\n  -inf nan ]\n");
  check_prints(MATRIX(1, 2, kCuDouble, 0.1, 1.0 / 3), "[ 0.1 0.3333333333333333 ]\n");
  check_prints(MATRIX(1, 2, kCuHalf, 0.1, 65504), "[ 0.0999756 65504 ]\n");
  check_prints(MATRIX(1, 1, kCuInt32, INT32_MIN), "[ -2147483648 ]\n");
  check_prints(CuMatrix_WrapConst((int8_t[]){1, -2, -3, 4}, 1, 2, 2, kCuComplexInt8, kCuHost),
               "[ 1-2i -3+4i ]\n");
  check_prints(new_matrix(3, 0, kCuInt8), "[ ]\n");
  FILE *full = fopen("/dev/full", "w");
  CHECK(full != NULL);
  CHECK_ERROR(CuMatrix_Print(new_matrix(1, 1, kCuFloat), full), kCuErrorIo, "No space");
  fclose(full);
}
