// Transformer networks with random weights, written in plain public calls. Rows are frames or
// tokens, and columns are channels. Any library error ends the program, so calls need no checks.
#pragma once

#include "tools/program.h"

typedef struct {
  int layers;
  int64_t width, heads;
  int64_t key_heads;        // fewer than `heads` in grouped-query attention
  int64_t hidden;           // the width inside a feed-forward block
  int64_t features;         // the filterbank channels that an encoder reads
  int64_t frames;           // the frames that an encoder writes for each clip
  int64_t vocabulary;       // of a decoder
  int64_t context, cached;  // the most tokens in a sequence, and the last new token's position
} network_sizes;

static inline int64_t key_width(const network_sizes *s) {
  return s->width / s->heads * s->key_heads;
}

typedef struct network network;

typedef struct {
  // Returns the parameters and inputs, and sets the network's output.
  void *(*create)(network *n);
  // Runs one step. It leaves the inputs as they were, so every step does the same work.
  void (*run)(const network *n, const void *parameters);
} network_type;

extern const network_type kWhisperEncoder, kWhisperDecoder, kConformer, kLlama;

typedef struct {
  const char *name;
  const network_type *type;
  const network_sizes *sizes;
  int64_t batch, beams;  // utterances, and the hypotheses that a decoder keeps for each
  int64_t new_tokens;    // that a decoder reads for each hypothesis in one step
} network_case;

struct network {
  network_sizes sizes;
  int64_t batch, beams, new_tokens;
  CuWeightFormat format;
  CuDtype activations;
  CuMatrix output;

  const network_type *type;
  void *parameters;
  // What network_free releases.
  CuMatrix *matrices;
  CuWeights *weights;
  void **blocks;
  int matrix_count, weight_count, block_count;
};

// Creates the network on the selected device.
network network_create(const network_case *c, CuWeightFormat format, CuDtype activations);
static inline void network_run(const network *n) { n->type->run(n, n->parameters); }
void network_free(network *n);

// ---- For a network's `create`. The network owns whatever these return. ----

void *new_array(network *n, int count, size_t size);
CuMatrix new_matrix(network *n, int64_t rows, int64_t cols, CuDtype t);
CuMatrix random_matrix(network *n, int64_t rows, int64_t cols, CuDtype t);

// A float vector of values near `mean`.
CuVector random_vector(network *n, int64_t dim, double mean);

// The weights are scaled to keep the variance of their input.
CuWeights random_weights(network *n, int64_t outputs, int64_t inputs);

// An int32 vector that holds index(n, i) at each i.
CuVector new_indexes(network *n, int64_t dim, int64_t (*index)(const network *n, int64_t i));
