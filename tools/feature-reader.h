// Computes the features of each utterance in a table of audio, with the options of Kaldi's
// compute-fbank-feats and compute-mfcc-feats.
#pragma once

#include "tools/utterances.h"

// Adds the options that a config file such as mfcc.conf may hold. Returns the settings that parsing
// will fill in.
const CuFeatureOptions *feature_reader_register(CuOptions *options, CuFeatureKind kind);

void feature_reader_open(const char *wav_rspecifier);

// Replaces *features with the next utterance's, on the selected device. Returns false at the end.
// An utterance that the options rule out is skipped with a warning.
bool feature_reader_next(utterance *u, CuMatrix *features);

// Returns the number of utterances, including those that were skipped.
int64_t feature_reader_close(void);
