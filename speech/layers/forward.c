// The forward pass of each kind of layer.
#include "speech/layers/layers.h"

CuMatrix cmx_speech_activations(speech_pass *p, int64_t rows, int64_t cols) {
  CuMatrix x = {0};
  SPEECH_RUN(p, CuMatrix_InitOn(&x, rows, cols, p->activations, p->device, kCuUndefined));
  return x;
}

void cmx_speech_replace(CuMatrix *x, CuMatrix by) {
  CuMatrix_Free(x);
  *x = by;
}

// ---- Linear layers and convolution ----

static void add_bias(speech_pass *p, CuMatrix y, const speech_linear *layer) {
  if (layer->bias.dim > 0) SPEECH_RUN(p, CuMatrix_AddVecToRows(y, 1, layer->bias, 1));
}

void cmx_speech_project_into(speech_pass *p, CuMatrix y, CuMatrix x, const speech_linear *layer,
                             double beta) {
  SPEECH_RUN(p, CuMatrix_AddMatWeights(y, 1, x, layer->weights, beta));
  add_bias(p, y, layer);
}

CuMatrix cmx_speech_project(speech_pass *p, CuMatrix x, const speech_linear *layer) {
  const CuMatrix y = cmx_speech_activations(p, x.rows, layer->weights.rows);
  cmx_speech_project_into(p, y, x, layer, 0);
  return y;
}

CuMatrix cmx_speech_convolve(speech_pass *p, CuMatrix x, const speech_conv *layer,
                             int64_t sequences) {
  CuConv1dOptions options = layer->shape.options;
  options.sequences = sequences;
  const int64_t frames = CuConv1d_NumFrames(x.rows, layer->shape.taps, &options);
  const CuMatrix y = cmx_speech_activations(p, frames, layer->shape.outputs);
  SPEECH_RUN(p, CuMatrix_AddConv1d(y, 1, x, layer->filters.weights, 0, &options));
  add_bias(p, y, &layer->filters);
  return y;
}

// ---- Normalisation ----

static void normalise_into(speech_pass *p, CuMatrix y, CuMatrix x, const speech_norm *norm) {
  SPEECH_RUN(p, CuMatrix_LayerNormPerRow(y, x, norm->scale, norm->offset, norm->epsilon));
}

CuMatrix cmx_speech_normalised(speech_pass *p, CuMatrix x, const speech_norm *norm) {
  const CuMatrix y = cmx_speech_activations(p, x.rows, x.cols);
  normalise_into(p, y, x, norm);
  return y;
}

void cmx_speech_normalise(speech_pass *p, CuMatrix x, const speech_norm *norm) {
  normalise_into(p, x, x, norm);
}

void cmx_speech_normalise_channels(speech_pass *p, CuMatrix x, const speech_norm *norm) {
  CuMatrix moments = {0};
  SPEECH_RUN(p, CuMatrix_InitOn(&moments, 2, x.cols, kCuFloat, p->device, kCuUndefined));
  if (p->status != kCuOk) return;
  const CuVector offset = CuMatrix_Row(moments, 0), scale = CuMatrix_Row(moments, 1);
  SPEECH_RUN(p, CuVector_MeanAndVariancePerCol(offset, scale, x));
  SPEECH_RUN(p, CuVector_Add(scale, norm->epsilon));
  SPEECH_RUN(p, CuVector_ApplyPow(scale, -0.5));
  SPEECH_RUN(p, CuVector_MulElements(scale, norm->scale));
  SPEECH_RUN(p, CuVector_MulElements(offset, scale));
  SPEECH_RUN(p, CuVector_AddVec(offset, 1, norm->offset, -1));
  SPEECH_RUN(p, CuMatrix_MulColsVec(x, scale));
  SPEECH_RUN(p, CuMatrix_AddVecToRows(x, 1, offset, 1));
  CuMatrix_Free(&moments);
}

// ---- Residual blocks ----

CuMatrix cmx_speech_normalise_and_project(speech_pass *p, CuMatrix x, const speech_norm *norm,
                                          const speech_linear *layer) {
  if (norm == NULL) return cmx_speech_project(p, x, layer);
  CuMatrix y = cmx_speech_normalised(p, x, norm);
  cmx_speech_replace(&y, cmx_speech_project(p, y, layer));
  return y;
}

void cmx_speech_add_feed_forward(speech_pass *p, CuMatrix x, const speech_norm *norm,
                                 const speech_feed_forward *layer) {
  CuMatrix y = cmx_speech_normalise_and_project(p, x, norm, &layer->in);
  SPEECH_RUN(p, layer->activation(y, y));
  cmx_speech_project_into(p, x, y, &layer->out, 1);
  CuMatrix_Free(&y);
}

void cmx_speech_add_attention(speech_pass *p, CuMatrix x, CuMatrix queries,
                              CuMatrix keys_and_values, const speech_linear *out,
                              const CuAttentionOptions *options) {
  const int64_t n = keys_and_values.cols / 2;
  CuMatrix y = cmx_speech_activations(p, queries.rows, queries.cols);
  SPEECH_RUN(p, CuMatrix_Attention(y, queries, CuMatrix_ColRange(keys_and_values, 0, n),
                                   CuMatrix_ColRange(keys_and_values, n, n), options));
  cmx_speech_project_into(p, x, y, out, 1);
  CuMatrix_Free(&y);
}

void cmx_speech_add_self_attention(speech_pass *p, CuMatrix x, const speech_norm *norm,
                                   const speech_attention *layer, int64_t sequences) {
  const int64_t n = x.cols;
  CuMatrix qkv = cmx_speech_normalise_and_project(p, x, norm, &layer->in);
  if (p->status == kCuOk)
    cmx_speech_add_attention(p, x, CuMatrix_ColRange(qkv, 0, n), CuMatrix_ColRange(qkv, n, 2 * n),
                             &layer->out,
                             &(CuAttentionOptions){.heads = layer->heads, .sequences = sequences});
  CuMatrix_Free(&qkv);
}
