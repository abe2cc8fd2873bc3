/* Arg-max, arg-min and top-k selection, in any floating-point type.
 *
 * Ties go to the first element, and NaN is selected in preference to any number. The outputs must
 * be on the input's device. Column indexes are int32, so a matrix may have at most 2^31 columns. */
#ifndef CUMATRIX_RANK_H_
#define CUMATRIX_RANK_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Finds the largest element of v and its index. v must not be empty. The call waits for the GPU. If
 * the call is rejected, *index is -1. */
CuStatus CuVector_MaxWithIndex(CuVector v, double *largest, int64_t *index);

/* Like CuVector_MaxWithIndex, for the smallest element. NaN is selected first here too. */
CuStatus CuVector_MinWithIndex(CuVector v, double *smallest, int64_t *index);

/* ids[r] = the column of the largest element of row r, or -1 if m has no columns. */
CuStatus CuMatrix_FindRowMaxId(CuVector ids, CuMatrix m);

/* Sets row r of `values` to the k largest elements of row r of m, in descending order, and row r of
 * `ids` to their columns. k is the number of columns of both outputs, and must not exceed that of
 * m. The function is designed for small k: on a GPU, each additional element costs one more serial
 * step over the row. */
CuStatus CuMatrix_TopKPerRow(CuMatrix values, CuMatrix ids, CuMatrix m);

/* Reverses CuMatrix_TopKPerRow: m[r, ids[r, j]] = values[r, j], and every other element is set to
 * `rest`, such as 0 or -inf. If an id is repeated, the last one wins. An out-of-range id is skipped
 * and reported, as index.h describes. */
CuStatus CuMatrix_ScatterPerRow(CuMatrix m, CuMatrix values, CuMatrix ids, double rest);

CUMATRIX_END_API

#endif /* CUMATRIX_RANK_H_ */
