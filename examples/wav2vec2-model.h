// wav2vec 2.0 with a CTC head, in its base form (Baevski and others, arXiv:2006.11477).
#pragma once

#include "tools/program.h"

enum { kWav2vec2MaxConvs = 16, kWav2vec2MaxLayers = 64 };

typedef struct {
  int convs, channels[kWav2vec2MaxConvs], taps[kWav2vec2MaxConvs], strides[kWav2vec2MaxConvs];
  int layers, width, heads, inner_width;
  int position_taps, position_groups, symbols;
  double epsilon;
} Wav2vec2Config;

typedef struct {
  CuWeights weights;
  CuVector bias;
} Wav2vec2Linear;

typedef struct {
  CuVector scale, offset;
} Wav2vec2Norm;

typedef struct {
  Wav2vec2Linear query_key_value, attention_out, expand, contract;
  Wav2vec2Norm attention_norm, final_norm;
} Wav2vec2Layer;

typedef struct {
  Wav2vec2Config config;
  CuDtype activations;
  CuWeights convs[kWav2vec2MaxConvs];
  Wav2vec2Norm channel_norm, feature_norm, encoder_norm;
  Wav2vec2Linear projection, position, head;
  Wav2vec2Layer layers[kWav2vec2MaxLayers];
} Wav2vec2;

// Fills m with the parameter that has this name in Hugging Face's files.
typedef void (*Wav2vec2Source)(void *context, const char *name, CuMatrix m);

// Loads the model onto the selected device. On a GPU, activations have 16 bits unless the weights
// are float.
void wav2vec2_load(Wav2vec2 *model, const Wav2vec2Config *config, CuWeightFormat format,
                   Wav2vec2Source source, void *context);
void wav2vec2_free(Wav2vec2 *model);

// Takes a column of samples with a mean of 0 and a variance of 1. Returns a row of logits for each
// frame, which the caller frees.
CuMatrix wav2vec2_forward(const Wav2vec2 *model, CuMatrix samples);
