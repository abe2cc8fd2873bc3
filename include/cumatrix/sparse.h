/* Sparse matrices of float or double, in compressed rows.
 *
 * Sizes and the number of entries are below 2^31. The functions that take a pointer replace the
 * contents of *z and keep its type and device; a `{0}` one becomes float on the selected device.
 * Their inputs may be anywhere, and may include *z. They check and lay out the entries on the host,
 * so they wait for a GPU. On failure, as for an index out of range, *z is as it was. */
#ifndef CUMATRIX_SPARSE_H_
#define CUMATRIX_SPARSE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Makes *z a matrix with no entries, on the selected device. The old *z is not read. */
CuStatus CuSparseMatrix_Init(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t);

/* CuSparseMatrix_Init on a named device. */
CuStatus CuSparseMatrix_InitOn(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t,
                               CuDevice d);

/* As CuMatrix_Free. */
CuStatus CuSparseMatrix_Free(CuSparseMatrix *z);

/* *z = a rows x cols matrix with values[i] at the row and column in row i of `pairs`, which is
 * N x 2 and int32. They may come in any order, and repeats are added up. */
CuStatus CuSparseMatrix_CopyFromPairs(CuSparseMatrix *z, int64_t rows, int64_t cols, CuMatrix pairs,
                                      CuVector values);

/* *z = the matrix that three such vectors as its own describe. Columns may come in any order. */
CuStatus CuSparseMatrix_CopyFromCsr(CuSparseMatrix *z, int64_t cols, CuVector row_starts,
                                    CuVector columns, CuVector values);

/* *z = op of the matrix of `cols` columns with weights[i] at (i, indexes[i]). If `weights` is `{0}`
 * they are 1. */
CuStatus CuSparseMatrix_CopyFromIndexes(CuSparseMatrix *z, CuVector indexes, CuVector weights,
                                        int64_t cols, CuTranspose t);

/* *z = the elements of m that are not 0. */
CuStatus CuSparseMatrix_CopyFromMat(CuSparseMatrix *z, CuMatrix m);

/* *z = op(y). */
CuStatus CuSparseMatrix_CopyFromSmat(CuSparseMatrix *z, CuSparseMatrix y, CuTranspose ty);

/* Row i of *z = row indexes[i] of y. Rows may repeat. */
CuStatus CuSparseMatrix_SelectRows(CuSparseMatrix *z, CuVector indexes, CuSparseMatrix y);

/* Keeps the shape. Each element is absent with probability zero_prob, else standard normal. */
CuStatus CuSparseMatrix_SetRandn(CuSparseMatrix *z, double zero_prob);

/* The rest run where their operands are, which is one device. Those share one type, and an element
 * that is not stored contributes nothing. In a graph on a GPU, a product that needs z's
 * columns adds them in no fixed order, so its last bits may differ from run to run. */

/* m = op(z), for m of either precision. */
CuStatus CuSparseMatrix_CopyToMat(CuMatrix m, CuSparseMatrix z, CuTranspose tz);

/* *sum = the sum of the entries. It waits for a GPU. */
CuStatus CuSparseMatrix_Sum(CuSparseMatrix z, double *sum);

/* *norm = the root of the sum of their squares. It waits for a GPU. */
CuStatus CuSparseMatrix_FrobeniusNorm(CuSparseMatrix z, double *norm);

/* m += alpha * op(z). */
CuStatus CuMatrix_AddSmat(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose tz);

/* m = alpha * op(z) * b + beta * m. beta = 0 does not read the old m. With kCuTrans each call
 * transposes z, so that the sums keep a fixed order: keep a transposed copy to save that. In
 * a graph on a GPU it does not, and the last bits may vary. */
CuStatus CuMatrix_AddSmatMat(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose tz, CuMatrix b,
                             double beta);

/* m = alpha * a * op(z) + beta * m, likewise. Here it is kCuNoTrans that transposes z. */
CuStatus CuMatrix_AddMatSmat(CuMatrix m, double alpha, CuMatrix a, CuSparseMatrix z, CuTranspose tz,
                             double beta);

/* *trace = the trace of a * op(z). It waits for a GPU. */
CuStatus CuMatrix_TraceMatSmat(CuMatrix a, CuSparseMatrix z, CuTranspose tz, double *trace);

CUMATRIX_END_API

#endif /* CUMATRIX_SPARSE_H_ */
