/* Reductions of float and double objects to one number.
 *
 * Short runs are added in the element type and their sums in double, in a fixed order. A form that
 * returns the number waits for it. An Into form does not wait: it writes to `result`, a float or
 * double vector of length 1 on the operands' device. */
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

CUMATRIX_END_API

#endif /* CUMATRIX_REDUCE_H_ */
