// The LSTM nonlinearity as maps, included by evaluate.h. cumatrix/lstm.h gives the equations.
#pragma once

// The five nonlinearities of a cell, in the order of the rows of the statistics.
enum { kUnitI, kUnitF, kUnitG, kUnitO, kUnitC, kUnits };

// Sets the five activations y and returns the cell state. `in` holds the five blocks of the input,
// and then the three dropout scales.
CMX_FORMULA number lstm_cell(number y[kUnits], const number *in, const number peepholes[3]) {
  const number previous = in[4], *scales = in + 5;
  y[kUnitI] = quick_sigmoid(in[kUnitI] + peepholes[0] * previous);
  y[kUnitF] = quick_sigmoid(in[kUnitF] + peepholes[1] * previous);
  y[kUnitG] = tanh_of(in[kUnitG]);
  const number cell = scales[1] * y[kUnitF] * previous + scales[0] * y[kUnitI] * y[kUnitG];
  y[kUnitO] = quick_sigmoid(in[kUnitO] + peepholes[2] * cell);
  y[kUnitC] = tanh_of(cell);
  return cell;
}

// Inputs: the five blocks, the dropout scales and the peephole weights. Outputs: c and m.
CMX_MAP(Lstm) {
  number y[kUnits];
  out[0] = lstm_cell(y, in, in + 8);
  out[1] = in[7] * y[kUnitO] * y[kUnitC];
}

// Kaldi's self-repair. Inputs: a unit's sum of derivatives, its threshold and its scale; alpha is
// the count + 1, and beta the number of rows. Outputs: the repair's scale, and the rows it applies
// to.
CMX_MAP(LstmRepair) {
  out[0] = pick(in[0] / alpha < in[1], in[2], 0);
  out[1] = pick(in[0] / alpha < in[1], beta, 0);
}

// Inputs: the five blocks, the dropout scales, the gradients of c and m, the peephole weights and
// the self-repair scales. Outputs: the gradients of the blocks. Sums: the gradients of the peephole
// weights, the activations, and their derivatives.
CMX_MAP(LstmBackward) {
  const number previous = in[4], *scales = in + 5, *peepholes = in + 10, *repairs = in + 13;
  number *y = out + 8, *slope = out + 13, repair[kUnits];
  const number cell = lstm_cell(y, in, peepholes);
  CMX_UNROLL for (int unit = 0; unit < kUnits; unit++) {
    const bool is_tanh = unit == kUnitG || unit == kUnitC;
    slope[unit] = is_tanh ? 1 - y[unit] * y[unit] : y[unit] * (1 - y[unit]);
    repair[unit] = repairs[unit] * (is_tanh ? y[unit] : 2 * y[unit] - 1);
  }
  const number at_m = scales[2] * in[9];
  out[kUnitO] = slope[kUnitO] * y[kUnitC] * at_m - repair[kUnitO];
  const number at_cell =
      in[8] + slope[kUnitC] * y[kUnitO] * at_m + peepholes[2] * out[kUnitO] - repair[kUnitC];
  out[kUnitI] = slope[kUnitI] * scales[0] * y[kUnitG] * at_cell - repair[kUnitI];
  out[kUnitF] = slope[kUnitF] * scales[1] * previous * at_cell - repair[kUnitF];
  out[kUnitG] = slope[kUnitG] * scales[0] * y[kUnitI] * at_cell - repair[kUnitG];
  out[4] =
      peepholes[0] * out[kUnitI] + peepholes[1] * out[kUnitF] + scales[1] * y[kUnitF] * at_cell;
  out[5] = previous * out[kUnitI];
  out[6] = previous * out[kUnitF];
  out[7] = cell * out[kUnitO];
}
