// Cholesky factors and triangular matrices, and the solves and inverses that come from them.
#include <inttypes.h>

#include "cudamatrix/algebra/algebra.h"

// ---- Triangular solves ----

// Both matrices are temporaries. Each row of `sides` holds one right-hand side for each factor.
static CuStatus solve_lower(CuMatrix factors, CuTranspose t, CuMatrix sides) {
  cmx_lapack_info outcome;
  CMX_TRY(cmx_factorise(t == kCuNoTrans ? kCmxSolveLower : kCmxSolveLowerTransposed, factors,
                        &(cmx_factorise_operands){.sides = sides}, &outcome));
  return outcome.info == 0
             ? kCuOk
             : cmx_fail(kCuErrorSingular,
                        "a triangular matrix has a zero on its diagonal, so it is singular");
}

// Solving with the transpose makes the rows of the result those of the inverse.
static CuStatus invert_lower(CuMatrix factor, CuMatrix *inverse) {
  *inverse = cmx_temporary(factor.rows, factor.rows);
  CMX_TRY(CuMatrix_SetUnit(*inverse));
  CMX_TRY(solve_lower(factor, kCuTrans, *inverse));
  return CuMatrix_SetZeroAboveDiag(*inverse);
}

static CuStatus solve_both_ways(CuMatrix factors, CMX_UNUSED CuVector more, CuMatrix sides) {
  CMX_TRY(solve_lower(factors, kCuNoTrans, sides));
  return solve_lower(factors, kCuTrans, sides);
}

static cmx_solver solver_of(CuMatrix systems, CuMatrix factors) {
  return (cmx_solver){systems, true, factors, .solve = solve_both_ways};
}

// ---- Cholesky ----

static CuStatus factor_stack(CuMatrix stack, const char *name) {
  cmx_lapack_info outcome;
  CMX_TRY(cmx_check_finite(stack, name));
  CMX_TRY(cmx_factorise(kCmxCholesky, stack, &(cmx_factorise_operands){0}, &outcome));
  if (outcome.info == 0) return kCuOk;
  cmx_set_cause("%s is not positive definite: its leading %dx%d block is not", name, outcome.info,
                outcome.info);
  if (stack.rows > stack.cols)
    cmx_set_cause("matrix %" PRId64 " of %s", outcome.member, cmx_cause());
  return kCuErrorNotPosDef;
}

static int64_t on_diagonal(int64_t i, int64_t n) { return i * (n + 1); }

static CuVector copy_diagonals(CuMatrix stack) {
  if (stack.rows == stack.cols) return cmx_vector_copy_of(CuMatrix_Diag(stack));
  const CuMatrix picked = cmx_gather_from_each(stack, stack.cols, on_diagonal);
  return CuMatrix_Row(cmx_reshaped(picked, 1, picked.rows * picked.cols), 0);
}

// Runs factor_stack on a copy of `systems`, and also rejects a numerically singular system. A pivot
// can be pure rounding error only if elimination has cancelled most of its diagonal element.
static CuStatus factor_definite(CuMatrix stack, CuMatrix systems, const char *name) {
  if (stack.rows == 0) return factor_stack(stack, name);
  const CuVector shrinkage = copy_diagonals(stack);
  CMX_TRY(factor_stack(stack, name));
  const CuVector pivots = copy_diagonals(stack);
  double max_shrinkage = 0;
  CMX_TRY(CuVector_MulElements(pivots, pivots));
  CMX_TRY(CuVector_DivElements(shrinkage, pivots));
  CMX_TRY(CuVector_Max(shrinkage, &max_shrinkage));
  if (max_shrinkage < fmax(8, 1 / (16 * (double)stack.cols * sqrt(cmx_epsilon(stack.dtype)))))
    return kCuOk;
  const cmx_solver solver = solver_of(systems, stack);
  return cmx_check_conditioning(&solver, name, kCuErrorNotPosDef);
}

// The upper triangle of m may hold anything.
static CuMatrix copy_lower(CuMatrix m) {
  const CuMatrix lower = cmx_copy_of(m, kCuNoTrans);
  cmx_note_status(CuMatrix_SetZeroAboveDiag(lower));
  return lower;
}

// *factor is a temporary.
static CuStatus factor_lower(CuMatrix m, const char *name, CuMatrix *factor) {
  cmx_use_host_if_small(m.rows * m.cols, kCmxSmallSystem);
  *factor = copy_lower(m);
  CMX_TRY(factor_definite(*factor, m, name));
  return CuMatrix_SetZeroAboveDiag(*factor);
}

static CuStatus cholesky(CuMatrix l, CuMatrix s, const char *name, const CuMatrix *inverse) {
  CuMatrix factor, inverted;
  CMX_TRY(factor_lower(s, name, &factor));
  if (inverse != NULL) {
    CMX_TRY(invert_lower(factor, &inverted));
    CMX_TRY(cmx_store_result(*inverse, inverted, kCuNoTrans));
  }
  return CuMatrix_CopyFromMat(l, factor, kCuNoTrans);
}

CuStatus CuTpMatrix_Cholesky(CuTpMatrix l, CuSpMatrix s) {
  return CMX_COMPOSE(cholesky(l.full, s.full, "s", NULL), OUT(SQUARE(l), "nn"),
                     AS(kCmxMayBeOutput, SQUARE(s), "nn"));
}

CuStatus CuMatrix_Cholesky(CuMatrix m) {
  return CMX_COMPOSE(cholesky(m, m, "m", NULL), OUT(MAT(m), "nn"));
}

