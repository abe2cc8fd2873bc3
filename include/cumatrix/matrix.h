/* Creating, freeing and viewing matrices. Views behave as vector.h describes. */
#ifndef CUMATRIX_MATRIX_H_
#define CUMATRIX_MATRIX_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Makes *m a matrix of zeros on the selected device. Either size may be 0. Rows longer than 16
 * bytes are padded to a multiple of 16 bytes. The old *m is not read; on failure *m is empty. */
CuStatus CuMatrix_Init(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t);

/* CuMatrix_Init on a named device, with CuInitFlags. */
CuStatus CuMatrix_InitOn(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t, CuDevice d,
                         CuInitFlags flags);

/* Gives *m, which must not be a view, a new shape. It keeps its type, device and pinning; a `{0}`
 * matrix goes on the selected device. Its memory and views survive only if the shape, stride and
 * pinning are unchanged. On failure *m is as it was. */
CuStatus CuMatrix_Resize(CuMatrix *m, int64_t rows, int64_t cols, CuInitFlags flags);

/* Exchanges two descriptors. No element moves, and views stay with the memory. */
CuStatus CuMatrix_Swap(CuMatrix *a, CuMatrix *b);

/* Releases the memory, after its last use on any stream, and sets *m to `{0}`. Freeing `{0}` does
 * nothing; freeing a view, or a copy of a freed matrix, is an error. */
CuStatus CuMatrix_Free(CuMatrix *m);

/* A view of the caller's memory, which must outlive its uses. `stride` is at least `cols`, and
 * `data` is aligned for the element type. */
CuMatrix CuMatrix_Wrap(void *data, int64_t rows, int64_t cols, int64_t stride, CuDtype t,
                       CuDevice d);

/* CuMatrix_Wrap for memory that must not be written: the view, and its views, are read-only. */
CuMatrix CuMatrix_WrapConst(const void *data, int64_t rows, int64_t cols, int64_t stride, CuDtype t,
                            CuDevice d);

/* A view of the `rows` x `cols` block whose first element is (row, col). */
CuMatrix CuMatrix_Range(CuMatrix m, int64_t row, int64_t rows, int64_t col, int64_t cols);

/* A view of `rows` whole rows, from `row` on. */
CuMatrix CuMatrix_RowRange(CuMatrix m, int64_t row, int64_t rows);

/* A view of `cols` whole columns, from `col` on. */
CuMatrix CuMatrix_ColRange(CuMatrix m, int64_t col, int64_t cols);

/* A view of rows 0, n, 2n and so on, for n of 1 or more. */
CuMatrix CuMatrix_EveryNthRow(CuMatrix m, int64_t n);

/* A view of all the elements, in row-major order, in another shape. m has no gaps between its rows:
 * it was made with kCuStrideEqualNumCols, say, or has only one. */
CuMatrix CuMatrix_Reshape(CuMatrix m, int64_t rows, int64_t cols);

/* A view of one row. */
CuVector CuMatrix_Row(CuMatrix m, int64_t row);

/* A view of one column. */
CuVector CuMatrix_Col(CuMatrix m, int64_t col);

/* A view of the elements (i, i), for i below the smaller of the two sizes. */
CuVector CuMatrix_Diag(CuMatrix m);

/* Drops a row of *m, which must not be a view, and moves the later ones up. It reallocates, as
 * CuMatrix_Resize does. */
CuStatus CuMatrix_RemoveRow(CuMatrix *m, int64_t row);

/* Replaces *m, which must not be a view, by its transpose. It reallocates, even if m is square. */
CuStatus CuMatrix_Transpose(CuMatrix *m);

CUMATRIX_END_API

#endif /* CUMATRIX_MATRIX_H_ */
