// An nnet3 model as it is stored. All of it is freed when loading ends.
#pragma once

#include "speech/loader.h"

// The scalar fields of every type of component. Fields that a type does not have are zero.
typedef struct {
  int32_t dim, output_dim, block_dim;
  double count, epsilon, target_rms, dropout, scale, variance_floor;
  bool adds_log_stddev, has_variance, is_continuous, uses_dropout, outputs_context;
  int32_t input_period, output_period, left_context, right_context, log_counts;  // statistics
  int32_t cell_dim, recurrent_dim;                                               // GRUs
  int32_t filters_in, filters_out, height_in, height_out, height_stride;         // convolution
  int32_t heads, key_dim, value_dim, time_stride;                                // attention
  int32_t left_inputs, right_inputs, left_required, right_required;
} nnet3_settings;

typedef struct nnet3_component nnet3_component;

// The vectors and matrices are on the host.
typedef struct {
  const char *name, *type;
  nnet3_settings settings;
  CuMatrix params;
  CuVector scales, offsets, means, variances;
  CuVector integers;                // time offsets, or a permutation
  CuMatrix taps;                    // a convolution's pairs of a time offset and a height offset
  const nnet3_component *prepared;  // or NULL
} nnet3_stored_component;

typedef struct {
  speech_list lines;       // of const char *: each describes a node of the graph
  speech_list components;  // of nnet3_stored_component *
  CuVector priors;
} nnet3_stored_model;

// Returns NULL if the loader has failed.
nnet3_stored_model *cmx_nnet3_read(speech_loader *l, CuFile file, CuFileFlags flags);
