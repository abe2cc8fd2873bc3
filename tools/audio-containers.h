// Finds where each audio file in a stream ends, and whether all of it is there.
//
// libsndfile does neither. It clips a length that is too large, stops at one that is too small or
// only an estimate, and ignores whatever follows. So each container is measured here, and
// libsndfile decodes its body under a header with true lengths and no tags.
#pragma once

#include "tools/audio.h"

// ---- The stream ----

// A stream whose bytes are taken only when they are asked for, since in an archive those after the
// recording belong to the next entry. Taking more may move `bytes->data`.
typedef struct {
  CuTokenReader *in;
  audio_bytes *bytes;
  bool in_archive, has_ended;
} source;

// Returns the place for `size` more bytes.
uint8_t *bytes_reserve(audio_bytes *b, size_t size);
void bytes_append(audio_bytes *b, const void *data, size_t size);

// Whether the stream has that many bytes. It takes them.
bool source_has(source *s, size_t size);

// Takes the rest of the stream, and returns its size.
size_t source_take_all(source *s);

// Says that the recording's own bytes end by `at`. The stream is taken to its end, unless the next
// entry of an archive starts there.
void source_settle_end(source *s, size_t at);

static inline uint8_t *source_at(const source *s, size_t at) { return s->bytes->data + at; }

// Whether these bytes are at that place. A '?' stands for any byte.
bool source_matches(source *s, size_t at, const char *pattern, size_t size);
#define MATCHES(s, at, literal) source_matches(s, at, literal, sizeof(literal) - 1)

typedef enum { kLittleEndian, kBigEndian } byte_order;

// Unsigned integers of up to 8 bytes. A value above kMaxSize reads as that, so sums cannot
// overflow.
static const size_t kMaxSize = SIZE_MAX / 4;
size_t get_number(const uint8_t *at, int size, byte_order order);
void put_number(uint8_t *at, int size, byte_order order, size_t value);

// ---- Files ----

// One file of the stream. libsndfile is given `header`, and then the stream from `body` to
// `body_end`.
typedef struct {
  const struct container *container;
  size_t start, body, body_end, end;
  audio_bytes *header;
  int64_t min_frames;  // how many must be decoded, or -1 for as many as libsndfile expects
  int64_t lead_in;     // decoded frames that come from `header`, and are dropped
} audio_file;

typedef struct container {
  const char *name, *signature;
  size_t signature_size;
  // Given a file's container and start, it fills in the rest, or refuses the stream.
  CuStatus (*measure)(source *s, audio_file *f);
} container;

CuStatus measure_wave(source *s, audio_file *f);
CuStatus measure_wave64(source *s, audio_file *f);
CuStatus measure_aiff(source *s, audio_file *f);
CuStatus measure_caf(source *s, audio_file *f);
CuStatus measure_flac(source *s, audio_file *f);
CuStatus measure_ogg(source *s, audio_file *f);
CuStatus measure_mp3(source *s, audio_file *f);

bool is_mp3_frame(source *s, size_t at);

// The container of a file that starts there, or NULL.
const container *container_at(source *s, size_t at);

// The place after any ID3, APE and Lyrics3 tags that start there, and the zeros that pad them.
size_t skip_tags(source *s, size_t at);

// ---- Lengths ----

// A program that resamples into a pipe has to estimate the length, and may be off by this much.
enum { kEstimateError = 16 };

// Whether a size in bytes is one that programs write when they cannot seek back to the header.
bool is_placeholder(size_t size);

// Ends a body of unknown length at the stream's end, or at the next file in the same container.
CuStatus end_body_at_next_file(source *s, audio_file *f);

// Ends a body after `size` bytes, which must be there.
CuStatus end_body_after(source *s, audio_file *f, size_t size);

// Ends a file at `at`, or at the stream's end if an estimate's error explains the bytes between.
void end_file_near(source *s, audio_file *f, size_t at);

CuStatus refuse_cut(source *s, const audio_file *f);

// Names the formats that are read, and shows how to convert others.
CuStatus refuse_format(source *s, const char *what);
