// A factorised time-delay network (TDNN-F), of the size that Kaldi's chain recipes use.
//
// Rows are in time order, with `batch` rows for each frame. Each layer has a context of three
// frames, so its output has two frames fewer than its input.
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

// A weight matrix with a row for each output. It is a plain matrix, as in training, until the
// network is frozen.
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

// Fills the weights and the input with random values. A seed gives the same values in either
// precision.
void tdnnf_create(Tdnnf *net, int64_t batch, CuDtype t);
void tdnnf_free(Tdnnf *net);

// Turns a float network's matrices into prepacked weights, which multiply faster.
void tdnnf_freeze(Tdnnf *net, CuWeightFormat format);

// Computes log-probabilities in net->output from net->input.
void tdnnf_forward(const Tdnnf *net);

// The forward pass for one utterance of 85 frames or more, with a batch of 1. As in chain models,
// only every third frame is kept after three layers. The caller frees the result.
CuMatrix tdnnf_forward_subsampled(const Tdnnf *net, CuMatrix utterance);
