// One step of stochastic gradient descent on a factorised TDNN, in plain calls.
#pragma once

#include <cumatrix/cumatrix.h>

// Layers go alternately from the width to the bottleneck and back. Each multiplies two neighbouring
// frames, so its output has one frame fewer than its input. A wide layer has a bias, and then a
// ReLU, or a softmax if it is the last.
enum {
  kTrainingLayers = 8,
  kTrainingTaps = 2,
  kTrainingWidth = 1536,
  kTrainingBottleneck = 160,
  kTrainingFrames = 70,
  // One matrix holds the weights of each layer and tap, and below them the biases.
  kTrainingWeightRows = kTrainingLayers * kTrainingTaps * kTrainingBottleneck,
  kTrainingParameterRows = kTrainingWeightRows + kTrainingLayers / 2,
};

// Runs the forward and backward passes, and updates the parameters. `input` is in time order, with
// the same number of rows for each frame. There is a label for each row of the last layer's output.
void training_step(CuMatrix parameters, CuMatrix input, CuVector labels);
