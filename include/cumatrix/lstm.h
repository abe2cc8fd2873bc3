/* The nonlinear part of an LSTM layer with peepholes, in float and double.
 *
 * For H cells, a row of `input` is five blocks of H: i, f, g, o and the previous cell value p.
 * Three more columns may follow, the dropout scales si, sf and so, which are otherwise 1. `params`
 * is 3 x H, the peephole weights wi, wf and wo. A row of the output is the blocks c and m:
 *
 *   c = sf * sigmoid(f + wf * p) * p + si * sigmoid(i + wi * p) * tanh(g)
 *   m = so * sigmoid(o + wo * c) * tanh(c)
 *
 * Statistics have a row for each of the five units: those of i, f, g, o and c. */
#ifndef CUMATRIX_LSTM_H_
#define CUMATRIX_LSTM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* The forward pass. `output` has 2 H columns. */
CuStatus CuMatrix_ComputeLstmNonlinearity(CuMatrix output, CuMatrix input, CuMatrix params);

/* The backward pass, from `output_deriv`, the gradient at the output.
 *
 *   input_deriv          the shape of input; set, apart from the columns of the scales
 *   deriv_sum_in         5 x H, double: the sums so far of each unit's slope, over count_in rows
 *   self_repair_config   5 thresholds, then 5 scales
 *   params_deriv         3 x H; set
 *   value_sum_out        5 x H, double; each unit's values are added to it
 *   deriv_sum_out        5 x H, double; each unit's slopes are added to it; may be deriv_sum_in
 *   self_repair_sum_out  5 x H; set to the number of rows for a unit under repair, else 0
 *
 * A unit is under repair if deriv_sum_in / (count_in + 1) is below its threshold. With value y, the
 * gradient at its input then gains -scale * (2 y - 1) for a sigmoid, or -scale * y for a tanh.
 * Pass `{0}` for an output that is not wanted. */
CuStatus CuMatrix_BackpropLstmNonlinearity(CuMatrix input_deriv, CuMatrix input, CuMatrix params,
                                           CuMatrix output_deriv, CuMatrix deriv_sum_in,
                                           CuVector self_repair_config, double count_in,
                                           CuMatrix params_deriv, CuMatrix value_sum_out,
                                           CuMatrix deriv_sum_out, CuMatrix self_repair_sum_out);

CUMATRIX_END_API

#endif /* CUMATRIX_LSTM_H_ */
