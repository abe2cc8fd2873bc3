// Cholesky and LU, and the solves, inverses and determinants that come from them.
#include <float.h>
#include <inttypes.h>

#include "cudamatrix/algebra/algebra.h"
#include "cudamatrix/norm.h"

// ---- Cholesky ----

static CuStatus factor_stack(CuMatrix stack, const char *name) {
  cmx_outcome outcome;
  CMX_TRY(cmx_check_finite(stack, name));
  CMX_TRY(cmx_factorise(kCmxCholesky, stack, NULL, &outcome));
  if (outcome.info == 0) return kCuOk;
  cmx_set_cause("%s is not positive definite: its leading %dx%d block is not", name, outcome.info,
                outcome.info);
  if (stack.rows > stack.cols)
    cmx_set_cause("matrix %" PRId64 " of %s", outcome.member, cmx_cause());
  return kCuErrorNotPosDef;
}

// *factor is a temporary. The upper triangle of m may hold anything.
static CuStatus factor_lower(CuMatrix m, const char *name, CuMatrix *factor) {
  *factor = cmx_copy_of(m, kCuNoTrans);
  CMX_TRY(CuMatrix_SetZeroAboveDiag(*factor));
  CMX_TRY(factor_stack(*factor, name));
  return CuMatrix_SetZeroAboveDiag(*factor);
}

