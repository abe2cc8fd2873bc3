// Reads token streams, the format of Kaldi's models: tokens such as <DiagGMM>, numbers, vectors and
// matrices.
#include <inttypes.h>
#include <stdarg.h>

#include "util/opaque.h"
#include "util/tokens.h"

enum { kMaxLineLength = 1 << 20 };

typedef struct {
  cmx_opaque opaque;
  cmx_input *input, owned;  // `input` points to `owned`, or to a table's input
  bool binary;
  cmx_failure failure;
  cmx_stored member;
  bool has_peeked;  // `token` has been read from the input, but not yet given to the caller
  int64_t token_offset;
  char token[kCmxMaxTokenLength + 1];
} token_reader;

static token_reader *state_of(CuTokenReader *in) { return cmx_opaque_find(in, kCmxTokenReader); }

static bool is_borrowed(const token_reader *in) { return in->input != &in->owned; }

// Remembers the stream's first failure, and reports it. A stream that borrows a table's input does
// not report, because the table adds the position and may skip the error.
static CuStatus finish_call(const char *function, token_reader *in, CuStatus status) {
  if (status == kCuOk && in->input->error == 0) return kCuOk;
  if (in->failure.status == kCuOk) {
    if (status == kCuOk) status = kCuErrorIo;
    cmx_save_failure(&in->failure,
                     is_borrowed(in) ? status : cmx_input_locate(in->input, NULL, status));
  }
  status = cmx_restore_failure(&in->failure);
  return is_borrowed(in) ? status : cmx_report(function, status);
}

// The body of a public function. `work` is skipped if the stream has failed.
#define READ(work)                                                    \
  (state_of(in) == NULL                                               \
       ? cmx_report(__func__, cmx_opaque_refuse(in, kCmxTokenReader)) \
       : finish_call(                                                 \
             __func__, state_of(in),                                  \
             state_of(in)->failure.status != kCuOk ? state_of(in)->failure.status : (work)))

// ---- Opening and closing ----

static CuStatus start(token_reader *in) {
  in->input->holds_more = true;
  // Raw bytes, such as an audio file's, may start with a zero that is not Kaldi's binary mark.
  if (cmx_peek(in->input) == '\0' && cmx_peek_second(in->input) != 'B') return kCuOk;
  CMX_TRY(cmx_read_header(in->input, &in->binary));
  if (!in->binary) cmx_skip_bom(in->input);
  return kCuOk;
}

static CuStatus release(token_reader *in, CuStatus status) {
  if (!is_borrowed(in)) status = cmx_finish_input(&in->owned, status);
  cmx_stored_free(&in->member);
  cmx_opaque_free(in);
  return status;
}

static CuStatus open_reader(CuTokenReader **opened, CuFile file, CuFileFlags flags) {
  CMX_TRY(cmx_require_pointer(opened, "in"));
  *opened = NULL;
  CMX_TRY(cmx_check_file_flags(flags));
  token_reader *in = cmx_opaque_create(kCmxTokenReader, sizeof *in);
  if (in == NULL) return cmx_no_memory();
  in->input = &in->owned;
  CuStatus status = cmx_input_open(&in->owned, file, flags);
  if (status == kCuOk) status = cmx_input_locate(&in->owned, NULL, start(in));
  if (status != kCuOk) return release(in, status);
  *opened = in->opaque.handle;
  return kCuOk;
}

CuStatus CuTokenReader_Open(CuTokenReader **in, CuFile file, CuFileFlags flags) {
  return cmx_report(__func__, open_reader(in, file, flags));
}

static CuStatus close_reader(CuTokenReader *handle) {
  CMX_TRY_FIND(token_reader, in, handle, kCmxTokenReader);
  if (is_borrowed(in)) return cmx_fail(kCuErrorArgument, "the stream belongs to a table");
  return release(in, cmx_restore_failure(&in->failure));
}

CuStatus CuTokenReader_Close(CuTokenReader *in) {
  return in == NULL ? kCuOk : cmx_report(__func__, close_reader(in));
}

static CuStatus unless_peeked(const token_reader *in, const char *wanted) {
  return in->has_peeked ? cmx_malformed("found '%.100s' where %s was wanted", in->token, wanted)
                        : kCuOk;
}

CuStatus cmx_parse_user_entry(cmx_input *input, void *context) {
  const cmx_user_reader *user = context;
  token_reader *in = cmx_opaque_create(kCmxTokenReader, sizeof *in);
  if (in == NULL) return cmx_no_memory();
  in->input = input;
  const CuStatus started = start(in);
  if (started != kCuOk) return release(in, started);
  const CuStatus returned = user->read(in->opaque.handle, user->object);
  if (in->failure.status != kCuOk) return release(in, cmx_restore_failure(&in->failure));
  return release(in, returned != kCuOk ? cmx_fail(returned, "the entry's reader refused it")
                                       : unless_peeked(in, "the entry's end"));
}

