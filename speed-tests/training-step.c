// The forward pass, the backward pass and the update, as Kaldi's nnet3 makes them.
#include "speed-tests/training-step.h"

static const double kLearningRate = 0.01;

static bool is_wide(int layer) { return layer % 2 == 1; }

// Every tap's weights have the bottleneck's number of rows, whichever way the layer goes.
static CuMatrix weights_of(CuMatrix parameters, int layer, int64_t tap) {
  return CuMatrix_RowRange(parameters, (layer * (int64_t)kTrainingTaps + tap) * kTrainingBottleneck,
                           kTrainingBottleneck);
}

static CuVector bias_of(CuMatrix parameters, int layer) {
  return CuMatrix_Row(parameters, kTrainingWeightRows + layer / 2);
}

static CuMatrix forward(CuMatrix parameters, int layer, CuMatrix x, int64_t batch) {
  CuMatrix y;
  CuMatrix_InitOn(&y, x.rows - batch, is_wide(layer) ? kTrainingWidth : kTrainingBottleneck,
                  x.dtype, x.device, kCuUndefined);
  if (is_wide(layer)) CuMatrix_CopyRowsFromVec(y, bias_of(parameters, layer));
  for (int tap = 0; tap < kTrainingTaps; tap++) {
    CuMatrix_AddMatMat(y, 1, CuMatrix_RowRange(x, tap * batch, y.rows), kCuNoTrans,
                       weights_of(parameters, layer, tap), is_wide(layer) ? kCuNoTrans : kCuTrans,
                       is_wide(layer) || tap > 0);
  }
  if (is_wide(layer) && layer < kTrainingLayers - 1) CuMatrix_ApplyFloor(y, 0);
  return y;
}

// Returns the gradient with respect to the layer's input x, from dy, that of its output.
static CuMatrix backward(CuMatrix parameters, int layer, CuMatrix x, CuMatrix dy) {
  CuMatrix dx;
  CuMatrix_InitOn(&dx, x.rows, x.cols, x.dtype, x.device, kCuSetZero);
  for (int tap = 0; tap < kTrainingTaps; tap++) {
    CuMatrix_AddMatMat(CuMatrix_RowRange(dx, tap * (x.rows - dy.rows), dy.rows), 1, dy, kCuNoTrans,
                       weights_of(parameters, layer, tap), is_wide(layer) ? kCuTrans : kCuNoTrans,
                       1);
  }
  return dx;
}

static void update(CuMatrix parameters, int layer, CuMatrix x, CuMatrix dy, double rate) {
  for (int tap = 0; tap < kTrainingTaps; tap++) {
    const CuMatrix frames = CuMatrix_RowRange(x, tap * (x.rows - dy.rows), dy.rows);
    CuMatrix_AddMatMat(weights_of(parameters, layer, tap), -rate, is_wide(layer) ? frames : dy,
                       kCuTrans, is_wide(layer) ? dy : frames, kCuNoTrans, 1);
  }
  if (is_wide(layer)) CuVector_AddRowSumMat(bias_of(parameters, layer), -rate, dy, 1);
}

void training_step(CuMatrix parameters, CuMatrix input, CuVector labels) {
  CuMatrix x[kTrainingLayers + 1] = {input};
  for (int layer = 0; layer < kTrainingLayers; layer++)
    x[layer + 1] = forward(parameters, layer, x[layer], input.rows / kTrainingFrames);

  CuMatrix dy = x[kTrainingLayers];
  CuVector log_posteriors;
  CuVector_Init(&log_posteriors, dy.rows, dy.dtype);
  CuMatrix_ApplySoftMaxPerRow(dy);
  CuMatrix_DiffXent(dy, labels, log_posteriors);
  CuVector_Free(&log_posteriors);

  const double rate = kLearningRate / (double)labels.dim;
  for (int layer = kTrainingLayers - 1; layer > 0; layer--) {
    const CuMatrix dx = backward(parameters, layer, x[layer], dy);
    update(parameters, layer, x[layer], dy, rate);
    if (is_wide(layer - 1)) {
      CuMatrix_ApplyHeaviside(x[layer]);
      CuMatrix_MulElements(dx, x[layer]);
    }
    CuMatrix_Free(&x[layer]);
    CuMatrix_Free(&dy);
    dy = dx;
  }
  update(parameters, 0, input, dy, rate);
  CuMatrix_Free(&dy);
}
