// LU factors, and the inverses and determinants that come from them.
#include "cudamatrix/algebra/algebra.h"

typedef struct {
  CuMatrix factors;
  CuVector pivots;
  cmx_lapack_info outcome;
} lu;

static CuStatus factor_lu(CuMatrix m, lu *f) {
  cmx_use_host_if_small(m.rows * m.cols, kCmxSmallSystem);
  f->factors = cmx_copy_of(m, kCuNoTrans);
  CMX_TRY(cmx_check_finite(f->factors, "the matrix"));
  f->pivots = cmx_temporary_indexes(m.rows);
  return cmx_factorise(kCmxLu, f->factors,
                       &(cmx_factorise_operands){.pivots = cmx_as_row(f->pivots)}, &f->outcome);
}

static CuStatus solve_lu(CuMatrix factors, CuVector pivots, CuMatrix rows) {
  cmx_lapack_info outcome;
  return cmx_factorise(kCmxSolveLu, factors,
                       &(cmx_factorise_operands){.sides = rows, .pivots = cmx_as_row(pivots)},
                       &outcome);
}

// ---- Determinants ----

typedef struct {
  double log, sign;
  bool in_range;  // no pivot has overflowed, nor lost digits to underflow
} determinant;

static CuStatus read_determinant(const lu *f, determinant *d) {
  const double *diagonal = cmx_copy_to(kCuHost, CuMatrix_Diag(f->factors), kCuDouble).data;
  const int32_t *pivots = cmx_copy_to(kCuHost, f->pivots, kCuInt32).data;
  CMX_TRY(cmx_composite_status());
  const double min_normal = f->factors.dtype == kCuFloat ? FLT_MIN : DBL_MIN;
  *d = (determinant){0, 1, true};
  for (int64_t i = 0; i < f->pivots.dim; i++) {
    const double magnitude = fabs(diagonal[i]);
    d->log += log(magnitude);
    if ((diagonal[i] < 0) != (pivots[i] != i + 1)) d->sign = -d->sign;
    d->in_range &= magnitude >= min_normal && magnitude <= 1 / min_normal;
  }
  if (f->outcome.info > 0) *d = (determinant){-INFINITY, 0, false};
  return kCuOk;
}

static CuStatus give_determinant(determinant d, double *log_det, double *sign) {
  *log_det = d.log;
  if (sign != NULL) *sign = d.sign;
  return d.log < INFINITY ? kCuOk : cmx_fail(kCuErrorNotFinite, "the factorisation overflows");
}

// Scales by powers of two those rows of a temporary whose magnitude is far from 1, and adds the
// resulting loss in log-determinant to *log_lost. It applies the square root of each scale twice,
// because the scale itself may overflow.
static CuStatus balance_rows(CuMatrix m, double *log_lost) {
  enum { kCoarseness = 16 };
  const CuMatrix row_maxima = cmx_temporary(m.rows, 1);
  CMX_TRY(CuMatrix_GroupPnorm(row_maxima, m, INFINITY));
  const CuVector halves = cmx_copy_to(kCuHost, CuMatrix_Col(row_maxima, 0), kCuDouble);
  for (int64_t i = 0; i < halves.dim; i++) {
    double *x = (double *)halves.data + i;
    const int exponent = *x > 0 ? ilogb(*x) / kCoarseness * kCoarseness : 0;
    *log_lost += exponent * M_LN2;
    *x = ldexp(1, -exponent / 2);
  }
  const CuVector scales = cmx_vector_copy_of(halves);
  CMX_TRY(CuMatrix_MulRowsVec(m, scales));
  return CuMatrix_MulRowsVec(m, scales);
}

static CuStatus determinant_of(CuMatrix m, determinant *d) {
  lu f;
  CMX_TRY(factor_lu(m, &f));
  return read_determinant(&f, d);
}

static CuStatus balanced_determinant_of(CuMatrix m, determinant *d) {
  double log_lost = 0;
  const CuMatrix by_rows = cmx_copy_of(m, kCuNoTrans);
  CMX_TRY(balance_rows(by_rows, &log_lost));
  const CuMatrix by_columns = cmx_copy_of(by_rows, kCuTrans);
  CMX_TRY(balance_rows(by_columns, &log_lost));
  CMX_TRY(CuMatrix_CopyFromMat(by_rows, by_columns, kCuTrans));
  CMX_TRY(determinant_of(by_rows, d));
  d->log += log_lost;
  return kCuOk;
}

static CuStatus log_determinant(CuMatrix m, double *log_det, double *sign) {
  determinant d;
  CMX_TRY(determinant_of(m, &d));
  if (!d.in_range) CMX_TRY(balanced_determinant_of(m, &d));
  return give_determinant(d, log_det, sign);
}

CuStatus CuMatrix_LogDet(CuMatrix m, double *log_det, double *sign) {
  return CMX_COMPOSE(log_determinant(m, log_det, sign), IN(MAT(m), "nn"), RESULT(number, log_det),
                     OPTIONAL_RESULT(number, sign));
}

// ---- Inverses ----

static CuStatus invert(CuMatrix m, CuDtype t, bool symmetric, double *log_det, double *sign) {
  cmx_set_temporary_type(t);
  lu f;
  CMX_TRY(factor_lu(m, &f));
  if (f.outcome.info > 0)
    return cmx_fail(kCuErrorSingular, "the matrix is singular: pivot %d is zero", f.outcome.info);
  if (log_det != NULL) {
    determinant d;
    CMX_TRY(read_determinant(&f, &d));
    CMX_TRY(give_determinant(d, log_det, sign));
  }
  const CuMatrix inverse = cmx_temporary(m.rows, m.rows);
  CMX_TRY(CuMatrix_SetUnit(inverse));
  CMX_TRY(solve_lu(f.factors, f.pivots, inverse));
  if (symmetric) CMX_TRY(CuSpMatrix_CopyFromMat((CuSpMatrix){inverse}, inverse, kCuTakeMean));
  const cmx_solver solver = {m, false, f.factors, f.pivots, solve_lu};
  return cmx_store_inverse(&solver, inverse, cmx_copy_of(m, kCuTrans));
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
