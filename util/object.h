// Moves data between the caller's objects and the file formats.
#pragma once

#include "cudamatrix/ops/sparse/sparse.h"
#include "util/formats/formats.h"

// Where an object that is read should go: an int32_t, the public struct of its kind, or
// the context of a parser.
typedef struct {
  cmx_kind kind;
  void *object;
  cmx_parser *parse;
} cmx_destination;

static inline cmx_destination cmx_into(cmx_kind kind, void *object) {
  return (cmx_destination){kind, .object = object};
}

static inline cmx_kind cmx_vector_kind(const CuVector *v) {
  return v != NULL && v->dtype == kCuInt32 ? kCmxIntegersKind : kCmxVectorKind;
}

static inline CuStatus cmx_check_storable(const cmx_view *v) {
  if (!cmx_dtype_is_complex(v->dtype)) return kCuOk;
  return cmx_fail(kCuErrorType, "%s is complex, and the file formats are not", v->name);
}

CuStatus cmx_check_file_flags(CuFileFlags flags);
CuStatus cmx_check_write_flags(CuFileFlags flags);

// Checks a destination before anything is read, and sets *spec to what must be read for it.
CuStatus cmx_check_destination(cmx_destination to, CuFileFlags flags, bool in_table,
                               cmx_read_spec *spec);

// Reads one object from an open input. An error's message includes the position.
CuStatus cmx_read_object(cmx_input *in, const char *key, cmx_read_spec spec, cmx_stored *object);

// Reads the object that a location names. It closes the input, unless that is an archive.
CuStatus cmx_read_located_object(cmx_input *in, cmx_read_spec spec, cmx_stored *object);

// Lets a command that has written its object run to its end, and closes the input.
CuStatus cmx_finish_input(cmx_input *in, CuStatus status);

// Copies a range of an object to the destination, or the whole object if `range` is NULL.
CuStatus cmx_assign_object(cmx_destination to, const cmx_stored *object, const cmx_range *range);

// Reads rows x cols raw values of type t into a dense destination.
CuStatus cmx_assign_from_input(cmx_destination to, cmx_input *in, int64_t rows, int64_t cols,
                               CuDtype t);

typedef struct {
  cmx_kind kind;
  cmx_view view;
  const CuSparseMatrix *sparse;  // if set, `view` is this matrix's values
  // If set, this writes the whole object with its header, and the members above are ignored.
  CuStatus (*produce)(cmx_output *out, CuFileFlags flags, const void *context);
  const void *context;
  bool is_unbuffered;  // `produce` writes straight to the output
} cmx_source;

// A source that is one dense object.
static inline cmx_source cmx_from(cmx_kind kind, cmx_view view) {
  return (cmx_source){kind, .view = view};
}

static inline cmx_source cmx_sparse_source(const CuSparseMatrix *z) {
  return (cmx_source){kCmxSparseKind, cmx_vector("z", &z->values), .sparse = z};
}

// An object that is ready to be written. Preparing it makes every check, so nothing is refused
// after writing has begun, unless the source is unbuffered.
typedef struct {
  cmx_kind kind;
  CuFileFlags flags;
  cmx_view values, staged;
  cmx_bytes compressed;
  cmx_stored expanded;
  cmx_view row_starts, columns;  // of a sparse matrix, on the host
  int64_t width;
  char *produced;
  size_t produced_size;
  cmx_source unbuffered;
} cmx_outgoing;

// cmx_release_outgoing must be called even if this fails.
CuStatus cmx_prepare_outgoing(cmx_outgoing *object, cmx_source source, CuFileFlags flags);
CuStatus cmx_release_outgoing(cmx_outgoing *object, CuStatus status);

static inline void cmx_write_header(cmx_output *out, CuFileFlags flags) {
  if (!(flags & kCuFileText)) cmx_put(out, "\0B", 2);
}

// cmx_write_member leaves out the binary header, and cmx_write_object includes it.
void cmx_write_member(cmx_output *out, const cmx_outgoing *object, bool in_table);
CuStatus cmx_write_object(cmx_output *out, const cmx_outgoing *object, bool in_table);

// Writes a file of one object atomically: a failure leaves no partial file.
CuStatus cmx_write_file(CuFile file, const cmx_outgoing *object, bool in_table);
