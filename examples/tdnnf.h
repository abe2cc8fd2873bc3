// A factorised time-delay network of the size that Kaldi's chain recipes use, in plain calls.
//
// Rows are in time order, so a frame is `batch` rows. Each layer looks at three frames, and so has
// two fewer than its input.
#pragma once

#include <cumatrix/cumatrix.h>

enum {
  kTdnnfLayers = 16,
  kTdnnfWidth = 1536,
  kTdnnfBottleneck = 160,
  kTdnnfPrefinal = 256,
  kTdnnfOutputs = 6024,
  kTdnnfInputFrames = 82,
  kTdnnfOutputFrames = kTdnnfInputFrames - 2 * kTdnnfLayers,
};

// A row for each output. It is a plain matrix, as in training, until the network is frozen.
typedef struct {
  CuMatrix matrix;
  CuWeights weights;
} TdnnfLinear;

typedef struct {
  TdnnfLinear down[2], up[2];  // for a frame and the next
  CuVector bias, scale, offset;
} TdnnfLayer;

typedef struct {
  TdnnfLayer layers[kTdnnfLayers];
  TdnnfLinear prefinal, final;
  CuVector final_bias;
  CuMatrix input, output;
  int64_t batch;
} Tdnnf;

// Draws the weights and the input. A seed gives the same values in either precision.
void tdnnf_create(Tdnnf *net, int64_t batch, CuDtype t);
void tdnnf_free(Tdnnf *net);

// Turns a float network's matrices into constant weights, which are quicker.
void tdnnf_freeze(Tdnnf *net, CuWeightFormat format);

// From net->input to log-probabilities in net->output.
void tdnnf_forward(const Tdnnf *net);

// The same for one utterance of 85 frames or more, keeping every third after three layers, as chain
// models do. The batch is 1. The caller frees the result.
CuMatrix tdnnf_forward_subsampled(const Tdnnf *net, CuMatrix utterance);
