// Reads delimited text, such as CSV, as spreadsheets, NumPy, Octave and MATLAB save it. The first
// row of numbers decides the delimiter. A file that could be read in two ways is refused or, if one
// way is much more likely, read with a warning.
#include <inttypes.h>

#include "cumatrix/log.h"
#include "util/formats/fields.h"
#include "util/formats/formats.h"
#include "util/text.h"

enum { kMaxLineLength = 64 << 20, kMaxHeadings = 50, kMaxWarnings = 10 };

typedef struct {
  int64_t line, length, empty_before, empty_after;
  int64_t integers, quoted, counting;  // `counting` counts integers equal to their column's index
  int64_t label;                       // the first value if it is an integer, or -1
} row;

typedef struct {
  cmx_input *in;
  CuDtype type;
  cmx_bytes *values;
  char delimiter;  // 0 until the first row
  row first;
  // The last heading, and skipped lines that may have been rows.
  cmx_text_line names, skipped[kMaxHeadings];
  int64_t rows, cols, headings, skipped_count, warnings;
  int64_t blank_line;                           // the first blank line since the last row
  int64_t comma_line, full_stops, joined_cols;  // evidence for whether commas are decimal commas
  bool comma_is_decimal, labels_count, labels_quoted;
  int64_t variables, stated_rows;  // from Octave's header comments
} reader;

// Refuses the file if `refuse` is set, and otherwise logs a warning.
static CuStatus refuse_or_warn(reader *r, bool refuse, int64_t line, const char *cause) {
  if (refuse) r->in->line = line;
  if (refuse) return cmx_malformed("%s", cause);
  if (r->warnings++ < kMaxWarnings)
    CuLog_Write(kCuLogWarning, "%s, line %" PRId64 ": %s", r->in->name, line, cause);
  return kCuOk;
}

static CuStatus parse_octave_comment(reader *r, const char *comment) {
  static const char *const kOctaveLayouts[] = {
      " type: sparse", " type: complex",  " type: diagonal", " type: permutation", " ndims: ",
      " type: range",  " type: float co", " type: float di", " type: double_range"};
  for (int i = 0; i < CMX_COUNT(kOctaveLayouts); i++) {
    if (strncmp(comment, kOctaveLayouts[i], strlen(kOctaveLayouts[i])) != 0) continue;
    return cmx_malformed("'#%.60s' is not a plain matrix: save it with -ascii", comment);
  }
  if (strncmp(comment, " name: ", 7) == 0 && ++r->variables > 1 && r->rows > 0)
    return cmx_malformed("a second variable starts here: save one to a file");
  if (strncmp(comment, " rows: ", 7) == 0 && (r->variables > 0 || !strcmp(comment + 7, "0")))
    r->stated_rows = strtoll(comment + 7, NULL, 10);
  return kCuOk;
}

static void remember_skipped_line(reader *r, const cmx_text_line *text) {
  r->skipped_count = cmx_min(r->skipped_count + 1, kMaxHeadings);
  r->skipped[r->skipped_count - 1] = *text;
}

// A skipped line may be a damaged row if it has as many fields as a row, or one more for a label.
static CuStatus check_skipped_lines(reader *r) {
  for (const cmx_text_line *s = r->skipped; r->skipped_count > 0; s++, r->skipped_count--) {
    const bool fits = s->fields <= r->cols + (s->line < r->first.line) && r->cols <= s->cells;
    const bool only_heading = r->headings == 1 && s->line == r->names.line && s->fields == r->cols;
    if (fits || s->line == r->first.line)
      CMX_TRY(refuse_or_warn(r, s->kind == kCmxDamagedRow || only_heading, s->line, s->problem));
  }
  return kCuOk;
}

static CuStatus refuse_non_numeric(reader *r) {
  if (r->skipped_count > 0)
    return refuse_or_warn(r, true, r->skipped[0].line, r->skipped[0].problem);
  return cmx_malformed("there is no row of numbers%s",
                       r->headings >= kMaxHeadings ? " in the first 50 lines of text" : "");
}

static CuStatus add_heading(reader *r, const char *line, const cmx_text_line *whole_line) {
  const char *after_key = line + strcspn(line, " \t");
  if (*line != ' ' && after_key[strspn(after_key, " \t")] == '[' && strchr(line, ']') == NULL)
    return cmx_malformed("this is an archive: read it as a table, with 'ark:'");
  if (r->headings++ == kMaxHeadings) return refuse_non_numeric(r);
  if (strlen(line) > 3 && line[strspn(line, "-=_")] == '\0') return kCuOk;  // a rule, such as -----
  r->names = *whole_line;                                                   // a name may hold a '#'
  cmx_text_line text = {0};
  text.kind = cmx_describe_line(line, whole_line->line, &text);
  text.cells = text.fields;                          // a spreadsheet pads its titles
  if (text.kind == kCmxWords) r->skipped_count = 0;  // data cannot come before the column names
  if (text.kind != kCmxWords) remember_skipped_line(r, &text);
  return text.starts_with_value ? refuse_or_warn(r, true, text.line, text.problem) : kCuOk;
}

