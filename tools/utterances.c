// Reads recordings in order, or looks them up for each line of a `segments` file.
#include "tools/utterances.h"

#include <math.h>

#include "tools/program-files.h"

static const char *segments = "";
static double min_segment_length = 0.1, max_overshoot = 0.5;

static CuTableReader *reader;  // of the segments if there are any, or else of the recordings
static CuTableLookup *recordings;
static audio recording;
static char *recording_key;  // a recording's segments are usually adjacent, so it is decoded once
static bool is_recording_found;
static int64_t count;

void utterances_register(CuOptions *options) {
  CuOptions_RegisterString(options, "segments", &segments,
                           "A file with lines of: utterance recording start end [channel]");
  CuOptions_RegisterDouble(options, "min-segment-length", &min_segment_length,
                           "Skip segments shorter than this, in seconds");
  CuOptions_RegisterDouble(options, "max-overshoot", &max_overshoot,
                           "Skip segments that end this many seconds after their recording");
}

bool utterances_are_segments(void) { return segments[0] != '\0'; }

void utterances_open(const char *wav_rspecifier) {
  recording.in_archive = specifier_has_option(wav_rspecifier, "ark");
  if (utterances_are_segments()) {
    CuTableReader_OpenFile(&reader, "ark", CuFile_Path(segments), program_read_flags());
    CuTableLookup_Open(&recordings, wav_rspecifier, program_read_flags());
  } else {
    CuTableReader_Open(&reader, wav_rspecifier, program_read_flags());
  }
}

static bool find_recording(const char *key) {
  if (recording_key == NULL || strcmp(key, recording_key) != 0) {
    free(recording_key);
    recording_key = program_format("%s", key);
    CuTableLookup_FindObject(recordings, key, audio_read, &recording, &is_recording_found);
  }
  return is_recording_found;
}

static bool parse_number(const char *text, double *x) {
  char *end;
  *x = strtod(text, &end);
  return *end == '\0' && isfinite(*x);
}

// Sets *samples to the segment that a line describes, or returns why it cannot.
static const char *cut_segment(const char *const *fields, int64_t field_count, CuMatrix *samples) {
  double start, end, channel = 0;
  if (field_count < 3 || field_count > 4 || !parse_number(fields[1], &start) ||
      !parse_number(fields[2], &end) || (field_count == 4 && !parse_number(fields[3], &channel)))
    return "its line in --segments is not of the form 'utterance recording 1.5 2.75 [channel]'";
  if (start < 0 || (end <= start && end != -1))
    return "its start is negative or not before its end";
  if (!find_recording(fields[0])) return "its recording is not in the table of audio";

  const CuMatrix all = recording.samples;
  const double duration = (double)all.rows / recording.rate;
  if (start > duration || end > duration + max_overshoot) return "it ends after its recording";
  if (end == -1 || end > duration) end = duration;
  if (end - start < min_segment_length) return "it is shorter than --min-segment-length";
  if (channel < 0 || channel >= (double)all.cols || channel != floor(channel))
    return "its recording has no such channel";
  const int64_t first = llround(start * recording.rate);
  *samples = CuMatrix_RowRange(all, first, llround(end * recording.rate) - first);
  if (field_count == 4) *samples = CuMatrix_ColRange(*samples, (int64_t)channel, 1);
  return NULL;
}

static void next_segment(utterance *u) {
  const char *const *fields;
  int64_t field_count;
  while (CuTableReader_NextTokens(reader, &u->key, &fields, &field_count), u->key != NULL) {
    const char *fault = cut_segment(fields, field_count, &u->samples);
    if (fault == NULL) return;
    program_skip(u->key, fault);
    count++;
  }
}

bool utterances_next(utterance *u) {
  if (utterances_are_segments()) {
    next_segment(u);
  } else {
    CuTableReader_NextObject(reader, &u->key, audio_read, &recording);
    u->samples = recording.samples;
  }
  u->rate = recording.rate, u->warning = recording.warning;
  count += u->key != NULL;
  return u->key != NULL;
}

int64_t utterances_close(void) {
  CuTableReader_Close(reader);
  CuTableLookup_Close(recordings);
  audio_free(&recording);
  free(recording_key);
  return count;
}
