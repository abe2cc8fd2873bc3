/* Eigenvalues, singular values, and what is built on them. linalg.h gives the rules and statuses.
 * An output that is called optional may be `{0}`, or a null pointer. */
#ifndef CUMATRIX_SPECTRAL_H_
#define CUMATRIX_SPECTRAL_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* s = p * diag(values) * p', with the values ascending and orthonormal columns in the optional p.
 */
CuStatus CuSpMatrix_Eig(CuSpMatrix s, CuVector values, CuMatrix p);

/* CuSpMatrix_Eig with negative values raised to 0. One below -tolerance times the largest is
 * kCuErrorNotPosDef. Kaldi's default is 0.001. */
CuStatus CuSpMatrix_SymPosSemiDefEig(CuSpMatrix s, CuVector values, CuMatrix p, double tolerance);

/* The k eigenvalues of the largest size, in that order, for `values` of length k, and their vectors
 * as the columns of p. They are those within `lanczos_dim` steps of Lanczos's method from a fixed
 * start, so the last are the least accurate. 0 means k + 50 or 1.5 k steps, whichever is more. With
 * as many steps as s has rows, they are exact. */
CuStatus CuSpMatrix_TopEigs(CuSpMatrix s, CuVector values, CuMatrix p, int64_t lanczos_dim);

/* m * p = p * d for a square m on the host; a GPU gives kCuErrorUnsupported. d is diagonal, but for
 * a block [x y; -y x] for each pair of eigenvalues x + iy and x - iy, in that order. */
CuStatus CuMatrix_Eig(CuMatrix m, CuMatrix p, CuVector real, CuVector imaginary);

/* Sets d to that matrix, on any device. It needs no LAPACK. */
CuStatus CuMatrix_CreateEigenvalueMatrix(CuMatrix d, CuVector real, CuVector imaginary);

/* Raises a square m on the host to a power, as a matrix, in double. A negative eigenvalue gives
 * kCuErrorRange. Too few eigenvectors, or a negative power of a singular m, give kCuErrorSingular.
 */
CuStatus CuMatrix_Power(CuMatrix m, double power);

/* The rows of u become the principal directions of the rows of x, the strongest first, and the
 * optional a = x * u'. No mean is taken off. u has no more rows than either side of x. */
CuStatus CuMatrix_ComputePca(CuMatrix x, CuMatrix u, CuMatrix a);

/* *largest = the largest size of an eigenvalue. */
CuStatus CuSpMatrix_MaxAbsEig(CuSpMatrix s, double *largest);

/* *cond = the largest size of an eigenvalue over the smallest: inf if that is 0, 1 if s is empty.
 */
CuStatus CuSpMatrix_Cond(CuSpMatrix s, double *cond);

/* Raises a positive semidefinite s to a power, as a matrix. */
CuStatus CuSpMatrix_ApplyPow(CuSpMatrix s, double power);

/* Raises the eigenvalues below `floor` to it. The optional *raised gets their number. */
CuStatus CuSpMatrix_ApplyFloor(CuSpMatrix s, double floor, int64_t *raised);

/* Raises s until s - alpha * floor is positive semidefinite, for a positive definite floor and
 * alpha > 0. With l * l' = alpha * floor, it floors inverse(l) * s * inverse(l)' at 1. */
CuStatus CuSpMatrix_ApplyFloorSp(CuSpMatrix s, CuSpMatrix floor, double alpha, int64_t *raised);

/* Floors the eigenvalues at the largest over max_cond, and at 1e-40, and then inverts s if asked.
 * It works in double. Kaldi's default for max_cond is 1e5. */
CuStatus CuSpMatrix_LimitCond(CuSpMatrix s, double max_cond, bool invert, int64_t *raised);

/* m = u * diag(values) * vt, with the values descending. For m of R x C and k the smaller, the
 * optional u is R x k and the optional vt is k x C. */
CuStatus CuMatrix_Svd(CuMatrix m, CuVector values, CuMatrix u, CuMatrix vt);

/* Sorts the values into descending order, of size if `by_size` as is Kaldi's default, and the
 * columns of the optional u and the rows of the optional vt with them. It needs no LAPACK. */
CuStatus CuMatrix_SortSvd(CuVector values, CuMatrix u, CuMatrix vt, bool by_size);

/* Moves x towards the maximum of g' * x - x' * s * x / 2, for a positive semidefinite s whose
 * condition number is limited to max_cond. With `precondition`, that is after s is scaled to a unit
 * diagonal. Kaldi's defaults are 1e4 and true. The optional *gain gets the rise; if there would be
 * a fall, or s is 0, x stays. It works in double. */
CuStatus CuSpMatrix_SolveQuadraticProblem(CuVector x, CuSpMatrix s, CuVector g, double max_cond,
                                          bool precondition, double *gain);

/* The same for m and trace(m' * p * y) - trace(p * m * q * m') / 2, with q in the place of s. */
CuStatus CuSpMatrix_SolveQuadraticMatrixProblem(CuMatrix m, CuSpMatrix q, CuMatrix y, CuSpMatrix p,
                                                double max_cond, bool precondition, double *gain);

/* The same for trace(m' * g) - trace(p1 * m * q1 * m') / 2 - trace(p2 * m * q2 * m') / 2, with a
 * positive definite p1. It solves a problem of the size of q1 for each row of m. */
CuStatus CuSpMatrix_SolveDoubleQuadraticMatrixProblem(CuMatrix m, CuMatrix g, CuSpMatrix p1,
                                                      CuSpMatrix p2, CuSpMatrix q1, CuSpMatrix q2,
                                                      double max_cond, bool precondition,
                                                      double *gain);

/* Improves x towards s * x = b by conjugate gradients, for a positive definite s, until the norm of
 * the residual is at most max_error. A negative max_iterations means the dimension plus 5. If the
 * residual has grown, it solves the quadratic problem instead. *iterations is optional. */
CuStatus CuSpMatrix_LinearCgd(CuVector x, CuSpMatrix s, CuVector b, int64_t max_iterations,
                              double max_error, int64_t *iterations);

CUMATRIX_END_API

#endif /* CUMATRIX_SPECTRAL_H_ */