// Checks whether a first row of integers is really column names. pandas names unnamed columns 0, 1,
// 2 ..., and never writes a float as an integer. R quotes its names.
static CuStatus check_first_row(reader *r, const row *second) {
  const bool spaced = r->delimiter == ' ', changes = second->integers < r->cols;
  const bool quoted = r->first.quoted == r->cols && second->quoted < r->cols;
  const bool counts = r->first.counting == r->cols && (changes || (!spaced && r->cols > 2));
  if (r->names.cells >= r->cols || r->first.integers < r->cols || !(quoted || counts)) return kCuOk;
  return refuse_or_warn(
      r, quoted || (second->integers == 0 && !spaced && r->headings == 0), r->first.line,
      "0, 1, ... may be column names or values: delete the line, or write 0.0 for 0");
}

// Whether the first column holds row labels. R quotes or numbers its labels, and names only the
// other columns. pandas gives the labels' column an empty name.
static bool has_labels(const reader *r, int64_t names, bool adjacent) {
  if (r->labels_quoted && cmx_max(names, 1) < r->cols) return true;
  if (r->labels_count && r->rows > 1 && adjacent && names > 1 && names == r->cols - 1) return true;
  return r->names.first_is_empty && r->first.empty_before == 0 && r->names.fields == r->cols - 1;
}

// A column without a name may hold row labels, or be the rest of a number that contains a comma.
static CuStatus check_column_names(reader *r) {
  const cmx_text_line *h = &r->names;
  const bool is_phrase = h->delimiter == ' ' || (h->is_prose && h->cells < r->cols);
  const int64_t names = is_phrase && r->delimiter == ',' ? 1 : h->cells, top = r->first.line;
  const bool adjacent = r->headings > 0 && h->line + 1 == top, joins = r->joined_cols <= names;
  if (has_labels(r, names, adjacent))
    return refuse_or_warn(r, true, top,
                          "the first column has no name, and may be row numbers: drop it");
  if (h->fields > r->cols && r->first.empty_before + r->first.empty_after > 0)
    return refuse_or_warn(r, true, top, "a column that has a name is empty");
  if (r->headings == 0) return kCuOk;
  CuLog_Write(kCuLogInfo, "Took the text above line %" PRId64 " of %s as a heading", top,
              r->in->name);
  if (names >= r->cols || !(adjacent || joins)) return kCuOk;
  return refuse_or_warn(
      r, adjacent && joins, h->line,
      "fewer names than columns: start a title with '# ', and put no comma in a number");
}

static CuStatus add_value(reader *r, char *field) {
  r->full_stops += strchr(field, '.') != NULL;
  const bool could_be_grouped = cmx_could_be_grouped(field);
  if (cmx_take_decimal_comma(field)) {
    if (r->comma_line == 0) r->comma_line = r->in->line;
    r->comma_is_decimal |= !could_be_grouped;
  }
  if (r->comma_line > 0 && r->full_stops > 0)
    return cmx_malformed("numbers have both commas and full stops: do not group digits");
  if (r->comma_line > 0 && r->cols == 1 && r->delimiter == ' ')
    return cmx_malformed("the comma may be a decimal comma, or start a second column");
  return cmx_append_number(field, r->type, r->values);
}

static CuStatus add_values(reader *r, const char *line, row *w) {
  cmx_fields f;
  for (cmx_fields_start(&f, line, r->delimiter); cmx_next_field(&f);) {
    if (f.text[0] == '\0') {
      ++*(w->length == 0 ? &w->empty_before : &w->empty_after);
      continue;
    }
    if (w->empty_after > 0)
      return cmx_malformed("column %" PRId64 " is empty", w->empty_before + w->length + 1);
    int64_t number = 0;
    const bool is_integer = (r->rows < 2 || w->length == 0) && cmx_parse_int(f.text, &number);
    if (w->length == 0 && is_integer) w->label = number;
    r->labels_quoted &= w->length == 0 ? is_integer && f.quoted : !f.quoted;
    w->integers += is_integer;
    w->quoted += f.quoted;
    w->counting += number == w->length++ && is_integer;
    CMX_TRY(add_value(r, f.text));
  }
  return kCuOk;
}

