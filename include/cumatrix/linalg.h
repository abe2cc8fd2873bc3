/* Factorisations, inverses and solves, in float and double: LAPACK on the host, cuSOLVER on a GPU.
 * spectral.h has eigenvalues and singular values.
 *
 * Operands share one type and device, and have fewer than 2^31 elements. Each call works on a copy,
 * in true float whatever the math mode, and waits for a GPU. If it fails, no operand has changed:
 *
 *   kCuErrorNotFinite      an input holds NaN or an infinity
 *   kCuErrorNotPosDef      a matrix is not positive definite, to working precision
 *   kCuErrorSingular       a pivot is zero, the result overflows, or an inverse has no right digit
 *   kCuErrorNoConvergence  an iteration gave up
 *   kCuErrorUnsupported    the operands are on the host, and the build has no LAPACK
 *
 * Every call that divides by a matrix that is not triangular, or takes it for definite, has one
 * test of working precision. Where the pivots leave a doubt, it measures the error of a solve, and
 * refuses the matrix if that is about half the solution or more. The size and the variables' units
 * do not count against a matrix. */
#ifndef CUMATRIX_LINALG_H_
#define CUMATRIX_LINALG_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* l = the factor with l * l' = s and a positive diagonal. l.full may be s.full. */
CuStatus CuTpMatrix_Cholesky(CuTpMatrix l, CuSpMatrix s);

/* Replaces m, of which only the lower triangle is read, by its Cholesky factor. */
CuStatus CuMatrix_Cholesky(CuMatrix m);

/* CuMatrix_Cholesky that also gives the inverse of the factor. */
CuStatus CuMatrix_CholeskyWithInverse(CuMatrix m, CuMatrix inverse);

/* Replaces a positive definite m, of which only the lower triangle is read, by its inverse. */
CuStatus CuMatrix_SymInvertPosDef(CuMatrix m);

/* *log_det = log(det(s)), for a positive definite s. */
CuStatus CuSpMatrix_LogPosDefDet(CuSpMatrix s, double *log_det);

/* Whether s is positive definite to working precision, so that it has a Cholesky factor. */
CuStatus CuSpMatrix_IsPosDef(CuSpMatrix s, bool *is_pos_def);

/* Replaces m by its inverse, through LU with pivoting. */
CuStatus CuMatrix_Invert(CuMatrix m);

/* CuMatrix_Invert, worked out in double. */
CuStatus CuMatrix_InvertDouble(CuMatrix m);

/* CuMatrix_Invert that also gives CuMatrix_LogDet of the old m. */
CuStatus CuMatrix_InvertWithLogDet(CuMatrix m, double *log_det, double *sign);

/* Replaces s, which need not be definite, by its inverse. */
CuStatus CuSpMatrix_Invert(CuSpMatrix s);

/* CuSpMatrix_Invert, worked out in double. */
CuStatus CuSpMatrix_InvertDouble(CuSpMatrix s);

/* Replaces l by its inverse. */
CuStatus CuTpMatrix_Invert(CuTpMatrix l);

/* CuTpMatrix_Invert, worked out in double. */
CuStatus CuTpMatrix_InvertDouble(CuTpMatrix l);

/* *log_det = log(|det(m)|), and unless `sign` is NULL, *sign = 1 or -1. A zero pivot is no error
 * here: it gives -inf and 0. */
CuStatus CuMatrix_LogDet(CuMatrix m, double *log_det, double *sign);

/* b = the inverse of op(l), times b. Each column of b is a right-hand side. */
CuStatus CuMatrix_SolveTriangular(CuMatrix b, CuTpMatrix l, CuTranspose tl);

/* b = the inverse of a positive definite s, times b. */
CuStatus CuMatrix_SolvePosDef(CuMatrix b, CuSpMatrix s);

/* CuMatrix_SolveTriangular for many systems. `factors` is n x n matrices one below another, and b
 * their n x k right-hand sides likewise. Upper triangles are ignored, but must be finite. */
CuStatus CuMatrix_SolveTriangularBatched(CuMatrix b, CuMatrix factors, CuTranspose tl);

/* CuMatrix_SolvePosDef for many systems, stacked in the same way. An error names the first that
 * failed. */
CuStatus CuMatrix_SolvePosDefBatched(CuMatrix b, CuMatrix systems);

/* Makes the rows orthonormal, as Gram-Schmidt would, for m with no more rows than columns. A row
 * that depends on those above it gets some direction that is orthogonal to them. */
CuStatus CuMatrix_OrthogonalizeRows(CuMatrix m);

/* Sets row k of m, which has N columns, to the k-th orthonormal DCT-II basis vector:
 * sqrt((k > 0 ? 2 : 1) / N) * cos(pi * k * (n + 0.5) / N). It needs no LAPACK. */
CuStatus CuMatrix_ComputeDctMatrix(CuMatrix m);

CUMATRIX_END_API

#endif /* CUMATRIX_LINALG_H_ */
