// Whisper's encoder and decoder (Radford et al., 2022).
#pragma once

#include "speech/layers/layers.h"

typedef struct {
  speech_norm attention_norm, feed_forward_norm;
  speech_attention attention;
  speech_feed_forward feed_forward;
} whisper_encoder_layer;

typedef struct {
  speech_norm self_attention_norm, cross_attention_norm, feed_forward_norm;
  speech_attention self_attention;
  speech_linear cross_queries, cross_keys_and_values, cross_out;
  speech_feed_forward feed_forward;
} whisper_decoder_layer;

typedef struct {
  int64_t mel_bins, width, vocabulary;
  int64_t frames;   // of the encoder's output, which has one for every two frames of features
  int64_t context;  // the most tokens in a sequence
  struct {
    speech_conv stem[2];
    CuMatrix positions;
    const whisper_encoder_layer *layers;
    int64_t layer_count;
    speech_norm final_norm;
    CuDtype block_type;  // of the activations within a layer's residual blocks
  } encoder;
  struct {
    CuWeights embedding;
    CuWeights output;  // the same weights, in a model that ties them
    CuMatrix positions;
    const whisper_decoder_layer *layers;
    int64_t layer_count;
    speech_norm final_norm;
  } decoder;
} whisper_network;

// One decoder layer's keys and values, side by side.
typedef struct {
  CuMatrix tokens;  // the KV cache of self-attention
  CuMatrix audio;   // `frames` rows for each window, which all its beams share
} whisper_cache;

// The int32 inputs of a decoding step, which has one token for each beam of each window.
typedef struct {
  CuVector tokens, positions;
  CuVector cache_rows;    // where to store each token's keys and values
  CuMatrix token_ranges;  // for each token, the range of key_rows that it attends to
  CuVector key_rows;      // rows of the KV cache; if empty, the ranges refer to the cache itself
  CuMatrix audio_ranges;  // for each window, its rows of `audio`
} whisper_step_inputs;

void cmx_whisper_load_network(speech_loader *l, speech_config c, whisper_network *n);

// Encodes the features of `count` windows. The keys and values of cross-attention for window i go
// to each layer's cache, from row `slots[i] * frames` on.
void cmx_whisper_encode(speech_pass *p, const whisper_network *n, CuMatrix features,
                        const whisper_cache *caches, const int *slots, int count);

// Sets each row of `logits` to the prediction that follows that row's token.
void cmx_whisper_decode(speech_pass *p, const whisper_network *n, const whisper_step_inputs *in,
                        const whisper_cache *caches, CuMatrix logits);
