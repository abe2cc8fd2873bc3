// The steps that the operations in this folder share. All must be called inside CMX_COMPOSE.
#pragma once

#include <float.h>

#include "cudamatrix/ops/compose.h"

static inline double cmx_epsilon(CuDtype t) { return t == kCuFloat ? FLT_EPSILON : DBL_EPSILON; }

// On a GPU, a small factorisation is a chain of tiny kernels and waits, which takes longer than
// copying the operands and calling LAPACK. So if they have at most `limit` elements, this puts the
// temporaries that follow on the host. The limits are about where an H100 and its host break even.
enum {
  kCmxSmallTriangle = 64 * 64,
  kCmxSmallSystem = 96 * 96,
  kCmxSmallEigenproblem = 128 * 128,
  kCmxSmallSvd = 256 * 512,
};
void cmx_use_host_if_small(int64_t elements, int64_t limit);

// Returns m if it is on device d, and otherwise a temporary copy there.
CuMatrix cmx_on_device(CuDevice d, CuMatrix m);

CuStatus cmx_is_finite(CuMatrix m, bool *finite);

// Fails with kCuErrorNotFinite.
CuStatus cmx_check_finite(CuMatrix m, const char *name);

// Copies a result to its destination, unless it has overflowed or would overflow the destination's
// type.
CuStatus cmx_store_result(CuMatrix to, CuMatrix result, CuTranspose t);

// The status of a factorisation: LAPACK's first positive `info`, or 0, and which of the stacked
// matrices gave it.
typedef struct {
  int info;
  int64_t member;
} cmx_lapack_info;

// The operands of a cmx_factorise_task, apart from the matrix and `infos`.
typedef struct {
  CuMatrix sides, pivots, values, left, right;
} cmx_factorise_operands;

CuStatus cmx_factorise(cmx_factorisation form, CuMatrix m, const cmx_factorise_operands *parts,
                       cmx_lapack_info *outcome);

// Runs an eigendecomposition or an SVD, and fails unless the values converge and are finite.
CuStatus cmx_decompose(cmx_factorisation form, CuMatrix m, const cmx_factorise_operands *parts);

// The factorisations of a stack of square matrices, and the function that solves with them.
typedef struct {
  CuMatrix systems;
  bool symmetric;  // if so, only their lower triangles are read
  CuMatrix factors;
  CuVector more;  // such as pivots
  // Multiplies each row of a temporary by the inverses. A row has one part for each system.
  CuStatus (*solve)(CuMatrix factors, CuVector more, CuMatrix rows);
} cmx_solver;

// The library's only test of conditioning. It fails with `refusal` if a system is singular to
// working precision, which means that its solutions have no correct digit. It costs a few solves,
// so callers first apply any cheaper test that they have.
CuStatus cmx_check_conditioning(const cmx_solver *solver, const char *name, CuStatus refusal);

// Replaces the solver's single system by `inverse`, if the system passes that test. `spare` is a
// temporary that holds the system's transpose, and is overwritten.
CuStatus cmx_store_inverse(const cmx_solver *solver, CuMatrix inverse, CuMatrix spare);

// Takes a temporary stack of n x n matrices, and returns one row for each matrix. Element i of that
// row is the matrix's element at the row-major position place(i, n).
CuMatrix cmx_gather_from_each(CuMatrix stack, int64_t count,
                              int64_t (*place)(int64_t i, int64_t n));

// Views a temporary in another shape.
static inline CuMatrix cmx_reshaped(CuMatrix m, int64_t rows, int64_t cols) {
  m.rows = rows;
  m.cols = m.stride = cols;
  return m;
}

// Views a temporary vector as a matrix of one row.
static inline CuMatrix cmx_as_row(CuVector v) {
  cmx_view row = cmx_vector("v", &v);
  row.row_step = row.cols;
  return cmx_to_matrix(&row);
}

// Evaluates `work` with its calls deferred if d is a GPU, so that each run of small calls and the
// scalar that ends it take one launch. The result is the first failure.
#define CMX_DEFERRED(d, work)                                     \
  ((d) == kCuHost                       ? (work)                  \
   : cmx_note_status(cmx_defer_calls()) ? cmx_end_deferring(work) \
                                        : cmx_composite_status())

static inline CuStatus cmx_defer_calls(void) {
  CMX_TRY(CuDefer_Begin());
  cmx_get_interceptor()->function = cmx_composite_name();
  return kCuOk;
}

static inline CuStatus cmx_end_deferring(CuStatus status) {
  cmx_note_status(status);
  cmx_note_status(CuDefer_End());
  return cmx_composite_status();
}

// Implements CuSpMatrix_LimitCond. Temporaries that are created afterwards are double.
CuStatus cmx_limit_condition(CuMatrix s, double max_cond, bool invert, bool must_be_semidefinite,
                             int64_t *raised);
