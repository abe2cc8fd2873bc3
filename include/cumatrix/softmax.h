/* Softmax, log-softmax and log-sum-exp in float, double, half and bfloat16. The 16-bit types are
 * computed in float.
 *
 * A slice is the set of elements that are normalised together: a vector, a row, a column, or the
 * elements along one axis of an array. Let L = log(sum(exp(x))) be the log-sum-exp of a slice.
 * Softmax is then exp(x - L), and log-softmax is x - L. The slice's maximum is subtracted first, so
 * large values do not overflow.
 *
 *   the slice contains  softmax          log-softmax         L
 *   some -inf           0 there          -inf there          as if they were absent
 *   only -inf           NaN              NaN                 -inf
 *   +inf                NaN              NaN                 +inf
 *   NaN                 NaN              NaN                 NaN
 *   no elements         -                -                   -inf
 *
 * The logarithm of the sum has an absolute error of about one epsilon, so its relative error is
 * large when it is near 0. If one element dominates a slice, its log-softmax is near 0 and has few
 * correct digits, and the same is true of an L near 0. For example, in float the log-softmax of
 * (15, 0) starts with -3.6e-7 instead of -3.1e-7. Preserving those digits would slow down every
 * slice (see docs/performance.md).
 *
 * A softmax value below 2^-125 (2^-1021 in double) may be flushed to 0. The operands must have the
 * same shape, type and device. `dst` may be the same object as an input, but must not overlap an
 * input in any other way. */
#ifndef CUMATRIX_SOFTMAX_H_
#define CUMATRIX_SOFTMAX_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Replaces v with its softmax. */
CuStatus CuVector_ApplySoftMax(CuVector v);

/* Replaces v with its log-softmax. */
CuStatus CuVector_ApplyLogSoftMax(CuVector v);

/* Like CuVector_ApplySoftMax, and also sets *log_sum to the log-sum-exp of the original v. The call
 * waits for the GPU. */
CuStatus CuVector_ApplySoftMaxWithLogSum(CuVector v, double *log_sum);

/* Like CuVector_ApplyLogSoftMax, and also sets *log_sum to the log-sum-exp of the original v. The
 * call waits for the GPU. */
CuStatus CuVector_ApplyLogSoftMaxWithLogSum(CuVector v, double *log_sum);

/* Each row of dst = the softmax of that row of src. */
CuStatus CuMatrix_SoftMaxPerRow(CuMatrix dst, CuMatrix src);

/* Each row of dst = the log-softmax of that row of src. */
CuStatus CuMatrix_LogSoftMaxPerRow(CuMatrix dst, CuMatrix src);

/* Each column of dst = the softmax of that column of src. */
CuStatus CuMatrix_SoftMaxPerCol(CuMatrix dst, CuMatrix src);

/* Each column of dst = the log-softmax of that column of src. */
CuStatus CuMatrix_LogSoftMaxPerCol(CuMatrix dst, CuMatrix src);

/* Replaces each row with its softmax. */
CuStatus CuMatrix_ApplySoftMaxPerRow(CuMatrix m);

/* Replaces each row with its log-softmax. */
CuStatus CuMatrix_ApplyLogSoftMaxPerRow(CuMatrix m);

/* Replaces each column with its softmax. */
CuStatus CuMatrix_ApplySoftMaxPerCol(CuMatrix m);

/* Replaces each column with its log-softmax. */
CuStatus CuMatrix_ApplyLogSoftMaxPerCol(CuMatrix m);

/* Computes softmax along one axis of a multidimensional array. dst and src must have stride 1, and
 * hold the array in row-major order (the last axis varies fastest). `shape` lists `rank`
 * dimensions, whose product must be the length of the vectors. `axis` counts from 0, or from the
 * end if it is negative, so that -1 is the last axis. */
CuStatus CuVector_SoftMaxAlongAxis(CuVector dst, CuVector src, const int64_t *shape, int32_t rank,
                                   int32_t axis);

/* Like CuVector_SoftMaxAlongAxis, for log-softmax. */
CuStatus CuVector_LogSoftMaxAlongAxis(CuVector dst, CuVector src, const int64_t *shape,
                                      int32_t rank, int32_t axis);

/* *log_sum = the log-sum-exp of v. Unlike Kaldi's function, this one does not drop small terms. */
CuStatus CuVector_LogSumExp(CuVector v, double *log_sum);

/* *log_sum = the log-sum-exp of all the elements of m. */
CuStatus CuMatrix_LogSumExp(CuMatrix m, double *log_sum);

/* dst[r] = the log-sum-exp of row r of src. dst may be float, double or of the same type as src. */
CuStatus CuVector_LogSumExpPerRow(CuVector dst, CuMatrix src);

/* Computes the gradient with respect to the input of CuMatrix_SoftMaxPerRow, from its output
 * `value` and the output gradient `diff`. In each row, dst = value * (diff - sum(value * diff)). */
CuStatus CuMatrix_DiffSoftmaxPerRow(CuMatrix dst, CuMatrix value, CuMatrix diff);

/* Like CuMatrix_DiffSoftmaxPerRow, for CuMatrix_LogSoftMaxPerRow. In each row,
 * dst = diff - exp(value) * sum(diff). */
CuStatus CuMatrix_DiffLogSoftmaxPerRow(CuMatrix dst, CuMatrix value, CuMatrix diff);

CUMATRIX_END_API

#endif /* CUMATRIX_SOFTMAX_H_ */
