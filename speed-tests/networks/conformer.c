// The Conformer encoder (Gulati et al., 2020), with rotary position embedding (Li et al., 2021).
// Two 1-D convolutions subsample the features by 4.
#include "speed-tests/networks/layers.h"

typedef struct {
  block feed_forward[2], attention, convolution;
  linear_layer depthwise;  // with its batch norm folded in
  norm_layer norm;
} layer;

typedef struct {
  CuMatrix features;  // the input
  CuVector positions;
  linear_layer subsampling[2];
  layer *layers;
} conformer;

static void add_half_feed_forward(CuMatrix x, const block *b) {
  const CuMatrix y = enter_block(x, b);
  CuMatrix_Silu(y, y);
  leave_block(x, 0.5, y, b);
}

static void add_self_attention(const network *n, CuMatrix x, const block *b, CuVector positions) {
  CuMatrix y = enter_block(x, b);
  rotate(n, y, positions);
  replace(&y, attend_to_self(n, y));
  leave_block(x, 1, y, b);
}

// The gated linear unit works in place, and returns a view of the left half of x.
static CuMatrix glu(CuMatrix x) {
  const CuMatrix values = CuMatrix_ColRange(x, 0, x.cols / 2),
                 gates = CuMatrix_ColRange(x, x.cols / 2, x.cols / 2);
  CuMatrix_Sigmoid(gates, gates);
  CuMatrix_MulElements(values, gates);
  return values;
}

static void add_convolution(const network *n, CuMatrix x, const layer *l) {
  CuMatrix y = enter_block(x, &l->convolution);
  replace(&y, convolve(n, glu(y), &l->depthwise, 1, x.cols));
  CuMatrix_Silu(y, y);
  leave_block(x, 1, y, &l->convolution);
}

static void encode(const network *n, const void *parameters) {
  const conformer *c = parameters;
  const layer *last = c->layers + n->sizes.layers - 1;
  CuMatrix x = convolve(n, c->features, &c->subsampling[0], 2, 1);
  CuMatrix_Floor(x, x, 0);
  replace(&x, convolve(n, x, &c->subsampling[1], 2, 1));
  CuMatrix_Floor(x, x, 0);
  for (const layer *l = c->layers; l <= last; l++) {
    add_half_feed_forward(x, &l->feed_forward[0]);
    add_self_attention(n, x, &l->attention, c->positions);
    add_convolution(n, x, l);
    add_half_feed_forward(x, &l->feed_forward[1]);
    normalise_into(l == last ? n->output : x, x, &l->norm);
  }
  CuMatrix_Free(&x);
}

static int64_t position_at(const network *n, int64_t i) { return i % n->sizes.frames; }

static void *create(network *n) {
  enum { kSubsamplingTaps = 3, kDepthwiseTaps = 31 };
  const network_sizes s = n->sizes;
  conformer *c = new_array(n, 1, sizeof *c);
  c->features = random_matrix(n, n->batch * 4 * s.frames, s.features, n->activations);
  c->positions = new_indexes(n, n->batch * s.frames, position_at);
  c->subsampling[0] = linear_create(n, kSubsamplingTaps * s.features, s.width);
  c->subsampling[1] = linear_create(n, kSubsamplingTaps * s.width, s.width);
  c->layers = new_array(n, s.layers, sizeof *c->layers);
  for (layer *l = c->layers; l < c->layers + s.layers; l++) {
    for (int i = 0; i < 2; i++) l->feed_forward[i] = block_create(n, s.hidden, s.hidden);
    l->attention = block_create(n, 3 * s.width, s.width);
    l->convolution = block_create(n, 2 * s.width, s.width);
    l->depthwise = linear_create(n, kDepthwiseTaps, s.width);
    l->norm = norm_create(n);
  }
  n->output = new_matrix(n, n->batch * s.frames, s.width, n->activations);
  return c;
}

const network_type kConformer = {create, encode};
