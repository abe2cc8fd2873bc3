// Kaldi's feed-forward nnet3 models, at test time. read.c reads a model, compile.c turns the part
// that its output needs into layers, and stream.c runs an utterance through them.
//
// Any error ends the program: see tools/program.h.
#pragma once

#include "tools/program.h"

// ---- A model as it is stored ----

typedef enum {
  kUnknown,
  kIdentity,
  kAffine,
  kRelu,
  kDropout,
  kBatchNorm,
  kNormalize,
  kLogSoftmax,
  kStatsExtraction,
  kStatsPooling,
  kFeatures,  // the two inputs
  kIvector,
} nnet3_kind;

// The fields of every kind of component. Fields that a kind does not have are zero.
typedef struct {
  char *name, *type;
  nnet3_kind kind;
  int32_t dim, block_dim;  // of the component's input
  CuMatrix linear;
  CuVector bias, time_offsets;
  CuVector mean, variance;
  double count, epsilon, target_rms, dropout, variance_floor;
  int32_t input_period, output_period, left_context, right_context, log_counts;
  bool adds_log_stddev, has_variance;
} nnet3_component;

typedef struct {
  char **lines;  // each describes a node of the graph
  nnet3_component *components;
  int line_count, component_count;
} nnet3_model;

nnet3_model nnet3_read(const char *location);
void nnet3_model_free(nnet3_model *model);

// ---- Layers ----

enum { kMaxTimeOffset = 10000 };  // in frames

// A term is a range of columns of an earlier layer's output, which is scaled and added into a
// layer's input. For time t, the source's time is t + before, rounded down to a multiple of
// `round`, plus `after`.
typedef struct {
  int source;
  int64_t from_col, to_col, cols;
  int64_t before, round, after;
  double scale;
  CuWeights weights;  // in an affine layer, the weights for these columns
} nnet3_term;

typedef struct {
  nnet3_term *terms;
  int count;
  int64_t dim;
} nnet3_descriptor;

typedef struct {
  nnet3_component settings;  // only the scalar fields are valid
  nnet3_descriptor input;
  int64_t dim;
  CuVector scale, offset;  // of batch norm; in an affine layer, `offset` is the bias
  bool is_constant;        // the layer depends only on the i-vector
  int64_t step, phase;     // the layer is computed only at the times phase + n * step
  int readers, last_reader;
} nnet3_layer;

typedef struct {
  nnet3_layer *layers;  // in topological order, so the output is last
  int count;
  int64_t feature_dim, ivector_dim;
  int64_t subsampling, left_context, right_context;
} nnet3_network;

nnet3_network nnet3_compile(const nnet3_model *model, CuWeightFormat format, int64_t subsampling);
void nnet3_network_free(nnet3_network *net);

// Parses a descriptor. For each node that it names, `find` returns a term for the node's whole
// output.
typedef nnet3_term (*nnet3_finder)(void *context, const char *node, bool must_be_constant);
nnet3_descriptor nnet3_parse(const char *text, nnet3_finder find, void *context);

// Appends copies of the terms of `other`, shifted by `offset` frames and by `col` columns.
void nnet3_add_terms(nnet3_descriptor *d, const nnet3_descriptor *other, int64_t col,
                     int64_t offset);

// Checks a layer's component against its input, and puts its parameters on the device.
void nnet3_prepare(nnet3_layer *layer, const nnet3_component *c, CuWeightFormat format);

// Replaces *x, the input of a layer that is not affine, by the layer's output. For a statistics
// layer, `windows` has the range of input rows for each output row.
void nnet3_apply(const nnet3_layer *layer, CuMatrix *x, CuMatrix windows);

// ---- Utterances ----

typedef struct nnet3_stream nnet3_stream;

// The first and last frames are repeated to give every frame its context. An x-vector stream does
// not pad, and gives one output for the utterance, or none if the utterance is too short.
nnet3_stream *nnet3_stream_create(const nnet3_network *net, bool is_xvector);
void nnet3_stream_free(nnet3_stream *stream);

// Takes one or more frames, and returns the outputs that they complete, for the caller to free.
// `ivector` has one row, or none. After the last frames the stream is ready for a new utterance.
CuMatrix nnet3_stream_accept(nnet3_stream *stream, CuMatrix features, CuMatrix ivector,
                             bool is_last);
