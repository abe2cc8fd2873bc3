/* Creating, freeing and viewing matrices. vector.h describes how views behave. */
#ifndef CUMATRIX_MATRIX_H_
#define CUMATRIX_MATRIX_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Initialises *m as a matrix of zeros on the selected device. Either size may be 0. Rows longer
 * than 16 bytes are padded to a multiple of 16 bytes. The previous contents of *m are not read, and
 * on failure *m is empty. */
CuStatus CuMatrix_Init(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t);

/* Like CuMatrix_Init, with an explicit device and CuInitFlags. */
CuStatus CuMatrix_InitOn(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t, CuDevice d,
                         CuInitFlags flags);

/* Changes the shape of *m, which must not be a view. The matrix keeps its type, device and pinning,
 * except that a `{0}` matrix is created on the selected device. Unless the shape, stride and
 * pinning are all unchanged, the memory is reallocated and existing views become invalid. On
 * failure *m is unchanged. */
CuStatus CuMatrix_Resize(CuMatrix *m, int64_t rows, int64_t cols, CuInitFlags flags);

/* Exchanges two descriptors. No elements move, and views keep referring to the same memory. */
CuStatus CuMatrix_Swap(CuMatrix *a, CuMatrix *b);

/* Releases the memory after its last use on any stream, and sets *m to `{0}`. Freeing `{0}` does
 * nothing. Freeing a view, or a copy of a matrix that was already freed, is an error. */
CuStatus CuMatrix_Free(CuMatrix *m);

/* Returns a view of the caller's memory, which must stay valid while the view is in use. `stride`
 * must be at least `cols`, and `data` must be aligned for the element type. */
CuMatrix CuMatrix_Wrap(void *data, int64_t rows, int64_t cols, int64_t stride, CuDtype t,
                       CuDevice d);

/* Like CuMatrix_Wrap, but the view and all views derived from it are read-only. */
CuMatrix CuMatrix_WrapConst(const void *data, int64_t rows, int64_t cols, int64_t stride, CuDtype t,
                            CuDevice d);

/* Returns a view of the `rows` x `cols` block whose first element is (row, col). */
CuMatrix CuMatrix_Range(CuMatrix m, int64_t row, int64_t rows, int64_t col, int64_t cols);

/* Returns a view of `rows` whole rows, starting at `row`. */
CuMatrix CuMatrix_RowRange(CuMatrix m, int64_t row, int64_t rows);

/* Returns a view of `cols` whole columns, starting at `col`. */
CuMatrix CuMatrix_ColRange(CuMatrix m, int64_t col, int64_t cols);

/* Returns a view of rows 0, n, 2n and so on. n must be at least 1. */
CuMatrix CuMatrix_EveryNthRow(CuMatrix m, int64_t n);

/* Returns a view of all the elements of m, in row-major order, with another shape. m must have no
 * padding between its rows, which is the case if it was created with kCuStrideEqualNumCols or has
 * only one row. */
CuMatrix CuMatrix_Reshape(CuMatrix m, int64_t rows, int64_t cols);

/* Returns a view of one row. */
CuVector CuMatrix_Row(CuMatrix m, int64_t row);

/* Returns a view of one column. */
CuVector CuMatrix_Col(CuMatrix m, int64_t col);

/* Returns a view of the elements (i, i), for i below the smaller of the two dimensions. */
CuVector CuMatrix_Diag(CuMatrix m);

/* Removes a row from *m, which must not be a view, and moves the later rows up. The memory is
 * reallocated, as in CuMatrix_Resize. */
CuStatus CuMatrix_RemoveRow(CuMatrix *m, int64_t row);

/* Replaces *m, which must not be a view, with its transpose. The memory is reallocated even if the
 * matrix is square. */
CuStatus CuMatrix_Transpose(CuMatrix *m);

CUMATRIX_END_API

#endif /* CUMATRIX_MATRIX_H_ */
