// What the tests of nnet3 models and streams share. The data is in tests/data/nnet3.
#pragma once

#include "cumatrix/nnet3.h"
#include "tests/files/support.h"

typedef struct {
  const char *name;  // of the model's file
  int64_t subsampling;
} nnet3_fixture;

// The models whose outputs Kaldi computed for whole utterances. It ends with a null name.
extern const nnet3_fixture kNnet3Fixtures[];

// The keys of the utterances, which have 130, 7 and 1 frames.
enum { kUtteranceCount = 3 };
extern const char *const kUtteranceKeys[kUtteranceCount];

// Opens a model on the selected device, with its priors if it has any.
CuNnet3Model *open_fixture(nnet3_fixture f);

// These return an entry of an archive in the data's folder, on the selected device.
CuMatrix matrix_entry(const char *archive, const char *key);
CuVector vector_entry(const char *archive, const char *key);
CuMatrix kaldis_output(nnet3_fixture f, const char *key);

// Returns an utterance as one last piece, without a stream.
CuNnet3Piece utterance_of(const char *key);

// Returns the part of an utterance that has these rows, which may be none.
CuNnet3Piece part_of(CuNnet3Piece utterance, int64_t row, int64_t rows, bool is_last);

// Advances one stream, and returns a copy of its outputs that lasts until the test ends.
CuMatrix advance(CuNnet3Piece piece);

// Runs an utterance through its stream in pieces of `size` frames, and returns all the outputs.
CuMatrix advance_in_pieces(CuNnet3Piece utterance, int64_t size);

// The same, with a new stream.
CuMatrix compute(const CuNnet3Model *model, CuNnet3Piece utterance, int64_t size);

// The relative Frobenius distance.
double distance(CuMatrix got, CuMatrix wanted);
void check_output(const char *what, CuMatrix got, CuMatrix wanted);
