/* Copying and setting elements, of any type.
 *
 * A conversion rounds to nearest, ties to even. Integer types saturate, and take NaN as 0. A real
 * number becomes complex with a zero imaginary part; complex to real is refused. */
#ifndef CUMATRIX_COPY_H_
#define CUMATRIX_COPY_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst = src, for equal lengths, across devices and types. A copy between devices has finished
 * when the call returns. Copying an object onto itself does nothing. */
CuStatus CuVector_CopyFromVec(CuVector dst, CuVector src);

/* dst = op(src), otherwise as CuVector_CopyFromVec. */
CuStatus CuMatrix_CopyFromMat(CuMatrix dst, CuMatrix src, CuTranspose t);

/* CuVector_CopyFromVec that does not wait for a copy between a GPU and the host. Leave the host
 * object alone, except to free it, until CuDevice_Synchronize. Unless that object is pinned, the
 * call may wait all the same. */
CuStatus CuVector_CopyFromVecAsync(CuVector dst, CuVector src);

/* CuMatrix_CopyFromMat that does not wait, as CuVector_CopyFromVecAsync. */
CuStatus CuMatrix_CopyFromMatAsync(CuMatrix dst, CuMatrix src, CuTranspose t);

/* Sets every element to x. */
CuStatus CuVector_Set(CuVector v, double x);

/* Sets every element to x. */
CuStatus CuMatrix_Set(CuMatrix m, double x);

/* Sets every element to 0, whatever it held. */
CuStatus CuVector_SetZero(CuVector v);

/* Sets every element to 0, whatever it held. */
CuStatus CuMatrix_SetZero(CuMatrix m);

/* *x = v[i], for a real type. It waits for a GPU: to read many elements, copy them. */
CuStatus CuVector_GetElement(CuVector v, int64_t i, double *x);

/* *x = m[row, col], as CuVector_GetElement. */
CuStatus CuMatrix_GetElement(CuMatrix m, int64_t row, int64_t col, double *x);

/* v[i] = x. */
CuStatus CuVector_SetElement(CuVector v, int64_t i, double x);

/* m[row, col] = x. */
CuStatus CuMatrix_SetElement(CuMatrix m, int64_t row, int64_t col, double x);

/* Sets the elements (i, i) to 1 and the others to 0. m need not be square. */
CuStatus CuMatrix_SetUnit(CuMatrix m);

/* m[r, c] = 0 where c > r. m need not be square. */
CuStatus CuMatrix_SetZeroAboveDiag(CuMatrix m);

/* v[i] = base + i, for an int32 v. It wraps round modulo 2^32. */
CuStatus CuVector_Sequence(CuVector v, int32_t base);

/* m[r, c] = m[c, r] where c > r, for a square m. */
CuStatus CuMatrix_CopyLowerToUpper(CuMatrix m);

/* m[r, c] = m[c, r] where c < r, for a square m. */
CuStatus CuMatrix_CopyUpperToLower(CuMatrix m);

/* The copies from here on also work across devices and types. */

/* dst = one row of src. */
CuStatus CuVector_CopyRowFromMat(CuVector dst, CuMatrix src, int64_t row);

/* dst = one column of src. */
CuStatus CuVector_CopyColFromMat(CuVector dst, CuMatrix src, int64_t col);

/* dst[i] = src[i, i]. */
CuStatus CuVector_CopyDiagFromMat(CuVector dst, CuMatrix src);

/* One row of dst = src. */
CuStatus CuMatrix_CopyRowFromVec(CuMatrix dst, CuVector src, int64_t row);

/* One column of dst = src. */
CuStatus CuMatrix_CopyColFromVec(CuMatrix dst, CuVector src, int64_t col);

/* dst = the rows of src, one after another. */
CuStatus CuVector_CopyRowsFromMat(CuVector dst, CuMatrix src);

/* If src has as many elements as dst, it holds the rows one after another. If it has as many as
 * one row, each row of dst, which must then be of a floating type, becomes src. */
CuStatus CuMatrix_CopyRowsFromVec(CuMatrix dst, CuVector src);

/* CuMatrix_CopyRowsFromVec for columns. */
CuStatus CuMatrix_CopyColsFromVec(CuMatrix dst, CuVector src);

CUMATRIX_END_API

#endif /* CUMATRIX_COPY_H_ */
