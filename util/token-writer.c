#include "util/live.h"
#include "util/tokens.h"

struct CuTokenWriter {
  cmx_live live;
  cmx_output *output, own;  // a table's is only borrowed
  CuFileFlags flags;
  cmx_failure failure;
};

static bool is_borrowed(const CuTokenWriter *out) { return out->output != &out->own; }

// A table reports its entry's failure itself.
static CuStatus conclude(const char *function, CuTokenWriter *out, CuStatus status) {
  if (out->failure.status == kCuOk)
    cmx_remember(&out->failure, status != kCuOk ? status : cmx_output_status(out->output));
  status = cmx_recall(&out->failure);
  return is_borrowed(out) ? status : cmx_report(function, status);
}

// The bodies of public functions. `work` is skipped if the stream has failed. In PUT it has no
// status.
#define WRITE(work)                                                     \
  (cmx_check_live(out, kCmxLiveTokenWriter) != kCuOk                    \
       ? cmx_report(__func__, cmx_check_live(out, kCmxLiveTokenWriter)) \
       : conclude(__func__, out, out->failure.status != kCuOk ? out->failure.status : (work)))
#define PUT(work) WRITE((work, kCuOk))

// ---- Opening and closing ----

static CuStatus close_writer(CuTokenWriter *out, CuStatus status) {
  if (out == NULL) return kCuOk;
  CMX_TRY(cmx_check_live(out, kCmxLiveTokenWriter));
  if (is_borrowed(out)) return cmx_fail(kCuErrorArgument, "the stream belongs to a table");
  status = cmx_output_close(&out->own, status != kCuOk ? status : cmx_recall(&out->failure));
  cmx_live_free(out);
  return status;
}

static CuStatus open_writer(CuTokenWriter **opened, CuFile file, CuFileFlags flags) {
  CMX_TRY(cmx_require_pointer(opened, "out"));
  *opened = NULL;
  if (flags & ~(CuFileFlags)(kCuFileText | kCuFileExact | kCuFileAllowCommands))
    return cmx_fail(kCuErrorArgument, "a token stream is in Kaldi's binary or text format");
  CuTokenWriter *out = cmx_live_create(kCmxLiveTokenWriter, sizeof *out);
  if (out == NULL) return cmx_no_memory();
  out->output = &out->own;
  out->flags = flags;
  const CuStatus status = cmx_output_open(&out->own, file, flags, true);
  if (status != kCuOk) return close_writer(out, status);
  cmx_write_header(out->output, flags);
  *opened = out;
  return kCuOk;
}

CuStatus CuTokenWriter_Open(CuTokenWriter **out, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, open_writer(out, file, flags));
}

CuStatus CuTokenWriter_Close(CuTokenWriter *out) {
  return cmx_report(__func__, close_writer(out, kCuOk));
}
void CuTokenWriter_Abandon(CuTokenWriter *out) { close_writer(out, kCuErrorIo); }

CuStatus cmx_lend_output(cmx_output *output, CuFileFlags flags, CuEntryWriter write,
                         const void *object) {
  CuTokenWriter *out = cmx_live_create(kCmxLiveTokenWriter, sizeof *out);
  if (out == NULL) return cmx_no_memory();
  out->output = output;
  out->flags = flags;
  cmx_write_header(output, flags);
  const CuStatus own = write(out, object);
  CuStatus status = cmx_recall(&out->failure);
  if (status == kCuOk && own != kCuOk) status = cmx_fail(own, "the entry's writer refused it");
  cmx_live_free(out);
  return status;
}

bool CuTokenWriter_IsBinary(CuTokenWriter *out) {
  return cmx_check_live(out, kCmxLiveTokenWriter) == kCuOk && !(out->flags & kCuFileText);
}

// ---- Tokens, numbers and bytes ----

static CuStatus write_token(CuTokenWriter *out, const char *token) {
  CMX_TRY(cmx_check_token(token, "token"));
  cmx_put_text(out->output, token);
  cmx_put_text(out->output, " ");
  return kCuOk;
}

CuStatus CuTokenWriter_WriteToken(CuTokenWriter *out, const char *token) {
  return WRITE(write_token(out, token));
}

CuStatus CuTokenWriter_WriteInt32(CuTokenWriter *out, int32_t x) {
  return PUT(cmx_write_integer(out->output, out->flags, x, 4));
}

