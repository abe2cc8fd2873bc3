// A byte input that tracks its offset and line. It has one byte of lookahead, so it consumes
// nothing from a caller's stream beyond the object, and never waits for more than that from a pipe.
#pragma once

#include "util/bytes.h"
#include "util/command.h"
#include "util/location.h"

#define cmx_malformed(...) cmx_fail(kCuErrorFormat, __VA_ARGS__)

enum { kCmxNothingAhead = EOF - 1 };

typedef struct {
  FILE *stream;  // NULL once closed
  enum { kCmxBorrowed, kCmxOpened, kCmxPiped } origin;
  cmx_command command;
  char *name, *buffer;
  int ahead;
  int error;                  // errno from a failed read, which otherwise looks like the end
  int64_t offset;             // of the next byte
  int64_t line;               // 0 where lines cannot be counted: after a seek or binary data
  int64_t size;               // -1 unless the input can seek
  bool at_offset;             // the location had an offset, so the file is an archive
  bool holds_more;            // other data may follow the object
  bool may_have_stray_zeros;  // Kaldi writes some after an empty compressed matrix
  cmx_bytes *copy;            // if set, every byte that is consumed is appended to it
} cmx_input;

// The input can be closed even if this fails.
CuStatus cmx_input_open(cmx_input *in, CuFile file, CuFileFlags flags);

// Opens a plain path, without Kaldi's syntax for pipes and offsets.
CuStatus cmx_input_open_path(cmx_input *in, const char *path);

// Opens a location on an input that may already be open. If the file is the same, it only seeks.
CuStatus cmx_input_reopen(cmx_input *in, const char *location, CuFileFlags flags);

// Returns `status`, unless a failed read or a failed command is the better explanation.
CuStatus cmx_input_close(cmx_input *in, CuStatus status);

CuStatus cmx_input_seek(cmx_input *in, int64_t offset);

// Enlarges the kernel's read-ahead, or the pipe's buffer.
void cmx_input_read_ahead(const cmx_input *in);

// If `status` is a failure, prefixes its message with the input's name, the key unless that is
// NULL, and the line or offset.
CuStatus cmx_input_locate(const cmx_input *in, const char *key, CuStatus status);

// The slow paths of cmx_peek and cmx_get: reading again after a signal, and appending to `copy`.
int cmx_input_retry(cmx_input *in);
void cmx_input_copy(cmx_input *in, const void *data, size_t size);

static inline int cmx_peek(cmx_input *in) {
  if (in->ahead == kCmxNothingAhead) {
    in->ahead = getc_unlocked(in->stream);
    if (in->ahead == EOF) in->ahead = cmx_input_retry(in);
  }
  return in->ahead;
}

// The byte after the one that cmx_peek has just given.
static inline int cmx_peek_second(cmx_input *in) {
  const int c = getc_unlocked(in->stream);
  return ungetc(c != EOF ? c : cmx_input_retry(in), in->stream);
}

static inline int cmx_get(cmx_input *in) {
  const int c = cmx_peek(in);
  if (c != EOF) {
    in->ahead = kCmxNothingAhead;
    in->offset++;
    if (in->copy != NULL) cmx_input_copy(in, &(char){(char)c}, 1);
  }
  return c;
}

// Takes the next byte if it is `c`.
static inline bool cmx_accept(cmx_input *in, int c) {
  return cmx_peek(in) == c && cmx_get(in) == c;
}

// Takes LF, CRLF or CR if one is next.
static inline bool cmx_accept_line_end(cmx_input *in) {
  const bool carriage_return = cmx_accept(in, '\r');
  if (!cmx_accept(in, '\n') && !carriage_return) return false;
  in->line += in->line > 0;
  return true;
}

// These two skip spaces and tabs, and all white space. They return the next byte after that.
static inline int cmx_skip_blanks(cmx_input *in) {
  while (cmx_peek(in) == ' ' || cmx_peek(in) == '\t') cmx_get(in);
  return cmx_peek(in);
}

static inline int cmx_skip_space(cmx_input *in) {
  do cmx_skip_blanks(in);
  while (cmx_accept_line_end(in));
  return cmx_peek(in);
}

// Takes a UTF-8 byte-order mark. It returns false if it took the first bytes of something else.
static inline bool cmx_skip_bom(cmx_input *in) {
  return !cmx_accept(in, 0xEF) || (cmx_accept(in, 0xBB) && cmx_accept(in, 0xBF));
}

static inline void cmx_skip_stray_zeros(cmx_input *in) {
  static const int kStrayZeros = 4;
  for (int i = 0; i < kStrayZeros && in->may_have_stray_zeros && cmx_accept(in, '\0');) i++;
  in->may_have_stray_zeros = false;
}

// Whether exactly `count` bytes are left. This is the only long lookahead, and its limit is the
// number of bytes that ungetc can push back in glibc and musl.
enum { kCmxMaxLookahead = 7 };
bool cmx_ends_after(cmx_input *in, int count);

// Reads up to `size` bytes of binary data, and returns how many there were.
size_t cmx_read_up_to(cmx_input *in, void *data, size_t size);

// Reads exactly `size` bytes of binary data.
CuStatus cmx_read_exactly(cmx_input *in, void *data, size_t size);

// Appends `count` items to `to`. The buffer grows only as the data arrives, because a damaged
// header may give a huge count.
CuStatus cmx_read_items(cmx_input *in, int64_t count, int64_t item_size, cmx_bytes *to);

// Appends the rest of the line, without the line end, and a terminating zero.
CuStatus cmx_read_line(cmx_input *in, size_t limit, cmx_bytes *line);

// Fails with advice if a file that starts with these bytes is of a well-known other format.
CuStatus cmx_refuse_foreign_format(const char *start, size_t size);