CuStatus CuTokenReader_Refuse(CuTokenReader *in, const char *format, ...) {
  char cause[kCmxMessageSize] = "";
  va_list arguments;
  va_start(arguments, format);
  if (format != NULL) vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  return READ(cmx_malformed("%s", cause));
}

bool CuTokenReader_IsBinary(CuTokenReader *in) {
  return state_of(in) != NULL && state_of(in)->binary;
}

// ---- Tokens ----

static int next_byte(token_reader *in) {
  return in->has_peeked ? '<' : in->binary ? cmx_peek(in->input) : cmx_skip_space(in->input);
}

int CuTokenReader_Peek(CuTokenReader *in) {
  token_reader *state = state_of(in);
  return state != NULL && state->failure.status == kCuOk ? next_byte(state) : EOF;
}

// Kaldi lets white space come before a token in binary too.
static CuStatus take_token(token_reader *in) {
  if (in->has_peeked) return in->has_peeked = false, kCuOk;
  cmx_skip_space(in->input);
  in->token_offset = in->input->offset;
  const CuStatus status = cmx_read_token(in->input, in->token);
  if (status != kCuOk && in->token_offset == 0)
    CMX_TRY(cmx_refuse_foreign_format((char[]){(char)cmx_get(in->input), (char)cmx_peek(in->input)},
                                      2));
  return status;
}

static CuStatus peek_token(token_reader *in) {
  if (next_byte(in) != '<') return kCuOk;
  CMX_TRY(take_token(in));
  in->has_peeked = true;
  return kCuOk;
}

static CuStatus give_token(token_reader *in, const char **token, bool takes) {
  CMX_TRY(cmx_require_pointer(token, "token"));
  CMX_TRY(takes ? take_token(in) : peek_token(in));
  if (takes || in->has_peeked) *token = in->token;
  return kCuOk;
}

CuStatus CuTokenReader_ReadToken(CuTokenReader *in, const char **token) {
  if (token != NULL) *token = "";
  return READ(give_token(state_of(in), token, true));
}

CuStatus CuTokenReader_PeekToken(CuTokenReader *in, const char **token) {
  if (token != NULL) *token = "";
  return READ(give_token(state_of(in), token, false));
}

static CuStatus expect(token_reader *in, const char *token) {
  CMX_TRY(cmx_check_token(token, "token"));
  const CuStatus status = take_token(in);
  if (status != kCuOk) return cmx_fail(status, "looking for '%.100s', %s", token, cmx_cause());
  if (strcmp(in->token, token) == 0) return kCuOk;
  return cmx_malformed("found '%.100s' at offset %" PRId64 " where '%.100s' was wanted", in->token,
                       in->token_offset, token);
}

CuStatus CuTokenReader_ExpectToken(CuTokenReader *in, const char *token) {
  return READ(expect(state_of(in), token));
}

static CuStatus peek_for(token_reader *in, const char *token) {
  CMX_TRY(cmx_check_token(token, "token"));
  return peek_token(in);
}

bool CuTokenReader_AcceptToken(CuTokenReader *in, const char *token) {
  if (READ(peek_for(state_of(in), token)) != kCuOk) return false;
  token_reader *state = state_of(in);
  if (!state->has_peeked || strcmp(state->token, token) != 0) return false;
  state->has_peeked = false;
  return true;
}

// ---- Numbers and bytes ----

static CuStatus ready_for(const token_reader *in, const char *wanted, const void *destination) {
  CMX_TRY(cmx_require_pointer(destination, "the destination"));
  return unless_peeked(in, wanted);
}

static CuStatus read_integer(token_reader *in, bool is_wide, void *x) {
  CMX_TRY(ready_for(in, "an integer", x));
  return is_wide ? cmx_read_integer(in->input, in->binary, x)
                 : cmx_read_int32(in->input, in->binary, x);
}

CuStatus CuTokenReader_ReadInt32(CuTokenReader *in, int32_t *x) {
  return READ(read_integer(state_of(in), false, x));
}
CuStatus CuTokenReader_ReadInt64(CuTokenReader *in, int64_t *x) {
  return READ(read_integer(state_of(in), true, x));
}

static CuStatus read_real(token_reader *in, CuDtype t, void *x) {
  double value = 0;
  CMX_TRY(ready_for(in, "a real number", x));
  CMX_TRY(cmx_read_real(in->input, in->binary, t, &value));
  cmx_store_real(x, t, value);
  return kCuOk;
}

CuStatus CuTokenReader_ReadFloat(CuTokenReader *in, float *x) {
  return READ(read_real(state_of(in), kCuFloat, x));
}
CuStatus CuTokenReader_ReadDouble(CuTokenReader *in, double *x) {
  return READ(read_real(state_of(in), kCuDouble, x));
}

static CuStatus read_bool(token_reader *in, bool *x) {
  CMX_TRY(ready_for(in, "T or F", x));
  if (next_byte(in) != 'T' && next_byte(in) != 'F')
    return cmx_unexpected_byte(next_byte(in), "T or F");
  *x = cmx_get(in->input) == 'T';
  return kCuOk;
}

