// Telling the formats apart by their first byte.
#include <inttypes.h>

#include "util/formats/formats.h"

enum { kNpyFirstByte = 0x93 };

// Text has a shape but no kind.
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

static CuStatus read_text(cmx_input *in, cmx_wanted wanted, cmx_stored *object) {
  if (!wanted.in_table) return cmx_read_columns(in, wanted.text_type, object);
  cmx_skip_blanks(in);
  const bool integers = wanted.kind == kCmxIntegersKind || wanted.kind == kCmxIntegerKind;
  if (integers && cmx_peek(in) != '[') return cmx_read_integer_line(in, object);
  if (!in->holds_more) return cmx_read_columns(in, wanted.text_type, object);  // a file of its own
  return cmx_read_brackets(in, wanted.text_type, object);
}

CuStatus cmx_read_any(cmx_input *in, cmx_wanted wanted, cmx_stored *object) {
  object->storage.size = object->scratch.size = 0;
  if (cmx_peek(in) == EOF) return cmx_fail(kCuErrorFormat, "the input ends before the object");
  const bool binary = cmx_accept(in, '\0');
  if (binary) in->line = 0;
  if (binary && !cmx_accept(in, 'B')) {
    return cmx_fail(kCuErrorFormat, "the format is unknown: a zero byte is not followed by 'B'");
  }
  if (cmx_peek(in) == kNpyFirstByte) return cmx_read_npy(in, wanted, object);
  if (binary) return cmx_read_binary(in, wanted, object);
  CMX_TRY(read_text(in, wanted, object));
  return fit_text_to_kind(wanted.kind, object);
}
