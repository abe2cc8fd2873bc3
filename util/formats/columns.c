// Columns of numbers, as spreadsheets, NumPy, Octave and MATLAB save them. The first row of numbers
// settles the delimiter. Whatever could be read in two ways is refused, with the reason.
#include <inttypes.h>

#include "cumatrix/log.h"
#include "util/formats/fields.h"
#include "util/formats/formats.h"
#include "util/text.h"

enum { kLongestLine = 64 << 20, kMostHeadings = 50 };

typedef struct {
  cmx_input *in;
  CuDtype type;
  cmx_bytes *values;
  char delimiter;  // 0 until the first row
  int64_t rows, cols, empty_columns;
  cmx_heading headings[kMostHeadings];
  int heading_count;
  // Evidence on the decimal mark.
  int64_t first_comma_line, full_stops;
  bool comma_is_decimal;
  // pandas heads unnamed columns 0, 1, 2 ... and gives every float a full stop.
  int64_t counting_line;
  // What Octave's comments say.
  int64_t variables, stated_rows;
} reader;

static CuStatus fail_at(const reader *r, int64_t line, CuStatus status) {
  if (r->in->line > 0) r->in->line = line;
  return status;
}

static CuStatus heed_comment(reader *r, const char *comment) {
  static const char *const kOctaveLayouts[] = {
      " type: sparse", " type: complex",  " type: diagonal", " type: permutation", " ndims: ",
      " type: range",  " type: float co", " type: float di", " type: double_range"};
  for (int i = 0; i < CMX_COUNT(kOctaveLayouts); i++) {
    if (strncmp(comment, kOctaveLayouts[i], strlen(kOctaveLayouts[i])) != 0) continue;
    return cmx_fail(kCuErrorFormat, "'#%.60s' is not a plain matrix: save it with -ascii", comment);
  }
  if (strncmp(comment, " name: ", 7) == 0 && ++r->variables > 1 && r->rows > 0) {
    return cmx_fail(kCuErrorFormat, "a second variable starts here: save one to a file");
  }
  if (r->variables > 0 && strncmp(comment, " rows: ", 7) == 0) {
    r->stated_rows = strtoll(comment + 7, NULL, 10);
  }
  return kCuOk;
}

static CuStatus refuse_heading(const reader *r, const cmx_heading *heading) {
  return fail_at(
      r, heading->line,
      cmx_fail(kCuErrorFormat, "'%s' is not a number; if this line is a title, start it with '#'",
               heading->first_word));
}

static CuStatus refuse_wordy_file(const reader *r) {
  for (int i = 0; i < r->heading_count; i++) {
    if (r->headings[i].values > 0) return refuse_heading(r, &r->headings[i]);
  }
  return cmx_fail(kCuErrorFormat, "there is no row of numbers%s",
                  r->heading_count == kMostHeadings ? " in the first 50 lines of text" : "");
}

static CuStatus add_heading(reader *r, const char *line) {
  const char *after_key = line + strcspn(line, " \t");
  if (*line != ' ' && after_key[strspn(after_key, " \t")] == '[' && strchr(line, ']') == NULL) {
    return cmx_fail(kCuErrorFormat, "this is an archive: read it as a table, with 'ark:'");
  }
  if (r->heading_count == kMostHeadings) return refuse_wordy_file(r);
  cmx_heading *heading = &r->headings[r->heading_count++];
  *heading = cmx_describe_heading(line);
  heading->line = r->in->line;
  return heading->starts_with_value ? refuse_heading(r, heading) : kCuOk;
}

// With the first row read, it can be told whether the lines above it were rows too.
static CuStatus judge_headings(const reader *r, int64_t empty_fields) {
  if (r->heading_count == 0) return kCuOk;
  for (int i = 0; i < r->heading_count; i++) {
    const cmx_heading *h = &r->headings[i];
    if (h->values > 0 && (h->fields == r->cols || h->fields == r->cols + 1))
      return refuse_heading(r, h);
  }
  const cmx_heading *names = &r->headings[r->heading_count - 1];
  if (names->first_is_empty && r->empty_columns == 0 && names->fields == r->cols - 1) {
    return cmx_fail(kCuErrorFormat,
                    "the first column has no name, and may be row numbers: name it, "
                    "or save the file without its index");
  }
  if (names->fields > r->cols && empty_fields > 0) {
    return cmx_fail(kCuErrorFormat, "a column that has a name is empty");
  }
  CuLog_Write(kCuLogInfo, "Took the text above line %" PRId64 " of %s as a heading", r->in->line,
              r->in->name);
  return kCuOk;
}

static CuStatus add_value(reader *r, char *field) {
  r->full_stops += strchr(field, '.') != NULL;
  const bool could_be_grouped = cmx_could_be_grouped(field);
  if (cmx_take_decimal_comma(field)) {
    if (r->first_comma_line == 0) r->first_comma_line = cmx_max(1, r->in->line);
    r->comma_is_decimal |= !could_be_grouped;
  }
  if (r->first_comma_line > 0 && r->full_stops > 0) {
    return cmx_fail(kCuErrorFormat,
                    "numbers have both commas and full stops: save them without "
                    "thousands separators");
  }
  if (r->first_comma_line > 0 && r->cols == 1 && r->delimiter == ' ') {
    return cmx_fail(kCuErrorFormat, "the comma may be a decimal comma, or start a second column");
  }
  return cmx_append_number(field, r->type, r->values);
}

