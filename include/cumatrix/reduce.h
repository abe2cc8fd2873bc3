/* Reductions of objects of any floating type to one number, or one for each row or column.
 *
 * Short runs are added in the type computed in and their sums in double, in a fixed order. A form
 * that returns the number waits for it. An Into form does not wait: it writes to `result`, a float
 * or double vector of length 1 on the operands' device, which arithmetic.h's ScaleBy forms take. A
 * NaN among the elements gives NaN, or false. A refused call does too.
 *
 * A total of float elements may be too large for a float, and a 2-norm holds however large or small
 * the squares are. The products in a dot product, and the sums of a row or column, are those of
 * the type computed in, as in a matrix product. */
#ifndef CUMATRIX_REDUCE_H_
#define CUMATRIX_REDUCE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* *sum = the sum of the elements; 0 if there are none. */
CuStatus CuVector_Sum(CuVector v, double *sum);

/* *sum = the sum of the elements; 0 if there are none. */
CuStatus CuMatrix_Sum(CuMatrix m, double *sum);

/* *dot = the sum of a[i] * b[i]. */
CuStatus CuVector_VecVec(CuVector a, CuVector b, double *dot);

/* result[0] = the sum of the elements. */
CuStatus CuVector_SumInto(CuVector result, CuVector v);

/* result[0] = the sum of the elements. */
CuStatus CuMatrix_SumInto(CuVector result, CuMatrix m);

/* result[0] = the sum of a[i] * b[i]. */
CuStatus CuVector_VecVecInto(CuVector result, CuVector a, CuVector b);

/* *equal = whether |a - b| <= tolerance * |a| in the 2-norm (Kaldi's default tolerance is 0.01).
 * It is false if any element is NaN or infinite, and if the call is refused. */
CuStatus CuVector_ApproxEqual(CuVector a, CuVector b, double tolerance, bool *equal);

/* CuVector_ApproxEqual in the Frobenius norm. */
CuStatus CuMatrix_ApproxEqual(CuMatrix a, CuMatrix b, double tolerance, bool *equal);

/* *sum = the sum of log(v[i]). */
CuStatus CuVector_SumLog(CuVector v, double *sum);

/* *trace = the sum of m[i, i], for a square m. For any other, sum CuMatrix_Diag(m). */
CuStatus CuMatrix_Trace(CuMatrix m, double *trace);

/* *largest = the largest element, or -inf if there are none. v may also be int32. */
CuStatus CuVector_Max(CuVector v, double *largest);

/* The same for a matrix. */
CuStatus CuMatrix_Max(CuMatrix m, double *largest);

/* *smallest = the smallest element, or +inf if there are none. v may also be int32. */
CuStatus CuVector_Min(CuVector v, double *smallest);

/* The same for a matrix. */
CuStatus CuMatrix_Min(CuMatrix m, double *smallest);

/* result[0] = the largest element. */
CuStatus CuVector_MaxInto(CuVector result, CuVector v);

/* result[0] = the smallest element. */
CuStatus CuVector_MinInto(CuVector result, CuVector v);

/* *norm = (the sum of |v[i]|^p)^(1 / p), for p >= 0. p = 0 counts the elements other than 0, and an
 * infinite p gives the largest magnitude. Powers that would overflow or underflow are rescaled. */
CuStatus CuVector_Norm(CuVector v, double p, double *norm);

/* *norm = the root of the sum of the elements' squares, as CuVector_Norm. */
CuStatus CuMatrix_FrobeniusNorm(CuMatrix m, double *norm);

/* result[0] = the p-norm, for p of 0, 1, 2 or infinity. */
CuStatus CuVector_NormInto(CuVector result, CuVector v, double p);

/* result[0] = the Frobenius norm. */
CuStatus CuMatrix_FrobeniusNormInto(CuVector result, CuMatrix m);

/* *zero = whether no element's magnitude is above `cutoff` (Kaldi's default is 1e-6). */
CuStatus CuVector_IsZero(CuVector v, double cutoff, bool *zero);

/* The same for a matrix (Kaldi's default is 1e-5). */
CuStatus CuMatrix_IsZero(CuMatrix m, double cutoff, bool *zero);

/* *unit = whether the squares of the elements of m - I add up to no more than tolerance * m.rows
 * (Kaldi's default is 0.001). m need not be square. */
CuStatus CuMatrix_IsUnit(CuMatrix m, double tolerance, bool *unit);

/* *diagonal = whether the magnitudes off the diagonal add up to no more than `cutoff` times those
 * on it (Kaldi's default is 1e-5). */
CuStatus CuMatrix_IsDiagonal(CuMatrix m, double cutoff, bool *diagonal);

/* *symmetric = whether m is square and, over the lower triangle with the diagonal, the magnitudes
 * of m - m' add up to no more than `cutoff` times those of m + m' (Kaldi's default is 1e-5). */
CuStatus CuMatrix_IsSymmetric(CuMatrix m, double cutoff, bool *symmetric);

/* v = alpha * (the rows of m, added together) + beta * v. Kaldi's default for beta is 1. */
CuStatus CuVector_AddRowSumMat(CuVector v, double alpha, CuMatrix m, double beta);

/* v = alpha * (the columns of m, added together) + beta * v. As in product.h, alpha = 0 does not
 * read m. */
CuStatus CuVector_AddColSumMat(CuVector v, double alpha, CuMatrix m, double beta);

/* The mean of each column, and the mean squared distance from it, in one pass over m. They are
 * worked out in double, relative to the first row, so a large mean costs no accuracy. Each output
 * is float or double. With no rows both are NaN. */
CuStatus CuVector_MeanAndVariancePerCol(CuVector mean, CuVector variance, CuMatrix m);

CUMATRIX_END_API

#endif /* CUMATRIX_REDUCE_H_ */
