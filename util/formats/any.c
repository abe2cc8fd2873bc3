// Detects an object's format from its first bytes, and calls that format's reader.
#include <inttypes.h>

#include "util/formats/formats.h"

enum { kNpyFirstByte = 0x93 };

// A text file gives a shape, but does not say whether it is a matrix or a vector.
static CuStatus fit_text_to_kind(cmx_kind kind, cmx_stored *object) {
  const cmx_view v = object->values;
  if (kind == kCmxMatrixKind) return kCuOk;
  if (v.rows > 1 && v.cols > 1) {
    return cmx_fail(kCuErrorType, "found a matrix of %" PRId64 " rows where a vector was wanted",
                    v.rows);
  }
  if (kind == kCmxIntegerKind && v.rows * v.cols != 1)
    return cmx_check_kind(kCmxIntegersKind, kind);
  return cmx_stored_shape(object, 1, v.rows * v.cols, v.dtype);
}

// Expands a lower triangle, stored as one row in packed order, to the full square matrix.
static CuStatus unpack(cmx_kind kind, cmx_stored *object) {
  const int64_t count = object->values.cols, n = (int64_t)sqrt(2 * (double)count);
  if (n * (n + 1) / 2 != count) {
    return cmx_malformed("%" PRId64 " values do not make a triangle", count);
  }
  const size_t size = (size_t)cmx_dtype_size(object->values.dtype);
  const cmx_bytes packed = object->storage;
  object->storage = (cmx_bytes){object->scratch.data, 0, object->scratch.capacity};
  object->scratch = packed;
  CMX_TRY(cmx_bytes_reserve(&object->storage, size * n * n));
  char *square = memset(object->storage.data, 0, size * n * n);
  for (int64_t row = 0, i = 0; row < n; row++) {
    for (int64_t col = 0; col <= row; col++, i++) {
      memcpy(square + size * (row * n + col), packed.data + size * i, size);
      if (kind == kCmxSymmetricKind)
        memcpy(square + size * (col * n + row), packed.data + size * i, size);
    }
  }
  return cmx_stored_shape(object, n, n, object->values.dtype);
}

static CuStatus read_text(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  const bool integers = spec.kind == kCmxIntegersKind || spec.kind == kCmxIntegerKind;
  if (spec.in_table) cmx_skip_blanks(in);
  if (spec.in_table && in->holds_more) {
    return integers && cmx_peek(in) != '[' ? cmx_read_integer_line(in, object)
                                           : cmx_read_brackets(in, spec.text_type, object);
  }
  // An empty list, as a table writes it.
  if (integers && cmx_accept_line_end(in) && cmx_peek(in) == EOF)
    return cmx_stored_shape(object, 1, 0, kCuDouble);
  return cmx_read_columns(in, spec.text_type, object);
}

CuStatus cmx_read_header(cmx_input *in, bool *binary) {
  if (cmx_peek(in) == EOF) return cmx_malformed("the input ends before the object");
  *binary = cmx_accept(in, '\0');
  if (*binary) in->line = 0;
  if (!*binary || cmx_accept(in, 'B')) return kCuOk;
  return cmx_malformed("the format is unknown: a zero byte is not followed by 'B'");
}

CuStatus cmx_read_member(cmx_input *in, bool binary, cmx_read_spec spec, cmx_stored *object) {
  if (cmx_is_packed(spec.kind)) {
    CMX_TRY(binary ? cmx_read_binary(in, spec, object)
                   : cmx_read_packed_text(in, spec.text_type, object));
    return unpack(spec.kind, object);
  }
  if (binary) return cmx_read_binary(in, spec, object);
  if (spec.kind == kCmxSparseKind) return cmx_read_text_sparse(in, spec.text_type, object);
  CMX_TRY(read_text(in, spec, object));
  return fit_text_to_kind(spec.kind, object);
}

CuStatus cmx_read_any(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  cmx_stored_clear(object);
  if (spec.htk) {
    CMX_TRY(cmx_check_kind(kCmxMatrixKind, spec.kind));
    return cmx_read_htk(in, object);
  }
  bool binary = false;
  CMX_TRY(cmx_read_header(in, &binary));
  if (cmx_peek(in) == kNpyFirstByte) return cmx_read_npy(in, spec, object);
  if (!binary && spec.in_table && in->holds_more && cmx_peek(in) == 'N')
    return cmx_read_kaldiio_npy(in, spec, object);
  // The reader of columns skips a byte-order mark itself. Sparse and packed matrices need that done
  // here.
  if (spec.kind >= kCmxSparseKind) cmx_skip_bom(in);
  const bool has_token = cmx_peek(in) == '<';  // a token, or a heading above columns
  const CuStatus status = cmx_read_member(in, binary, spec, object);
  if (status != kCuErrorFormat || !has_token) return status;
  return cmx_fail(status, "this starts with a token, as a model does: read it with %s (%s)",
                  spec.in_table ? "CuTableReader_NextObject" : "CuTokenReader_Open", cmx_cause());
}
