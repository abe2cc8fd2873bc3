// The eigendecomposition of a symmetric matrix, and the matrix functions that act on its
// eigenvalues.
#include "cudamatrix/algebra/algebra.h"

static const double kSemidefiniteTolerance = 0.001, kMinEigenvalue = 1e-40;

// The values are on the host, ascending. The vectors are the rows of a temporary.
typedef struct {
  CuVector listed;
  double *values;
  int64_t n;
  CuMatrix vectors;
} spectrum;

// If the shift is at least the largest eigenvalue, the SVD of shift * I - s has the eigenvectors of
// s, in the order of ascending eigenvalues. This works in double, because the shift costs digits.
static CuStatus decompose_by_svd(CuMatrix s, CuVector values, CuMatrix vectors) {
  double shift = 0;
  cmx_set_temporary_type(kCuDouble);
  const CuMatrix shifted = cmx_copy_of(s, kCuNoTrans), vt = cmx_temporary(s.rows, s.rows);
  const CuVector gaps = cmx_temporary_vector(s.rows);
  CMX_TRY(CuMatrix_FrobeniusNorm(shifted, &shift));
  CMX_TRY(CuMatrix_Scale(shifted, -1));
  CMX_TRY(CuMatrix_AddToDiag(shifted, shift));
  CMX_TRY(CuMatrix_Svd(shifted, gaps, (CuMatrix){0}, vt));
  CMX_TRY(CuVector_Scale(gaps, -1));
  CMX_TRY(CuVector_Add(gaps, shift));
  CMX_TRY(CuVector_CopyFromVec(values, gaps));
  return CuMatrix_CopyFromMat(vectors, vt, kCuNoTrans);
}

// cuSOLVER's syevd goes wrong if the squares of a column's off-diagonal elements become subnormal
// during the reduction, which happens even for a constant matrix. It seldom reports that. But its
// Householder reflector is then not orthogonal, which shows in the length of the vectors.
static CuStatus decompose_on_gpu(CuMatrix s, CuMatrix vectors,
                                 const cmx_factorise_operands *parts) {
  const double n = (double)s.rows;
  double norm = 0;
  cmx_lapack_info outcome;
  CMX_TRY(cmx_factorise(kCmxEigenvectors, vectors, parts, &outcome));
  CMX_TRY(CuMatrix_FrobeniusNorm(vectors, &norm));
  const bool is_orthogonal = fabs(norm * norm - n) <= 8 * n * cmx_epsilon(vectors.dtype);
  if (outcome.info != 0 || !is_orthogonal)
    CMX_TRY(CMX_COMPOSE(decompose_by_svd(s, CuMatrix_Row(parts->values, 0), vectors),
                        IN(MAT(s), "nn")));
  return cmx_check_finite(parts->values, "the result");
}

static CuStatus decompose(CuMatrix s, bool with_vectors, spectrum *e) {
  cmx_use_host_if_small(s.rows * s.cols, kCmxSmallEigenproblem);
  const cmx_factorise_operands parts = {.values = cmx_temporary(1, s.rows)};
  e->vectors = cmx_copy_of(s, kCuNoTrans);
  CMX_TRY(cmx_check_finite(e->vectors, "s"));
  CMX_TRY(
      e->vectors.device != kCuHost
          ? decompose_on_gpu(s, e->vectors, &parts)
          : cmx_decompose(with_vectors ? kCmxEigenvectors : kCmxEigenvalues, e->vectors, &parts));
  e->listed = cmx_copy_to(kCuHost, CuMatrix_Row(parts.values, 0), kCuDouble);
  e->values = e->listed.data;
  e->n = s.rows;
  return cmx_composite_status();
}

static int64_t raise_to(const spectrum *e, double floor) {
  int64_t raised = 0;
  while (raised < e->n && e->values[raised] < floor) e->values[raised++] = floor;
  return raised;
}

static CuStatus make_semidefinite(const spectrum *e, double tolerance) {
  if (e->n > 0 && e->values[0] < -tolerance * e->values[e->n - 1]) {
    return cmx_fail(kCuErrorNotPosDef,
                    "s is not positive semidefinite: its eigenvalues run from %g to %g",
                    e->values[0], e->values[e->n - 1]);
  }
  raise_to(e, 0);
  return kCuOk;
}

