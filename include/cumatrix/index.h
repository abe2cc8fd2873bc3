/* Gather and scatter operations, in any floating-point type.
 *
 * In a function that takes single rows, columns or elements from src, dst may have another
 * floating-point type than src, and the values are converted. If the function only copies, dst and
 * src may also be both int32. The functions that take ranges need one type throughout.
 *
 * `indexes` is an int32 vector, and `pairs` and `ranges` are N x 2 int32 matrices. A range is a
 * pair (first, end), where `end` is one past the last element. A range with first == end is empty,
 * and is valid whatever its position. All operands must be on the same device, and the output must
 * not overlap an input.
 *
 * An out-of-range entry is skipped, and the other entries are still processed. On the host, the
 * call then returns kCuErrorRange. On a GPU, that error is returned by the calling thread's next
 * call that waits for a GPU.
 *
 * Entries with the same destination take effect in order, so the result is deterministic. */
#ifndef CUMATRIX_INDEX_H_
#define CUMATRIX_INDEX_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Row r of dst = row indexes[r] of src, or zeros if the index is negative. */
CuStatus CuMatrix_CopyRows(CuMatrix dst, CuMatrix src, CuVector indexes);

/* Row r of dst += alpha * row indexes[r] of src, unless the index is -1. */
CuStatus CuMatrix_AddRows(CuMatrix dst, double alpha, CuMatrix src, CuVector indexes);

/* dst[r, c] *= src[indexes[r], c], unless the index is negative. */
CuStatus CuMatrix_MulRows(CuMatrix dst, CuMatrix src, CuVector indexes);

/* Row i of dst = row indexes[i] of src, for each i below the length of `indexes`. Later rows are
 * left unchanged, and an index of -1 is out of range. Despite Kaldi's name, no random numbers are
 * drawn. */
CuStatus CuMatrix_Randomize(CuMatrix dst, CuMatrix src, CuVector indexes);

/* Row r of dst += the sum of the rows of src in the range ranges[r]. */
CuStatus CuMatrix_AddRowRanges(CuMatrix dst, CuMatrix src, CuMatrix ranges);

/* Row t of dst = the concatenation of the rows t + offsets[k] of src, for each k. Beyond either end
 * of src, its first or last row is repeated. */
CuStatus CuMatrix_Splice(CuMatrix dst, CuMatrix src, CuVector offsets);

/* For t from `start` to end - 1, row t - start of dst = row min(max(t, low), high) of src. */
CuStatus CuMatrix_CopyRangeFromMatClamped(CuMatrix dst, CuMatrix src, int64_t start, int64_t end,
                                          int64_t low, int64_t high);

/* Row indexes[r] of dst = row r of src, unless the index is -1. */
CuStatus CuMatrix_CopyToRows(CuMatrix dst, CuMatrix src, CuVector indexes);

/* Row indexes[r] of dst += alpha * row r of src, unless the index is -1. */
CuStatus CuMatrix_AddToRows(CuMatrix dst, double alpha, CuMatrix src, CuVector indexes);

/* Column c of dst = column indexes[c] of src, or zeros if the index is -1. */
CuStatus CuMatrix_CopyCols(CuMatrix dst, CuMatrix src, CuVector indexes);

/* Like CuMatrix_CopyCols, except that an index of -1 is out of range. This is Kaldi's cu::Copy. */
CuStatus CuMatrix_Copy(CuMatrix dst, CuMatrix src, CuVector indexes);

/* Column c of dst += column indexes[c] of src, unless the index is -1. */
CuStatus CuMatrix_AddCols(CuMatrix dst, CuMatrix src, CuVector indexes);

/* dst[r, c] = the sum of row r of src over the range ranges[c]. */
CuStatus CuMatrix_SumColumnRanges(CuMatrix dst, CuMatrix src, CuMatrix ranges);

/* dst[r, c] = log(sum(exp(x))), where x runs over the range ranges[c] of row r of src. Special
 * values behave as they do for the log-sum-exp in softmax.h. */
CuStatus CuMatrix_LogSumExpColumnRanges(CuMatrix dst, CuMatrix src, CuMatrix ranges);

/* dst[i] = op(src)[i, indexes[i]], for each row i of op(src). */
CuStatus CuVector_CopyElements(CuVector dst, CuMatrix src, CuTranspose t, CuVector indexes);

/* dst[k] = the element of src at the (row, column) in pairs[k]. */
CuStatus CuMatrix_Lookup(CuVector dst, CuMatrix src, CuMatrix pairs);

/* Adds alpha * weights[k] to the element of m at the (row, column) in pairs[k], for each k. */
CuStatus CuMatrix_AddElements(CuMatrix m, double alpha, CuMatrix pairs, CuVector weights);

/* m[r, indexes[r]] += alpha for each row, unless the index is -1. */
CuStatus CuMatrix_AddToElements(CuMatrix m, double alpha, CuVector indexes);

CUMATRIX_END_API

#endif /* CUMATRIX_INDEX_H_ */
