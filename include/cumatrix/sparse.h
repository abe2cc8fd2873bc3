/* Sparse matrices of float or double, in compressed sparse row (CSR) format.
 *
 * Each dimension and the number of stored entries must be below 2^31.
 *
 * The functions that take a pointer replace the contents of *z, which keeps its type and device. A
 * `{0}` matrix becomes float on the selected device. Their inputs may be on any device, and may
 * include *z itself. They validate and arrange the entries on the host, so they wait for the GPU.
 * If one fails, for example on an out-of-range index, *z is unchanged. */
#ifndef CUMATRIX_SPARSE_H_
#define CUMATRIX_SPARSE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Initialises *z as a matrix with no entries, on the selected device. The previous contents of *z
 * are not read. */
CuStatus CuSparseMatrix_Init(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t);

/* Like CuSparseMatrix_Init, with an explicit device. */
CuStatus CuSparseMatrix_InitOn(CuSparseMatrix *z, int64_t rows, int64_t cols, CuDtype t,
                               CuDevice d);

/* Like CuMatrix_Free, for a sparse matrix. */
CuStatus CuSparseMatrix_Free(CuSparseMatrix *z);

/* Builds a rows x cols matrix from coordinates. `pairs` is an N x 2 int32 matrix whose row i holds
 * the row and column of values[i]. The entries may be in any order, and duplicates are summed. */
CuStatus CuSparseMatrix_CopyFromPairs(CuSparseMatrix *z, int64_t rows, int64_t cols, CuMatrix pairs,
                                      CuVector values);

/* Builds a matrix from three CSR vectors, which have the same meaning as the fields of
 * CuSparseMatrix. The columns within a row may be in any order. */
CuStatus CuSparseMatrix_CopyFromCsr(CuSparseMatrix *z, int64_t cols, CuVector row_starts,
                                    CuVector columns, CuVector values);

/* *z = op(a), where a has `cols` columns and one entry in each row: a[i, indexes[i]] = weights[i].
 * If `weights` is `{0}`, every entry is 1. */
CuStatus CuSparseMatrix_CopyFromIndexes(CuSparseMatrix *z, CuVector indexes, CuVector weights,
                                        int64_t cols, CuTranspose t);

/* *z = the non-zero elements of m. */
CuStatus CuSparseMatrix_CopyFromMat(CuSparseMatrix *z, CuMatrix m);

/* *z = op(y). */
CuStatus CuSparseMatrix_CopyFromSmat(CuSparseMatrix *z, CuSparseMatrix y, CuTranspose ty);

/* Row i of *z = row indexes[i] of y. Rows may repeat. */
CuStatus CuSparseMatrix_SelectRows(CuSparseMatrix *z, CuVector indexes, CuSparseMatrix y);

/* Fills *z randomly, keeping its shape. Each element is absent with probability zero_prob, and is
 * otherwise drawn from the standard normal distribution. */
CuStatus CuSparseMatrix_SetRandn(CuSparseMatrix *z, double zero_prob);

/* The remaining functions run on their operands' device. The operands must have the same device and
 * type. An element that is not stored contributes nothing to a result. In a graph on a GPU, a
 * product that sums along the columns of z does so in no fixed order, so its last bits may differ
 * from run to run. */

/* m = op(z), for m of either precision. */
CuStatus CuSparseMatrix_CopyToMat(CuMatrix m, CuSparseMatrix z, CuTranspose tz);

/* *sum = the sum of the entries. The call waits for the GPU. */
CuStatus CuSparseMatrix_Sum(CuSparseMatrix z, double *sum);

/* *norm = the square root of the sum of the squared entries. The call waits for the GPU. */
CuStatus CuSparseMatrix_FrobeniusNorm(CuSparseMatrix z, double *norm);

/* m += alpha * op(z). */
CuStatus CuMatrix_AddSmat(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose tz);

/* m = alpha * op(z) * b + beta * m. With beta = 0, the previous contents of m are not read.
 *
 * With kCuTrans, each call first transposes z so that the sums have a fixed order. Keep a
 * transposed copy to avoid that cost. */
CuStatus CuMatrix_AddSmatMat(CuMatrix m, double alpha, CuSparseMatrix z, CuTranspose tz, CuMatrix b,
                             double beta);

/* m = alpha * a * op(z) + beta * m. The notes on CuMatrix_AddSmatMat apply, except that here z is
 * transposed internally for kCuNoTrans. */
CuStatus CuMatrix_AddMatSmat(CuMatrix m, double alpha, CuMatrix a, CuSparseMatrix z, CuTranspose tz,
                             double beta);

/* *trace = the trace of a * op(z). The call waits for the GPU. */
CuStatus CuMatrix_TraceMatSmat(CuMatrix a, CuSparseMatrix z, CuTranspose tz, double *trace);

CUMATRIX_END_API

#endif /* CUMATRIX_SPARSE_H_ */
