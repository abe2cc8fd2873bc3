// Copies and edits the tiny models of tests/data, and collects what they transcribe.
#pragma once

#include "cumatrix/speech.h"
#include "tests/files/support.h"

// Enters a new scratch folder, and copies a model's files to it from a folder of tests/data.
void copy_model(const char *folder);

// Sets a key of a JSON file to `value`, which is JSON text. The file is created if necessary.
void set_json(const char *file, const char *key, const char *value);

// Opens the model in the current folder, on the selected device.
CuStatus open_here(CuSpeechModel **model, CuWeightFormat format);

// The signal that the fixtures' results are for. It is repeated to fill a longer clip.
enum { kChirpSamples = 6000 };
CuAudioClip chirp(int64_t count, int64_t rate);

enum { kMaxSegments = 256, kMaxFrames = 8192, kSymbols = 8 };

typedef struct {
  int64_t cancel_at;  // if not 0, this call of on_progress cancels
  int64_t progress_calls;
  double progress;
  bool is_broken;  // progress went back, a callback came after cancelling, or there was no room

  int64_t segment_count;
  CuSpeechSegment segments[kMaxSegments];  // without their strings
  char text[16384];                        // all the segments, with spaces between them
  int64_t frames;
  float logits[kMaxFrames][kSymbols];
} transcript;

transcript *new_transcript(void);

// Options that append to *t. They make no checks, so any thread may use them.
CuTranscribeOptions collect_into(transcript *t);

// Transcribes one clip, and checks that this succeeds.
transcript *transcribe(const CuSpeechModel *model, CuAudioClip clip);

// Returns the relative Frobenius distance of t's logits from `wanted`, which has their shape.
double logit_error(const transcript *t, CuMatrix wanted);
CuMatrix logits_of(const transcript *t);
