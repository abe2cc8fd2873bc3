/* The layers of a neural network and their gradients, in any floating type.
 *
 * Operands share one type and device. Where an output has an input's shape it may be exactly that
 * input. `diff` is the gradient at a layer's output, and a Diff function gives that at its input.
 * Softmax is in softmax.h, and the ReLU is CuMatrix_Floor. */
#ifndef CUMATRIX_NNET_H_
#define CUMATRIX_NNET_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst[r, c] = 1 / (1 + exp(-src[r, c])). */
CuStatus CuMatrix_Sigmoid(CuMatrix dst, CuMatrix src);

/* dst = diff * value * (1 - value), where `value` is the sigmoid's output. */
CuStatus CuMatrix_DiffSigmoid(CuMatrix dst, CuMatrix value, CuMatrix diff);

/* dst[r, c] = tanh(src[r, c]), accurate near 0 too. */
CuStatus CuMatrix_Tanh(CuMatrix dst, CuMatrix src);

/* dst = diff * (1 - value^2), where `value` is the tanh's output. */
CuStatus CuMatrix_DiffTanh(CuMatrix dst, CuMatrix value, CuMatrix diff);

/* dst[r, c] = log(1 + exp(src[r, c])), the softplus. It does not overflow. */
CuStatus CuMatrix_SoftHinge(CuMatrix dst, CuMatrix src);

/* dst = x * P(x) for each element x of src, where P is the normal distribution function. In float
 * it is within 3 epsilons of |x|. It is 0 at -inf, as the next two are. */
CuStatus CuMatrix_Gelu(CuMatrix dst, CuMatrix src);

/* GELU's approximation: x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2. */
CuStatus CuMatrix_GeluTanh(CuMatrix dst, CuMatrix src);

/* dst = x * sigmoid(x), which is also called swish. */
CuStatus CuMatrix_Silu(CuMatrix dst, CuMatrix src);

/* dst = diff * GELU's derivative at `input`. Unlike the sigmoid's, it needs the layer's input. */
CuStatus CuMatrix_DiffGelu(CuMatrix dst, CuMatrix input, CuMatrix diff);

/* The same for CuMatrix_GeluTanh. */
CuStatus CuMatrix_DiffGeluTanh(CuMatrix dst, CuMatrix input, CuMatrix diff);

/* The same for CuMatrix_Silu. */
CuStatus CuMatrix_DiffSilu(CuMatrix dst, CuMatrix input, CuMatrix diff);

/* With x = src[r, c], dst[r, c] = alpha[c] * x if x >= 0, else beta[c] * x. */
CuStatus CuMatrix_ParametricRelu(CuMatrix dst, CuMatrix src, CuVector alpha, CuVector beta);

/* dst[r, c] = diff[r, c] * alpha[c] if value[r, c] >= 0, else diff[r, c] * beta[c]. */
CuStatus CuMatrix_DiffParametricRelu(CuMatrix dst, CuMatrix value, CuMatrix diff, CuVector alpha,
                                     CuVector beta);

/* The next four divide each row of the layer's input into as many equal groups of neighbours as its
 * output has columns. */

/* dst[r, j] = the p-norm of group j of row r of src, for p as in CuVector_Norm. */
CuStatus CuMatrix_GroupPnorm(CuMatrix dst, CuMatrix src, double p);

/* For an input x in a group with output y and gradient g, dst = g * sign(x) * (|x| / y)^(p - 1), or
 * 0 if x or y is 0. For infinite p, every largest magnitude in the group gets the gradient. */
CuStatus CuMatrix_DiffGroupPnorm(CuMatrix dst, CuMatrix input, CuMatrix output, CuMatrix diff,
                                 double p);

/* dst[r, j] = the largest element of group j of row r of src. */
CuStatus CuMatrix_GroupMax(CuMatrix dst, CuMatrix src);

/* dst = 1 where an input equals its group's output, else 0. CuMatrix_MulRowsGroupMat then applies
 * the gradient. */
CuStatus CuMatrix_GroupMaxDeriv(CuMatrix dst, CuMatrix input, CuMatrix output);

/* Scales each row x to the root mean square target_rms, which is above 0: dst = x / s, where
 * s = sqrt(max(mean(x^2) / target_rms^2, 2^-66)). With `add_log_stddev`, dst has one more column,
 * which gets log(target_rms * s). src may be the other columns of dst. */
CuStatus CuMatrix_NormalizePerRow(CuMatrix dst, CuMatrix src, double target_rms,
                                  bool add_log_stddev);

/* Adds the gradient at the input of CuMatrix_NormalizePerRow to dst, as Kaldi does. If dst is
 * `diff`, without any extra column, it is overwritten instead. */
CuStatus CuMatrix_DiffNormalizePerRow(CuMatrix dst, CuMatrix input, CuMatrix diff,
                                      double target_rms, bool add_log_stddev);

/* For each row x, dst = (x - mean(x)) / sqrt(variance(x) + epsilon) * scale + offset. Either vector
 * may be `{0}`, for none. */
CuStatus CuMatrix_LayerNormPerRow(CuMatrix dst, CuMatrix src, CuVector scale, CuVector offset,
                                  double epsilon);

/* Likewise, dst = x / sqrt(mean(x^2) + epsilon) * scale. */
CuStatus CuMatrix_RmsNormPerRow(CuMatrix dst, CuMatrix src, CuVector scale, double epsilon);

/* dst = the gradient at the input of CuMatrix_LayerNormPerRow. The offset's is the sum of the rows
 * of `diff`, and the scale's that of `diff` times the output without scale or offset. */
CuStatus CuMatrix_DiffLayerNormPerRow(CuMatrix dst, CuMatrix input, CuMatrix diff, CuVector scale,
                                      double epsilon);

/* The same for CuMatrix_RmsNormPerRow. */
CuStatus CuMatrix_DiffRmsNormPerRow(CuMatrix dst, CuMatrix input, CuMatrix diff, CuVector scale,
                                    double epsilon);

/* Turns a softmax's output into the cross-entropy's gradient at its input. For each row, with
 * y = m[r, labels[r]], log_posteriors[r] = log(max(y, 1e-20)), and then that element -= 1. A label
 * out of range is treated as index.h says. */
CuStatus CuMatrix_DiffXent(CuMatrix m, CuVector labels, CuVector log_posteriors);

/* Cross-entropy with weighted labels. For each (row, column) in `pairs`, with its weight w and
 * y = max(that element of `posteriors`, 1e-20), that element of `deriv` += w / y. It waits for, and
 * gives, the sums of w * log(y) and of w. Pairs are treated as index.h says. It takes only float
 * and double. */
CuStatus CuMatrix_CompObjfAndDeriv(CuMatrix deriv, CuMatrix pairs, CuVector weights,
                                   CuMatrix posteriors, double *objective, double *total_weight);

/* For each weight w other than 0, with its gradient g: if w - learning_rate * g - l1 * sign(w) > 0
 * differs from w > 0, both become 0; else w -= l1 * sign(w). */
CuStatus CuMatrix_RegularizeL1(CuMatrix weights, CuMatrix gradient, double l1,
                               double learning_rate);

CUMATRIX_END_API

#endif /* CUMATRIX_NNET_H_ */
