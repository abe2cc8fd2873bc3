// What nnet3-forward gives the network: features from a table or from audio, and i-vectors.
#pragma once

#include <cumatrix/nnet3.h>

#include "tools/program.h"

typedef struct {
  char *key;
  CuMatrix features;
  CuMatrix ivectors;       // no rows if the model needs none
  int64_t ivector_period;  // the frames for each row of online i-vectors, or 0 for a single row
} nnet3_utterance;

// Returns a view of the i-vector for a frame.
CuVector nnet3_utterance_ivector(const nnet3_utterance *u, int64_t frame);
void nnet3_utterance_free(nnet3_utterance *u);

void nnet3_input_register(CuOptions *options);
void nnet3_input_open(const char *rspecifier, const CuNnet3ModelInfo *info);

// Reads an utterance that has frames and fits the model, which the caller then owns. Returns false
// at the end.
bool nnet3_input_next(nnet3_utterance *u);

// Returns the number of utterances, including those that were skipped.
int64_t nnet3_input_close(void);
