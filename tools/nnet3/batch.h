// Runs utterances through an nnet3 model together, and writes their outputs.
#pragma once

#include <cumatrix/nnet3.h>

#include "tools/nnet3/input.h"

// A part of an utterance that the network sees on its own: all of it, or one of Kaldi's chunks.
typedef struct {
  int64_t first, frames;
  // The frames that it takes on either side. Beyond the utterance, its edges are repeated.
  int64_t context_before, context_after;
  CuVector ivector;  // a view
} nnet3_chunk;

typedef struct {
  const CuNnet3Model *model;
  int64_t subsampling;
  int64_t piece_frames;  // the most frames that a stream takes in a call, or 0 to choose
  bool is_xvector;       // an utterance's output is then the weighted mean of its chunks' outputs
  bool writes_at_once;   // no utterance waits for the next
  CuTableWriter *writer;
} nnet3_batch_options;

void nnet3_batch_start(nnet3_batch_options given);

// Takes ownership of the utterance. Outputs are written later, in the same order.
void nnet3_batch_add(nnet3_utterance u, const nnet3_chunk *chunks, int64_t count);

// Writes what is left, and returns how many utterances were written in all.
int64_t nnet3_batch_finish(void);
