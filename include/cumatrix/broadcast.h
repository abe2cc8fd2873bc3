/* Arithmetic in which a vector, or a smaller matrix, serves many elements, in any floating type.
 *
 * Operands go together as in arithmetic.h, and what is repeated may not overlap the output. */
#ifndef CUMATRIX_BROADCAST_H_
#define CUMATRIX_BROADCAST_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* m[r, c] = alpha * row[c] + beta * m[r, c], for `row` of either precision. Kaldi's default for
 * beta is 1, here and below. */
CuStatus CuMatrix_AddVecToRows(CuMatrix m, double alpha, CuVector row, double beta);

/* m[r, c] = alpha * col[r] + beta * m[r, c], for `col` of either precision. */
CuStatus CuMatrix_AddVecToCols(CuMatrix m, double alpha, CuVector col, double beta);

/* m[r, c] *= scale[c]. */
CuStatus CuMatrix_MulColsVec(CuMatrix m, CuVector scale);

/* m[r, c] *= scale[r]. */
CuStatus CuMatrix_MulRowsVec(CuMatrix m, CuVector scale);

/* m[r, c] *= 1 / divisor[r]. The reciprocal is rounded first. */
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

/* If op(a) divides into tiles of m's shape, m += alpha * their sum. If m divides into tiles of
 * op(a)'s shape, each tile += alpha * op(a). m and a do not overlap unless they have one shape. */
CuStatus CuMatrix_AddMatBlocks(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta);

CUMATRIX_END_API

#endif /* CUMATRIX_BROADCAST_H_ */
