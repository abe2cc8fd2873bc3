/* Factorisations, inverses and linear solves in float and double. They use LAPACK on the host and
 * cuSOLVER on a GPU. If the build has LAPACK, a small problem on a GPU is copied to the host and
 * solved there, because that is faster. spectral.h has eigenvalues and singular values.
 *
 * The operands must have the same type and device, and fewer than 2^31 elements each. Each call
 * works on a copy, uses full precision in every math mode, and waits for the GPU. A call that fails
 * leaves all operands unchanged, and may return:
 *
 *   kCuErrorNotFinite      an input contains NaN or an infinity
 *   kCuErrorNotPosDef      a matrix is not positive definite to working precision
 *   kCuErrorSingular       a pivot is zero, the result overflows, or no digit of it is correct
 *   kCuErrorNoConvergence  an iteration did not converge
 *   kCuErrorUnsupported    the operands are on the host, and the build has no LAPACK
 *
 * Every function that inverts or solves with a non-triangular matrix, or that requires a definite
 * matrix, applies the same test of "working precision". If the pivots are inconclusive, it measures
 * the error of a solve, and rejects the matrix if that error is about half of the solution or more.
 * A matrix is not rejected merely for being large or badly scaled. */
#ifndef CUMATRIX_LINALG_H_
#define CUMATRIX_LINALG_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Sets l to the Cholesky factor of s, so that l * l' = s and the diagonal of l is positive. l.full
 * may be the same matrix as s.full. */
CuStatus CuTpMatrix_Cholesky(CuTpMatrix l, CuSpMatrix s);

/* Replaces m with its Cholesky factor. Only the lower triangle of m is read. */
CuStatus CuMatrix_Cholesky(CuMatrix m);

/* Like CuMatrix_Cholesky, and also stores the inverse of the factor in `inverse`. */
CuStatus CuMatrix_CholeskyWithInverse(CuMatrix m, CuMatrix inverse);

/* Replaces the positive definite matrix m with its inverse. Only the lower triangle of m is
 * read. */
CuStatus CuMatrix_SymInvertPosDef(CuMatrix m);

/* *log_det = log(det(s)), for a positive definite s. */
CuStatus CuSpMatrix_LogPosDefDet(CuSpMatrix s, double *log_det);

/* Tests whether s is positive definite to working precision, and so has a Cholesky factor. */
CuStatus CuSpMatrix_IsPosDef(CuSpMatrix s, bool *is_pos_def);

/* Replaces m with its inverse, using LU factorisation with pivoting. */
CuStatus CuMatrix_Invert(CuMatrix m);

/* Like CuMatrix_Invert, but computes in double. */
CuStatus CuMatrix_InvertDouble(CuMatrix m);

/* Like CuMatrix_Invert, and also returns the results of CuMatrix_LogDet for the original m. */
CuStatus CuMatrix_InvertWithLogDet(CuMatrix m, double *log_det, double *sign);

/* Replaces s with its inverse. s need not be definite. */
CuStatus CuSpMatrix_Invert(CuSpMatrix s);

/* Like CuSpMatrix_Invert, but computes in double. */
CuStatus CuSpMatrix_InvertDouble(CuSpMatrix s);

/* Replaces l with its inverse. */
CuStatus CuTpMatrix_Invert(CuTpMatrix l);

/* Like CuTpMatrix_Invert, but computes in double. */
CuStatus CuTpMatrix_InvertDouble(CuTpMatrix l);

/* *log_det = log(|det(m)|). If `sign` is not NULL, *sign is set to 1 or -1. A zero pivot is not an
 * error here: it gives a *log_det of -inf and a *sign of 0. */
CuStatus CuMatrix_LogDet(CuMatrix m, double *log_det, double *sign);

/* Solves op(l) * x = b, and overwrites b with x. Each column of b is a right-hand side. */
CuStatus CuMatrix_SolveTriangular(CuMatrix b, CuTpMatrix l, CuTranspose tl);

/* Solves s * x = b for a positive definite s, and overwrites b with x. */
CuStatus CuMatrix_SolvePosDef(CuMatrix b, CuSpMatrix s);

/* The batched form of CuMatrix_SolveTriangular. `factors` is a vertical stack of n x n matrices,
 * and b is a vertical stack of their n x k right-hand sides. The upper triangles are ignored, but
 * must be finite. */
CuStatus CuMatrix_SolveTriangularBatched(CuMatrix b, CuMatrix factors, CuTranspose tl);

/* The batched form of CuMatrix_SolvePosDef, with operands stacked as in
 * CuMatrix_SolveTriangularBatched. An error names the first system that failed. */
CuStatus CuMatrix_SolvePosDefBatched(CuMatrix b, CuMatrix systems);

/* Makes the rows of m orthonormal, with the result that Gram-Schmidt would give. m must have no
 * more rows than columns. A row that is linearly dependent on the rows above it is replaced with an
 * arbitrary direction orthogonal to them. */
CuStatus CuMatrix_OrthogonalizeRows(CuMatrix m);

/* Sets row k of m to the k-th orthonormal DCT-II basis vector. For N columns, element n is
 * sqrt((k > 0 ? 2 : 1) / N) * cos(pi * k * (n + 0.5) / N). This function does not need LAPACK. */
CuStatus CuMatrix_ComputeDctMatrix(CuMatrix m);

CUMATRIX_END_API

#endif /* CUMATRIX_LINALG_H_ */
