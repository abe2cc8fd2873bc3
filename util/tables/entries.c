// Table entries that are not arrays: numbers, tokens and the user's own objects. Numbers and tokens
// are first parsed into temporaries, because a lookup also parses the entries that it passes on the
// way to a key.
#include "util/tables/entries.h"
#include "base/allocate.h"
#include "util/tokens.h"

static CuStatus end_line(cmx_input *in) {
  if (cmx_skip_blanks(in) == EOF || cmx_accept_line_end(in)) return kCuOk;
  return cmx_unexpected_byte(cmx_peek(in), "the end of the line");
}

// ---- Real numbers ----

static CuStatus parse_float(cmx_input *in, void *x) {
  bool binary = false;
  CMX_TRY(cmx_read_header(in, &binary));
  if (!binary && (cmx_skip_blanks(in) == '\n' || cmx_peek(in) == '\r'))
    return cmx_malformed("the key has no number");
  CMX_TRY(cmx_read_real(in, binary, kCuFloat, x));
  return binary ? kCuOk : end_line(in);
}

static CuStatus get_float(cmx_entry_request request, float *x) {
  double value = 0;
  bool found = false;
  CMX_TRY(cmx_require_pointer(x, "x"));
  CMX_TRY(cmx_table_get(request, parse_float, &value, &found));
  if (found) *x = (float)value;
  return kCuOk;
}

CuStatus CuTableReader_NextFloat(CuTableReader *reader, const char **key, float *x) {
  return cmx_report(__func__, get_float(cmx_next_request(reader, key), x));
}

CuStatus CuTableLookup_FindFloat(CuTableLookup *lookup, const char *key, float *x, bool *found) {
  return cmx_report(__func__, get_float(cmx_find_request(lookup, key, found), x));
}

static CuStatus produce_float(cmx_output *out, CuFileFlags flags, const void *x) {
  cmx_write_header(out, flags);
  cmx_write_real(out, flags, *(const float *)x, kCuFloat);
  if (flags & kCuFileText) cmx_put_text(out, "\n");
  return kCuOk;
}

CuStatus CuTableWriter_WriteFloat(CuTableWriter *writer, const char *key, float x) {
  return cmx_report(
      __func__,
      cmx_table_write(writer, key, (cmx_source){.produce = produce_float, .context = &x}));
}

// ---- Tokens ----

typedef struct {
  cmx_bytes text;  // each token is zero-terminated
  int64_t count;
} words;

static CuStatus parse_tokens(cmx_input *in, void *context) {
  words *w = context;
  w->text.size = 0;
  for (w->count = 0; cmx_skip_blanks(in) != EOF && !cmx_accept_line_end(in); w->count++) {
    char token[kCmxMaxTokenLength + 1];
    CMX_TRY(cmx_read_token(in, token));
    CMX_TRY(cmx_bytes_append(&w->text, token, strlen(token) + 1));
  }
  return kCuOk;
}

static CuStatus parse_token(cmx_input *in, void *context) {
  const int64_t line = in->line;
  CMX_TRY(parse_tokens(in, context));
  const long long count = ((const words *)context)->count;
  if (count == 1) return kCuOk;
  in->line = line;
  return cmx_malformed("found %lld tokens where one was wanted", count);
}

// Replaces *result by one allocation that holds an array of pointers and then the tokens' text.
static CuStatus publish_tokens(const words *w, void **result) {
  const char **list = cmx_malloc((size_t)(w->count + 1) * sizeof *list + w->text.size);
  if (list == NULL) return cmx_no_memory();
  char *text = (char *)(list + w->count + 1);
  if (w->count > 0) memcpy(text, w->text.data, w->text.size);
  for (int64_t i = 0; i < w->count; i++, text += strlen(text) + 1) list[i] = text;
  list[w->count] = NULL;
  free(*result);
  *result = (void *)list;
  return kCuOk;
}

// Leaves *tokens alone if there is no entry.
static CuStatus get_words(cmx_entry_request request, cmx_parser *parse, const char *const **tokens,
                          int64_t *count) {
  words w = {0};
  bool found = false;
  CMX_TRY(cmx_require_pointer(tokens, "tokens"));
  CMX_TRY(cmx_require_pointer(count, "count"));
  CuStatus status = cmx_table_get(request, parse, &w, &found);
  if (found) {
    cmx_opaque *table = request.in_order ? cmx_opaque_find(request.reader, kCmxTableReader)
                                         : cmx_opaque_find(request.lookup, kCmxTableLookup);
    status = publish_tokens(&w, &table->result);
    if (status == kCuOk) *tokens = (const char *const *)table->result, *count = w.count;
  }
  free(w.text.data);
  return status;
}

