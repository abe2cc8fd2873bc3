// The audio reader that all programs share. It decodes a recording in full, or reports why it
// cannot.
#pragma once

#include "cumatrix/cumatrix.h"
#include "cumatrix/speech.h"

#define AUDIO_FORMATS "WAV, FLAC, MP3, Ogg Vorbis, Ogg Opus, AIFF, AU, CAF and uncompressed SPHERE"

typedef struct {
  uint8_t *data;
  size_t size, capacity;
} audio_bytes;

// Starts as `{0}`, and keeps its memory from one recording to the next.
typedef struct {
  bool in_archive;  // other entries may follow the recording in the stream
  // Keeps only the encoded audio, which for a long MP3 is a small part of the size. audio_read
  // still checks every sample, and audio_clip decodes them again.
  bool is_streamed;
  int rate;
  int64_t frames;
  CuMatrix samples;     // a view: a column for each channel, of int16 or of floats on that scale
  const char *warning;  // if not NULL, what the user should be told about this recording
  audio_bytes encoded, header, decoded;

  // For streaming. A part is one of the files that were joined to make the recording.
  audio_bytes parts, part_headers, mixed;
  size_t next_part, next_mixed;
  struct audio_decoder *decoder;
} audio;

// A CuEntryReader for an `audio`. Files that were joined end to end are read as one recording.
CuStatus audio_read(CuTokenReader *in, void *recording);

// Returns a clip that reads a streamed recording from its start, mixed to mono. Channels in
// opposite phase are inverted, so that they do not cancel. The clip points to the recording.
CuAudioClip audio_clip(audio *recording);

// Moves a streamed recording back to its start.
void audio_rewind(audio *recording);

// Sets `samples` to a streamed recording's next frames, of which there are none at its end. Returns
// false if they cannot be decoded.
bool audio_decode_block(audio *recording);

void audio_free(audio *recording);
