/* Softmax and its relatives, in float, double, half and bfloat16. The last two compute in float.
 *
 * A line is the run of elements that is normalised together: a vector, a row, a column, or a run
 * along one axis of an array. With L = log(sum(exp(x))) over the line, softmax is exp(x - L) and
 * log-softmax is x - L. The line's maximum is subtracted first, so large values are safe.
 *
 *   the line holds      softmax          log-softmax         L
 *   some -inf           0 there          -inf there          as without them
 *   only -inf           NaN              NaN                 -inf
 *   +inf                NaN              NaN                 +inf
 *   NaN                 NaN              NaN                 NaN
 *   nothing             -                -                   -inf
 *
 * The log of the sum is accurate to an epsilon, but not relative to itself: where one element
 * outweighs the rest, its log-softmax is near 0 and has few right digits, and likewise an L near 0.
 * In float the log-softmax of (15, 0) starts with -3.6e-7 for -3.1e-7. Keeping those digits would
 * cost every line a third more time.
 *
 * A softmax value below 2^-125 (2^-1021 in double) may be flushed to 0. Operands share
 * one shape, type and device. `dst` may be exactly an input, but may not overlap it otherwise. */
#ifndef CUMATRIX_SOFTMAX_H_
#define CUMATRIX_SOFTMAX_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Replaces v by its softmax. */
CuStatus CuVector_ApplySoftMax(CuVector v);

/* Replaces v by its log-softmax. */
CuStatus CuVector_ApplyLogSoftMax(CuVector v);

/* CuVector_ApplySoftMax that also waits for, and gives, L of the old v. */
CuStatus CuVector_ApplySoftMaxWithLogSum(CuVector v, double *log_sum);

/* CuVector_ApplyLogSoftMax that also waits for, and gives, L of the old v. */
CuStatus CuVector_ApplyLogSoftMaxWithLogSum(CuVector v, double *log_sum);

/* Each row of dst = the softmax of that row of src. */
CuStatus CuMatrix_SoftMaxPerRow(CuMatrix dst, CuMatrix src);

/* Each row of dst = the log-softmax of that row of src. */
CuStatus CuMatrix_LogSoftMaxPerRow(CuMatrix dst, CuMatrix src);

/* Each column of dst = the softmax of that column of src. */
CuStatus CuMatrix_SoftMaxPerCol(CuMatrix dst, CuMatrix src);

/* Each column of dst = the log-softmax of that column of src. */
CuStatus CuMatrix_LogSoftMaxPerCol(CuMatrix dst, CuMatrix src);

/* Replaces each row by its softmax. */
CuStatus CuMatrix_ApplySoftMaxPerRow(CuMatrix m);

/* Replaces each row by its log-softmax. */
CuStatus CuMatrix_ApplyLogSoftMaxPerRow(CuMatrix m);

/* Replaces each column by its softmax. */
CuStatus CuMatrix_ApplySoftMaxPerCol(CuMatrix m);

/* Replaces each column by its log-softmax. */
CuStatus CuMatrix_ApplyLogSoftMaxPerCol(CuMatrix m);

/* Softmax along one axis of an array. dst and src have stride 1 and hold the array in row-major
 * order (the last axis varies fastest); the `rank` sizes in `shape` multiply to their length.
 * `axis` counts from 0, or from the end if negative: -1 is the last. */
CuStatus CuVector_SoftMaxAlongAxis(CuVector dst, CuVector src, const int64_t *shape, int32_t rank,
                                   int32_t axis);

/* Log-softmax along one axis of an array, as CuVector_SoftMaxAlongAxis. */
CuStatus CuVector_LogSoftMaxAlongAxis(CuVector dst, CuVector src, const int64_t *shape,
                                      int32_t rank, int32_t axis);

/* *log_sum = L of v. Unlike Kaldi's, it drops no small terms. */
CuStatus CuVector_LogSumExp(CuVector v, double *log_sum);

/* *log_sum = L of all the elements of m. */
CuStatus CuMatrix_LogSumExp(CuMatrix m, double *log_sum);

/* dst[r] = L of row r of src. dst is float, double or of src's type. */
CuStatus CuVector_LogSumExpPerRow(CuVector dst, CuMatrix src);

/* The gradient at the input of SoftMaxPerRow, from its output `value` and the gradient `diff`
 * there: in each row, dst = value * (diff - sum(value * diff)). */
CuStatus CuMatrix_DiffSoftmaxPerRow(CuMatrix dst, CuMatrix value, CuMatrix diff);

/* The same for LogSoftMaxPerRow: in each row, dst = diff - exp(value) * sum(diff). */
CuStatus CuMatrix_DiffLogSoftmaxPerRow(CuMatrix dst, CuMatrix value, CuMatrix diff);

CUMATRIX_END_API

#endif /* CUMATRIX_SOFTMAX_H_ */
