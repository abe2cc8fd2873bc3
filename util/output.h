// A buffered byte output. Its first error is sticky, so a writer can put many pieces and check
// once.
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
  char *temporary, *target;  // the file being written and the one that it will replace, or NULL
  cmx_bytes memory;
  size_t used;
  CuFile file;
  int64_t sent;
  int error;  // errno
} cmx_output;

// An existing file is replaced on closing, by renaming a temporary file. With `is_atomic`, a new
// file is written that way too. The output can be closed even if this fails, and its struct must
// not be moved while it is open.
CuStatus cmx_output_open(cmx_output *out, CuFile file, CuFileFlags flags, bool is_atomic);

// Sends what is buffered.
CuStatus cmx_output_flush(cmx_output *out);
CuStatus cmx_output_status(const cmx_output *out);

// Flushes and closes the stream. If `status` is a failure, it returns that.
CuStatus cmx_output_finish(cmx_output *out, CuStatus status);

// Finishes the output if needed, and frees it. The result replaces the target only if everything
// succeeded, including `status`.
CuStatus cmx_output_close(cmx_output *out, CuStatus status);

static inline int64_t cmx_output_offset(const cmx_output *out) {
  return out->sent + (int64_t)out->used;
}

// Returns buffer space for `size` bytes, which must be a small number. The caller adds the number
// that it wrote to `used`.
static inline char *cmx_output_reserve(cmx_output *out, size_t size) {
  if (out->used + size > kCmxOutputBuffer) cmx_output_flush(out);
  return out->buffer + out->used;
}

void cmx_put(cmx_output *out, const void *data, size_t size);
static inline void cmx_put_text(cmx_output *out, const char *text) {
  cmx_put(out, text, strlen(text));
}
void cmx_put_integer(cmx_output *out, int64_t x);  // in decimal
void cmx_put_format(cmx_output *out, const char *format, ...) CUMATRIX_PRINTF(2, 3);

// Writes the raw elements of a host view whose rows are contiguous.
void cmx_put_elements(cmx_output *out, const cmx_view *v);