// Both are temporaries, and each row of `sides` is a right-hand side for every factor in turn.
static CuStatus solve_lower(CuMatrix factors, CuTranspose t, CuMatrix sides) {
  cmx_outcome outcome;
  CMX_TRY(cmx_factorise(t == kCuNoTrans ? kCmxSolveLower : kCmxSolveLowerTransposed, factors,
                        (CuMatrix[3]){sides}, &outcome));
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
  cmx_work_in(kCuDouble);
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
  const CuMatrix factors = cmx_copy_of(systems, kCuNoTrans), sides = cmx_copy_of(b, kCuTrans);
  CMX_TRY(cmx_check_finite(sides, "b"));
  CMX_TRY(is_factor ? cmx_check_finite(factors, name) : factor_stack(factors, name));
  CMX_TRY(solve_lower(factors, t, sides));
  if (!is_factor) CMX_TRY(solve_lower(factors, kCuTrans, sides));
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

// Rounding often leaves a singular matrix a tiny pivot rather than none. The sum of |m[i, j]| times
// |inverse[j, i]| is a condition number that scaling rows or columns does not change, so it tells
// such a matrix from one whose variables merely have different units. `m` is overwritten.
static CuStatus check_conditioning(CuMatrix m, CuMatrix inverse_transposed) {
  double condition = 0;
  CMX_TRY(CuMatrix_MulElements(m, inverse_transposed));
  CMX_TRY(cmx_reduce_to(&condition, (cmx_task){kCmxReduce, kCmxReduceNorm1, .a = MAT(m)}));
  if (condition * (m.dtype == kCuFloat ? FLT_EPSILON : DBL_EPSILON) < 0.5) return kCuOk;
  return cmx_fail(
      kCuErrorSingular,
      "the matrix is singular to the precision of %s: its condition number is about %.1e",
      CuDtype_Name(m.dtype), isnan(condition) ? INFINITY : condition);
}

static CuStatus invert_pos_def(CuMatrix m) {
  CuMatrix factor, inverted;
  CMX_TRY(factor_lower(m, "m", &factor));
  CMX_TRY(invert_lower(factor, &inverted));
  const CuMatrix result = factor, original = inverted;  // their memory is free by then
  CMX_TRY(CuSpMatrix_AddMat2((CuSpMatrix){result}, 1, inverted, kCuTrans, 0));
  CMX_TRY(CuSpMatrix_CopyFromMat((CuSpMatrix){original}, m, kCuTakeLower));
  CMX_TRY(check_conditioning(original, result));
  return CuMatrix_CopyFromMat(m, result, kCuNoTrans);
}

CuStatus CuMatrix_SymInvertPosDef(CuMatrix m) {
  return CMX_COMPOSE(invert_pos_def(m), OUT(MAT(m), "nn"));
}

static CuStatus invert_triangle(CuMatrix l, CuDtype t) {
  cmx_work_in(t);
  CuMatrix inverse;
  CMX_TRY(cmx_check_finite(l, "l"));
  CMX_TRY(invert_lower(cmx_copy_of(l, kCuNoTrans), &inverse));
  return cmx_store_result(l, inverse, kCuNoTrans);
}

CuStatus CuTpMatrix_Invert(CuTpMatrix l) {
  return CMX_COMPOSE(invert_triangle(l.full, l.full.dtype), OUT(SQUARE(l), "nn"));
}
CuStatus CuTpMatrix_InvertDouble(CuTpMatrix l) {
  return CMX_COMPOSE(invert_triangle(l.full, kCuDouble), OUT(SQUARE(l), "nn"));
}

typedef struct {
  CuMatrix factors;
  CuVector pivots;
  cmx_outcome outcome;
} lu;

static CuStatus factor_lu(CuMatrix m, lu *f) {
  CMX_TRY(cmx_check_finite(m, "the matrix"));
  f->factors = cmx_copy_of(m, kCuNoTrans);
  f->pivots = cmx_temporary_indexes(m.rows);
  return cmx_factorise(kCmxLu, f->factors, (CuMatrix[3]){cmx_as_row(f->pivots)}, &f->outcome);
}

static CuStatus read_determinant(const lu *f, double *log_det, double *sign) {
  const double *diagonal = cmx_copy_to(kCuHost, CuMatrix_Diag(f->factors), kCuDouble).data;
  const int32_t *pivots = cmx_copy_to(kCuHost, f->pivots, kCuInt32).data;
  CMX_TRY(cmx_work_status());
  double sum = 0;
  bool negative = false;
  for (int64_t i = 0; i < f->pivots.dim; i++) {
    sum += log(fabs(diagonal[i]));
    negative ^= (diagonal[i] < 0) != (pivots[i] != i + 1);
  }
  *log_det = f->outcome.info > 0 ? -INFINITY : sum;
  if (sign != NULL) *sign = f->outcome.info > 0 ? 0 : negative ? -1 : 1;
  return *log_det < INFINITY ? kCuOk : cmx_fail(kCuErrorNotFinite, "the factorisation overflows");
}

static CuStatus log_determinant(CuMatrix m, double *log_det, double *sign) {
  lu f;
  CMX_TRY(factor_lu(m, &f));
  return read_determinant(&f, log_det, sign);
}

CuStatus CuMatrix_LogDet(CuMatrix m, double *log_det, double *sign) {
  return CMX_COMPOSE(log_determinant(m, log_det, sign), IN(MAT(m), "nn"), RESULT(number, log_det),
                     OPTIONAL_RESULT(number, sign));
}

static CuStatus invert(CuMatrix m, CuDtype t, bool symmetric, double *log_det, double *sign) {
  cmx_work_in(t);
  lu f;
  CMX_TRY(factor_lu(m, &f));
  if (f.outcome.info > 0)
    return cmx_fail(kCuErrorSingular, "the matrix is singular: pivot %d is zero", f.outcome.info);
  if (log_det != NULL) CMX_TRY(read_determinant(&f, log_det, sign));
  const CuMatrix inverse = cmx_temporary(m.rows, m.rows);
  CMX_TRY(CuMatrix_SetUnit(inverse));
  CMX_TRY(cmx_factorise(kCmxSolveLu, f.factors, (CuMatrix[3]){cmx_as_row(f.pivots), inverse},
                        &f.outcome));
  CMX_TRY(CuMatrix_CopyFromMat(f.factors, m, kCuTrans));
  CMX_TRY(check_conditioning(f.factors, inverse));
  if (symmetric) CMX_TRY(CuSpMatrix_CopyFromMat((CuSpMatrix){inverse}, inverse, kCuTakeMean));
  return cmx_store_result(m, inverse, kCuNoTrans);
}

CuStatus CuMatrix_Invert(CuMatrix m) {
  return CMX_COMPOSE(invert(m, m.dtype, false, NULL, NULL), OUT(MAT(m), "nn"));
}
CuStatus CuMatrix_InvertDouble(CuMatrix m) {
  return CMX_COMPOSE(invert(m, kCuDouble, false, NULL, NULL), OUT(MAT(m), "nn"));
}

CuStatus CuMatrix_InvertWithLogDet(CuMatrix m, double *log_det, double *sign) {
  return CMX_COMPOSE(invert(m, m.dtype, false, log_det, sign), OUT(MAT(m), "nn"),
                     RESULT(number, log_det), OPTIONAL_RESULT(number, sign));
}

CuStatus CuSpMatrix_Invert(CuSpMatrix s) {
  return CMX_COMPOSE(invert(s.full, s.full.dtype, true, NULL, NULL), OUT(SQUARE(s), "nn"));
}
CuStatus CuSpMatrix_InvertDouble(CuSpMatrix s) {
  return CMX_COMPOSE(invert(s.full, kCuDouble, true, NULL, NULL), OUT(SQUARE(s), "nn"));
}
