/* Neural network layers and their gradients, in any floating-point type.
 *
 * The operands must have the same device and, unless stated otherwise, the same type. An output
 * that has the same shape as an input may be that same object. `diff` is the gradient with respect
 * to a layer's output, and each Diff function computes the gradient with respect to the layer's
 * input. Softmax is in softmax.h, and the ReLU is CuMatrix_Floor. */
#ifndef CUMATRIX_NNET_H_
#define CUMATRIX_NNET_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst[r, c] = 1 / (1 + exp(-src[r, c])). */
CuStatus CuMatrix_Sigmoid(CuMatrix dst, CuMatrix src);

/* dst = diff * value * (1 - value), where `value` is the sigmoid's output. */
CuStatus CuMatrix_DiffSigmoid(CuMatrix dst, CuMatrix value, CuMatrix diff);

/* dst[r, c] = tanh(src[r, c]). The result is also accurate near 0. */
CuStatus CuMatrix_Tanh(CuMatrix dst, CuMatrix src);

/* dst = diff * (1 - value^2), where `value` is the tanh's output. */
CuStatus CuMatrix_DiffTanh(CuMatrix dst, CuMatrix value, CuMatrix diff);

/* dst[r, c] = log(1 + exp(src[r, c])), the softplus. It does not overflow. */
CuStatus CuMatrix_SoftHinge(CuMatrix dst, CuMatrix src);

/* GELU: dst = x * P(x) for each element x of src, where P is the standard normal cumulative
 * distribution function. In float, the absolute error is at most 3 * epsilon * |x|. This function
 * and the next two give 0 for -inf. */
CuStatus CuMatrix_Gelu(CuMatrix dst, CuMatrix src);

/* The tanh approximation of GELU: x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2. */
CuStatus CuMatrix_GeluTanh(CuMatrix dst, CuMatrix src);

/* SiLU, also called swish: dst = x * sigmoid(x). */
CuStatus CuMatrix_Silu(CuMatrix dst, CuMatrix src);

/* dst = diff * the derivative of GELU at `input`. Unlike CuMatrix_DiffSigmoid, this takes the
 * layer's input rather than its output. */
CuStatus CuMatrix_DiffGelu(CuMatrix dst, CuMatrix input, CuMatrix diff);

/* Like CuMatrix_DiffGelu, for CuMatrix_GeluTanh. */
CuStatus CuMatrix_DiffGeluTanh(CuMatrix dst, CuMatrix input, CuMatrix diff);

/* Like CuMatrix_DiffGelu, for CuMatrix_Silu. */
CuStatus CuMatrix_DiffSilu(CuMatrix dst, CuMatrix input, CuMatrix diff);

/* With x = src[r, c], dst[r, c] = alpha[c] * x if x >= 0, else beta[c] * x. */
CuStatus CuMatrix_ParametricRelu(CuMatrix dst, CuMatrix src, CuVector alpha, CuVector beta);

/* dst[r, c] = diff[r, c] * alpha[c] if value[r, c] >= 0, else diff[r, c] * beta[c]. */
CuStatus CuMatrix_DiffParametricRelu(CuMatrix dst, CuMatrix value, CuMatrix diff, CuVector alpha,
                                     CuVector beta);

/* The next four functions divide each row of the layer's input into equal groups of adjacent
 * columns, with one group for each column of the layer's output. */

/* dst[r, j] = the p-norm of group j in row r of src. p has the same meaning as in CuVector_Norm. */
CuStatus CuMatrix_GroupPnorm(CuMatrix dst, CuMatrix src, double p);

/* For an input x in a group with output y and gradient g, dst = g * sign(x) * (|x| / y)^(p - 1), or
 * 0 if x or y is 0. For infinite p, every element that has the group's largest absolute value gets
 * the gradient. */
CuStatus CuMatrix_DiffGroupPnorm(CuMatrix dst, CuMatrix input, CuMatrix output, CuMatrix diff,
                                 double p);

/* dst[r, j] = the largest element of group j of row r of src. */
CuStatus CuMatrix_GroupMax(CuMatrix dst, CuMatrix src);

