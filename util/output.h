// A sink for bytes. Its first failure sticks, so a writer can put many pieces and check once.
#pragma once

#include "util/bytes.h"
#include "util/command.h"
#include "util/location.h"

enum { kCmxOutputBuffer = 1 << 17 };

typedef struct {
  FILE *stream;  // NULL for memory, and once closed
  enum { kCmxToBorrowed, kCmxToFile, kCmxToPipe, kCmxToMemory } sink;
  cmx_command command;
  char *name, *buffer;
  char *draft, *target;  // the file being written and the one that it will replace, or NULL
  cmx_bytes memory;
  size_t used;
  CuFile file;
  int64_t sent;
  int error;  // errno
} cmx_output;

// An existing file is written beside itself and replaced at the end; with `all_or_nothing`, a new
// one is too. Whatever the status, the output can then be closed. It must not move meanwhile.
CuStatus cmx_output_open(cmx_output *out, CuFile file, CuFileFlags flags, bool all_or_nothing);

// Sends what is buffered.
CuStatus cmx_output_flush(cmx_output *out);
CuStatus cmx_output_status(const cmx_output *out);

// Sends the rest and closes the stream. It passes on `status` if that is a failure.
CuStatus cmx_output_finish(cmx_output *out, CuStatus status);

// Finishes if need be, and puts the result in place only if all went well, `status` included.
CuStatus cmx_output_close(cmx_output *out, CuStatus status);

static inline int64_t cmx_output_offset(const cmx_output *out) {
  return out->sent + (int64_t)out->used;
}

// Space for up to `size` bytes, a few. The caller adds what it wrote to `used`.
static inline char *cmx_output_room(cmx_output *out, size_t size) {
  if (out->used + size > kCmxOutputBuffer) cmx_output_flush(out);
  return out->buffer + out->used;
}

void cmx_put(cmx_output *out, const void *data, size_t size);
static inline void cmx_put_text(cmx_output *out, const char *text) {
  cmx_put(out, text, strlen(text));
}
void cmx_put_integer(cmx_output *out, int64_t x);  // in decimal
void cmx_put_format(cmx_output *out, const char *format, ...) CUMATRIX_PRINTF(2, 3);

// The elements of a host view whose rows are contiguous, as they are in memory.
void cmx_put_elements(cmx_output *out, const cmx_view *v);
