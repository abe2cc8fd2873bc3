// Audio in a table's entry or a file, decoded by libsndfile.
#pragma once

#include "cumatrix/cumatrix.h"

typedef struct {
  char *data;
  size_t size, room;
} audio_bytes;

// Starts as `{0}`, and keeps its memory from one recording to the next.
typedef struct {
  bool in_archive;  // so that the stream's end is not the recording's
  int rate;
  CuMatrix samples;  // a view: a column for each channel, of int16 or of floats on that scale
  audio_bytes encoded, decoded;
} audio;

// A CuEntryReader for an `audio`.
CuStatus audio_read(CuTokenReader *in, void *recording);

void audio_free(audio *recording);
