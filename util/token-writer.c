// Writes token streams, the format of Kaldi's models.
#include "util/opaque.h"
#include "util/tokens.h"

typedef struct {
  cmx_opaque opaque;
  cmx_output *output, owned;  // `output` points to `owned`, or to a table's output
  CuFileFlags flags;
  cmx_failure failure;
} token_writer;

static token_writer *state_of(CuTokenWriter *out) { return cmx_opaque_find(out, kCmxTokenWriter); }

static bool is_borrowed(const token_writer *out) { return out->output != &out->owned; }

// Remembers the stream's first failure, and reports it unless the output belongs to a table, which
// reports it instead.
static CuStatus finish_call(const char *function, token_writer *out, CuStatus status) {
  if (out->failure.status == kCuOk)
    cmx_save_failure(&out->failure, status != kCuOk ? status : cmx_output_status(out->output));
  status = cmx_restore_failure(&out->failure);
  return is_borrowed(out) ? status : cmx_report(function, status);
}

// The bodies of the public functions. `work` is skipped if the stream has already failed. PUT is
// for work that returns no status.
#define WRITE(work)                                                    \
  (state_of(out) == NULL                                               \
       ? cmx_report(__func__, cmx_opaque_refuse(out, kCmxTokenWriter)) \
       : finish_call(                                                  \
             __func__, state_of(out),                                  \
             state_of(out)->failure.status != kCuOk ? state_of(out)->failure.status : (work)))
#define PUT(work) WRITE((work, kCuOk))

// ---- Opening and closing ----

static CuStatus close_writer(CuTokenWriter *handle, CuStatus status) {
  if (handle == NULL) return kCuOk;
  CMX_TRY_FIND(token_writer, out, handle, kCmxTokenWriter);
  if (is_borrowed(out)) return cmx_fail(kCuErrorArgument, "the stream belongs to a table");
  status =
      cmx_output_close(&out->owned, status != kCuOk ? status : cmx_restore_failure(&out->failure));
  cmx_opaque_free(out);
  return status;
}

static CuStatus open_writer(CuTokenWriter **opened, CuFile file, CuFileFlags flags) {
  CMX_TRY(cmx_require_pointer(opened, "out"));
  *opened = NULL;
  if (flags & ~(CuFileFlags)(kCuFileText | kCuFileExact | kCuFileAllowCommands))
    return cmx_fail(kCuErrorArgument, "a token stream is in Kaldi's binary or text format");
  token_writer *out = cmx_opaque_create(kCmxTokenWriter, sizeof *out);
  if (out == NULL) return cmx_no_memory();
  out->output = &out->owned;
  out->flags = flags;
  const CuStatus status = cmx_output_open(&out->owned, file, flags, true);
  if (status != kCuOk) return close_writer(out->opaque.handle, status);
  cmx_write_header(out->output, flags);
  *opened = out->opaque.handle;
  return kCuOk;
}

CuStatus CuTokenWriter_Open(CuTokenWriter **out, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, open_writer(out, file, flags));
}

CuStatus CuTokenWriter_Close(CuTokenWriter *out) {
  return cmx_report(__func__, close_writer(out, kCuOk));
}
void CuTokenWriter_Abandon(CuTokenWriter *out) { close_writer(out, kCuErrorIo); }

CuStatus cmx_write_user_entry(cmx_output *output, CuFileFlags flags, const void *context) {
  const cmx_user_writer *user = context;
  if (user->write == NULL) return cmx_require_pointer(NULL, "write");
  token_writer *out = cmx_opaque_create(kCmxTokenWriter, sizeof *out);
  if (out == NULL) return cmx_no_memory();
  out->output = output;
  out->flags = flags;
  cmx_write_header(output, flags);
  const CuStatus returned = user->write(out->opaque.handle, user->object);
  CuStatus status = cmx_restore_failure(&out->failure);
  if (status == kCuOk && returned != kCuOk)
    status = cmx_fail(returned, "the entry's writer refused it");
  cmx_opaque_free(out);
  return status;
}

bool CuTokenWriter_IsBinary(CuTokenWriter *out) {
  return state_of(out) != NULL && !(state_of(out)->flags & kCuFileText);
}

// ---- Tokens, numbers and bytes ----

static CuStatus write_token(token_writer *out, const char *token) {
  CMX_TRY(cmx_check_token(token, "token"));
  cmx_put_text(out->output, token);
  cmx_put_text(out->output, " ");
  return kCuOk;
}

CuStatus CuTokenWriter_WriteToken(CuTokenWriter *out, const char *token) {
  return WRITE(write_token(state_of(out), token));
}

