// The layers that the models share. Rows are frames or tokens, and columns are channels.
//
// A layer loads its tensors from `name`.weight and `name`.bias, within the loader's scope. A
// function that returns a matrix creates it, and the caller frees it. One whose name has `add_`
// adds its result to the residual stream x, in place. When these calls are deferred or recorded,
// each GEMM fuses with the bias, activation and residual that follow it.
#pragma once

#include "speech/config.h"

// One forward pass. After a failure, the functions below do nothing and return empty matrices.
typedef struct {
  CuStatus status;
  CuDevice device;
  CuDtype activations;
} speech_pass;

// Returns an uninitialised matrix of activations.
CuMatrix cmx_speech_activations(speech_pass *p, int64_t rows, int64_t cols);

// Frees *x, and puts `by` in its place.
void cmx_speech_replace(CuMatrix *x, CuMatrix by);

// ---- Linear layers ----

typedef struct {
  CuWeights weights;
  CuVector bias;  // may be empty
} speech_linear;

typedef struct {
  const char *name;
  bool has_bias;
} speech_linear_part;

speech_linear cmx_speech_load_linear(speech_loader *l, const char *name, int64_t outputs,
                                     int64_t inputs);

// Concatenates layers that share an input and have `outputs` outputs each, to run as one GEMM.
speech_linear cmx_speech_load_linears(speech_loader *l, const speech_linear_part *parts, int count,
                                      int64_t outputs, int64_t inputs);

CuMatrix cmx_speech_project(speech_pass *p, CuMatrix x, const speech_linear *layer);

// y = layer(x) + beta * y. y may be float whatever the type of x.
void cmx_speech_project_into(speech_pass *p, CuMatrix y, CuMatrix x, const speech_linear *layer,
                             double beta);

// ---- Convolution ----

typedef struct {
  int64_t outputs, inputs, taps;
  CuConv1dOptions options;
  bool has_bias;
  bool is_weight_normalised;  // stored as a direction, and a norm for each tap
  bool is_float;              // the weights stay in float, whatever the model's format
} speech_conv_shape;

typedef struct {
  speech_conv_shape shape;
  speech_linear filters;
} speech_conv;

speech_conv cmx_speech_load_conv(speech_loader *l, const char *name, speech_conv_shape shape);

// x holds `sequences` sequences of equal length.
CuMatrix cmx_speech_convolve(speech_pass *p, CuMatrix x, const speech_conv *layer,
                             int64_t sequences);

// ---- Normalisation ----

typedef struct {
  CuVector scale, offset;
  double epsilon;
} speech_norm;

speech_norm cmx_speech_load_norm(speech_loader *l, const char *name, int64_t dim, double epsilon);

// Layer norm, to a new matrix or in place.
CuMatrix cmx_speech_normalised(speech_pass *p, CuMatrix x, const speech_norm *norm);
void cmx_speech_normalise(speech_pass *p, CuMatrix x, const speech_norm *norm);

// Normalises each channel over all frames, in place: a group norm with one channel in each group.
void cmx_speech_normalise_channels(speech_pass *p, CuMatrix x, const speech_norm *norm);

// ---- Feed-forward ----

typedef CuStatus (*speech_activation)(CuMatrix dst, CuMatrix src);

// Returns the function that a key such as "hidden_act" names. The default is GELU.
speech_activation cmx_speech_config_activation(speech_loader *l, speech_config c, const char *key);

typedef struct {
  speech_linear in, out;
  speech_activation activation;
} speech_feed_forward;

speech_feed_forward cmx_speech_load_feed_forward(speech_loader *l, const char *in, const char *out,
                                                 int64_t width, int64_t hidden,
                                                 speech_activation activation);

// x += out(activation(in(norm(x)))). `norm` is NULL in a model that normalises afterwards.
void cmx_speech_add_feed_forward(speech_pass *p, CuMatrix x, const speech_norm *norm,
                                 const speech_feed_forward *layer);

// ---- Attention ----

typedef struct {
  speech_linear in;  // gives the queries, keys and values, side by side
  speech_linear out;
  int64_t heads;
} speech_attention;

// Returns the number of heads that a key gives, which must divide `width`. `fallback` is as for
// cmx_speech_config_int.
int64_t speech_config_heads(speech_loader *l, speech_config c, const char *key, int64_t width,
                            int64_t fallback);

// Loads q_proj, k_proj, v_proj and out_proj from under `name`.
speech_attention cmx_speech_load_attention(speech_loader *l, const char *name, int64_t width,
                                           int64_t heads, bool has_key_bias);

// Returns norm(x) projected by `layer`. `norm` may be NULL.
CuMatrix cmx_speech_normalise_and_project(speech_pass *p, CuMatrix x, const speech_norm *norm,
                                          const speech_linear *layer);

// x += out(attention(queries, keys, values)), where the keys and values are side by side.
void cmx_speech_add_attention(speech_pass *p, CuMatrix x, CuMatrix queries,
                              CuMatrix keys_and_values, const speech_linear *out,
                              const CuAttentionOptions *options);

// x += self-attention of norm(x), within each of `sequences` equal sequences. `norm` may be NULL.
void cmx_speech_add_self_attention(speech_pass *p, CuMatrix x, const speech_norm *norm,
                                   const speech_attention *layer, int64_t sequences);