CuStatus CuMatrix_CholeskyWithInverse(CuMatrix m, CuMatrix inverse) {
  return CMX_COMPOSE(cholesky(m, m, "m", &inverse), OUT(MAT(m), "nn"), OUT(MAT(inverse), "nn"));
}

static CuStatus log_pos_def_det(CuMatrix s, double *log_det) {
  CuMatrix factor;
  CMX_TRY(factor_lower(s, "s", &factor));
  cmx_set_temporary_type(kCuDouble);
  CMX_TRY(CuVector_SumLog(cmx_vector_copy_of(CuMatrix_Diag(factor)), log_det));
  *log_det *= 2;
  return kCuOk;
}

CuStatus CuSpMatrix_LogPosDefDet(CuSpMatrix s, double *log_det) {
  return CMX_COMPOSE(log_pos_def_det(s.full, log_det), IN(SQUARE(s), "nn"),
                     RESULT(number, log_det));
}

static CuStatus has_factor(CuMatrix s, bool *answer) {
  CuMatrix factor;
  const CuStatus status = factor_lower(s, "s", &factor);
  *answer = status == kCuOk;
  return status == kCuErrorNotPosDef ? kCuOk : status;
}

CuStatus CuSpMatrix_IsPosDef(CuSpMatrix s, bool *is_pos_def) {
  return CMX_COMPOSE(has_factor(s.full, is_pos_def), IN(SQUARE(s), "nn"), RESULT(flag, is_pos_def));
}

// ---- Solves ----

static CuStatus solve(CuMatrix b, CuMatrix systems, const char *name, bool is_factor,
                      CuTranspose t) {
  CMX_TRY(cmx_check_transposition(t));
  if (systems.cols == 0 ? systems.rows != 0 : systems.rows % systems.cols != 0) {
    return cmx_fail(kCuErrorShape, "%s must be square matrices, one below another", name);
  }
  if (systems.rows == systems.cols)
    cmx_use_host_if_small(b.rows * cmx_max(b.rows, b.cols),
                          is_factor ? kCmxSmallTriangle : kCmxSmallSystem);
  const CuMatrix factors = cmx_copy_of(systems, kCuNoTrans), sides = cmx_copy_of(b, kCuTrans);
  CMX_TRY(cmx_check_finite(sides, "b"));
  CMX_TRY(is_factor ? cmx_check_finite(factors, name) : factor_definite(factors, systems, name));
  CMX_TRY(is_factor ? solve_lower(factors, t, sides)
                    : solve_both_ways(factors, (CuVector){0}, sides));
  return cmx_store_result(b, sides, kCuTrans);
}

CuStatus CuMatrix_SolveTriangular(CuMatrix b, CuTpMatrix l, CuTranspose tl) {
  return CMX_COMPOSE(solve(b, l.full, "l", true, tl), OUT(MAT(b), "nk"), IN(SQUARE(l), "nn"));
}

CuStatus CuMatrix_SolvePosDef(CuMatrix b, CuSpMatrix s) {
  return CMX_COMPOSE(solve(b, s.full, "s", false, kCuNoTrans), OUT(MAT(b), "nk"),
                     IN(SQUARE(s), "nn"));
}

CuStatus CuMatrix_SolveTriangularBatched(CuMatrix b, CuMatrix factors, CuTranspose tl) {
  return CMX_COMPOSE(solve(b, factors, "factors", true, tl), OUT(MAT(b), "rk"),
                     IN(MAT(factors), "rn"));
}

CuStatus CuMatrix_SolvePosDefBatched(CuMatrix b, CuMatrix systems) {
  return CMX_COMPOSE(solve(b, systems, "systems", false, kCuNoTrans), OUT(MAT(b), "rk"),
                     IN(MAT(systems), "rn"));
}

// ---- Inverses ----

static CuStatus invert_pos_def(CuMatrix m) {
  cmx_use_host_if_small(m.rows * m.cols, kCmxSmallSystem);
  const CuMatrix factor = copy_lower(m), inverse = cmx_temporary(m.rows, m.rows);
  CuMatrix inverted;
  CMX_TRY(factor_stack(factor, "m"));
  CMX_TRY(invert_lower(factor, &inverted));
  CMX_TRY(CuSpMatrix_AddMat2((CuSpMatrix){inverse}, 1, inverted, kCuTrans, 0));
  const CuMatrix spare = inverted;
  CMX_TRY(
      CuSpMatrix_CopyFromMat((CuSpMatrix){spare}, cmx_on_device(spare.device, m), kCuTakeLower));
  const cmx_solver solver = solver_of(m, factor);
  return cmx_store_inverse(&solver, inverse, spare);
}

CuStatus CuMatrix_SymInvertPosDef(CuMatrix m) {
  return CMX_COMPOSE(invert_pos_def(m), OUT(MAT(m), "nn"));
}

static CuStatus invert_triangle(CuMatrix l, CuDtype t) {
  cmx_set_temporary_type(t);
  cmx_use_host_if_small(l.rows * l.cols, kCmxSmallTriangle);
  const CuMatrix factor = cmx_copy_of(l, kCuNoTrans);
  CuMatrix inverse;
  CMX_TRY(cmx_check_finite(factor, "l"));
  CMX_TRY(invert_lower(factor, &inverse));
  return cmx_store_result(l, inverse, kCuNoTrans);
}

CuStatus CuTpMatrix_Invert(CuTpMatrix l) {
  return CMX_COMPOSE(invert_triangle(l.full, l.full.dtype), OUT(SQUARE(l), "nn"));
}
CuStatus CuTpMatrix_InvertDouble(CuTpMatrix l) {
  return CMX_COMPOSE(invert_triangle(l.full, kCuDouble), OUT(SQUARE(l), "nn"));
}