// "-3,05" alone on a line is one number with a decimal comma, not two.
static bool is_split_fraction(const reader *r, const char *line) {
  const char *fraction = strchr(line, ',');
  return r->delimiter == ',' && r->cols == 2 && r->full_stops == 0 && fraction != NULL &&
         cmx_is_digit(fraction[1]) &&
         ((fraction[1] == '0' && cmx_is_digit(fraction[2])) || strncmp(line, "-0,", 3) == 0);
}

static CuStatus add_row(reader *r, const char *line) {
  cmx_fields f;
  int64_t length = 0, empty_before = 0, empty_after = 0;
  bool counts_up = r->rows == 0 && r->heading_count == 0 && r->delimiter != ' ';
  const int64_t full_stops_before = r->full_stops;
  for (cmx_fields_start(&f, line, r->delimiter); cmx_next_field(&f);) {
    if (f.text[0] == '\0') {
      ++*(length == 0 ? &empty_before : &empty_after);
      continue;
    }
    if (empty_after > 0) {
      return cmx_fail(kCuErrorFormat, "column %" PRId64 " is empty", empty_before + length + 1);
    }
    int64_t number = 0;
    counts_up = counts_up && cmx_parse_int(f.text, &number) && number == length;
    CMX_TRY(add_value(r, f.text));
    length++;
  }
  if (r->rows > 0 && empty_before != r->empty_columns) {
    return cmx_fail(kCuErrorFormat,
                    "the first column is empty on some lines only: a value is "
                    "missing, or the column holds row numbers");
  }
  r->empty_columns = empty_before;
  CMX_TRY(cmx_add_row(length, &r->rows, &r->cols));
  if (is_split_fraction(r, line)) {
    return cmx_fail(kCuErrorFormat,
                    "'%.40s' looks like one number with a decimal comma: write a "
                    "full stop",
                    line);
  }
  if (r->rows == 2 && r->counting_line > 0 && r->full_stops - full_stops_before == length) {
    return fail_at(r, r->counting_line,
                   cmx_fail(kCuErrorFormat,
                            "0, 1, ... may be column names or values: delete the "
                            "line, or write 0.0 for 0"));
  }
  if (counts_up && length > 1) r->counting_line = cmx_max(1, r->in->line);
  return r->rows == 1 ? judge_headings(r, empty_before + empty_after) : kCuOk;
}

static CuStatus take_line(reader *r, char *line) {
  const char *comment = cmx_cut_comment(line);
  if (comment != NULL) CMX_TRY(heed_comment(r, comment));
  if (line[strspn(line, " \t,;\"")] == '\0') return kCuOk;
  if (r->delimiter == 0) r->delimiter = cmx_find_delimiter(line);
  return r->delimiter != 0 ? add_row(r, line) : add_heading(r, line);
}

// Reads as much of a line as it takes to see whether it opens with a bracket.
static CuStatus read_indent(cmx_input *in, cmx_bytes *line) {
  if (cmx_accept(in, 0xEF) && !(cmx_accept(in, 0xBB) && cmx_accept(in, 0xBF))) {
    CMX_TRY(
        cmx_bytes_append(line, "\xEF", 1));  // not a byte-order mark, and so not a number either
  }
  while ((cmx_peek(in) == ' ' || cmx_peek(in) == '\t') && line->size < kLongestLine) {
    CMX_TRY(cmx_bytes_append(line, &(char){(char)cmx_get(in)}, 1));
  }
  return kCuOk;
}

CuStatus cmx_read_columns(cmx_input *in, CuDtype t, cmx_stored *object) {
  reader r = {.in = in, .type = t, .values = &object->storage};
  cmx_bytes *line = &object->scratch;
  do {
    line->size = 0;
    CMX_TRY(read_indent(in, line));
    if (cmx_peek(in) == '[' && r.rows == 0 && r.heading_count == 0) {
      return cmx_read_brackets(in, t, object);
    }
    CMX_TRY(cmx_read_line(in, kLongestLine, line));
    CMX_TRY(take_line(&r, line->data));
  } while (cmx_accept_line_end(in));

  if (r.rows == 0) return refuse_wordy_file(&r);
  if (r.stated_rows > 0 && r.stated_rows != r.rows) {
    return cmx_fail(kCuErrorFormat, "the file says that it has %" PRId64 " rows, but has %" PRId64,
                    r.stated_rows, r.rows);
  }
  if (r.first_comma_line > 0 && !r.comma_is_decimal) {
    return fail_at(&r, r.first_comma_line,
                   cmx_fail(kCuErrorFormat,
                            "a comma before three digits may be a decimal comma or "
                            "group thousands: write a full stop, or leave it out"));
  }
  return cmx_stored_shape(object, r.rows, r.cols, t);
}
