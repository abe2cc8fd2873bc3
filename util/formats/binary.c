// Kaldi's binary objects: a token, sizes that each follow a byte giving their width, and raw
// values.
#include "util/formats/formats.h"

enum { kIntegerWidth = 4, kTaggedSize = 5, kTagsBeyondChance = 3 };

static CuStatus untag(const char bytes[kTaggedSize], int32_t *x) {
  const int width = (unsigned char)bytes[0];
  memmove(x, bytes + 1, sizeof *x);
  if (width == kIntegerWidth) return kCuOk;
  return cmx_fail(kCuErrorFormat, "an integer's width is given as %d bytes, not 4", width);
}

static CuStatus read_integer(cmx_input *in, int32_t *x) {
  char bytes[kTaggedSize];
  CMX_TRY(cmx_read_exactly(in, bytes, sizeof bytes));
  return untag(bytes, x);
}

CuStatus cmx_read_size(cmx_input *in, int32_t *size) {
  CMX_TRY(read_integer(in, size));
  return *size >= 0 ? kCuOk : cmx_fail(kCuErrorFormat, "a size is negative: %d", *size);
}

// A table's writer puts a width before each integer, even in a file of its own, and other writers
// do not. Given the bytes that raw integers would take, this tells which they are.
static bool are_tagged(cmx_input *in, bool in_table, const cmx_bytes *start, int32_t count) {
  if (in_table && in->holds_more) return true;
  for (size_t i = 0; i < start->size; i += kTaggedSize) {
    if (start->data[i] != kIntegerWidth) return false;
  }
  if (count >= kTagsBeyondChance) return in_table || cmx_peek(in) != EOF;
  if (in_table) return cmx_peek(in) != EOF;
  const bool might_wait = in->holds_more && ftello(in->stream) < 0;
  return count > 0 && !might_wait && cmx_ends_after(in, count);
}

static CuStatus read_integers(cmx_input *in, cmx_wanted wanted, cmx_stored *object) {
  cmx_bytes *bytes = &object->storage;
  int32_t count = 1;
  if (wanted.kind != kCmxIntegerKind) {
    CMX_TRY(cmx_check_kind(kCmxIntegersKind, wanted.kind));
    CMX_TRY(cmx_read_size(in, &count));
  }
  CMX_TRY(cmx_read_items(in, count, kIntegerWidth, bytes));
  if (wanted.kind == kCmxIntegerKind || are_tagged(in, wanted.in_table, bytes, count)) {
    CMX_TRY(cmx_read_items(in, count, kTaggedSize - kIntegerWidth, bytes));
    for (int64_t i = 0; i < count; i++)
      CMX_TRY(untag(bytes->data + kTaggedSize * i, (int32_t *)bytes->data + i));
  }
  return cmx_stored_shape(object, 1, count, kCuInt32);
}

static CuStatus read_dense(cmx_input *in, cmx_kind kind, CuDtype t, cmx_stored *object) {
  int32_t rows = 1, size = 0;
  if (kind == kCmxMatrixKind) CMX_TRY(cmx_read_size(in, &rows));
  CMX_TRY(cmx_read_size(in, &size));
  int64_t cols = cmx_is_packed(kind) ? size * (size + INT64_C(1)) / 2 : size;
  if (kind == kCmxMatrixKind && (rows == 0 || cols == 0)) cols = rows = 0;
  CMX_TRY(cmx_read_items(in, rows * cols, cmx_dtype_size(t), &object->storage));
  return cmx_stored_shape(object, rows, cols, t);
}

CuStatus cmx_read_binary(cmx_input *in, cmx_wanted wanted, cmx_stored *object) {
  static const struct {
    const char *token;
    cmx_kind kind;
  } kTokens[] = {{"FM", kCmxMatrixKind},  {"DM", kCmxMatrixKind},    {"FV", kCmxVectorKind},
                 {"DV", kCmxVectorKind},  {"CM", kCmxMatrixKind},    {"CM2", kCmxMatrixKind},
                 {"CM3", kCmxMatrixKind}, {"FP", kCmxSymmetricKind}, {"DP", kCmxSymmetricKind},
                 {"SM", kCmxSparseKind},  {"SV", kCmxSparseKind}};
  if (cmx_peek(in) == kIntegerWidth) return read_integers(in, wanted, object);
  char token[32] = "";
  for (size_t i = 0; i + 1 < sizeof token && !cmx_accept(in, ' '); i++) {
    CMX_TRY(cmx_read_exactly(in, token + i, 1));
  }
  for (int i = 0; i < CMX_COUNT(kTokens); i++) {
    if (strcmp(token, kTokens[i].token) != 0) continue;
    CMX_TRY(cmx_check_kind(kTokens[i].kind, wanted.kind));
    if (token[0] == 'S') return cmx_read_binary_sparse(in, token[1] == 'V', object);
    if (token[0] == 'C') return cmx_read_compressed(in, token, object);
    return read_dense(in, wanted.kind, token[0] == 'F' ? kCuFloat : kCuDouble, object);
  }
  return cmx_fail(kCuErrorFormat, "'%s' is not a known kind of object", token);
}

void cmx_put_binary_integer(cmx_output *out, int64_t x) {
  char bytes[kTaggedSize] = {kIntegerWidth};
  memcpy(bytes + 1, &(int32_t){(int32_t)x}, sizeof(int32_t));
  cmx_put(out, bytes, sizeof bytes);
}

void cmx_write_binary(cmx_output *out, cmx_kind kind, const cmx_view *v, bool in_table) {
  const bool empty = cmx_view_is_empty(v);
  if (v->dtype != kCuInt32) {
    cmx_put_text(out, v->dtype == kCuFloat ? "F" : "D");
    cmx_put_text(out, kind == kCmxMatrixKind ? "M " : cmx_is_packed(kind) ? "P " : "V ");
  }
  if (kind == kCmxMatrixKind) cmx_put_binary_integer(out, empty ? 0 : v->rows);
  if (kind != kCmxIntegerKind) cmx_put_binary_integer(out, empty ? 0 : v->cols);
  if (v->dtype == kCuInt32 && in_table) {
    for (int64_t i = 0; i < v->cols; i++)
      cmx_put_binary_integer(out, ((const int32_t *)v->data)[i]);
  } else if (cmx_is_packed(kind)) {
    for (int64_t row = 0; row < v->rows; row++) {
      cmx_put(out, cmx_view_at(v, row, 0), (size_t)((row + 1) * cmx_dtype_size(v->dtype)));
    }
  } else {
    cmx_put_elements(out, v);
  }
}
