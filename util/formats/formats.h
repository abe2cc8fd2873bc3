// The file formats. Each reads into a cmx_stored, and writes from a host view whose rows are
// contiguous. A vector is one row. docs/files.md describes the bytes.
#pragma once

#include "base/task/sparse.h"
#include "util/input.h"
#include "util/output.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the formats are little-endian");

typedef enum {
  kCmxMatrixKind,
  kCmxVectorKind,
  kCmxIntegersKind,
  kCmxIntegerKind,
  kCmxSparseKind,
  kCmxSymmetricKind,
  kCmxTriangularKind,
} cmx_kind;

static inline bool cmx_is_packed(cmx_kind kind) { return kind >= kCmxSymmetricKind; }

// Parses a table entry that has none of those kinds, such as a token, into `context`.
typedef CuStatus cmx_parser(cmx_input *in, void *context);

// What to read. A file does not always say what kind of object it holds, so its reader has to be
// told.
typedef struct {
  cmx_kind kind;
  CuDtype text_type;  // float or double
  bool in_table;      // a table lays integers out differently, and cannot hold delimited text
  bool htk;
  cmx_parser *parse;  // if set, it replaces all of the above
  void *context;
  bool keeps_bytes;  // keep the entry's bytes, to parse them again later
} cmx_read_spec;

static inline bool cmx_same_spec(cmx_read_spec a, cmx_read_spec b) {
  return a.kind == b.kind && a.text_type == b.text_type && a.parse == b.parse;
}

// An object in host memory, as it was read from a file. Reading into it again reuses its buffers.
typedef struct {
  cmx_view values;
  cmx_bytes storage, scratch;
  cmx_bytes row_starts, columns;  // of a sparse matrix, whose values are one row
  int64_t width;
} cmx_stored;

static inline void cmx_stored_free(cmx_stored *object) {
  free(object->storage.data);
  free(object->scratch.data);
  free(object->row_starts.data);
  free(object->columns.data);
  *object = (cmx_stored){0};
}

static inline void cmx_stored_clear(cmx_stored *object) {
  object->storage.size = object->scratch.size = object->row_starts.size = object->columns.size = 0;
  object->width = 0;
}

// Sets the shape and the type of the values in the object's storage.
static inline CuStatus cmx_stored_shape(cmx_stored *object, int64_t rows, int64_t cols, CuDtype t) {
  CMX_TRY(cmx_bytes_reserve(&object->storage, 0));
  object->values = cmx_view_tight(object->storage.data, rows, cols, t, kCuHost);
  return kCuOk;
}

// Turns integers of `size` bytes in the object's scratch into doubles in its storage.
CuStatus cmx_widen_integers(cmx_stored *object, int64_t count, int size, bool is_signed);

static inline CuStatus cmx_check_kind(cmx_kind found, cmx_kind wanted) {
  static const char *const kNames[] = {"a matrix",       "a vector",        "an int32 vector",
                                       "an int32",       "a sparse matrix", "a packed matrix",
                                       "a packed matrix"};
  if (found == wanted || (cmx_is_packed(found) && cmx_is_packed(wanted))) return kCuOk;
  return cmx_fail(kCuErrorType, "found %s where %s was wanted", kNames[found], kNames[wanted]);
}

// Reads an object in whichever format comes next (any.c).
CuStatus cmx_read_any(cmx_input *in, cmx_read_spec spec, cmx_stored *object);

// Consumes "\0B", the header of Kaldi's binary format, if it comes next.
CuStatus cmx_read_header(cmx_input *in, bool *binary);

// Reads one of Kaldi's objects within a stream, where it has no header.
CuStatus cmx_read_member(cmx_input *in, bool binary, cmx_read_spec spec, cmx_stored *object);

