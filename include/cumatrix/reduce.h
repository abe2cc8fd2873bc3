/* Reductions to a single number, or to one number for each row or column, in any floating-point
 * type.
 *
 * Short runs of elements are summed in the compute type, and those partial sums are added in
 * double, in a fixed order. If any element is NaN, or if the call is rejected, the result is NaN or
 * false.
 *
 * A function that returns its result to the host waits for the GPU. The functions whose names end
 * in Into do not wait. They write to `result`, a float or double vector of length 1 on the
 * operands' device, which can be passed to functions such as CuVector_ScaleBy in arithmetic.h.
 *
 * The total of float elements may exceed the range of float, and a 2-norm is correct even if the
 * squares would overflow or underflow. However, the products within a dot product, and the sums of
 * individual rows or columns, are limited to the compute type, as they are in a matrix product. */
#ifndef CUMATRIX_REDUCE_H_
#define CUMATRIX_REDUCE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* *sum = the sum of the elements, or 0 if there are none. */
CuStatus CuVector_Sum(CuVector v, double *sum);

/* *sum = the sum of the elements, or 0 if there are none. */
CuStatus CuMatrix_Sum(CuMatrix m, double *sum);

/* *dot = the sum of a[i] * b[i]. */
CuStatus CuVector_VecVec(CuVector a, CuVector b, double *dot);

/* result[0] = the sum of the elements. */
CuStatus CuVector_SumInto(CuVector result, CuVector v);

/* result[0] = the sum of the elements. */
CuStatus CuMatrix_SumInto(CuVector result, CuMatrix m);

/* result[0] = the sum of a[i] * b[i]. */
CuStatus CuVector_VecVecInto(CuVector result, CuVector a, CuVector b);

/* Tests whether ||a - b|| <= tolerance * ||a|| in the 2-norm. Kaldi's default tolerance is 0.01.
 * The result is false if any element is NaN or infinite, or if the call is rejected. */
CuStatus CuVector_ApproxEqual(CuVector a, CuVector b, double tolerance, bool *equal);

/* Like CuVector_ApproxEqual, in the Frobenius norm. */
CuStatus CuMatrix_ApproxEqual(CuMatrix a, CuMatrix b, double tolerance, bool *equal);

/* *sum = the sum of log(v[i]). */
CuStatus CuVector_SumLog(CuVector v, double *sum);

/* *trace = the sum of m[i, i], for a square m. For other shapes, pass CuMatrix_Diag(m) to
 * CuVector_Sum. */
CuStatus CuMatrix_Trace(CuMatrix m, double *trace);

/* *largest = the largest element, or -inf if there are none. v may also be int32. */
CuStatus CuVector_Max(CuVector v, double *largest);

/* Like CuVector_Max, for a matrix. */
CuStatus CuMatrix_Max(CuMatrix m, double *largest);

/* *smallest = the smallest element, or +inf if there are none. v may also be int32. */
CuStatus CuVector_Min(CuVector v, double *smallest);

/* Like CuVector_Min, for a matrix. */
CuStatus CuMatrix_Min(CuMatrix m, double *smallest);

/* result[0] = the largest element. */
CuStatus CuVector_MaxInto(CuVector result, CuVector v);

/* result[0] = the smallest element. */
CuStatus CuVector_MinInto(CuVector result, CuVector v);

/* *norm = (the sum of |v[i]|^p)^(1 / p), for p >= 0. p = 0 counts the non-zero elements, and an
 * infinite p gives the largest absolute value. The elements are rescaled if their powers would
 * overflow or underflow. */
CuStatus CuVector_Norm(CuVector v, double p, double *norm);

/* *norm = the square root of the sum of the squared elements, rescaled as in CuVector_Norm. */
CuStatus CuMatrix_FrobeniusNorm(CuMatrix m, double *norm);

/* result[0] = the p-norm of v. p must be 0, 1, 2 or infinity. */
CuStatus CuVector_NormInto(CuVector result, CuVector v, double p);

/* result[0] = the Frobenius norm. */
CuStatus CuMatrix_FrobeniusNormInto(CuVector result, CuMatrix m);

/* Tests whether every element's absolute value is at most `cutoff`. Kaldi's default is 1e-6. */
CuStatus CuVector_IsZero(CuVector v, double cutoff, bool *zero);

/* Tests whether every element's absolute value is at most `cutoff`. Kaldi's default is 1e-5. */
CuStatus CuMatrix_IsZero(CuMatrix m, double cutoff, bool *zero);

/* Tests whether the sum of the squared elements of m - I is at most tolerance * m.rows. Kaldi's
 * default tolerance is 0.001. m need not be square. */
CuStatus CuMatrix_IsUnit(CuMatrix m, double tolerance, bool *unit);

/* Tests whether the sum of the absolute values off the diagonal is at most `cutoff` times the sum
 * of those on the diagonal. Kaldi's default is 1e-5. */
CuStatus CuMatrix_IsDiagonal(CuMatrix m, double cutoff, bool *diagonal);

/* Tests whether m is square and the sum of |m - m'| is at most `cutoff` times the sum of |m + m'|.
 * Both sums run over the lower triangle, including the diagonal. Kaldi's default is 1e-5. */
CuStatus CuMatrix_IsSymmetric(CuMatrix m, double cutoff, bool *symmetric);

/* v[c] = alpha * (the sum over r of m[r, c]) + beta * v[c]. Kaldi's default for beta is 1. */
CuStatus CuVector_AddRowSumMat(CuVector v, double alpha, CuMatrix m, double beta);

/* v[r] = alpha * (the sum over c of m[r, c]) + beta * v[r]. As in product.h, m is not read if alpha
 * is 0. */
CuStatus CuVector_AddColSumMat(CuVector v, double alpha, CuMatrix m, double beta);

/* Computes the mean and the population variance of each column. Both are accumulated in double
 * relative to the first row, so a large mean does not cost accuracy. A double matrix then gets a
 * second pass, relative to the mean. Each output may be float or double. If m has no rows, both are
 * NaN. */
CuStatus CuVector_MeanAndVariancePerCol(CuVector mean, CuVector variance, CuMatrix m);

CUMATRIX_END_API

#endif /* CUMATRIX_REDUCE_H_ */