static CuStatus get_token(cmx_entry_request request, const char **token) {
  const char *const *tokens = NULL;
  CMX_TRY(cmx_require_pointer(token, "token"));
  CMX_TRY(get_words(request, parse_token, &tokens, &(int64_t){0}));
  if (tokens != NULL) *token = tokens[0];
  return kCuOk;
}

CuStatus CuTableReader_NextToken(CuTableReader *reader, const char **key, const char **token) {
  return cmx_report(__func__, get_token(cmx_next_request(reader, key), token));
}

CuStatus CuTableLookup_FindToken(CuTableLookup *lookup, const char *key, const char **token,
                                 bool *found) {
  return cmx_report(__func__, get_token(cmx_find_request(lookup, key, found), token));
}

CuStatus CuTableReader_NextTokens(CuTableReader *reader, const char **key,
                                  const char *const **tokens, int64_t *count) {
  return cmx_report(__func__,
                    get_words(cmx_next_request(reader, key), parse_tokens, tokens, count));
}

CuStatus CuTableLookup_FindTokens(CuTableLookup *lookup, const char *key,
                                  const char *const **tokens, int64_t *count, bool *found) {
  return cmx_report(__func__,
                    get_words(cmx_find_request(lookup, key, found), parse_tokens, tokens, count));
}

typedef struct {
  const char *const *tokens;
  int64_t count;
  const char *after_each;  // Kaldi writes a space after every token of a list, even the last
} line;

static CuStatus produce_line(cmx_output *out, CMX_UNUSED CuFileFlags flags, const void *context) {
  const line *l = context;
  if (l->count < 0) return cmx_fail(kCuErrorArgument, "the count is negative");
  if (l->count > 0) CMX_TRY(cmx_require_pointer(l->tokens, "tokens"));
  for (int64_t i = 0; i < l->count; i++) {
    CMX_TRY(cmx_check_token(l->tokens[i], "token"));
    cmx_put_text(out, l->tokens[i]);
    cmx_put_text(out, l->after_each);
  }
  cmx_put_text(out, "\n");
  return kCuOk;
}

CuStatus CuTableWriter_WriteToken(CuTableWriter *writer, const char *key, const char *token) {
  const cmx_source source = {.produce = produce_line, .context = &(line){&token, 1, ""}};
  return cmx_report(__func__, cmx_table_write(writer, key, source));
}

CuStatus CuTableWriter_WriteTokens(CuTableWriter *writer, const char *key,
                                   const char *const *tokens, int64_t count) {
  const cmx_source source = {.produce = produce_line, .context = &(line){tokens, count, " "}};
  return cmx_report(__func__, cmx_table_write(writer, key, source));
}

// ---- The user's objects ----

static CuStatus get_object(cmx_entry_request request, CuEntryReader read, void *object) {
  if (read == NULL) return cmx_require_pointer(NULL, "read");
  return cmx_table_get(request, cmx_parse_user_entry, &(cmx_user_reader){read, object},
                       &(bool){false});
}

CuStatus CuTableReader_NextObject(CuTableReader *reader, const char **key, CuEntryReader read,
                                  void *object) {
  return cmx_report(__func__, get_object(cmx_next_request(reader, key), read, object));
}

CuStatus CuTableLookup_FindObject(CuTableLookup *lookup, const char *key, CuEntryReader read,
                                  void *object, bool *found) {
  return cmx_report(__func__, get_object(cmx_find_request(lookup, key, found), read, object));
}

CuStatus CuTableWriter_WriteObject(CuTableWriter *writer, const char *key, CuEntryWriter write,
                                   const void *object) {
  const cmx_user_writer user = {write, object};
  const cmx_source source = {.produce = cmx_write_user_entry, .context = &user};
  return cmx_report(__func__, cmx_table_write(writer, key, source));
}

CuStatus CuTableWriter_WriteLargeObject(CuTableWriter *writer, const char *key, CuEntryWriter write,
                                        const void *object) {
  if (write == NULL) return cmx_report(__func__, cmx_require_pointer(NULL, "write"));
  const cmx_user_writer user = {write, object};
  const cmx_source source = {
      .produce = cmx_write_user_entry, .context = &user, .is_unbuffered = true};
  return cmx_report(__func__, cmx_table_write(writer, key, source));
}
