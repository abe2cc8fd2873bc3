// One step of a decoder like Llama (Touvron et al., 2023), with grouped-query attention and tied
// embeddings. A step reads one token of each sequence, or a whole prompt.
#include "speed-tests/networks/layers.h"

typedef struct {
  CuVector attention_norm, feed_forward_norm;
  CuWeights qkv, out, gate, up, down;
  CuMatrix cache;
} layer;

typedef struct {
  decoding state;
  CuWeights embedding;  // also the output layer
  layer *layers;
  CuVector final_norm;
} llama;

static CuMatrix rms_norm(CuMatrix x, CuVector scale) {
  const CuMatrix y = new_activations(x.rows, x.cols, x.dtype);
  CuMatrix_RmsNormPerRow(y, x, scale, 1e-5);
  return y;
}

static void add_attention(const network *n, CuMatrix x, const layer *l, const decoding *state) {
  CuMatrix y = rms_norm(x, l->attention_norm);
  replace(&y, project(y, l->qkv));
  rotate(n, y, state->positions);
  replace(&y, attend_to_cache(n, y, l->cache, state));
  CuMatrix_AddMatWeights(x, 1, y, l->out, 1);
  CuMatrix_Free(&y);
}

static void add_swiglu(CuMatrix x, const layer *l) {
  CuMatrix y = rms_norm(x, l->feed_forward_norm), gates = project(y, l->gate);
  CuMatrix_Silu(gates, gates);
  replace(&y, project(y, l->up));
  CuMatrix_MulElements(y, gates);
  CuMatrix_Free(&gates);
  CuMatrix_AddMatWeights(x, 1, y, l->down, 1);
  CuMatrix_Free(&y);
}

// Returns a view of the row of each sequence's last token.
static CuMatrix last_tokens(const network *n, CuMatrix x) {
  const int64_t first = n->new_tokens - 1;
  return CuMatrix_EveryNthRow(CuMatrix_RowRange(x, first, x.rows - first), n->new_tokens);
}

static void decode(const network *n, const void *parameters) {
  const llama *m = parameters;
  CuMatrix x = new_activations(m->state.tokens.dim, n->sizes.width, n->activations);
  CuMatrix_CopyRowsFromWeights(x, m->embedding, m->state.tokens);
  for (const layer *l = m->layers; l < m->layers + n->sizes.layers; l++) {
    add_attention(n, x, l, &m->state);
    add_swiglu(x, l);
  }
  replace(&x, rms_norm(last_tokens(n, x), m->final_norm));
  predict(n, x, m->embedding, &m->state);
  CuMatrix_Free(&x);
}

static void *create(network *n) {
  const network_sizes s = n->sizes;
  llama *m = new_array(n, 1, sizeof *m);
  m->state = decoding_create(n);
  m->embedding = random_weights(n, s.vocabulary, s.width);
  m->layers = new_array(n, s.layers, sizeof *m->layers);
  for (layer *l = m->layers; l < m->layers + s.layers; l++) {
    l->attention_norm = random_vector(n, s.width, 1);
    l->qkv = random_weights(n, s.width + 2 * key_width(&s), s.width);
    l->out = random_weights(n, s.width, s.width);
    l->cache = cache_create(n, n->beams * s.context);
    l->feed_forward_norm = random_vector(n, s.width, 1);
    l->gate = random_weights(n, s.hidden, s.width);
    l->up = random_weights(n, s.hidden, s.width);
    l->down = random_weights(n, s.width, s.hidden);
  }
  m->final_norm = random_vector(n, s.width, 1);
  return m;
}

const network_type kLlama = {create, decode};