// Single numbers and tokens (scalars.c). An integer's width is negative if it is unsigned.
enum { kCmxMaxTokenLength = 4096 };
static inline bool cmx_belongs_in_token(int c) { return c > ' ' && c != 0x7f && c != 0xff; }
CuStatus cmx_check_token(const char *token, const char *name);
CuStatus cmx_unexpected_byte(int c, const char *wanted);  // always returns an error
CuStatus cmx_read_token(cmx_input *in, char token[kCmxMaxTokenLength + 1]);
CuStatus cmx_read_integer(cmx_input *in, bool binary, int64_t *x);
CuStatus cmx_read_int32(cmx_input *in, bool binary, int32_t *x);
CuStatus cmx_read_real(cmx_input *in, bool binary, CuDtype t, double *x);
void cmx_write_integer(cmx_output *out, CuFileFlags flags, int64_t x, int width);
void cmx_write_real(cmx_output *out, CuFileFlags flags, double x, CuDtype t);

// Lists of integers within a stream, in groups of one or two (integers.c).
CuStatus cmx_read_integer_list(cmx_input *in, bool binary, int group, cmx_stored *object);
void cmx_write_integer_pairs(cmx_output *out, CuFileFlags flags, const cmx_view *pairs);

// HTK's feature files (htk.c).
CuStatus cmx_read_htk(cmx_input *in, cmx_stored *object);
CuStatus cmx_check_htk(const cmx_view *v, int32_t period, int32_t kind);
void cmx_write_htk(cmx_output *out, const cmx_view *floats, int32_t period, int32_t kind);

// Kaldi's binary format, after its header (binary.c).
CuStatus cmx_read_binary(cmx_input *in, cmx_read_spec spec, cmx_stored *object);
void cmx_write_binary(cmx_output *out, cmx_kind kind, const cmx_view *v, bool in_table);

// The integers of that format (integers.c).
enum { kCmxIntegerWidth = 4 };
CuStatus cmx_read_integers(cmx_input *in, cmx_read_spec spec, cmx_stored *object);
CuStatus cmx_read_size(cmx_input *in, int32_t *size);
void cmx_put_binary_integer(cmx_output *out, int64_t x);

// Kaldi's sparse matrices. The binary reader starts after the token (sparse.c).
CuStatus cmx_read_binary_sparse(cmx_input *in, bool is_vector, cmx_stored *z);
CuStatus cmx_read_text_sparse(cmx_input *in, CuDtype t, cmx_stored *z);
void cmx_write_sparse(cmx_output *out, const cmx_csr *z, int64_t width, CuDtype t,
                      CuFileFlags flags);

// Writes the (index, value) pairs of one row, converting the values from type `t` to `written`.
void cmx_write_sparse_row(cmx_output *out, const cmx_csr *z, int64_t row, CuDtype t,
                          CuDtype written, CuFileFlags flags);

// Kaldi's compressed matrices (compress.c and expand.c). `bytes` gets the token and all after it.
CuStatus cmx_compress(const cmx_view *floats, CuFileFlags method, cmx_bytes *bytes);
CuStatus cmx_read_compressed(cmx_input *in, const char *token, cmx_stored *object);

// NumPy's format (npy.c).
CuStatus cmx_read_npy(cmx_input *in, cmx_read_spec spec, cmx_stored *object);
CuStatus cmx_read_kaldiio_npy(cmx_input *in, cmx_read_spec spec, cmx_stored *object);
void cmx_write_npy(cmx_output *out, const cmx_view *v, bool is_vector);

// Text in square brackets, as Kaldi, MATLAB and Python write it, and a table's lines of integers,
// which have no brackets (brackets.c).
CuStatus cmx_read_brackets(cmx_input *in, CuDtype t, cmx_stored *object);
CuStatus cmx_read_packed_text(cmx_input *in, CuDtype t, cmx_stored *object);  // as one row
CuStatus cmx_read_integer_line(cmx_input *in, cmx_stored *object);

// Delimited text, or bracketed text that follows comments (columns.c).
CuStatus cmx_read_columns(cmx_input *in, CuDtype t, cmx_stored *object);

// Writing text (write-text.c).
void cmx_write_text(cmx_output *out, cmx_kind kind, const cmx_view *v, bool in_table, bool exact);
void cmx_put_number(cmx_output *out, double x, CuDtype t, bool exact);  // followed by a space
void cmx_write_csv(cmx_output *out, const cmx_view *v);
