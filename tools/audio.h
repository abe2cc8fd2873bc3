// The audio reader that all programs share. It decodes a recording in full, or reports why it
// cannot.
#pragma once

#include "cumatrix/cumatrix.h"

#define AUDIO_FORMATS "WAV, FLAC, MP3, Ogg Vorbis, Ogg Opus, AIFF, AU, CAF and uncompressed SPHERE"

typedef struct {
  uint8_t *data;
  size_t size, capacity;
} audio_bytes;

// Starts as `{0}`, and keeps its memory from one recording to the next.
typedef struct {
  bool in_archive;  // other entries may follow the recording in the stream
  int rate;
  CuMatrix samples;     // a view: a column for each channel, of int16 or of floats on that scale
  const char *warning;  // if not NULL, what the user should be told about this recording
  audio_bytes encoded, header, decoded;
} audio;

// A CuEntryReader for an `audio`. Files that were joined end to end are read as one recording.
CuStatus audio_read(CuTokenReader *in, void *recording);

// Mixes the channels into a new array, which the caller frees. It has samples.rows floats, with a
// full scale of 1. Channels in opposite phase are inverted, so that they do not cancel.
float *audio_mix(const audio *recording);

void audio_free(audio *recording);
