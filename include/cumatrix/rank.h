/* Where the largest elements are, in any floating type.
 *
 * Of equal elements the first wins, and NaN wins over every number. Outputs are on the input's
 * device. A matrix may have up to 2^31 columns, as its indexes are int32. */
#ifndef CUMATRIX_RANK_H_
#define CUMATRIX_RANK_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* *largest = v[*index], the largest element of v, which may not be empty. It waits for a GPU. A
 * refused call gives the index -1. */
CuStatus CuVector_MaxWithIndex(CuVector v, double *largest, int64_t *index);

/* The same for the smallest element. NaN wins here too. */
CuStatus CuVector_MinWithIndex(CuVector v, double *smallest, int64_t *index);

/* ids[r] = the column of the largest element of row r, or -1 if m has no columns. */
CuStatus CuMatrix_FindRowMaxId(CuVector ids, CuMatrix m);

/* Row r of `values` = the k largest elements of row r of m, largest first, and row r of `ids` =
 * their columns. Both have k columns, which is no more than m has. It is made for small k: on a GPU
 * each further element costs a step that the whole row waits for. */
CuStatus CuMatrix_TopKPerRow(CuMatrix values, CuMatrix ids, CuMatrix m);

/* Undoes that: m[r, ids[r, j]] = values[r, j], and every other element is `rest`, such as 0 or
 * -inf. Of repeated ids the last wins. One out of range is skipped and reported, as in index.h. */
CuStatus CuMatrix_ScatterPerRow(CuMatrix m, CuMatrix values, CuMatrix ids, double rest);

CUMATRIX_END_API

#endif /* CUMATRIX_RANK_H_ */
