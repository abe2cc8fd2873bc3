// Maximises quadratic functions whose matrix may be nearly singular, and solves by conjugate
// gradients.
#include "cudamatrix/algebra/algebra.h"

static const double kDefaultMaxCond = 1e4;

// Returns the power of two that brings a norm near 1. Scaling by it is exact, and keeps squares in
// range.
static double scale_for(double norm) { return isnormal(norm) ? ldexp(1, -ilogb(norm)) : 1; }

static CuStatus scale_both_sides(CuMatrix q, CuVector scale) {
  CMX_TRY(CuMatrix_MulRowsVec(q, scale));
  return CuMatrix_MulColsVec(q, scale);
}

static CuStatus invert_safely(CuMatrix q, double max_cond, bool precondition) {
  const CuVector scale = cmx_vector_copy_of(CuMatrix_Diag(q));
  CMX_TRY(CuVector_ApplyFloor(scale, 1e3 * FLT_MIN));
  CMX_TRY(CuVector_ApplyPow(scale, precondition ? -0.5 : 0));
  CMX_TRY(scale_both_sides(q, scale));
  // The inner composite may put its temporaries on another device.
  CMX_TRY(CMX_COMPOSE(cmx_limit_condition(q, max_cond, true, true, NULL), OUT(MAT(q), "nn")));
  return scale_both_sides(q, scale);
}

// Solves for the step rather than the answer, so that m stays unchanged in the null space of q. All
// the matrices but m are double. A null `p` stands for the identity.
static CuStatus improve(CuMatrix m, CuMatrix q, CuMatrix y, const CuMatrix *p, double max_cond,
                        bool precondition, double *gain) {
  const CuMatrix start = cmx_copy_of(m, kCuNoTrans), slope = y;
  const CuMatrix inverse = cmx_copy_of(q, kCuNoTrans), step = cmx_temporary(m.rows, m.cols);
  bool is_flat = false;
  double rise = 0, length = 0;
  CMX_TRY(cmx_check_finite(q, "the quadratic term"));
  CMX_TRY(cmx_multiply(slope, -1, start, kCuNoTrans, q, kCuNoTrans, 1));
  CMX_TRY(cmx_check_finite(slope, "the starting point or the linear term"));
  CMX_TRY(CuMatrix_IsZero(q, 0, &is_flat));
  if (!is_flat) {
    CMX_TRY(invert_safely(inverse, max_cond, precondition));
    CMX_TRY(cmx_multiply(step, 1, slope, kCuNoTrans, inverse, kCuNoTrans, 0));
    // The gain is the step times the gradient at the step's midpoint.
    CMX_TRY(cmx_multiply(slope, -0.5, step, kCuNoTrans, q, kCuNoTrans, 1));
    const CuMatrix weighted = p != NULL ? cmx_temporary(m.rows, m.cols) : slope;
    if (p != NULL) CMX_TRY(cmx_check_finite(*p, "p"));
    if (p != NULL) CMX_TRY(cmx_multiply(weighted, 1, *p, kCuNoTrans, slope, kCuNoTrans, 0));
    CMX_TRY(CuMatrix_FrobeniusNorm(step, &length));
    CMX_TRY(CuMatrix_Scale(weighted, scale_for(length)));
    CMX_TRY(CuMatrix_TraceMatMat(step, weighted, kCuTrans, &rise));
  }
  if (gain != NULL) *gain = fmax(rise, 0) / scale_for(length);
  if (!(rise > 0)) return kCuOk;
  CMX_TRY(CuMatrix_AddMat(start, 1, step, kCuNoTrans));
  return cmx_store_result(m, start, kCuNoTrans);
}

static CuStatus improve_matrix(CuMatrix m, CuMatrix q, CuMatrix y, CuMatrix p, double max_cond,
                               bool precondition, double *gain) {
  cmx_set_temporary_type(kCuDouble);
  const int64_t order = cmx_max(m.rows, m.cols);
  cmx_use_host_if_small(order * order, kCmxSmallEigenproblem);
  const CuMatrix weights = cmx_copy_of(p, kCuNoTrans);
  return improve(m, cmx_copy_of(q, kCuNoTrans), cmx_copy_of(y, kCuNoTrans), &weights, max_cond,
                 precondition, gain);
}

