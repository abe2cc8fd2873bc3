// The TDNN-F network's forward pass, and its random weights.
#include "examples/tdnnf.h"

#include <math.h>

// y = beta * y + x * linear'.
static void add_linear(CuMatrix y, CuMatrix x, const TdnnfLinear *linear, double beta) {
  if (linear->weights.rows > 0) {
    CuMatrix_AddMatWeights(y, 1, x, linear->weights, beta);
  } else {
    CuMatrix_AddMatMat(y, 1, x, kCuNoTrans, linear->matrix, kCuTrans, beta);
  }
}

// Adds the products of each frame of x with taps[0], and of the next frame with taps[1].
static void add_two_frames(CuMatrix y, CuMatrix x, const TdnnfLinear taps[2], int64_t batch,
                           double beta) {
  add_linear(y, CuMatrix_RowRange(x, 0, y.rows), &taps[0], beta);
  add_linear(y, CuMatrix_RowRange(x, batch, y.rows), &taps[1], 1);
}

static CuMatrix uninitialised_like(CuMatrix x, int64_t rows, int64_t cols) {
  CuMatrix m;
  CuMatrix_InitOn(&m, rows, cols, x.dtype, x.device, kCuUndefined);
  return m;
}

static CuMatrix layer_forward(const TdnnfLayer *layer, CuMatrix x, int64_t batch) {
  CuMatrix bottleneck = uninitialised_like(x, x.rows - batch, kTdnnfBottleneck);
  const CuMatrix y = uninitialised_like(x, x.rows - 2 * batch, kTdnnfWidth);
  add_two_frames(bottleneck, x, layer->down, batch, 0);
  CuMatrix_CopyRowsFromVec(y, layer->bias);
  add_two_frames(y, bottleneck, layer->up, batch, 1);
  CuMatrix_ApplyFloor(y, 0);
  CuMatrix_MulColsVec(y, layer->scale);
  CuMatrix_AddVecToRows(y, 1, layer->offset, 1);
  CuMatrix_AddMat(y, 0.75, CuMatrix_RowRange(x, batch, y.rows), kCuNoTrans);
  CuMatrix_Free(&bottleneck);
  return y;
}

// Runs the layers from `first` to `end` - 1.
static CuMatrix layers_forward(const Tdnnf *net, int first, int end, CuMatrix input) {
  CuMatrix x = layer_forward(&net->layers[first], input, net->batch);
  for (int i = first + 1; i < end; i++) {
    const CuMatrix y = layer_forward(&net->layers[i], x, net->batch);
    CuMatrix_Free(&x);
    x = y;
  }
  return x;
}

static void score(const Tdnnf *net, CuMatrix output, CuMatrix x) {
  CuMatrix bottleneck = uninitialised_like(x, x.rows, kTdnnfPrefinal);
  add_linear(bottleneck, x, &net->prefinal, 0);
  CuMatrix_CopyRowsFromVec(output, net->final_bias);
  add_linear(output, bottleneck, &net->final, 1);
  CuMatrix_ApplyLogSoftMaxPerRow(output);
  CuMatrix_Free(&bottleneck);
}

void tdnnf_forward(const Tdnnf *net) {
  CuMatrix x = layers_forward(net, 0, kTdnnfLayers, net->input);
  score(net, net->output, x);
  CuMatrix_Free(&x);
}

CuMatrix tdnnf_forward_subsampled(const Tdnnf *net, CuMatrix utterance) {
  CuMatrix every_frame = layers_forward(net, 0, 3, utterance);
  CuMatrix x = layers_forward(net, 3, kTdnnfLayers, CuMatrix_EveryNthRow(every_frame, 3));
  CuMatrix_Free(&every_frame);
  const CuMatrix output = uninitialised_like(x, x.rows, kTdnnfOutputs);
  score(net, output, x);
  CuMatrix_Free(&x);
  return output;
}

// ---- Random weights, scaled so that the activations keep their magnitude ----

static void draw(CuMatrix *m, int64_t rows, int64_t cols, CuDtype t, double deviation) {
  CuMatrix drawn;
  CuMatrix_Init(&drawn, rows, cols, kCuFloat);
  CuMatrix_SetRandn(drawn);
  CuMatrix_Scale(drawn, deviation);
  CuMatrix_Init(m, rows, cols, t);
  CuMatrix_CopyFromMat(*m, drawn, kCuNoTrans);
  CuMatrix_Free(&drawn);
}

static void draw_vector(CuVector *v, int64_t dim, CuDtype t, double mean) {
  CuMatrix row;
  draw(&row, 1, dim, t, 0.125);
  CuVector_Init(v, dim, t);
  CuVector_CopyRowsFromMat(*v, row);
  CuVector_Add(*v, mean);
  CuMatrix_Free(&row);
}

void tdnnf_create(Tdnnf *net, int64_t batch, CuDtype t) {
  *net = (Tdnnf){.batch = batch};
  for (TdnnfLayer *layer = net->layers; layer < net->layers + kTdnnfLayers; layer++) {
    for (int k = 0; k < 2; k++) {
      draw(&layer->down[k].matrix, kTdnnfBottleneck, kTdnnfWidth, t, 1 / sqrt(2.0 * kTdnnfWidth));
      draw(&layer->up[k].matrix, kTdnnfWidth, kTdnnfBottleneck, t,
           1 / sqrt(2.0 * kTdnnfBottleneck));
    }
    draw_vector(&layer->bias, kTdnnfWidth, t, 0);
    draw_vector(&layer->scale, kTdnnfWidth, t, 1);
    draw_vector(&layer->offset, kTdnnfWidth, t, -0.375);
  }
  draw(&net->prefinal.matrix, kTdnnfPrefinal, kTdnnfWidth, t, 1 / sqrt(kTdnnfWidth));
  draw(&net->final.matrix, kTdnnfOutputs, kTdnnfPrefinal, t, 1 / sqrt(kTdnnfPrefinal));
  draw_vector(&net->final_bias, kTdnnfOutputs, t, 0);
  draw(&net->input, kTdnnfInputFrames * batch, kTdnnfWidth, t, 1);
  CuMatrix_Init(&net->output, kTdnnfOutputFrames * batch, kTdnnfOutputs, t);
}

// ---- Freezing and freeing ----

enum { kLinears = 4 * kTdnnfLayers + 2 };

static TdnnfLinear *linear_at(Tdnnf *net, int i) {
  if (i >= 4 * kTdnnfLayers) return i % 2 == 0 ? &net->prefinal : &net->final;
  TdnnfLayer *layer = &net->layers[i / 4];
  return i % 4 < 2 ? &layer->down[i % 2] : &layer->up[i % 2];
}

void tdnnf_freeze(Tdnnf *net, CuWeightFormat format) {
  for (int i = 0; i < kLinears; i++) {
    TdnnfLinear *linear = linear_at(net, i);
    CuWeights_Init(&linear->weights, linear->matrix, format);
    CuMatrix_Free(&linear->matrix);
  }
}

void tdnnf_free(Tdnnf *net) {
  for (int i = 0; i < kLinears; i++) {
    CuMatrix_Free(&linear_at(net, i)->matrix);
    CuWeights_Free(&linear_at(net, i)->weights);
  }
  for (TdnnfLayer *layer = net->layers; layer < net->layers + kTdnnfLayers; layer++) {
    CuVector_Free(&layer->bias);
    CuVector_Free(&layer->scale);
    CuVector_Free(&layer->offset);
  }
  CuVector_Free(&net->final_bias);
  CuMatrix_Free(&net->input);
  CuMatrix_Free(&net->output);
}
