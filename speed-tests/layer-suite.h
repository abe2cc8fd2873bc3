// The driver of the speed tests whose problems have more sizes than the case table's: those of
// convolution and attention.
#pragma once

#include "config.h"
#include "speed-tests/results.h"
#include "tests/cases/networks.h"

enum { kMaxLayerSizes = 6 };

// Its matrices have tight rows.
typedef struct {
  int64_t sizes[kMaxLayerSizes];
  CuMatrix out, in[3];
  CuWeights weights;
  char variant[64];  // stands for the sizes after the third
  double flops;
} layer_job;

// Another implementation. `prepare` gives NULL if it cannot do the job.
typedef struct {
  void *(*prepare)(const layer_job *job);
  void (*run)(const layer_job *job, void *state);
  void (*release)(void *state);
} layer_peer;

typedef struct {
  const char *name, *usage, *operation, *sizes;
  int size_count;
  // On the selected device. It takes its matrices from layer_matrix.
  void (*create)(layer_job *job, CuDtype t);
  void (*run)(const layer_job *job);
  // One row of the result, from the inputs in double.
  void (*define)(double *out, int64_t row, const layer_job *job, const CuMatrix *in);
  const layer_peer *cudnn;  // or NULL
} layer_suite;

// Of normal values.
CuMatrix layer_matrix(int64_t rows, int64_t cols, CuDtype t);

int layer_suite_main(const layer_suite *chosen, int argc, char **argv);

// What the sizes are.
enum { kConvFrames, kConvInputs, kConvOutputs, kConvTaps, kConvStride, kConvGroups };
enum { kAttentionSequences, kAttentionQueries, kAttentionKeys, kAttentionHeads, kAttentionDepth };

// Without a stride, there is padding to keep the length.
static inline int64_t conv_padding(const int64_t *sizes) {
  return sizes[kConvStride] == 1 ? sizes[kConvTaps] / 2 : 0;
}

extern const layer_peer kCudnnConvolution, kCudnnAttention;

#ifdef CMX_HAVE_CUDNN
#define CUDNN_PEER(peer) (&(peer))
#else
#define CUDNN_PEER(peer) NULL
#endif
