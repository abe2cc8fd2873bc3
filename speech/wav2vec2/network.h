// wav2vec 2.0 with a CTC head (Baevski et al., 2020, arXiv:2006.11477). HuBERT (Hsu et al., 2021,
// arXiv:2106.07447) is trained differently, but has the same network.
#pragma once

#include "speech/layers/layers.h"

typedef struct {
  const char *prefix;  // of the tensors' names: "wav2vec2" or "hubert"

  // The feature encoder
  int64_t convs;
  const int32_t *channels, *taps, *strides;
  bool has_conv_bias;
  bool has_conv_layer_norms;  // one in every layer, instead of a group norm in the first
  bool has_projection_norm;
  speech_activation conv_activation;

  // The transformer
  int64_t layers, width, heads, hidden, position_taps, position_groups;
  bool is_pre_norm;  // as in the large models
  speech_activation activation;
  double epsilon;

  int64_t symbols;
} wav2vec2_config;

typedef struct {
  speech_conv conv;
  speech_norm norm;
} wav2vec2_conv_layer;

typedef struct {
  speech_attention attention;
  speech_feed_forward feed_forward;
  speech_norm attention_norm, feed_forward_norm;
} wav2vec2_layer;

typedef struct wav2vec2_network {
  wav2vec2_config config;
  CuDevice device;
  CuDtype activations;

  wav2vec2_conv_layer *convs;
  speech_norm projection_norm;
  speech_linear projection;
  speech_conv position;
  wav2vec2_layer *layers;
  speech_norm encoder_norm;
  speech_linear head;
} wav2vec2_network;

wav2vec2_network cmx_wav2vec2_load_network(speech_loader *l, const wav2vec2_config *config);

// Takes a column of samples, on any device. Sets *logits to a new float matrix with a row for each
// frame. The caller frees it, even after a failure.
CuStatus cmx_wav2vec2_forward(const wav2vec2_network *n, CuMatrix samples, CuMatrix *logits);
