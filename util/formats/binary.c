// Kaldi's binary format for matrices and vectors: a token, the sizes, and then the raw values. Each
// size is preceded by a byte that gives its width.
#include "util/formats/formats.h"

static CuStatus read_dense(cmx_input *in, cmx_kind kind, CuDtype t, cmx_stored *object) {
  int32_t rows = 1, size = 0;
  if (kind == kCmxMatrixKind) CMX_TRY(cmx_read_size(in, &rows));
  CMX_TRY(cmx_read_size(in, &size));
  int64_t cols = cmx_is_packed(kind) ? size * (size + INT64_C(1)) / 2 : size;
  if (kind == kCmxMatrixKind && (rows == 0 || cols == 0)) cols = rows = 0;
  CMX_TRY(cmx_read_items(in, rows * cols, cmx_dtype_size(t), &object->storage));
  return cmx_stored_shape(object, rows, cols, t);
}

CuStatus cmx_read_binary(cmx_input *in, cmx_read_spec spec, cmx_stored *object) {
  static const struct {
    const char *token;
    cmx_kind kind;
  } kTokens[] = {{"FM", kCmxMatrixKind},  {"DM", kCmxMatrixKind},    {"FV", kCmxVectorKind},
                 {"DV", kCmxVectorKind},  {"CM", kCmxMatrixKind},    {"CM2", kCmxMatrixKind},
                 {"CM3", kCmxMatrixKind}, {"FP", kCmxSymmetricKind}, {"DP", kCmxSymmetricKind},
                 {"SM", kCmxSparseKind},  {"SV", kCmxSparseKind}};
  if (cmx_peek(in) == kCmxIntegerWidth) return cmx_read_integers(in, spec, object);
  char token[32] = "";
  for (size_t i = 0; i + 1 < sizeof token && !cmx_accept(in, ' '); i++) {
    CMX_TRY(cmx_read_exactly(in, token + i, 1));
  }
  for (int i = 0; i < CMX_COUNT(kTokens); i++) {
    if (strcmp(token, kTokens[i].token) != 0) continue;
    CMX_TRY(cmx_check_kind(kTokens[i].kind, spec.kind));
    if (token[0] == 'S') return cmx_read_binary_sparse(in, token[1] == 'V', object);
    if (token[0] == 'C') return cmx_read_compressed(in, token, object);
    return read_dense(in, spec.kind, token[0] == 'F' ? kCuFloat : kCuDouble, object);
  }
  return cmx_malformed("'%s' is not a known kind of object", token);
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