CuStatus CuSpMatrix_SolveQuadraticMatrixProblem(CuMatrix m, CuSpMatrix q, CuMatrix y, CuSpMatrix p,
                                                double max_cond, bool precondition, double *gain) {
  return CMX_COMPOSE(improve_matrix(m, q.full, y, p.full, max_cond, precondition, gain),
                     OUT(MAT(m), "rc"), IN(SQUARE(q), "cc"), IN(MAT(y), "rc"), IN(SQUARE(p), "rr"),
                     OPTIONAL_RESULT(number, gain));
}

static CuStatus improve_vector(CuVector x, CuMatrix s, CuVector g, double max_cond,
                               bool precondition, double *gain) {
  cmx_use_host_if_small(s.rows * s.cols, kCmxSmallEigenproblem);
  const CuVector result = cmx_vector_copy_of(x);
  cmx_set_temporary_type(kCuDouble);
  CMX_TRY(improve(cmx_as_row(result), cmx_copy_of(s, kCuNoTrans), cmx_as_row(cmx_vector_copy_of(g)),
                  NULL, max_cond, precondition, gain));
  return CuVector_CopyFromVec(x, result);
}

CuStatus CuSpMatrix_SolveQuadraticProblem(CuVector x, CuSpMatrix s, CuVector g, double max_cond,
                                          bool precondition, double *gain) {
  return CMX_COMPOSE(improve_vector(x, s.full, g, max_cond, precondition, gain), OUT(VEC(x), "n"),
                     IN(SQUARE(s), "nn"), IN(VEC(g), "n"), OPTIONAL_RESULT(number, gain));
}

typedef struct {
  CuMatrix g;
  CuSpMatrix p1, p2, q1, q2;
  double max_cond;
  bool precondition;
} double_problem;

// The rows are independent problems in the basis t for which t p1 t' is the identity and t p2 t' is
// diagonal.
static CuStatus improve_rows(CuMatrix m, const double_problem *p, double *gain) {
  const int64_t n = m.rows;
  cmx_set_temporary_type(kCuDouble);
  const CuMatrix factor = cmx_copy_of(p->p1.full, kCuNoTrans), inverse = cmx_temporary(n, n);
  const CuMatrix u = cmx_temporary(n, n), t = cmx_temporary(n, n), rows = cmx_temporary(n, m.cols);
  const CuMatrix g = cmx_temporary(n, m.cols), result = cmx_copy_of(m, kCuNoTrans);
  const CuSpMatrix whitened = {cmx_temporary(n, n)}, q = {cmx_temporary(m.cols, m.cols)};
  const CuMatrix q2 = cmx_copy_of(p->q2.full, kCuNoTrans);
  const CuVector d = cmx_temporary_vector(n);
  const CuStatus status = CuMatrix_CholeskyWithInverse(factor, inverse);
  if (status != kCuOk) return cmx_fail(status, "in factorising p1, %s", cmx_cause());
  CMX_TRY(CuSpMatrix_AddMat2Sp(whitened, 1, inverse, kCuNoTrans,
                               (CuSpMatrix){cmx_copy_of(p->p2.full, kCuNoTrans)}, 0));
  CMX_TRY(CuSpMatrix_SymPosSemiDefEig(whitened, d, u, 0.001));
  CMX_TRY(cmx_multiply(t, 1, u, kCuTrans, inverse, kCuNoTrans, 0));
  CMX_TRY(cmx_multiply(g, 1, t, kCuNoTrans, cmx_copy_of(p->g, kCuNoTrans), kCuNoTrans, 0));
  CMX_TRY(CuMatrix_AddMatMatMat(rows, 1, u, kCuTrans, factor, kCuTrans, result, kCuNoTrans, 0));
  double total = 0;
  for (int64_t r = 0; r < n; r++) {
    double weight = 0, rise = 0;
    CMX_TRY(CuVector_GetElement(d, r, &weight));
    CMX_TRY(CuMatrix_CopyFromMat(q.full, p->q1.full, kCuNoTrans));
    CMX_TRY(CuMatrix_AddMat(q.full, weight, q2, kCuNoTrans));
    CMX_TRY(CuSpMatrix_SolveQuadraticProblem(CuMatrix_Row(rows, r), q, CuMatrix_Row(g, r),
                                             p->max_cond, p->precondition, &rise));
    total += rise;
  }
  if (gain != NULL) *gain = total;
  if (total == 0) return kCuOk;
  CMX_TRY(cmx_multiply(result, 1, t, kCuTrans, rows, kCuNoTrans, 0));
  return cmx_store_result(m, result, kCuNoTrans);
}

