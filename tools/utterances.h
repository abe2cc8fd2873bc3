// The utterances in a table of audio: its recordings, or the parts of them that Kaldi's `segments`
// file lists.
#pragma once

#include "tools/audio.h"

typedef struct {
  const char *key;
  CuMatrix samples;  // a view, with a column for each channel
  int rate;
  const char *warning;  // as in `audio`
} utterance;

// Adds --segments, and the options of Kaldi's extract-segments.
void utterances_register(CuOptions *options);
bool utterances_are_segments(void);

void utterances_open(const char *wav_rspecifier);

// Returns false at the end. *u stays valid until the next call. Bad segments are skipped with a
// warning.
bool utterances_next(utterance *u);

// Returns the number of utterances, including those that were skipped.
int64_t utterances_close(void);