CuStatus CuTokenReader_ReadBool(CuTokenReader *in, bool *x) {
  return READ(read_bool(state_of(in), x));
}

static CuStatus read_line(token_reader *in, const char **line) {
  CMX_TRY(ready_for(in, "a line", line));
  if (cmx_peek(in->input) == EOF) return cmx_unexpected_byte(EOF, "a line");
  cmx_stored_clear(&in->member);
  CMX_TRY(cmx_read_line(in->input, kMaxLineLength, &in->member.scratch));
  cmx_accept_line_end(in->input);
  *line = in->member.scratch.data;
  return kCuOk;
}

CuStatus CuTokenReader_ReadLine(CuTokenReader *in, const char **line) {
  if (line != NULL) *line = "";
  return READ(read_line(state_of(in), line));
}

static CuStatus read_bytes(token_reader *in, void *data, size_t size) {
  CMX_TRY(ready_for(in, "data", data));
  return cmx_read_exactly(in->input, data, size);
}

CuStatus CuTokenReader_ReadBytes(CuTokenReader *in, void *data, size_t size) {
  return READ(read_bytes(state_of(in), data, size));
}

static CuStatus read_up_to(token_reader *in, void *data, size_t size, size_t *count) {
  CMX_TRY(cmx_require_pointer(count, "count"));
  CMX_TRY(ready_for(in, "data", data));
  *count = cmx_read_up_to(in->input, data, size);
  return kCuOk;
}

CuStatus CuTokenReader_ReadBytesUpTo(CuTokenReader *in, void *data, size_t size, size_t *count) {
  if (count != NULL) *count = 0;
  return READ(read_up_to(state_of(in), data, size, count));
}

// ---- Vectors and matrices ----

// For a list of integers, `group` is 1, or 2 for pairs. For anything else it is 0.
static CuStatus read_member(token_reader *in, cmx_kind kind, void *object, int group) {
  const cmx_destination to = cmx_into(kind, object);
  cmx_read_spec spec;
  CMX_TRY(ready_for(in, "a vector or a matrix", object));
  CMX_TRY(cmx_check_destination(to, 0, true, &spec));
  cmx_stored_clear(&in->member);
  CMX_TRY(group > 0 ? cmx_read_integer_list(in->input, in->binary, group, &in->member)
                    : cmx_read_member(in->input, in->binary, spec, &in->member));
  cmx_skip_stray_zeros(in->input);
  return cmx_assign_object(to, &in->member, NULL);
}

CuStatus CuTokenReader_ReadVector(CuTokenReader *in, CuVector *v) {
  return READ(
      read_member(state_of(in), cmx_vector_kind(v), v, cmx_vector_kind(v) == kCmxIntegersKind));
}

CuStatus CuTokenReader_ReadIntegerPairs(CuTokenReader *in, CuMatrix *pairs) {
  return READ(pairs == NULL || pairs->dtype == kCuInt32
                  ? read_member(state_of(in), kCmxMatrixKind, pairs, 2)
                  : cmx_fail(kCuErrorType, "pairs must be int32"));
}

CuStatus CuTokenReader_ReadMatrix(CuTokenReader *in, CuMatrix *m) {
  return READ(read_member(state_of(in), kCmxMatrixKind, m, 0));
}
CuStatus CuTokenReader_ReadSpMatrix(CuTokenReader *in, CuSpMatrix *s) {
  return READ(read_member(state_of(in), kCmxSymmetricKind, s, 0));
}
CuStatus CuTokenReader_ReadTpMatrix(CuTokenReader *in, CuTpMatrix *l) {
  return READ(read_member(state_of(in), kCmxTriangularKind, l, 0));
}
CuStatus CuTokenReader_ReadSparseMatrix(CuTokenReader *in, CuSparseMatrix *z) {
  return READ(read_member(state_of(in), kCmxSparseKind, z, 0));
}

static CuStatus read_general(token_reader *in, CuMatrix *m, CuSparseMatrix *z, bool *is_sparse) {
  cmx_read_spec spec;
  CMX_TRY(cmx_require_pointer(is_sparse, "is_sparse"));
  CMX_TRY(cmx_check_destination(cmx_into(kCmxMatrixKind, m), 0, true, &spec));
  CMX_TRY(cmx_check_destination(cmx_into(kCmxSparseKind, z), 0, true, &spec));
  const bool sparse = next_byte(in) == (in->binary ? 'S' : 'r');
  CMX_TRY(sparse ? read_member(in, kCmxSparseKind, z, 0) : read_member(in, kCmxMatrixKind, m, 0));
  *is_sparse = sparse;
  return kCuOk;
}

CuStatus CuTokenReader_ReadGeneralMatrix(CuTokenReader *in, CuMatrix *m, CuSparseMatrix *z,
                                         bool *is_sparse) {
  return READ(read_general(state_of(in), m, z, is_sparse));
}
