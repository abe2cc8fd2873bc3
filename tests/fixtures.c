// Creates matrices and memory that are freed when the test ends, and the tests' random numbers.
#include <stdlib.h>

#include "tests/harness.h"

typedef struct fixture {
  struct fixture *next;
  CuMatrix matrix;
  max_align_t memory[];
} fixture;

static fixture *fixtures;
static uint64_t random_state;

void fixtures_begin(void) { random_state = 1; }

void fixtures_end(void) {
  while (fixtures != NULL) {
    fixture *last = fixtures;
    fixtures = last->next;
    CuMatrix_Free(&last->matrix);
    free(last);
  }
}

void *new_memory(size_t bytes) {
  fixture *added = calloc(1, sizeof *added + bytes);
  CHECK(added != NULL);
  added->next = fixtures;
  fixtures = added;
  return added->memory;
}

CuMatrix new_matrix_on(CuDevice d, int64_t rows, int64_t cols, CuDtype t) {
  new_memory(0);
  CHECK_OK(CuMatrix_InitOn(&fixtures->matrix, rows, cols, t, d, kCuSetZero));
  return fixtures->matrix;
}

CuMatrix new_matrix(int64_t rows, int64_t cols, CuDtype t) {
  return new_matrix_on(CuDevice_Selected(), rows, cols, t);
}

CuVector new_vector(int64_t dim, CuDtype t) { return CuMatrix_Row(new_matrix(1, dim, t), 0); }

CuMatrix normal_matrix(int64_t rows, int64_t cols) {
  const CuMatrix m = new_matrix(rows, cols, kCuFloat);
  CuRand_Seed((uint64_t)random_below(INT32_MAX));
  CHECK_OK(CuMatrix_SetRandn(m));
  return m;
}

CuMatrix matrix_from(int64_t rows, int64_t cols, CuDtype t, const double *values) {
  const CuMatrix m = new_matrix(rows, cols, t);
  CHECK_OK(CuMatrix_CopyFromMat(m, CuMatrix_WrapConst(values, rows, cols, cols, kCuDouble, kCuHost),
                                kCuNoTrans));
  return m;
}

double *matrix_values(CuMatrix m) {
  double *values = new_memory((size_t)(m.rows * m.cols) * sizeof *values);
  CHECK_OK(CuMatrix_CopyFromMat(CuMatrix_Wrap(values, m.rows, m.cols, m.cols, kCuDouble, kCuHost),
                                m, kCuNoTrans));
  return values;
}

double *vector_values(CuVector v) {
  double *values = new_memory((size_t)v.dim * sizeof *values);
  CHECK_OK(CuVector_CopyFromVec(CuVector_Wrap(values, v.dim, 1, kCuDouble, kCuHost), v));
  return values;
}

CuMatrix exact_product(CuMatrix x, CuMatrix m) {
  const double *a = matrix_values(x), *b = matrix_values(m);
  double *sums = new_memory((size_t)(x.rows * m.rows) * sizeof *sums);
  for (int64_t i = 0; i < x.rows * m.rows; i++) {
    const double *row = a + i / m.rows * x.cols, *output = b + i % m.rows * x.cols;
    for (int64_t k = 0; k < x.cols; k++) sums[i] += row[k] * output[k];
  }
  return matrix_from(x.rows, m.rows, kCuDouble, sums);
}

double vector_sum(CuVector v) {
  double sum = NAN;
  CHECK_OK(CuVector_Sum(v, &sum));
  return sum;
}

double matrix_sum(CuMatrix m) {
  double sum = NAN;
  CHECK_OK(CuMatrix_Sum(m, &sum));
  return sum;
}

void random_seed(uint64_t seed) { random_state = (seed + 1) * UINT64_C(0x9E3779B97F4A7C15); }

// The high bits of Knuth's MMIX generator.
static uint64_t random_bits(void) {
  random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return random_state >> 11;
}

int64_t random_below(int64_t limit) { return (int64_t)((random_bits() >> 20) % (uint64_t)limit); }

double random_between(double low, double high) {
  return low + (high - low) * (double)random_bits() * 0x1p-53;
}

void need_lapack(void) {
  if (!CuDevice_Enabled() && CuBuild_Lapack() == NULL) test_skip("this build has no LAPACK");
}
