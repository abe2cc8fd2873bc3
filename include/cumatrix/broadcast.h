/* Arithmetic that broadcasts a vector or a smaller matrix over a matrix, in any floating-point
 * type.
 *
 * The operands follow the rules of arithmetic.h. In addition, a broadcast operand must not overlap
 * the output. */
#ifndef CUMATRIX_BROADCAST_H_
#define CUMATRIX_BROADCAST_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* m[r, c] = alpha * row[c] + beta * m[r, c], for `row` of either precision. Kaldi's default for
 * beta is 1 in all the functions of this header. */
CuStatus CuMatrix_AddVecToRows(CuMatrix m, double alpha, CuVector row, double beta);

/* m[r, c] = alpha * col[r] + beta * m[r, c], for `col` of either precision. */
CuStatus CuMatrix_AddVecToCols(CuMatrix m, double alpha, CuVector col, double beta);

/* m[r, c] *= scale[c]. */
CuStatus CuMatrix_MulColsVec(CuMatrix m, CuVector scale);

/* m[r, c] *= scale[r]. */
CuStatus CuMatrix_MulRowsVec(CuMatrix m, CuVector scale);

/* m[r, c] *= 1 / divisor[r]. The reciprocal is rounded before the multiplication. */
CuStatus CuMatrix_DivRowsVec(CuMatrix m, CuVector divisor);

/* m[r, c] *= a[r, c / g], where m is g times as wide as a. */
CuStatus CuMatrix_MulRowsGroupMat(CuMatrix m, CuMatrix a);

/* m[r, c] = alpha * x[r] * op(a)[r, c] + beta * m[r, c]. */
CuStatus CuMatrix_AddDiagVecMat(CuMatrix m, double alpha, CuVector x, CuMatrix a, CuTranspose ta,
                                double beta);

/* m[r, c] = alpha * op(a)[r, c] * x[c] + beta * m[r, c]. */
CuStatus CuMatrix_AddMatDiagVec(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                                double beta);

/* With p = alpha * x[r] * y[c], plus[r, c] += max(p, 0) and minus[r, c] += max(-p, 0). */
CuStatus CuMatrix_AddOuterProductPlusMinus(CuMatrix plus, CuMatrix minus, double alpha, CuVector x,
                                           CuVector y);

/* If op(a) is a grid of blocks of m's shape, m += alpha * the sum of those blocks. If m is a grid
 * of blocks of op(a)'s shape, alpha * op(a) is added to each block. m and a must not overlap unless
 * they have the same shape. */
CuStatus CuMatrix_AddMatBlocks(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta);

CUMATRIX_END_API

#endif /* CUMATRIX_BROADCAST_H_ */
