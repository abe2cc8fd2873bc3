// The features of nnet3-forward: read from a table or computed from audio, and then optionally
// normalised and reduced to the voiced frames, as in the x-vector recipes.
#pragma once

#include "tools/program.h"

void front_end_register(CuOptions *options);
void front_end_open(const char *rspecifier);

// Whether the options change the features, so that online i-vectors would not fit them.
bool front_end_changes_features(void);

// Sets *features, which the caller frees. Returns the key, which stays valid until the next call,
// or NULL at the end. An utterance without frames is skipped with a warning.
const char *front_end_next(CuMatrix *features);

// Applies --cmvn-config, if it is given. This is a later step, as i-vectors need the raw features.
void front_end_apply_online_cmvn(CuMatrix features, bool is_new_speaker);

// Returns the number of utterances, including those that were skipped.
int64_t front_end_close(void);