CuStatus CuSpMatrix_SolveDoubleQuadraticMatrixProblem(CuMatrix m, CuMatrix g, CuSpMatrix p1,
                                                      CuSpMatrix p2, CuSpMatrix q1, CuSpMatrix q2,
                                                      double max_cond, bool precondition,
                                                      double *gain) {
  const double_problem problem = {g, p1, p2, q1, q2, max_cond, precondition};
  return CMX_COMPOSE(improve_rows(m, &problem, gain), OUT(MAT(m), "rc"), IN(MAT(g), "rc"),
                     IN(SQUARE(p1), "rr"), IN(SQUARE(p2), "rr"), IN(SQUARE(q1), "cc"),
                     IN(SQUARE(q2), "cc"), OPTIONAL_RESULT(number, gain));
}

static CuStatus find_residual(CuVector residual, CuSpMatrix s, CuVector x, CuVector b,
                              double *norm) {
  CMX_TRY(CuVector_CopyFromVec(residual, b));
  CMX_TRY(CuVector_AddSpVec(residual, -1, s, x, 1));
  return CuVector_Norm(residual, 2, norm);
}

static CuStatus descend(CuVector x, CuSpMatrix s, CuVector b, int64_t max_iterations,
                        double max_error, int64_t *iterations) {
  if (!(max_error >= 0)) return cmx_fail(kCuErrorArgument, "max_error must be 0 or more");
  cmx_use_host_if_small(x.dim * x.dim, kCmxSmallEigenproblem);
  const CuVector y = cmx_vector_copy_of(x), residual = cmx_temporary_vector(x.dim);
  const CuVector direction = cmx_temporary_vector(x.dim), image = cmx_temporary_vector(x.dim);
  const CuSpMatrix system = {cmx_on_device(y.device, s.full)};
  double at_first = 0, b_norm = 0, curvature = 0, keep = 0;
  CMX_TRY(find_residual(residual, system, y, b, &at_first));
  CMX_TRY(CuVector_Norm(b, 2, &b_norm));
  if (!isfinite(at_first)) return cmx_fail(kCuErrorNotFinite, "x, s or b holds NaN or an infinity");
  // Below this level the recurrence no longer tracks the true residual, and it soon underflows.
  const double noise = cmx_epsilon(x.dtype) * at_first / 16;
  int64_t done = 0;
  for (double norm = at_first;
       done < (max_iterations < 0 ? x.dim + 5 : max_iterations) && norm > fmax(max_error, noise);
       done++) {
    const double before = norm, scale = scale_for(norm);  // `direction` is stored times this
    CMX_TRY(CuVector_AddVec(direction, scale, residual, keep * scale));
    CMX_TRY(CuVector_AddSpVec(image, 1, system, direction, 0));
    CMX_TRY(CuVector_VecVec(direction, image, &curvature));
    if (!(curvature > 0)) break;
    const double step = norm * (norm * scale) / curvature;
    CMX_TRY(CuVector_AddVec(y, step, direction, 1));
    CMX_TRY(CuVector_AddVec(residual, -step, image, 1));
    CMX_TRY(CuVector_Norm(residual, 2, &norm));
    keep = (norm / before) * (norm / before) / scale;
  }
  if (iterations != NULL) *iterations = done;
  double at_last = 0;
  CMX_TRY(find_residual(residual, system, y, b, &at_last));
  if (curvature >= 0 && (at_last <= at_first || at_last <= 1e-5 * b_norm))
    return CuVector_CopyFromVec(x, y);
  return CuSpMatrix_SolveQuadraticProblem(x, s, b, kDefaultMaxCond, true, NULL);
}

CuStatus CuSpMatrix_LinearCgd(CuVector x, CuSpMatrix s, CuVector b, int64_t max_iterations,
                              double max_error, int64_t *iterations) {
  return CMX_COMPOSE(
      CMX_DEFERRED(x.device, descend(x, s, b, max_iterations, max_error, iterations)),
      OUT(VEC(x), "n"), IN(SQUARE(s), "nn"), IN(VEC(b), "n"), OPTIONAL_RESULT(count, iterations));
}
