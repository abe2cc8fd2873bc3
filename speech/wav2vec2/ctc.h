// The vocabulary of a CTC model, and greedy decoding of its frames into segments.
#pragma once

#include "speech/model.h"

enum { kCtcMaxSymbolBytes = 255, kCtcMaxSegmentBytes = 2047 };

typedef struct {
  const char **symbols;  // for each output: "" for the blank, and " " for the word delimiter
  bool cleans_up_spaces;
} ctc_vocabulary;

// Reads the files of transformers' Wav2Vec2CTCTokenizer, for a model with `count` outputs.
ctc_vocabulary cmx_ctc_load_vocabulary(speech_loader *l, int64_t count);

// The state of one clip. The caller sets the first four fields, and zeroes the rest.
typedef struct {
  const ctc_vocabulary *vocabulary;
  const speech_job *job;
  int64_t clip;
  double frame_seconds;

  int64_t frames;        // accepted so far
  const char *previous;  // the last frame's symbol
  // The segment that is being built
  int64_t start, end;  // in frames
  bool word_has_ended;
  size_t length;
  char text[kCtcMaxSegmentBytes + 1];
} ctc_decoder;

// Takes the best output of each of the next frames, and delivers the segments that they complete.
void cmx_ctc_accept(ctc_decoder *d, const int32_t *ids, int64_t count);

// Delivers the segment that is being built, if there is one.
void cmx_ctc_flush(ctc_decoder *d);
