// Steps that the operations in this folder share. All are for use inside CMX_COMPOSE.
#pragma once

#include <float.h>

#include "cudamatrix/ops/compose.h"

static inline double cmx_epsilon(CuDtype t) { return t == kCuFloat ? FLT_EPSILON : DBL_EPSILON; }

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

// The other operands of a cmx_factorise_task.
typedef struct {
  CuMatrix sides, pivots, values, left, right;
} cmx_parts;

CuStatus cmx_factorise(cmx_factorisation form, CuMatrix m, const cmx_parts *parts,
                       cmx_outcome *outcome);

// The same for an eigendecomposition or an SVD. It fails unless the values converge and are finite.
CuStatus cmx_decompose(cmx_factorisation form, CuMatrix m, const cmx_parts *parts);

// What has been made of square matrices, one below another, in order to divide by them.
typedef struct {
  CuMatrix systems;
  bool symmetric;  // and only their lower triangles are to be read
  CuMatrix factors;
  CuVector more;  // such as pivots
  // Multiplies each row of a temporary, which has a part for each system, by the inverses.
  CuStatus (*solve)(CuMatrix factors, CuVector more, CuMatrix rows);
} cmx_solver;

// The one test of conditioning. It fails with `refusal` if a system is singular to working
// precision: if what the solver gives for it has no right digit. It costs a few solves, so callers
// first rule out what they cheaply can.
CuStatus cmx_check_conditioning(const cmx_solver *solver, const char *name, CuStatus refusal);

// Puts an inverse in the place of the solver's one system, if it passes that test. `spare` is a
// temporary that holds the system's transpose, and is overwritten.
CuStatus cmx_store_inverse(const cmx_solver *solver, CuMatrix inverse, CuMatrix spare);

// For a temporary stack of n x n matrices: a row for each, of the `count` elements at the
// row-major places that `place` gives.
CuMatrix cmx_pick_from_each(CuMatrix stack, int64_t count, int64_t (*place)(int64_t i, int64_t n));

// The elements of a temporary as a matrix of another shape.
static inline CuMatrix cmx_reshaped(CuMatrix m, int64_t rows, int64_t cols) {
  m.rows = rows;
  m.cols = m.stride = cols;
  return m;
}

// A vector as the one row of a matrix. It must be a temporary.
static inline CuMatrix cmx_as_row(CuVector v) {
  cmx_view row = cmx_vector("v", &v);
  row.row_step = row.cols;
  return cmx_to_matrix(&row);
}

// CuSpMatrix_LimitCond. The temporaries that follow it are double.
CuStatus cmx_limit_condition(CuMatrix s, double max_cond, bool invert, bool must_be_semidefinite,
                             int64_t *raised);