static CuStatus recompose(CuMatrix s, const spectrum *e) {
  const CuSpMatrix result = {cmx_temporary(e->n, e->n)};
  CMX_TRY(CuSpMatrix_AddMat2Vec(result, 1, e->vectors, kCuTrans, cmx_vector_copy_of(e->listed), 0));
  return cmx_store_result(s, result.full, kCuNoTrans);
}

// A negative tolerance leaves the values as they are.
static CuStatus eig(CuMatrix s, CuVector values, CuMatrix p, double tolerance) {
  spectrum e;
  CMX_TRY(decompose(s, cmx_is_given(p), &e));
  if (tolerance >= 0) CMX_TRY(make_semidefinite(&e, tolerance));
  // Whatever may need memory comes before the first result is written.
  if (cmx_is_given(p)) e.vectors = cmx_on_device(p.device, e.vectors);
  CMX_TRY(cmx_composite_status());
  CMX_TRY(CuVector_CopyFromVec(values, e.listed));
  return cmx_is_given(p) ? CuMatrix_CopyFromMat(p, e.vectors, kCuTrans) : kCuOk;
}

CuStatus CuSpMatrix_Eig(CuSpMatrix s, CuVector values, CuMatrix p) {
  return CMX_COMPOSE(eig(s.full, values, p, -1), IN(SQUARE(s), "nn"), OUT(VEC(values), "n"),
                     OPTIONAL_OUT(MAT(p), "nn"));
}

CuStatus CuSpMatrix_SymPosSemiDefEig(CuSpMatrix s, CuVector values, CuMatrix p, double tolerance) {
  return CMX_COMPOSE(tolerance >= 0 ? eig(s.full, values, p, tolerance)
                                    : cmx_fail(kCuErrorArgument, "the tolerance must be 0 or more"),
                     IN(SQUARE(s), "nn"), OUT(VEC(values), "n"), OPTIONAL_OUT(MAT(p), "nn"));
}

static CuStatus measure(CuMatrix s, bool as_ratio, double *result) {
  spectrum e;
  CMX_TRY(decompose(s, false, &e));
  double largest = 0, smallest = INFINITY;
  for (int64_t i = 0; i < e.n; i++) {
    largest = fmax(largest, fabs(e.values[i]));
    smallest = fmin(smallest, fabs(e.values[i]));
  }
  *result = !as_ratio ? largest : e.n == 0 ? 1 : smallest == 0 ? INFINITY : largest / smallest;
  return kCuOk;
}

CuStatus CuSpMatrix_MaxAbsEig(CuSpMatrix s, double *largest) {
  return CMX_COMPOSE(measure(s.full, false, largest), IN(SQUARE(s), "nn"), RESULT(number, largest));
}

CuStatus CuSpMatrix_Cond(CuSpMatrix s, double *cond) {
  return CMX_COMPOSE(measure(s.full, true, cond), IN(SQUARE(s), "nn"), RESULT(number, cond));
}

static CuStatus check_number(double x, bool is_allowed, const char *rule) {
  return isfinite(x) && is_allowed ? kCuOk : cmx_fail(kCuErrorArgument, "%s, not %g", rule, x);
}

static CuStatus solve_by_spectrum(CuMatrix vectors, CuVector values, CuMatrix rows) {
  const CuMatrix parts = cmx_temporary(rows.rows, rows.cols),
                 spread = cmx_temporary(rows.rows, rows.cols);
  CMX_TRY(CuMatrix_CopyRowsFromVec(spread, values));
  CMX_TRY(cmx_multiply(parts, 1, rows, kCuNoTrans, vectors, kCuTrans, 0));
  CMX_TRY(CuMatrix_DivElements(parts, spread));
  return cmx_multiply(rows, 1, parts, kCuNoTrans, vectors, kCuNoTrans, 0);
}

// An eigenvalue can be pure rounding error only if it is tiny compared with the largest.
static CuStatus check_invertible(CuMatrix s, const spectrum *e) {
  const double noise = 64 * (double)e->n * cmx_epsilon(s.dtype);
  if (e->n == 0 || e->values[0] > noise * e->values[e->n - 1]) return kCuOk;
  const cmx_solver solver = {s, false, e->vectors, cmx_vector_copy_of(e->listed),
                             solve_by_spectrum};
  return cmx_check_conditioning(&solver, "s", kCuErrorSingular);
}

