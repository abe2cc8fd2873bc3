// What every row of the case table must do.
#include "tests/trial.h"

TEST(every_operation_matches_its_reference, kOnEachKernelSet) {
  static const int64_t kShapes[][3] = {{1, 1, 1}, {2, 3, 4}, {17, 1, 9}, {1, 33, 2}, {37, 20, 5}};
  for (const operation *op = kOperations; op->name != NULL; op++) {
    for (int i = 0; i < COUNT(kShapes); i++) {
      trials(op->name, kShapes[i][0], kShapes[i][1], kShapes[i][2], kMixedSigns);
    }
  }
}

TEST(every_operation_takes_empty_shapes, kOnEachDevice) {
  for (const operation *op = kOperations; op->name != NULL; op++) {
    trials(op->name, 0, 40, 3, kMixedSigns);
    trials(op->name, 40, 0, 3, kMixedSigns);
    trials(op->name, 3, 5, 0, kMixedSigns);
  }
}

TEST(every_operation_propagates_nan_and_infinity, kOnEachKernelSet) {
  for (const operation *op = kOperations; op->name != NULL; op++) {
    for (int repeat = 0; repeat < 2; repeat++) trials(op->name, 19, 11, 6, kNonFinite);
  }
}

static void randomise(call *c) {
  CuRand_Seed(1);
  CHECK_OK(CuVector_SetRandn(c->a.storage));
  CHECK_OK(CuVector_SetRandn(c->b.storage));
  CHECK_OK(CuVector_SetZero(c->out.storage));
}

// Big enough for several threads, and for a GPU's kernels in several stages.
static problem large_problem(const operation *op, int64_t rows) {
  problem p = {op, kCaseTypes, {rows, 600000 / rows, 1}, op->lines == kAxis, .alpha = 1};
  if (op->lines == kVector) p.sizes[0] = 600000;
  return p;
}

static void check_repeats(problem p, int repeats) {
  call c;
  CHECK_OK(call_create(&c, &p, (layout){0}, (layout){0}));
  randomise(&c);
  const size_t bytes = (size_t)c.out.storage.dim * sizeof(float);
  float *first = new_memory(bytes), *later = new_memory(bytes);
  double first_scalar = 0;
  for (int i = 0; i < repeats; i++) {
    CHECK_OK(CuCpu_SetNumThreads(1 + i % 4));
    CHECK_OK(call_reset_output(&c));
    CHECK_OK(p.op->run(&c));
    CHECK_OK(CuVector_CopyFromVec(
        CuVector_Wrap(i == 0 ? first : later, c.out.storage.dim, 1, kCuFloat, kCuHost),
        c.out.storage));
    if (i == 0) first_scalar = c.scalar;
    CHECK_EQUAL(c.scalar, first_scalar);
    if (i > 0 && memcmp(first, later, bytes) != 0) FAIL("%s changed in run %d", p.op->name, i);
  }
  call_free(&c);
}

TEST(every_operation_repeats_its_bits_on_any_number_of_threads, kOnEachDevice) {
  for (const operation *op = kOperations; op->name != NULL; op++) {
    if (op->lines == kProduct) continue;  // a BLAS makes its own promises
    check_repeats(large_problem(op, 600), 6);
    if (op->lines != kVector) check_repeats(large_problem(op, 2), 4);
  }
}

TEST(verification_catches_planted_errors, kOnEachDevice) {
  for (const operation *op = kOperations; op->name != NULL; op++) {
    const problem p = {op, kCaseTypes, {5, 4, 3}, .alpha = 1};
    call c;
    CHECK_OK(call_create(&c, &p, (layout){0}, (layout){0}));
    randomise(&c);
    CHECK_OK(call_reset_output(&c));
    CHECK(call_verify(&c, kInFull) != NULL);
    CHECK_OK(op->run(&c));
    CHECK(call_verify(&c, kInFull) == NULL);
    double last = c.scalar;
    if (op->result != kScalar)
      CHECK_OK(CuMatrix_GetElement(c.out.m, c.out.m.rows - 1, c.out.m.cols - 1, &last));
    const double wrong[] = {last + 1e-4, NAN, INFINITY};
    for (int i = 0; i < COUNT(wrong); i++) {
      c.scalar = wrong[i];
      if (op->result != kScalar)
        CHECK_OK(CuMatrix_SetElement(c.out.m, c.out.m.rows - 1, c.out.m.cols - 1, wrong[i]));
      if (call_verify(&c, kInFull) == NULL) FAIL("%s accepted %g for %g", op->name, wrong[i], last);
    }
    call_free(&c);
  }
}
