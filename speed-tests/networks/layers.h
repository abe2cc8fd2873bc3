// The layers that the networks share. A function that returns a matrix creates it, and the caller
// frees it. One whose name starts with add_ adds its result to the residual stream x, in place.
#pragma once

#include "speed-tests/networks/network.h"

CuMatrix new_activations(int64_t rows, int64_t cols, CuDtype t);

// Frees *x, and puts `by` in its place.
void replace(CuMatrix *x, CuMatrix by);

// ---- Linear layers and normalisation ----

// Returns x * w'.
CuMatrix project(CuMatrix x, CuWeights w);

typedef struct {
  CuWeights weights;
  CuVector bias;
} linear_layer;

linear_layer linear_create(network *n, int64_t inputs, int64_t outputs);
CuMatrix linear(CuMatrix x, const linear_layer *l);

// Convolves each of the equally long sequences in x, padded by half of the taps at each end.
CuMatrix convolve(const network *n, CuMatrix x, const linear_layer *l, int64_t stride,
                  int64_t groups);

typedef struct {
  CuVector scale, offset;
} norm_layer;

norm_layer norm_create(network *n);
void normalise_into(CuMatrix y, CuMatrix x, const norm_layer *l);

// ---- Pre-norm residual blocks ----

typedef struct {
  norm_layer norm;
  linear_layer in, out;
} block;

// `in` maps the network's width to `projected` columns, and `out` maps `mixed` columns back.
block block_create(network *n, int64_t projected, int64_t mixed);

// Returns in(norm(x)).
CuMatrix enter_block(CuMatrix x, const block *b);

// x += weight * out(y). Frees y.
void leave_block(CuMatrix x, double weight, CuMatrix y, const block *b);

// ---- Attention. Queries, keys and values are side by side in `qkv`, in that order. ----

CuMatrix attend(CuMatrix queries, CuMatrix keys_and_values, CuAttentionOptions options);

// Applies rotary position embedding to the queries and the keys, in place.
void rotate(const network *n, CuMatrix qkv, CuVector positions);

// Each of the equally long sequences attends to the whole of itself.
CuMatrix attend_to_self(const network *n, CuMatrix qkv);

// ---- Decoding ----

// The state of a batch of sequences. It is all on the device, so one graph serves every step.
typedef struct {
  CuVector tokens, positions;
  CuVector cache_rows;  // where each new token goes in a KV cache
  CuMatrix key_ranges;  // each sequence's part of a KV cache, including the new tokens
  CuVector key_rows;    // with beams, the row of the cache that holds each position of each beam
  CuVector next_tokens;
} decoding;

// Also creates the network's output, which is a row of float logits for each sequence.
decoding decoding_create(network *n);

// A KV cache, with keys and values side by side. It is 16-bit unless the whole network is float.
CuMatrix cache_create(network *n, int64_t rows_per_utterance);

// Appends the keys and values to their sequences in the cache, and attends to those sequences.
CuMatrix attend_to_cache(const network *n, CuMatrix qkv, CuMatrix cache, const decoding *d);

// Scores x, which has a row for each sequence, against the embeddings, and picks the best tokens.
void predict(const network *n, CuMatrix x, CuWeights embedding, const decoding *d);
