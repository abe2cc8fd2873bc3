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

CuMatrix project(CuMatrix x, CuWeights w) {
  const CuMatrix y = new_activations(x.rows, w.rows, x.dtype);
  CuMatrix_AddMatWeights(y, 1, x, w, 0);
  return y;
}

linear_layer linear_create(network *n, int64_t inputs, int64_t outputs) {
  const CuWeights weights = random_weights(n, outputs, inputs);
  return (linear_layer){weights, random_vector(n, outputs, 0)};
}

CuMatrix linear(CuMatrix x, const linear_layer *l) {
  const CuMatrix y = project(x, l->weights);
  CuMatrix_AddVecToRows(y, 1, l->bias, 1);
  return y;
}

CuMatrix convolve(const network *n, CuMatrix x, const linear_layer *l, int64_t stride,
                  int64_t groups) {
  const int64_t taps = l->weights.cols * groups / x.cols;
  const CuConv1dOptions options = {.stride = stride,
                                   .pad_before = taps / 2,
                                   .pad_after = taps / 2,
                                   .groups = groups,
                                   .sequences = n->batch};
  const CuMatrix y =
      new_activations(CuConv1d_NumFrames(x.rows, taps, &options), l->weights.rows, x.dtype);
  CuMatrix_AddConv1d(y, 1, x, l->weights, 0, &options);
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

// ---- Pre-norm residual blocks ----

block block_create(network *n, int64_t projected, int64_t mixed) {
  block b = {.norm = norm_create(n)};
  b.in = linear_create(n, n->sizes.width, projected);
  b.out = linear_create(n, mixed, n->sizes.width);
  return b;
}

CuMatrix enter_block(CuMatrix x, const block *b) {
  CuMatrix y = new_activations(x.rows, x.cols, x.dtype);
  normalise_into(y, x, &b->norm);
  replace(&y, linear(y, &b->in));
  return y;
}

void leave_block(CuMatrix x, double weight, CuMatrix y, const block *b) {
  CuMatrix_AddMatWeights(x, weight, y, b->out.weights, 1);
  CuMatrix_AddVecToRows(x, weight, b->out.bias, 1);
  CuMatrix_Free(&y);
}

// ---- Attention ----

static CuMatrix queries_of(const network *n, CuMatrix qkv) {
  return CuMatrix_ColRange(qkv, 0, n->sizes.width);
}

static CuMatrix keys_and_values_of(const network *n, CuMatrix qkv) {
  return CuMatrix_ColRange(qkv, n->sizes.width, 2 * key_width(&n->sizes));
}

CuMatrix attend(CuMatrix queries, CuMatrix keys_and_values, CuAttentionOptions options) {
  const int64_t n = keys_and_values.cols / 2;
  const CuMatrix y = new_activations(queries.rows, queries.cols, queries.dtype);
  CuMatrix_Attention(y, queries, CuMatrix_ColRange(keys_and_values, 0, n),
                     CuMatrix_ColRange(keys_and_values, n, n), &options);
  return y;
}

void rotate(const network *n, CuMatrix qkv, CuVector positions) {
  const CuMatrix qk = CuMatrix_ColRange(qkv, 0, n->sizes.width + key_width(&n->sizes));
  CuMatrix_RotaryEmbedding(qk, qk, positions,
                           &(CuRotaryOptions){.heads = n->sizes.heads + n->sizes.key_heads});
}

CuMatrix attend_to_self(const network *n, CuMatrix qkv) {
  return attend(queries_of(n, qkv), keys_and_values_of(n, qkv),
                (CuAttentionOptions){.heads = n->sizes.heads, .sequences = n->batch});
}

// ---- Decoding ----

static int64_t token_at(const network *n, int64_t i) { return (1 + 997 * i) % n->sizes.vocabulary; }

static int64_t position_at(const network *n, int64_t i) {
  return n->sizes.cached + 1 - n->new_tokens + i % n->new_tokens;
}

static int64_t cache_row_at(const network *n, int64_t i) {
  return i / n->new_tokens * n->sizes.context + position_at(n, i);
}

static int64_t range_bound_at(const network *n, int64_t i) {
  return i / 2 * n->sizes.context + i % 2 * (n->sizes.cached + 1);
}

// The search has reordered the beams at every step, so a beam's past lies in all of their rows.
static int64_t key_row_at(const network *n, int64_t i) {
  const int64_t sequence = i / n->sizes.context, position = i % n->sizes.context,
                beam = sequence % n->beams,
                ancestor = (beam + llabs(n->sizes.cached - position)) % n->beams;
  return i + (ancestor - beam) * n->sizes.context;
}

decoding decoding_create(network *n) {
  const int64_t sequences = n->batch * n->beams, rows = sequences * n->new_tokens;
  decoding d = {.tokens = new_indexes(n, rows, token_at),
                .positions = new_indexes(n, rows, position_at),
                .cache_rows = new_indexes(n, rows, cache_row_at),
                .key_ranges = new_matrix(n, sequences, 2, kCuInt32),
                .next_tokens = new_indexes(n, sequences, token_at)};
  CuMatrix_CopyRowsFromVec(d.key_ranges, new_indexes(n, 2 * sequences, range_bound_at));
  if (n->beams > 1) d.key_rows = new_indexes(n, sequences * n->sizes.context, key_row_at);
  n->output = new_matrix(n, sequences, n->sizes.vocabulary, kCuFloat);
  return d;
}

CuMatrix cache_create(network *n, int64_t rows_per_utterance) {
  const bool is_float = n->format == kCuWeightsFloat && n->activations == kCuFloat;
  return random_matrix(n, n->batch * rows_per_utterance, 2 * key_width(&n->sizes),
                       is_float ? kCuFloat : kCuHalf);
}

CuMatrix attend_to_cache(const network *n, CuMatrix qkv, CuMatrix cache, const decoding *d) {
  CuMatrix_CopyToRows(cache, keys_and_values_of(n, qkv), d->cache_rows);
  return attend(queries_of(n, qkv), cache,
                (CuAttentionOptions){.heads = n->sizes.heads,
                                     .key_heads = n->sizes.key_heads,
                                     .causal = n->new_tokens > 1,
                                     .key_ranges = d->key_ranges,
                                     .key_rows = n->beams > 1 ? &d->key_rows : NULL});
}

void predict(const network *n, CuMatrix x, CuWeights embedding, const decoding *d) {
  CuMatrix_AddMatWeights(n->output, 1, x, embedding, 0);
  CuMatrix_FindRowMaxId(d->next_tokens, n->output);
}
