// Reads numbers in square brackets. Within one pair of brackets, as Kaldi and MATLAB write them, a
// line end or a semicolon ends a row. In Python's nested lists only the inner bracket ends a row,
// because NumPy wraps long rows.
#include "util/formats/formats.h"
#include "util/formats/words.h"
#include "util/text.h"

typedef struct {
  CuDtype type;
  cmx_bytes *values;
  int64_t rows, cols;
  int64_t length, commas;  // counts for the current row so far
  bool after_comma;
  bool ragged, is_square;  // a packed matrix may have lines of any length
} grid;

static CuStatus end_row(grid *g) {
  const int64_t length = g->length;
  g->length = g->commas = g->after_comma = 0;
  if (g->ragged && g->rows > 0 && length > 0) {
    g->is_square &= length == g->cols;
    g->cols = length;
  }
  return length > 0 ? cmx_add_row(length, &g->rows, &g->cols) : kCuOk;
}

static CuStatus read_number(cmx_input *in, grid *g) {
  char word[kCmxMaxWordLength + 1];
  CMX_TRY(cmx_read_word(in, word));
  CMX_TRY(cmx_append_number(word, g->type, g->values));
  g->commas += g->after_comma;
  g->after_comma = false;
  g->length++;
  if (g->commas == 0 || g->commas == g->length - 1) return kCuOk;
  return cmx_malformed(
      "both commas and spaces separate numbers: write decimal commas as full stops");
}

static CuStatus unexpected(int c) {
  if (c == EOF) return cmx_malformed("the text ends before its closing ']'");
  if (c == ',') return cmx_malformed("a value is missing before a comma");
  return cmx_malformed("'%c' is out of place", c);
}

// Reads numbers up to and including a ']'.
static CuStatus read_to_bracket(cmx_input *in, bool nested, grid *g) {
  for (;;) {
    const int c = cmx_skip_blanks(in);
    if (c == '\n' || c == '\r' || c == ']' || (c == ';' && !nested)) {
      if (!nested || c == ']') CMX_TRY(end_row(g));
      if (!cmx_accept_line_end(in) && cmx_get(in) == ']') return kCuOk;
    } else if (c == ',' && g->length > 0 && !g->after_comma) {
      g->after_comma = cmx_get(in);
    } else if (c == ',' || c == ';' || c == '[' || c == EOF) {
      return unexpected(c);
    } else {
      CMX_TRY(read_number(in, g));
    }
  }
}

static CuStatus read_nested(cmx_input *in, grid *g) {
  while (cmx_accept(in, '[')) {
    const int64_t rows_before = g->rows;
    CMX_TRY(read_to_bracket(in, true, g));
    if (g->rows == rows_before) CMX_TRY(cmx_add_row(0, &g->rows, &g->cols));
    cmx_skip_space(in);
    if (cmx_accept(in, ',') || cmx_accept(in, ';')) cmx_skip_space(in);
  }
  return cmx_accept(in, ']') ? kCuOk : unexpected(cmx_peek(in));
}

static CuStatus explain_missing_bracket(cmx_input *in) {
  char word[kCmxMaxWordLength + 1];
  int64_t integer = 0;
  CMX_TRY(cmx_read_word(in, word));
  if (cmx_parse_int(word, &integer))
    return cmx_fail(kCuErrorType, "found integers where numbers in '[ ]' were wanted");
  const char *hint = in->line == 1 && strpbrk(word, ":/.") != NULL ? "; is this an scp file?" : "";
  return cmx_malformed("found '%.60s' where an object should start%s", word, hint);
}

// Unless the input is an archive or a stream, only comments may follow. Otherwise a file in which
// each row has its own brackets would silently lose all but the first.
static CuStatus read_end(cmx_input *in) {
  cmx_accept_line_end(in);
  while (!in->holds_more && cmx_skip_space(in) != EOF) {
    if (cmx_accept(in, ';')) continue;
    if (cmx_peek(in) != '#') return cmx_malformed("there is more after the closing ']'");
    while (!cmx_accept_line_end(in) && cmx_get(in) != EOF) continue;
  }
  return kCuOk;
}

CuStatus cmx_read_brackets(cmx_input *in, CuDtype t, cmx_stored *object) {
  grid g = {.type = t, .values = &object->storage};
  cmx_skip_space(in);
  if (!cmx_accept(in, '[')) return explain_missing_bracket(in);
  CMX_TRY(cmx_skip_space(in) == '[' ? read_nested(in, &g) : read_to_bracket(in, false, &g));
  CMX_TRY(read_end(in));
  return cmx_stored_shape(object, g.rows, g.cols, t);
}

// Kaldi's old text form, such as "FP 2 1 2 3", gives the size and has no brackets.
static CuStatus read_old_packed(cmx_input *in, CuDtype t, cmx_bytes *values) {
  char word[kCmxMaxWordLength + 1];
  int64_t n = 0;
  CMX_TRY(cmx_read_word(in, word));
  const bool has_token = strcmp(word, "FP") == 0 || strcmp(word, "DP") == 0;
  cmx_skip_space(in);
  if (has_token) CMX_TRY(cmx_read_word(in, word));
  if (!has_token || !cmx_parse_int(word, &n) || n < 0 || n > INT32_MAX)
    return cmx_malformed("found '%.60s' where a packed matrix should start", word);
  for (int64_t i = 0; i < n * (n + 1) / 2; i++) {
    CMX_TRY(cmx_next_word(in, word));
    CMX_TRY(cmx_append_number(word, t, values));
  }
  return kCuOk;
}

CuStatus cmx_read_packed_text(cmx_input *in, CuDtype t, cmx_stored *object) {
  grid g = {.type = t, .values = &object->storage, .ragged = true, .is_square = true};
  cmx_skip_space(in);
  CMX_TRY(cmx_accept(in, '[') ? read_to_bracket(in, false, &g) : read_old_packed(in, t, g.values));
  if (g.is_square && g.rows == g.cols && g.rows > 1)
    return cmx_check_kind(kCmxMatrixKind, kCmxSymmetricKind);
  CMX_TRY(read_end(in));
  return cmx_stored_shape(object, 1, (int64_t)g.values->size / cmx_dtype_size(t), t);
}

CuStatus cmx_read_integer_line(cmx_input *in, cmx_stored *object) {
  int64_t count = 0;
  for (; !cmx_accept_line_end(in) && cmx_peek(in) != EOF; count++, cmx_skip_blanks(in)) {
    char word[kCmxMaxWordLength + 1];
    CMX_TRY(cmx_read_word(in, word));
    if (word[0] == '\0') return unexpected(cmx_peek(in));
    CMX_TRY(cmx_append_number(word, kCuDouble, &object->storage));
  }
  return cmx_stored_shape(object, 1, count, kCuDouble);
}
