// Whisper (Radford et al., 2022): the encoder on whole clips, and one step of the decoder.
#include "speed-tests/networks/layers.h"

static void add_feed_forward(CuMatrix x, const block *b) {
  const CuMatrix y = enter_block(x, b);
  CuMatrix_Gelu(y, y);
  leave_block(x, 1, y, b);
}

// ---- The encoder ----

typedef struct {
  block attention, feed_forward;
} encoder_layer;

typedef struct {
  CuMatrix features;  // the input
  linear_layer stem[2];
  CuMatrix positions;
  encoder_layer *layers;
  norm_layer final_norm;
} encoder;

static void add_self_attention(const network *n, CuMatrix x, const block *b) {
  CuMatrix y = enter_block(x, b);
  replace(&y, attend_to_self(n, y));
  leave_block(x, 1, y, b);
}

static void encode(const network *n, const void *parameters) {
  const encoder *e = parameters;
  CuMatrix x = convolve(n, e->features, &e->stem[0], 1, 1);
  CuMatrix_Gelu(x, x);
  replace(&x, convolve(n, x, &e->stem[1], 2, 1));
  CuMatrix_Gelu(x, x);
  CuMatrix_AddMatBlocks(x, 1, e->positions, kCuNoTrans);
  for (const encoder_layer *l = e->layers; l < e->layers + n->sizes.layers; l++) {
    add_self_attention(n, x, &l->attention);
    add_feed_forward(x, &l->feed_forward);
  }
  normalise_into(n->output, x, &e->final_norm);
  CuMatrix_Free(&x);
}

static void *create_encoder(network *n) {
  enum { kTaps = 3 };
  const network_sizes s = n->sizes;
  encoder *e = new_array(n, 1, sizeof *e);
  e->features = random_matrix(n, n->batch * 2 * s.frames, s.features, n->activations);
  e->stem[0] = linear_create(n, kTaps * s.features, s.width);
  e->stem[1] = linear_create(n, kTaps * s.width, s.width);
  e->positions = random_matrix(n, s.frames, s.width, n->activations);
  e->layers = new_array(n, s.layers, sizeof *e->layers);
  for (encoder_layer *l = e->layers; l < e->layers + s.layers; l++) {
    l->attention = block_create(n, 3 * s.width, s.width);
    l->feed_forward = block_create(n, s.hidden, s.hidden);
  }
  e->final_norm = norm_create(n);
  n->output = new_matrix(n, n->batch * s.frames, s.width, n->activations);
  return e;
}

const network_type kWhisperEncoder = {create_encoder, encode};

// ---- The decoder ----

typedef struct {
  block self_attention, cross_attention, feed_forward;
  CuMatrix cache;
  CuMatrix memory;  // the keys and values of the encoder's frames, which all beams share
} decoder_layer;

typedef struct {
  decoding state;
  CuWeights embedding;  // also the output layer
  CuMatrix positions;
  decoder_layer *layers;
  norm_layer final_norm;
} decoder;

static void add_cached_attention(const network *n, CuMatrix x, const decoder_layer *l,
                                 const decoding *state) {
  CuMatrix y = enter_block(x, &l->self_attention);
  replace(&y, attend_to_cache(n, y, l->cache, state));
  leave_block(x, 1, y, &l->self_attention);
}

static void add_cross_attention(const network *n, CuMatrix x, const decoder_layer *l) {
  CuMatrix y = enter_block(x, &l->cross_attention);
  replace(&y, attend(y, l->memory,
                     (CuAttentionOptions){.heads = n->sizes.heads, .sequences = n->batch}));
  leave_block(x, 1, y, &l->cross_attention);
}

static void decode(const network *n, const void *parameters) {
  const decoder *d = parameters;
  const decoding *state = &d->state;
  CuMatrix x = new_activations(state->tokens.dim, n->sizes.width, n->activations);
  CuMatrix_CopyRowsFromWeights(x, d->embedding, state->tokens);
  CuMatrix_AddRows(x, 1, d->positions, state->positions);
  for (const decoder_layer *l = d->layers; l < d->layers + n->sizes.layers; l++) {
    add_cached_attention(n, x, l, state);
    add_cross_attention(n, x, l);
    add_feed_forward(x, &l->feed_forward);
  }
  normalise_into(x, x, &d->final_norm);
  predict(n, x, d->embedding, state);
  CuMatrix_Free(&x);
}

static void *create_decoder(network *n) {
  const network_sizes s = n->sizes;
  decoder *d = new_array(n, 1, sizeof *d);
  d->state = decoding_create(n);
  d->embedding = random_weights(n, s.vocabulary, s.width);
  d->positions = random_matrix(n, s.context, s.width, n->activations);
  d->layers = new_array(n, s.layers, sizeof *d->layers);
  for (decoder_layer *l = d->layers; l < d->layers + s.layers; l++) {
    l->self_attention = block_create(n, 3 * s.width, s.width);
    l->cross_attention = block_create(n, s.width, s.width);
    l->feed_forward = block_create(n, s.hidden, s.hidden);
    l->cache = cache_create(n, n->beams * s.context);
    l->memory = cache_create(n, s.frames);
  }
  d->final_norm = norm_create(n);
  return d;
}

const network_type kWhisperDecoder = {create_decoder, decode};