CuStatus CuTokenWriter_WriteInt32(CuTokenWriter *out, int32_t x) {
  return PUT(cmx_write_integer(state_of(out)->output, state_of(out)->flags, x, 4));
}

CuStatus CuTokenWriter_WriteUint32(CuTokenWriter *out, uint32_t x) {
  return PUT(cmx_write_integer(state_of(out)->output, state_of(out)->flags, x, -4));
}

CuStatus CuTokenWriter_WriteInt64(CuTokenWriter *out, int64_t x) {
  return PUT(cmx_write_integer(state_of(out)->output, state_of(out)->flags, x, 8));
}

CuStatus CuTokenWriter_WriteFloat(CuTokenWriter *out, float x) {
  return PUT(cmx_write_real(state_of(out)->output, state_of(out)->flags, x, kCuFloat));
}

CuStatus CuTokenWriter_WriteDouble(CuTokenWriter *out, double x) {
  return PUT(cmx_write_real(state_of(out)->output, state_of(out)->flags, x, kCuDouble));
}

CuStatus CuTokenWriter_WriteBool(CuTokenWriter *out, bool x) {
  return PUT(
      cmx_put(state_of(out)->output, x ? "T " : "F ", state_of(out)->flags & kCuFileText ? 2 : 1));
}

CuStatus CuTokenWriter_EndLine(CuTokenWriter *out) {
  return PUT(cmx_put_text(state_of(out)->output, state_of(out)->flags & kCuFileText ? "\n" : ""));
}

CuStatus CuTokenWriter_WriteBytes(CuTokenWriter *out, const void *data, size_t size) {
  return data != NULL ? PUT(cmx_put(state_of(out)->output, data, size))
                      : WRITE(cmx_require_pointer(data, "data"));
}

// ---- Vectors and matrices ----

static CuStatus write_member(token_writer *out, cmx_source source, CuFileFlags method) {
  cmx_outgoing object;
  const CuStatus status = cmx_prepare_outgoing(&object, source, out->flags | method);
  if (status == kCuOk) cmx_write_member(out->output, &object, false);
  return cmx_release_outgoing(&object, status);
}

CuStatus CuTokenWriter_WriteVector(CuTokenWriter *out, CuVector v) {
  return WRITE(write_member(state_of(out), cmx_from(cmx_vector_kind(&v), VEC(v)), 0));
}

static CuStatus write_pairs(token_writer *out, cmx_view pairs) {
  cmx_outgoing object;
  CuStatus status = cmx_prepare_outgoing(&object, cmx_from(kCmxIntegersKind, pairs), out->flags);
  if (status == kCuOk) status = cmx_check_type(&pairs, kCmxIndexType);
  if (status == kCuOk && pairs.rows > 0 && pairs.cols != 2)
    status = cmx_fail(kCuErrorShape, "pairs must have two columns");
  if (status == kCuOk) cmx_write_integer_pairs(out->output, out->flags, &object.values);
  return cmx_release_outgoing(&object, status);
}

CuStatus CuTokenWriter_WriteIntegerPairs(CuTokenWriter *out, CuMatrix pairs) {
  return WRITE(write_pairs(state_of(out), MAT(pairs)));
}

CuStatus CuTokenWriter_WriteMatrix(CuTokenWriter *out, CuMatrix m) {
  return WRITE(write_member(state_of(out), cmx_from(kCmxMatrixKind, MAT(m)), 0));
}

CuStatus CuTokenWriter_WriteCompressedMatrix(CuTokenWriter *out, CuMatrix m, CuFileFlags method) {
  return WRITE(method > 0 && method % kCuCompressAuto == 0
                   ? write_member(state_of(out), cmx_from(kCmxMatrixKind, MAT(m)), method)
                   : cmx_fail(kCuErrorArgument, "0x%x is not a method of compression", method));
}

CuStatus CuTokenWriter_WriteSpMatrix(CuTokenWriter *out, CuSpMatrix s) {
  return WRITE(write_member(state_of(out), cmx_from(kCmxSymmetricKind, SQUARE(s)), 0));
}

CuStatus CuTokenWriter_WriteTpMatrix(CuTokenWriter *out, CuTpMatrix l) {
  return WRITE(write_member(state_of(out), cmx_from(kCmxTriangularKind, SQUARE(l)), 0));
}

CuStatus CuTokenWriter_WriteSparseMatrix(CuTokenWriter *out, CuSparseMatrix z) {
  return WRITE(write_member(state_of(out), cmx_sparse_source(&z), 0));
}