CuStatus CuTokenWriter_WriteUint32(CuTokenWriter *out, uint32_t x) {
  return PUT(cmx_write_integer(out->output, out->flags, x, -4));
}

CuStatus CuTokenWriter_WriteInt64(CuTokenWriter *out, int64_t x) {
  return PUT(cmx_write_integer(out->output, out->flags, x, 8));
}

CuStatus CuTokenWriter_WriteFloat(CuTokenWriter *out, float x) {
  return PUT(cmx_write_real(out->output, out->flags, x, kCuFloat));
}

CuStatus CuTokenWriter_WriteDouble(CuTokenWriter *out, double x) {
  return PUT(cmx_write_real(out->output, out->flags, x, kCuDouble));
}

CuStatus CuTokenWriter_WriteBool(CuTokenWriter *out, bool x) {
  return PUT(cmx_put(out->output, x ? "T " : "F ", out->flags & kCuFileText ? 2 : 1));
}

CuStatus CuTokenWriter_EndLine(CuTokenWriter *out) {
  return PUT(cmx_put_text(out->output, out->flags & kCuFileText ? "\n" : ""));
}

CuStatus CuTokenWriter_WriteBytes(CuTokenWriter *out, const void *data, size_t size) {
  return data != NULL ? PUT(cmx_put(out->output, data, size))
                      : WRITE(cmx_require_pointer(data, "data"));
}

// ---- Vectors and matrices ----

static CuStatus write_member(CuTokenWriter *out, cmx_source source, CuFileFlags method) {
  cmx_outgoing object;
  const CuStatus status = cmx_prepare_outgoing(&object, source, out->flags | method);
  if (status == kCuOk) cmx_write_member(out->output, &object, false);
  return cmx_release_outgoing(&object, status);
}

CuStatus CuTokenWriter_WriteVector(CuTokenWriter *out, CuVector v) {
  return WRITE(write_member(out, (cmx_source){cmx_vector_kind(&v), .view = VEC(v)}, 0));
}

static CuStatus write_pairs(CuTokenWriter *out, cmx_view pairs) {
  cmx_outgoing object;
  CuStatus status =
      cmx_prepare_outgoing(&object, (cmx_source){kCmxIntegersKind, .view = pairs}, out->flags);
  if (status == kCuOk) status = cmx_check_type(&pairs, kCmxIndexType);
  if (status == kCuOk && pairs.rows > 0 && pairs.cols != 2)
    status = cmx_fail(kCuErrorShape, "pairs must have two columns");
  if (status == kCuOk) cmx_write_integer_pairs(out->output, out->flags, &object.values);
  return cmx_release_outgoing(&object, status);
}

CuStatus CuTokenWriter_WriteIntegerPairs(CuTokenWriter *out, CuMatrix pairs) {
  return WRITE(write_pairs(out, MAT(pairs)));
}

CuStatus CuTokenWriter_WriteMatrix(CuTokenWriter *out, CuMatrix m) {
  return WRITE(write_member(out, (cmx_source){kCmxMatrixKind, .view = MAT(m)}, 0));
}

CuStatus CuTokenWriter_WriteCompressedMatrix(CuTokenWriter *out, CuMatrix m, CuFileFlags method) {
  return WRITE(method > 0 && method % kCuCompressAuto == 0
                   ? write_member(out, (cmx_source){kCmxMatrixKind, .view = MAT(m)}, method)
                   : cmx_fail(kCuErrorArgument, "0x%x is not a method of compression", method));
}

CuStatus CuTokenWriter_WriteSpMatrix(CuTokenWriter *out, CuSpMatrix s) {
  return WRITE(write_member(out, (cmx_source){kCmxSymmetricKind, .view = SQUARE(s)}, 0));
}

CuStatus CuTokenWriter_WriteTpMatrix(CuTokenWriter *out, CuTpMatrix l) {
  return WRITE(write_member(out, (cmx_source){kCmxTriangularKind, .view = SQUARE(l)}, 0));
}

CuStatus CuTokenWriter_WriteSparseMatrix(CuTokenWriter *out, CuSparseMatrix z) {
  return WRITE(write_member(out, cmx_sparse_source(&z), 0));
}
