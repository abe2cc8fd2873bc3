// A recording's transcript, and its output as text, subtitles or JSON.
#pragma once

#include <stdio.h>

#include "cumatrix/speech.h"

typedef enum { kTranscriptText, kTranscriptSrt, kTranscriptVtt, kTranscriptJson } transcript_format;

// Finds a format by its name, which is also its files' extension. Returns false if there is none.
bool transcript_find_format(const char *name, transcript_format *format);

typedef struct {
  double start, end;
  char *text;  // one line
} transcript_segment;

// Starts as `{0}` except for `format`, `name`, `label` and `duration`.
typedef struct {
  transcript_format format;
  const char *name;   // in any encoding
  const char *label;  // if not NULL, plain text is one line that starts with the name and this
  double duration;
  char *language;
  transcript_segment *segments;
  int64_t count;
  int64_t written;  // the number of segments that are in the output
} transcript;

void transcript_add(transcript *t, const CuSpeechSegment *segment);

// Writes what can be written of the segments so far. The last call must have `is_complete`.
void transcript_write(transcript *t, FILE *out, bool is_complete);

// Discards the segments, and leaves the transcript as it started.
void transcript_clear(transcript *t);
