// Makes operands symmetric, triangular, well conditioned or sparse, as their forms require.
#include <stdlib.h>

#include "tests/cases/cells.h"

long double known_eigenvalue(int64_t k, int64_t n) { return 1 + (6 + 2.0L * k / n) * k / n; }

// The columns of a Householder reflection.
long double known_eigenvector(int64_t i, int64_t k, int64_t n) { return (i == k) - 2.0L / n; }

static double positive_definite(int64_t i, int64_t j, int64_t n) {
  const long double mean =
      1 + (3 + (2.0L * n - 1) / (3.0L * n)) * (n - 1) / n;  // of the eigenvalues
  const long double of_row = known_eigenvalue(i, n);
  return (double)((i == j) * of_row + (4 * mean - 2 * (of_row + known_eigenvalue(j, n))) / n);
}

// A diagonally dominant matrix. Its smallest diagonal element is 1, so repeated solves do not
// decay.
static double regular(int64_t i, int64_t j, int64_t n) {
  return i == j ? 1 + (double)i / (double)n
                : (double)((3 * i + 7 * j) % 11 - 5) / (6.0 * (double)n);
}

// One element in 50 is stored, or one in 4 in a small matrix.
static bool is_stored(int64_t i, int64_t j, CuMatrix m) {
  const uint64_t mixed = (uint64_t)(i * m.cols + j + 1) * UINT64_C(0x9E3779B97F4A7C15);
  return (mixed >> 32) * (mixed >> 32) / 64 % (m.rows * m.cols < 5000 ? 4 : 50) == 0;
}

static void reshape(CuMatrix m, content holds) {
  for (int64_t i = 0; i < m.rows; i++) {
    double *row = (double *)m.data + i * m.stride;
    for (int64_t j = 0; j < m.cols; j++) {
      if (holds == kPosDef) row[j] = positive_definite(i, j, m.rows);
      if (holds == kRegular || holds == kFactor) row[j] = regular(i, j, m.cols);
      if (holds == kSymmetric && j < i) row[j] = ((double *)m.data)[j * m.stride + i];
      if ((holds == kLower || holds == kFactor) && j > i) row[j] = 0;
      if (holds == kSparse && !is_stored(i, j, m)) row[j] = 0;
    }
  }
}

void call_shape_operands(call *c) {
  for (const operand *o = c->operands; o < c->operands + c->count; o++) {
    if (o->form.role == '>' || o->form.holds < kSymmetric || o->form.holds > kSparse) continue;
    CuMatrix values;
    if (CuMatrix_InitOn(&values, o->m.rows, o->m.cols, kCuDouble, kCuHost, kCuUndefined) != kCuOk)
      abort();
    CuMatrix_CopyFromMat(values, o->m, kCuNoTrans);
    reshape(values, o->form.holds);
    CuMatrix_CopyFromMat(o->m, values, kCuNoTrans);
    CuMatrix_Free(&values);
    if (o->form.holds != kSparse) continue;
    CuSparseMatrix_Free(&c->sparse);
    CuSparseMatrix_InitOn(&c->sparse, 0, 0, o->m.dtype, o->m.device);
    CuSparseMatrix_CopyFromMat(&c->sparse, o->m);
  }
}
