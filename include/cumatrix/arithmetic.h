/* Arithmetic on each element, in any floating type: see types.h for those of 16 bits.
 *
 * The operands share one shape, type and device, except where a function takes "either precision":
 * that operand may be float or double, and is converted to the output's type. The output may be
 * exactly an input, but may not overlap it otherwise. beta = 0 does not read the old output. */
#ifndef CUMATRIX_ARITHMETIC_H_
#define CUMATRIX_ARITHMETIC_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* v += x. An int32 v needs an int32 value, and wraps round modulo 2^32. */
CuStatus CuVector_Add(CuVector v, double x);

/* m += x. */
CuStatus CuMatrix_Add(CuMatrix m, double x);

/* m[i, i] += x. m need not be square. */
CuStatus CuMatrix_AddToDiag(CuMatrix m, double x);

/* v *= alpha. With alpha = 0, NaN and infinity become NaN; CuVector_SetZero clears them. */
CuStatus CuVector_Scale(CuVector v, double alpha);

/* m *= alpha, as CuVector_Scale. */
CuStatus CuMatrix_Scale(CuMatrix m, double alpha);

/* v = alpha * x + beta * v, for x of either precision. Kaldi's default for beta is 1. */
CuStatus CuVector_AddVec(CuVector v, double alpha, CuVector x, double beta);

/* m += alpha * op(a). */
CuStatus CuMatrix_AddMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta);

/* v[i] += alpha * x[i]^2, for x of either precision. */
CuStatus CuVector_AddVec2(CuVector v, double alpha, CuVector x);

/* v[i] = alpha * x[i] * y[i] + beta * v[i]. The outer product is CuMatrix_AddVecVec. */
CuStatus CuVector_AddVecVec(CuVector v, double alpha, CuVector x, CuVector y, double beta);

/* m[r, c] = alpha * a[r, c] * b[r, c] + beta * m[r, c]. */
CuStatus CuMatrix_AddMatMatElements(CuMatrix m, double alpha, CuMatrix a, CuMatrix b, double beta);

/* v[i] = alpha * x[i] / y[i] + beta * v[i]. */
CuStatus CuVector_AddVecDivVec(CuVector v, double alpha, CuVector x, CuVector y, double beta);

/* m[r, c] = a[r, c] * b[r, c] / d[r, c], or a[r, c] where d[r, c] is 0. */
CuStatus CuMatrix_SetMatMatDivMat(CuMatrix m, CuMatrix a, CuMatrix b, CuMatrix d);

/* v[i] *= x[i], for x of either precision. */
CuStatus CuVector_MulElements(CuVector v, CuVector x);

/* m[r, c] *= a[r, c]. */
CuStatus CuMatrix_MulElements(CuMatrix m, CuMatrix a);

/* v[i] /= x[i], for x of either precision. */
CuStatus CuVector_DivElements(CuVector v, CuVector x);

/* m[r, c] /= a[r, c]. */
CuStatus CuMatrix_DivElements(CuMatrix m, CuMatrix a);

/* v[i] = 1 / v[i]. */
CuStatus CuVector_InvertElements(CuVector v);

/* m[r, c] = 1 / m[r, c]. */
CuStatus CuMatrix_InvertElements(CuMatrix m);

/* The next four take a factor from `factor`, a vector of length 1 and either precision on the
 * operands' device, such as the result of one of reduce.h's Into forms. The host does not wait. */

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