// "-3,05" alone on a line is one number with a decimal comma, not two.
static bool is_split_fraction(const reader *r, const char *line) {
  const char *fraction = strchr(line, ',');
  return r->delimiter == ',' && r->cols == 2 && r->full_stops == 0 && fraction != NULL &&
         cmx_is_digit(fraction[1]) &&
         ((fraction[1] == '0' && cmx_is_digit(fraction[2])) || strncmp(line, "-0,", 3) == 0);
}

static CuStatus add_row(reader *r, const char *line) {
  row w = {.line = r->in->line, .label = -1};
  CMX_TRY(add_values(r, line, &w));
  if (r->rows == 0) r->first = w;
  r->labels_count &= w.label == r->rows + (r->first.label == 1);  // from 0 or from 1
  if (w.empty_before != r->first.empty_before)
    return cmx_malformed("the first column is empty on some lines only: row numbers?");
  if (r->blank_line > 0 && r->rows > 0)
    refuse_or_warn(r, false, r->blank_line, "skipped a blank row");
  r->blank_line = 0;
  CMX_TRY(cmx_add_row(w.length, &r->rows, &r->cols));
  if (r->delimiter != ',') r->joined_cols = r->cols;
  if (r->joined_cols < r->cols) r->joined_cols = cmx_max(r->joined_cols, cmx_count_joined(line));
  if (is_split_fraction(r, line))
    return cmx_malformed("'%.40s' may have a decimal comma: write a full stop", line);
  return r->rows == 2 ? check_first_row(r, &w) : kCuOk;
}

static CuStatus take_line(reader *r, char *line) {
  char *comment = cmx_find_comment(line);
  cmx_text_line whole_line = {.kind = cmx_classify_comment(line, comment)};
  const bool is_bare = line[strspn(line, " \t,;\"")] == '\0';
  if (is_bare && strchr(line, '"') != NULL) whole_line.kind = kCmxDamagedRow;
  if (is_bare && r->blank_line == 0 && (r->cols == 1 || strpbrk(line, ",;\t") != NULL))
    r->blank_line = r->in->line;
  if (r->rows == 0 || whole_line.kind != kCmxWords)
    cmx_describe_line(line, r->in->line, &whole_line);
  if (whole_line.kind != kCmxWords) remember_skipped_line(r, &whole_line);
  if (r->rows > 0) CMX_TRY(check_skipped_lines(r));
  if (comment != NULL) CMX_TRY(parse_octave_comment(r, comment + 1));
  if (comment != NULL) *comment = '\0';
  if (line[strspn(line, " \t,;\"")] == '\0') return kCuOk;
  if (r->delimiter == 0) r->delimiter = cmx_find_delimiter(line);
  if (r->delimiter == 0) return add_heading(r, line, &whole_line);
  CMX_TRY(add_row(r, line));
  return check_skipped_lines(r);
}

// Reads a line's leading white space, so that the caller can see whether a bracket comes next.
static CuStatus read_indent(cmx_input *in, cmx_bytes *line) {
  // Bytes that start like a byte-order mark, but are not one, must make the line non-numeric.
  if (!cmx_skip_bom(in)) CMX_TRY(cmx_bytes_append(line, "\xEF", 1));
  while ((cmx_peek(in) == ' ' || cmx_peek(in) == '\t') && line->size < kMaxLineLength)
    CMX_TRY(cmx_bytes_append(line, &(char){(char)cmx_get(in)}, 1));
  return kCuOk;
}

CuStatus cmx_read_columns(cmx_input *in, CuDtype t, cmx_stored *object) {
  reader r = {
      in, t, &object->storage, .labels_count = true, .labels_quoted = true, .stated_rows = -1};
  cmx_bytes *line = &object->scratch;
  do {
    line->size = 0;
    CMX_TRY(read_indent(in, line));
    if (cmx_peek(in) == '[' && r.rows == 0 && r.headings == 0)
      return cmx_read_brackets(in, t, object);
    CMX_TRY(cmx_read_line(in, kMaxLineLength, line));
    CMX_TRY(take_line(&r, line->data));
  } while (cmx_accept_line_end(in));

  if (r.rows == 0 && (r.stated_rows != 0 || r.headings > 0)) return refuse_non_numeric(&r);
  if (r.stated_rows > 0 && r.stated_rows != r.rows) {
    return cmx_malformed("the file says that it has %" PRId64 " rows, but has %" PRId64,
                         r.stated_rows, r.rows);
  }
  if (r.comma_line > 0 && !r.comma_is_decimal)
    return refuse_or_warn(&r, true, r.comma_line,
                          "a comma before three digits may be a decimal comma or group thousands");
  CMX_TRY(check_column_names(&r));
  return cmx_stored_shape(object, r.rows, r.cols, t);
}
