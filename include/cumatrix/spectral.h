/* Eigenvalues, singular values, and the functions built on them. The rules and status codes are
 * those of linalg.h. To omit an optional output, pass `{0}` or a null pointer. */
#ifndef CUMATRIX_SPECTRAL_H_
#define CUMATRIX_SPECTRAL_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Computes the eigendecomposition s = p * diag(values) * p'. The eigenvalues are in ascending
 * order, and the columns of p are orthonormal. p is optional. */
CuStatus CuSpMatrix_Eig(CuSpMatrix s, CuVector values, CuMatrix p);

/* Like CuSpMatrix_Eig, but floors negative eigenvalues at 0. Returns kCuErrorNotPosDef if an
 * eigenvalue is below -tolerance times the largest one. Kaldi's default tolerance is 0.001. */
CuStatus CuSpMatrix_SymPosSemiDefEig(CuSpMatrix s, CuVector values, CuMatrix p, double tolerance);

/* Computes the k eigenvalues of largest absolute value, largest first, where k is the length of
 * `values`. The columns of p receive their eigenvectors.
 *
 * The results come from `lanczos_dim` Lanczos iterations with a fixed starting vector, so the last
 * ones are the least accurate. A `lanczos_dim` of 0 means max(k + 50, 1.5 * k). With as many
 * iterations as s has rows, the results are exact. */
CuStatus CuSpMatrix_TopEigs(CuSpMatrix s, CuVector values, CuMatrix p, int64_t lanczos_dim);

/* Computes the real eigendecomposition m * p = p * d of a square matrix on the host. On a GPU it
 * returns kCuErrorUnsupported. `real` and `imaginary` receive the eigenvalues. d is diagonal,
 * except for a block [x y; -y x] for each conjugate pair of eigenvalues x + iy and x - iy, which
 * are returned in that order. */
CuStatus CuMatrix_Eig(CuMatrix m, CuMatrix p, CuVector real, CuVector imaginary);

/* Builds the block-diagonal matrix d that CuMatrix_Eig describes. This works on any device, and
 * does not need LAPACK. */
CuStatus CuMatrix_CreateEigenvalueMatrix(CuMatrix d, CuVector real, CuVector imaginary);

/* Replaces a square matrix m on the host with its matrix power, computed in double. Returns
 * kCuErrorRange if m has a negative eigenvalue. Returns kCuErrorSingular if m has too few
 * independent eigenvectors, or if m is singular and the power is negative. */
CuStatus CuMatrix_Power(CuMatrix m, double power);

/* Sets the rows of u to the principal directions of the rows of x, strongest first. The optional
 * output a is set to x * u'. The mean is not subtracted from x. The number of rows of u must not
 * exceed either dimension of x. */
CuStatus CuMatrix_ComputePca(CuMatrix x, CuMatrix u, CuMatrix a);

/* *largest = the largest absolute value of an eigenvalue. */
CuStatus CuSpMatrix_MaxAbsEig(CuSpMatrix s, double *largest);

/* *cond = the ratio of the largest to the smallest absolute value of an eigenvalue. It is infinite
 * if the smallest is 0, and 1 if s is empty. */
CuStatus CuSpMatrix_Cond(CuSpMatrix s, double *cond);

/* Replaces a positive semidefinite s with its matrix power. */
CuStatus CuSpMatrix_ApplyPow(CuSpMatrix s, double power);

/* Floors the eigenvalues of s at `floor`. The optional output *raised is the number of eigenvalues
 * that were raised. */
CuStatus CuSpMatrix_ApplyFloor(CuSpMatrix s, double floor, int64_t *raised);

/* Floors s so that s - alpha * floor is positive semidefinite. `floor` must be positive definite,
 * and alpha must be positive. With l * l' = alpha * floor, this floors the eigenvalues of
 * inverse(l) * s * inverse(l)' at 1. */
CuStatus CuSpMatrix_ApplyFloorSp(CuSpMatrix s, CuSpMatrix floor, double alpha, int64_t *raised);

/* Limits the condition number of s by flooring its eigenvalues at max(largest / max_cond, 1e-40),
 * and then inverts s if `invert` is true. The function computes in double. Kaldi's default for
 * max_cond is 1e5. */
CuStatus CuSpMatrix_LimitCond(CuSpMatrix s, double max_cond, bool invert, int64_t *raised);

/* Computes the singular value decomposition m = u * diag(values) * vt, with the values in
 * descending order. If m is R x C and k = min(R, C), then u is R x k and vt is k x C. Both u and vt
 * are optional. */
CuStatus CuMatrix_Svd(CuMatrix m, CuVector values, CuMatrix u, CuMatrix vt);

/* Sorts `values` into descending order, and permutes the columns of u and the rows of vt to match.
 * Both u and vt are optional. If `by_size` is true, which is Kaldi's default, the order is by
 * absolute value. This function does not need LAPACK. */
CuStatus CuMatrix_SortSvd(CuVector values, CuMatrix u, CuMatrix vt, bool by_size);

/* Moves x towards the maximum of g' * x - x' * s * x / 2, for a positive semidefinite s. The
 * function computes in double, and limits the condition number of s to max_cond. With
 * `precondition`, s is first scaled to have a unit diagonal. Kaldi's defaults are 1e4 and true.
 *
 * The optional output *gain is the increase in the objective. x is left unchanged if the objective
 * would decrease or if s is 0. */
CuStatus CuSpMatrix_SolveQuadraticProblem(CuVector x, CuSpMatrix s, CuVector g, double max_cond,
                                          bool precondition, double *gain);

/* Like CuSpMatrix_SolveQuadraticProblem, but maximises
 * trace(m' * p * y) - trace(p * m * q * m') / 2 over m. The matrix q takes the role of s. */
CuStatus CuSpMatrix_SolveQuadraticMatrixProblem(CuMatrix m, CuSpMatrix q, CuMatrix y, CuSpMatrix p,
                                                double max_cond, bool precondition, double *gain);

/* Like CuSpMatrix_SolveQuadraticProblem, but maximises
 * trace(m' * g) - trace(p1 * m * q1 * m') / 2 - trace(p2 * m * q2 * m') / 2 over m. p1 must be
 * positive definite. The function solves one problem of the size of q1 for each row of m. */
CuStatus CuSpMatrix_SolveDoubleQuadraticMatrixProblem(CuMatrix m, CuMatrix g, CuSpMatrix p1,
                                                      CuSpMatrix p2, CuSpMatrix q1, CuSpMatrix q2,
                                                      double max_cond, bool precondition,
                                                      double *gain);

/* Improves x as a solution of s * x = b by conjugate gradients, until the norm of the residual is
 * at most max_error. s must be positive definite. A negative max_iterations means the dimension
 * plus 5. If the residual ends up larger than it started, the function falls back on
 * CuSpMatrix_SolveQuadraticProblem. The output *iterations is optional. */
CuStatus CuSpMatrix_LinearCgd(CuVector x, CuSpMatrix s, CuVector b, int64_t max_iterations,
                              double max_error, int64_t *iterations);

CUMATRIX_END_API

#endif /* CUMATRIX_SPECTRAL_H_ */
