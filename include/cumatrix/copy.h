/* Copying, converting and setting elements of any type.
 *
 * Conversions round to nearest, with ties to even. Conversion to an integer type saturates, and
 * turns NaN into 0. A real number converts to a complex one with a zero imaginary part. Conversion
 * from complex to real is an error. */
#ifndef CUMATRIX_COPY_H_
#define CUMATRIX_COPY_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst = src. The lengths must be equal, but the devices and types may differ. A copy between
 * devices is complete when the call returns. Copying an object onto itself does nothing. */
CuStatus CuVector_CopyFromVec(CuVector dst, CuVector src);

/* dst = op(src). In other respects this behaves like CuVector_CopyFromVec. */
CuStatus CuMatrix_CopyFromMat(CuMatrix dst, CuMatrix src, CuTranspose t);

/* Like CuVector_CopyFromVec, but does not wait for a copy between a GPU and the host. Until
 * CuDevice_Synchronize returns, do not use the host object except to free it. If the host object is
 * not pinned, the call may still wait. */
CuStatus CuVector_CopyFromVecAsync(CuVector dst, CuVector src);

/* The asynchronous form of CuMatrix_CopyFromMat, with the rules of CuVector_CopyFromVecAsync. */
CuStatus CuMatrix_CopyFromMatAsync(CuMatrix dst, CuMatrix src, CuTranspose t);

/* Sets every element to x. */
CuStatus CuVector_Set(CuVector v, double x);

/* Sets every element to x. */
CuStatus CuMatrix_Set(CuMatrix m, double x);

/* Sets every element to 0, including any that is NaN or infinite. */
CuStatus CuVector_SetZero(CuVector v);

/* Sets every element to 0, including any that is NaN or infinite. */
CuStatus CuMatrix_SetZero(CuMatrix m);

/* *x = v[i], for a real type. The call waits for the GPU, so to read many elements, copy them to
 * the host instead. */
CuStatus CuVector_GetElement(CuVector v, int64_t i, double *x);

/* *x = m[row, col], with the rules of CuVector_GetElement. */
CuStatus CuMatrix_GetElement(CuMatrix m, int64_t row, int64_t col, double *x);

/* v[i] = x. */
CuStatus CuVector_SetElement(CuVector v, int64_t i, double x);

/* m[row, col] = x. */
CuStatus CuMatrix_SetElement(CuMatrix m, int64_t row, int64_t col, double x);

/* Sets the elements (i, i) to 1 and the others to 0. m need not be square. */
CuStatus CuMatrix_SetUnit(CuMatrix m);

/* m[r, c] = 0 where c > r. m need not be square. */
CuStatus CuMatrix_SetZeroAboveDiag(CuMatrix m);

/* v[i] = base + i, for an int32 v. The values wrap modulo 2^32. */
CuStatus CuVector_Sequence(CuVector v, int32_t base);

/* m[r, c] = m[c, r] where c > r, for a square m. */
CuStatus CuMatrix_CopyLowerToUpper(CuMatrix m);

/* m[r, c] = m[c, r] where c < r, for a square m. */
CuStatus CuMatrix_CopyUpperToLower(CuMatrix m);

/* The remaining functions, like CuVector_CopyFromVec, copy across devices and convert types. */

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

/* dst = the rows of src, concatenated. */
CuStatus CuVector_CopyRowsFromMat(CuVector dst, CuMatrix src);

/* If src has as many elements as dst, it is taken as the concatenated rows of dst. If src has the
 * length of one row, it is copied to every row of dst, which must then have a floating-point
 * type. */
CuStatus CuMatrix_CopyRowsFromVec(CuMatrix dst, CuVector src);

/* Like CuMatrix_CopyRowsFromVec, but for columns. */
CuStatus CuMatrix_CopyColsFromVec(CuMatrix dst, CuVector src);

CUMATRIX_END_API

#endif /* CUMATRIX_COPY_H_ */