/* dst = 1 where an input equals its group's output, else 0. To finish the backward pass, multiply
 * dst by the output gradient with CuMatrix_MulRowsGroupMat. */
CuStatus CuMatrix_GroupMaxDeriv(CuMatrix dst, CuMatrix input, CuMatrix output);

/* Scales each row x so that its root mean square is target_rms, which must be positive:
 * dst = x / s, where s = sqrt(max(mean(x^2) / target_rms^2, 2^-66)). With `add_log_stddev`, dst has
 * an extra column that receives log(target_rms * s), and src may be a view of the other columns of
 * dst. */
CuStatus CuMatrix_NormalizePerRow(CuMatrix dst, CuMatrix src, double target_rms,
                                  bool add_log_stddev);

/* Computes the gradient with respect to the input of CuMatrix_NormalizePerRow and, as Kaldi does,
 * adds it to dst. If dst is `diff` itself, not counting any extra column, the gradient overwrites
 * dst instead. */
CuStatus CuMatrix_DiffNormalizePerRow(CuMatrix dst, CuMatrix input, CuMatrix diff,
                                      double target_rms, bool add_log_stddev);

/* Layer normalisation: for each row x,
 * dst = (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + offset. Pass `{0}` to omit `scale` or
 * `offset`.
 *
 * One of dst and src may be float while the other is half or bfloat16. `scale` and `offset` may be
 * float beside a 16-bit matrix. */
CuStatus CuMatrix_LayerNormPerRow(CuMatrix dst, CuMatrix src, CuVector scale, CuVector offset,
                                  double epsilon);

/* RMS normalisation: for each row x, dst = x / sqrt(mean(x^2) + epsilon) * scale. Pass `{0}` to
 * omit `scale`. The types may be mixed as in CuMatrix_LayerNormPerRow. */
CuStatus CuMatrix_RmsNormPerRow(CuMatrix dst, CuMatrix src, CuVector scale, double epsilon);

/* dst = the gradient with respect to the input of CuMatrix_LayerNormPerRow. The gradients of the
 * parameters are left to the caller. That of `offset` is the sum of the rows of `diff`. That of
 * `scale` is the sum of the rows of `diff` multiplied elementwise by the output without scale or
 * offset. */
CuStatus CuMatrix_DiffLayerNormPerRow(CuMatrix dst, CuMatrix input, CuMatrix diff, CuVector scale,
                                      double epsilon);

/* Like CuMatrix_DiffLayerNormPerRow, for CuMatrix_RmsNormPerRow. */
CuStatus CuMatrix_DiffRmsNormPerRow(CuMatrix dst, CuMatrix input, CuMatrix diff, CuVector scale,
                                    double epsilon);

/* Converts m from the output of a softmax into the gradient of the cross-entropy with respect to
 * the softmax's input. For each row, with y = m[r, labels[r]], it sets
 * log_posteriors[r] = log(max(y, 1e-20)) and then subtracts 1 from that element of m. An
 * out-of-range label is handled as index.h describes. */
CuStatus CuMatrix_DiffXent(CuMatrix m, CuVector labels, CuVector log_posteriors);

/* Computes the cross-entropy for weighted labels, in float or double only. For each (row, column)
 * in `pairs`, let w be its weight and let y be that element of `posteriors`, floored at 1e-20. The
 * call adds w / y to that element of `deriv`.
 *
 * It waits for the GPU, and returns the sum of w * log(y) in *objective and the sum of w in
 * *total_weight. Out-of-range pairs are handled as index.h describes. */
CuStatus CuMatrix_CompObjfAndDeriv(CuMatrix deriv, CuMatrix pairs, CuVector weights,
                                   CuMatrix posteriors, double *objective, double *total_weight);

/* Applies L1 regularisation to each non-zero weight w with gradient g. If the update would cross
 * zero, meaning that (w - learning_rate * g - l1 * sign(w) > 0) differs from (w > 0), both w and g
 * become 0. Otherwise w -= l1 * sign(w). */
CuStatus CuMatrix_RegularizeL1(CuMatrix weights, CuMatrix gradient, double l1,
                               double learning_rate);

CUMATRIX_END_API

#endif /* CUMATRIX_NNET_H_ */
