// Steps that the operations in this folder share. All are for use inside CMX_COMPOSE.
#pragma once

#include "cudamatrix/compose.h"

// c = alpha * op(a) * op(b) + beta * c, in true float.
static inline CuStatus cmx_multiply(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta,
                                    CuMatrix b, CuTranspose tb, double beta) {
  return CuMatrix_AddMatMatEx(c, (CuComplex){alpha, 0}, a, ta, b, tb, (CuComplex){beta, 0},
                              kCuMathFull);
}

CuStatus cmx_is_finite(CuMatrix m, bool *finite);

// Fails with kCuErrorNotFinite.
CuStatus cmx_check_finite(CuMatrix m, const char *name);

// Copies a result to its place, unless it has overflowed, there or before.
CuStatus cmx_store_result(CuMatrix to, CuMatrix result, CuTranspose t);

// Runs a factorisation on temporaries. *info gets LAPACK's first positive `info`, or 0, and *member
// says which of the stacked matrices gave it.
typedef struct {
  int info;
  int64_t member;
} cmx_outcome;

CuStatus cmx_factorise(cmx_factorisation how, CuMatrix m, const CuMatrix others[3],
                       cmx_outcome *outcome);

// A vector as the one row of a matrix. It must be a temporary.
static inline CuMatrix cmx_as_row(CuVector v) {
  cmx_view row = cmx_vector("v", &v);
  row.row_step = row.cols;
  return cmx_to_matrix(&row);
}

// CuSpMatrix_LimitCond. The temporaries that follow it are double.
CuStatus cmx_limit_condition(CuMatrix s, double max_cond, bool invert, bool must_be_semidefinite,
                             int64_t *raised);