static CuStatus apply_power(CuMatrix s, double power) {
  spectrum e;
  CMX_TRY(check_number(power, true, "the power must be finite"));
  CMX_TRY(decompose(s, true, &e));
  CMX_TRY(make_semidefinite(&e, kSemidefiniteTolerance));
  if (power < 0) CMX_TRY(check_invertible(s, &e));
  for (int64_t i = 0; i < e.n; i++) e.values[i] = pow(e.values[i], power);
  return recompose(s, &e);
}

CuStatus CuSpMatrix_ApplyPow(CuSpMatrix s, double power) {
  return CMX_COMPOSE(apply_power(s.full, power), OUT(SQUARE(s), "nn"));
}

// If no eigenvalue is below the floor, the matrix is left exactly as it was.
static CuStatus apply_floor(CuMatrix s, double floor, int64_t *raised) {
  spectrum e;
  CMX_TRY(check_number(floor, true, "the floor must be finite"));
  CMX_TRY(decompose(s, true, &e));
  const int64_t count = raise_to(&e, floor);
  if (raised != NULL) *raised = count;
  return count > 0 ? recompose(s, &e) : kCuOk;
}

CuStatus CuSpMatrix_ApplyFloor(CuSpMatrix s, double floor, int64_t *raised) {
  return CMX_COMPOSE(apply_floor(s.full, floor, raised), OUT(SQUARE(s), "nn"),
                     OPTIONAL_RESULT(count, raised));
}

static CuStatus apply_matrix_floor(CuSpMatrix s, CuMatrix floor, double alpha, int64_t *raised) {
  CMX_TRY(check_number(alpha, alpha > 0, "alpha must be above 0"));
  const CuMatrix factor = cmx_copy_of(floor, kCuNoTrans),
                 inverse = cmx_temporary(floor.rows, floor.rows);
  const CuSpMatrix whitened = {cmx_temporary(floor.rows, floor.rows)};
  const CuStatus status = CuMatrix_CholeskyWithInverse(factor, inverse);
  if (status != kCuOk) return cmx_fail(status, "in factorising the floor, %s", cmx_cause());
  CMX_TRY(CuSpMatrix_AddMat2Sp(whitened, 1, inverse, kCuNoTrans, s, 0));
  int64_t count = 0;
  CMX_TRY(apply_floor(whitened.full, alpha, &count));
  if (raised != NULL) *raised = count;
  return count > 0 ? CuSpMatrix_AddMat2Sp(s, 1, factor, kCuNoTrans, whitened, 0) : kCuOk;
}

CuStatus CuSpMatrix_ApplyFloorSp(CuSpMatrix s, CuSpMatrix floor, double alpha, int64_t *raised) {
  return CMX_COMPOSE(apply_matrix_floor(s, floor.full, alpha, raised), OUT(SQUARE(s), "nn"),
                     IN(SQUARE(floor), "nn"), OPTIONAL_RESULT(count, raised));
}

CuStatus cmx_limit_condition(CuMatrix s, double max_cond, bool invert, bool must_be_semidefinite,
                             int64_t *raised) {
  spectrum e;
  cmx_set_temporary_type(kCuDouble);
  CMX_TRY(check_number(max_cond, max_cond >= 1, "max_cond must be 1 or more"));
  CMX_TRY(decompose(s, true, &e));
  if (must_be_semidefinite) CMX_TRY(make_semidefinite(&e, kSemidefiniteTolerance));
  const int64_t count =
      raise_to(&e, fmax(kMinEigenvalue, e.n > 0 ? e.values[e.n - 1] / max_cond : 0));
  if (raised != NULL) *raised = count;
  for (int64_t i = 0; i < e.n && invert; i++) e.values[i] = 1 / e.values[i];
  return count > 0 || invert ? recompose(s, &e) : kCuOk;
}

CuStatus CuSpMatrix_LimitCond(CuSpMatrix s, double max_cond, bool invert, int64_t *raised) {
  return CMX_COMPOSE(cmx_limit_condition(s.full, max_cond, invert, false, raised),
                     OUT(SQUARE(s), "nn"), OPTIONAL_RESULT(count, raised));
}
