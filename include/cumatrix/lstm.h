/* The nonlinear part of an LSTM layer with peephole connections, in float and double.
 *
 * For H cells, each row of `input` has five blocks of H columns: the pre-activations i, f, g and o,
 * and the previous cell state p. Three optional columns may follow, holding the dropout scales si,
 * sf and so; without them the scales are 1. `params` is 3 x H, and holds the peephole weights wi,
 * wf and wo. Each row of the output has two blocks, c and m:
 *
 *   c = sf * sigmoid(f + wf * p) * p + si * sigmoid(i + wi * p) * tanh(g)
 *   m = so * sigmoid(o + wo * c) * tanh(c)
 *
 * The statistics matrices have one row for each of the five nonlinearities, in the order i, f, g, o
 * and c. */
#ifndef CUMATRIX_LSTM_H_
#define CUMATRIX_LSTM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Computes the forward pass. `output` has 2 * H columns. */
CuStatus CuMatrix_ComputeLstmNonlinearity(CuMatrix output, CuMatrix input, CuMatrix params);

/* Computes the backward pass from `output_deriv`, the gradient with respect to the output.
 *
 *   input_deriv          output with the shape of `input`; the dropout columns are not written
 *   deriv_sum_in         5 x H, double: each nonlinearity's derivative, summed over count_in rows
 *   self_repair_config   5 thresholds, followed by 5 scales
 *   params_deriv         3 x H output
 *   value_sum_out        5 x H, double: accumulates each nonlinearity's values
 *   deriv_sum_out        5 x H, double: accumulates its derivatives; may be deriv_sum_in
 *   self_repair_sum_out  5 x H output: the number of rows where self-repair applies, else 0
 *
 * Self-repair applies to a unit if deriv_sum_in / (count_in + 1) is below its threshold. For a unit
 * with value y, it adds -scale * (2 * y - 1) to the input gradient of a sigmoid, and -scale * y to
 * that of a tanh. Pass `{0}` for any output that you do not need. */
CuStatus CuMatrix_BackpropLstmNonlinearity(CuMatrix input_deriv, CuMatrix input, CuMatrix params,
                                           CuMatrix output_deriv, CuMatrix deriv_sum_in,
                                           CuVector self_repair_config, double count_in,
                                           CuMatrix params_deriv, CuMatrix value_sum_out,
                                           CuMatrix deriv_sum_out, CuMatrix self_repair_sum_out);

CUMATRIX_END_API

#endif /* CUMATRIX_LSTM_H_ */
