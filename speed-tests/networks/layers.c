// The layers that the networks share.
#include "speed-tests/networks/layers.h"

CuMatrix new_activations(int64_t rows, int64_t cols, CuDtype t) {
  CuMatrix x = {.dtype = t};
  CuMatrix_Resize(&x, rows, cols, kCuUndefined);
  return x;
}

void replace(CuMatrix *x, CuMatrix by) {
  CuMatrix_Free(x);
  *x = by;
}

// ---- Linear layers and normalisation ----

linear_layer linear_create(network *n, int64_t inputs, int64_t outputs) {
  const CuWeights weights = random_weights(n, outputs, inputs);
  return (linear_layer){weights, random_vector(n, outputs, 0)};
}

CuMatrix linear(CuMatrix x, const linear_layer *l) {
  const CuMatrix y = new_activations(x.rows, l->weights.rows, x.dtype);
  CuMatrix_AddMatWeights(y, 1, x, l->weights, 0);
  CuMatrix_AddVecToRows(y, 1, l->bias, 1);
  return y;
}

void add_linear(CuMatrix x, CuMatrix input, const linear_layer *l) {
  CuMatrix_AddMatWeights(x, 1, input, l->weights, 1);
  CuMatrix_AddVecToRows(x, 1, l->bias, 1);
}

CuMatrix convolve(CuMatrix x, int64_t sequences, int64_t stride, const linear_layer *l) {
  const int64_t taps = l->weights.cols / x.cols, length = x.rows / sequences;
  const CuConv1dOptions options = {.stride = stride, .pad_before = taps / 2, .pad_after = taps / 2};
  const int64_t frames = CuConv1d_NumFrames(length, taps, &options);
  const CuMatrix y = new_activations(sequences * frames, l->weights.rows, x.dtype);
  for (int64_t i = 0; i < sequences; i++) {
    CuMatrix_AddConv1d(CuMatrix_RowRange(y, i * frames, frames), 1,
                       CuMatrix_RowRange(x, i * length, length), l->weights, 0, &options);
  }
  CuMatrix_AddVecToRows(y, 1, l->bias, 1);
  return y;
}

norm_layer norm_create(network *n) {
  const CuVector scale = random_vector(n, n->sizes.width, 1);
  return (norm_layer){scale, random_vector(n, n->sizes.width, 0)};
}

void normalise_into(CuMatrix y, CuMatrix x, const norm_layer *l) {
  CuMatrix_LayerNormPerRow(y, x, l->scale, l->offset, 1e-5);
}

CuMatrix normalise(CuMatrix x, const norm_layer *l) {
  const CuMatrix y = new_activations(x.rows, x.cols, x.dtype);
  normalise_into(y, x, l);
  return y;
}

// ---- Pre-norm residual blocks ----

block block_create(network *n, int64_t projected, int64_t mixed) {
  block b = {.norm = norm_create(n)};
  b.in = linear_create(n, n->sizes.width, projected);
  b.out = linear_create(n, mixed, n->sizes.width);
  return b;
}

static CuMatrix enter_block(CuMatrix x, const block *b) {
  CuMatrix y = normalise(x, &b->norm);
  replace(&y, linear(y, &b->in));
  return y;
}

// Frees y.
static void leave_block(CuMatrix x, CuMatrix y, const block *b) {
  add_linear(x, y, &b->out);
  CuMatrix_Free(&y);
}

void add_feed_forward(CuMatrix x, const block *b) {
  const CuMatrix y = enter_block(x, b);
  CuMatrix_Gelu(y, y);
  leave_block(x, y, b);
}

static CuMatrix queries_of(CuMatrix qkv, int64_t width) { return CuMatrix_ColRange(qkv, 0, width); }

static CuMatrix keys_and_values_of(CuMatrix qkv, int64_t width) {
  return CuMatrix_ColRange(qkv, width, qkv.cols - width);
}

static CuMatrix attend(CuMatrix queries, CuMatrix keys_and_values, CuAttentionOptions options) {
  const int64_t n = keys_and_values.cols / 2;
  const CuMatrix y = new_activations(queries.rows, queries.cols, queries.dtype);
  CuMatrix_Attention(y, queries, CuMatrix_ColRange(keys_and_values, 0, n),
                     CuMatrix_ColRange(keys_and_values, n, n), &options);
  return y;
}

void add_self_attention(CuMatrix x, const block *b, int64_t heads, int64_t sequences) {
  CuMatrix y = enter_block(x, b);
  replace(&y, attend(queries_of(y, x.cols), keys_and_values_of(y, x.cols),
                     (CuAttentionOptions){.heads = heads, .sequences = sequences}));
  leave_block(x, y, b);
}

void add_cross_attention(CuMatrix x, const block *b, int64_t heads, int64_t sequences,
                         CuMatrix memory) {
  CuMatrix y = enter_block(x, b);
  replace(&y, attend(y, memory, (CuAttentionOptions){.heads = heads, .sequences = sequences}));
  leave_block(x, y, b);
}

// ---- Decoding ----

decoding decoding_create(network *n, int64_t sequences) {
  const int64_t context = n->sizes.context, cached = n->sizes.cached;
  const decoding d = {.tokens = new_indexes(n, sequences, 1, n->sizes.vocabulary / (sequences + 1)),
                      .positions = new_indexes(n, sequences, cached, 0),
                      .cache_rows = new_indexes(n, sequences, cached, context),
                      .key_ranges = new_matrix(n, sequences, 2, kCuInt32),
                      .next_tokens = new_indexes(n, sequences, 0, 0)};
  fill_indexes(CuMatrix_Col(d.key_ranges, 0), 0, context);
  fill_indexes(CuMatrix_Col(d.key_ranges, 1), cached + 1, context);
  return d;
}

CuMatrix cache_create(network *n, const decoding *d) {
  return random_matrix(n, d->key_ranges.rows * n->sizes.context, 2 * n->sizes.width,
                       n->activations);
}

void add_cached_attention(CuMatrix x, const block *b, int64_t heads, CuMatrix cache,
                          const decoding *d) {
  CuMatrix y = enter_block(x, b);
  CuMatrix_CopyToRows(cache, keys_and_values_of(y, x.cols), d->cache_rows);
  replace(&y, attend(queries_of(y, x.cols), cache,
                     (CuAttentionOptions){.heads = heads, .key_ranges = d->key_ranges}));
  leave_block(x, y, b);
}
