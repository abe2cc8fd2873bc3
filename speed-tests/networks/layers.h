// The layers that the networks share. A function that returns a matrix creates it, and the caller
// frees it. One whose name starts with add_ adds its result to the residual stream x, in place.
#pragma once

#include "speed-tests/networks/network.h"

CuMatrix new_activations(int64_t rows, int64_t cols, CuDtype t);

// Frees *x, and puts `by` in its place.
void replace(CuMatrix *x, CuMatrix by);

// ---- Linear layers and normalisation ----

typedef struct {
  CuWeights weights;
  CuVector bias;
} linear_layer;

linear_layer linear_create(network *n, int64_t inputs, int64_t outputs);
CuMatrix linear(CuMatrix x, const linear_layer *l);
void add_linear(CuMatrix x, CuMatrix input, const linear_layer *l);

// Convolves each of the equally long sequences in x, padded by half of the taps at each end.
CuMatrix convolve(CuMatrix x, int64_t sequences, int64_t stride, const linear_layer *l);

typedef struct {
  CuVector scale, offset;
} norm_layer;

norm_layer norm_create(network *n);
void normalise_into(CuMatrix y, CuMatrix x, const norm_layer *l);
CuMatrix normalise(CuMatrix x, const norm_layer *l);

// ---- Pre-norm residual blocks ----

typedef struct {
  norm_layer norm;
  linear_layer in, out;
} block;

// `in` maps the network's width to `projected` columns, and `out` maps `mixed` columns back.
block block_create(network *n, int64_t projected, int64_t mixed);

void add_feed_forward(CuMatrix x, const block *b);

// Each of the equally long sequences in x attends to the whole of itself.
void add_self_attention(CuMatrix x, const block *b, int64_t heads, int64_t sequences);

// `memory` holds the keys and then the values of each sequence's frames, side by side.
void add_cross_attention(CuMatrix x, const block *b, int64_t heads, int64_t sequences,
                         CuMatrix memory);

// ---- Decoding ----

// The state of a batch of sequences. It is all on the device, so one graph serves every token.
typedef struct {
  CuVector tokens, positions;
  CuVector cache_rows;  // where each new token goes in a KV cache
  CuMatrix key_ranges;  // each sequence's rows in a KV cache, including the new token
  CuVector next_tokens;
} decoding;

decoding decoding_create(network *n, int64_t sequences);

// A KV cache, with keys and values side by side and `context` rows for each sequence.
CuMatrix cache_create(network *n, const decoding *d);

// Appends each row of x to its sequence in the cache, and attends to that sequence.
void add_cached_attention(CuMatrix x, const block *b, int64_t heads, CuMatrix cache,
                          const decoding *d);
