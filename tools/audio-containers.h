// Finds where each audio file in a stream ends, and whether all of it is there.
//
// libsndfile does neither. It clips a length that is too large, stops at one that is too small or
// only an estimate, and ignores whatever follows. So each container is scanned here first, and
// libsndfile decodes its body under a header with correct lengths and no tags.
#pragma once

#include "tools/audio.h"

// ---- The stream ----

// A buffered stream that reads only as far as it is asked to, because in an archive the bytes after
// the recording belong to the next entry. Reading more may move `bytes->data`.
typedef struct {
  CuTokenReader *in;
  audio_bytes *bytes;
  bool in_archive, has_ended;
} source;

// Makes room for `size` more bytes, and returns where they go.
uint8_t *bytes_reserve(audio_bytes *b, size_t size);
void bytes_append(audio_bytes *b, const void *data, size_t size);

// Buffers the first `size` bytes of the stream, and returns whether there are that many.
bool source_has(source *s, size_t size);

// Buffers the rest of the stream, and returns the stream's size.
size_t source_read_all(source *s);

// Buffers the rest of the stream, given that the recording ends by `at`. If the next entry of an
// archive starts at `at`, the stream ends there.
void source_read_to_entry_end(source *s, size_t at);

static inline uint8_t *source_at(const source *s, size_t at) { return s->bytes->data + at; }

// Whether the bytes at `at` match the pattern, in which '?' matches any byte.
bool source_matches(source *s, size_t at, const char *pattern, size_t size);
#define MATCHES(s, at, literal) source_matches(s, at, literal, sizeof(literal) - 1)

typedef enum { kLittleEndian, kBigEndian } byte_order;

// Read and write unsigned integers of up to 8 bytes. A value above kMaxSize reads as kMaxSize, so
// that sums of sizes cannot overflow.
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
  // Fills in a file whose container and start are set, or reports an error in the stream.
  CuStatus (*scan)(source *s, audio_file *f);
} container;

CuStatus scan_wave(source *s, audio_file *f);
CuStatus scan_wave64(source *s, audio_file *f);
CuStatus scan_aiff(source *s, audio_file *f);
CuStatus scan_caf(source *s, audio_file *f);
CuStatus scan_flac(source *s, audio_file *f);
CuStatus scan_ogg(source *s, audio_file *f);
CuStatus scan_mp3(source *s, audio_file *f);

bool is_mp3_frame(source *s, size_t at);

// Returns the container of the file that starts at `at`, or NULL if there is none.
const container *container_at(source *s, size_t at);

// Returns the offset after any ID3, APE and Lyrics3 tags at `at`, and after the zeros that pad
// them.
size_t skip_tags(source *s, size_t at);

// ---- Lengths ----

// A program that resamples into a pipe has to estimate the length, and may be off by this many
// bytes or samples.
enum { kEstimateError = 16 };

// Whether a size in bytes is one that programs write when they cannot seek back to the header.
bool is_placeholder(size_t size);

// Ends a body of unknown length at the stream's end, or at the next file in the same container.
CuStatus end_body_at_next_file(source *s, audio_file *f);

// Ends a body after `size` bytes, which must be there.
CuStatus end_body_after(source *s, audio_file *f, size_t size);

// Ends a file at `at`, or at the end of the stream if that is within kEstimateError bytes.
void end_file_near(source *s, audio_file *f, size_t at);

CuStatus refuse_truncated(source *s, const audio_file *f);

// Reports an error that lists the supported formats, and shows how to convert others.
CuStatus refuse_format(source *s, const char *what);
