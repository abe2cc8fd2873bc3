/* Elementwise arithmetic in any floating-point type. types.h describes how half and bfloat16 are
 * computed.
 *
 * All operands must have the same shape, type and device. The exception is an operand described as
 * "of either precision": it may be float or double, and is converted to the output's type. With a
 * 16-bit output it may be float instead. The output may be the same object as an input, but must
 * not overlap an input in any other way. With beta = 0, the previous contents of the output are not
 * read. */
#ifndef CUMATRIX_ARITHMETIC_H_
#define CUMATRIX_ARITHMETIC_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* v += x. If v is int32, x must be an integer that fits in int32, and the sum wraps modulo 2^32. */
CuStatus CuVector_Add(CuVector v, double x);

/* m += x. m may be int32, as in CuVector_Add. */
CuStatus CuMatrix_Add(CuMatrix m, double x);

/* m[i, i] += x. m need not be square, and may be int32. */
CuStatus CuMatrix_AddToDiag(CuMatrix m, double x);

/* v *= alpha. With alpha = 0, NaN and infinite elements become NaN; use CuVector_SetZero to clear
 * them. */
CuStatus CuVector_Scale(CuVector v, double alpha);

/* m *= alpha. Special values behave as in CuVector_Scale. */
CuStatus CuMatrix_Scale(CuMatrix m, double alpha);

/* v = alpha * x + beta * v, for x of either precision. Kaldi's default for beta is 1. */
CuStatus CuVector_AddVec(CuVector v, double alpha, CuVector x, double beta);

/* m += alpha * op(a), for a of either precision. */
CuStatus CuMatrix_AddMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta);

/* v[i] += alpha * x[i]^2, for x of either precision. */
CuStatus CuVector_AddVec2(CuVector v, double alpha, CuVector x);

/* v[i] = alpha * x[i] * y[i] + beta * v[i]. For the outer product, see CuMatrix_AddVecVec. */
CuStatus CuVector_AddVecVec(CuVector v, double alpha, CuVector x, CuVector y, double beta);

/* m[r, c] = alpha * a[r, c] * b[r, c] + beta * m[r, c]. */
CuStatus CuMatrix_AddMatMatElements(CuMatrix m, double alpha, CuMatrix a, CuMatrix b, double beta);

/* v[i] = alpha * x[i] / y[i] + beta * v[i]. */
CuStatus CuVector_AddVecDivVec(CuVector v, double alpha, CuVector x, CuVector y, double beta);

/* m[r, c] = a[r, c] * b[r, c] / d[r, c], or a[r, c] where d[r, c] is 0. */
CuStatus CuMatrix_SetMatMatDivMat(CuMatrix m, CuMatrix a, CuMatrix b, CuMatrix d);

/* v[i] *= x[i], for x of either precision. */
CuStatus CuVector_MulElements(CuVector v, CuVector x);

/* m[r, c] *= a[r, c], for a of either precision. */
CuStatus CuMatrix_MulElements(CuMatrix m, CuMatrix a);

/* v[i] /= x[i], for x of either precision. */
CuStatus CuVector_DivElements(CuVector v, CuVector x);

/* m[r, c] /= a[r, c], for a of either precision. */
CuStatus CuMatrix_DivElements(CuMatrix m, CuMatrix a);

/* v[i] = 1 / v[i]. */
CuStatus CuVector_InvertElements(CuVector v);

/* m[r, c] = 1 / m[r, c]. */
CuStatus CuMatrix_InvertElements(CuMatrix m);

/* The next four functions read their scale from device memory, so the host does not wait for it.
 * `factor` is a float or double vector of length 1 on the operands' device, such as the result of
 * CuVector_SumInto in reduce.h. */

/* v *= factor[0]. */
CuStatus CuVector_ScaleBy(CuVector v, CuVector factor);

/* m *= factor[0]. */
CuStatus CuMatrix_ScaleBy(CuMatrix m, CuVector factor);

/* v += alpha * factor[0] * x. */
CuStatus CuVector_AddVecScaledBy(CuVector v, double alpha, CuVector factor, CuVector x);

/* m += alpha * factor[0] * a. */
CuStatus CuMatrix_AddMatScaledBy(CuMatrix m, double alpha, CuVector factor, CuMatrix a);

CUMATRIX_END_API

#endif /* CUMATRIX_ARITHMETIC_H_ */
