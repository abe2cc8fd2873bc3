// Kaldi's text formats, to the space, and CSV.
#include "util/decimal.h"
#include "util/formats/formats.h"

enum { kKaldiDigits = 7 };

// Each number is followed by a space.
static void put_row(cmx_output *out, const cmx_view *v, int64_t row, int64_t count, bool exact) {
  for (int64_t col = 0; col < count; col++) {
    const double x = cmx_load_real(cmx_view_at(v, row, col), v->dtype);
    if (v->dtype == kCuInt32) {
      cmx_put_integer(out, (int64_t)x);
    } else {
      char *room = cmx_output_room(out, kCmxNumberSize);
      out->used += (size_t)(exact ? cmx_format_number(room, x, v->dtype)
                                  : cmx_format_digits(room, x, kKaldiDigits));
    }
    *cmx_output_room(out, 1) = ' ';
    out->used++;
  }
}

void cmx_write_text(cmx_output *out, cmx_kind kind, const cmx_view *v, bool in_table, bool exact) {
  const bool integers = kind == kCmxIntegersKind || kind == kCmxIntegerKind;
  const bool has_lines = kind == kCmxMatrixKind && !cmx_view_is_empty(v);
  cmx_put_text(out, has_lines ? " [" : !integers ? " [ " : in_table ? "" : "[ ");
  for (int64_t row = 0; row < v->rows && v->cols > 0 && out->error == 0; row++) {
    if (has_lines) cmx_put_text(out, "\n  ");
    put_row(out, v, row, v->cols, exact);
  }
  cmx_put_text(out, integers && in_table ? "\n" : "]\n");
}

void cmx_write_csv(cmx_output *out, const cmx_view *v) {
  for (int64_t row = 0; row < v->rows && v->cols > 0 && out->error == 0; row++) {
    for (int64_t col = 0; col < v->cols; col++) {
      char text[kCmxNumberSize];
      cmx_format_number(text, cmx_load_real(cmx_view_at(v, row, col), v->dtype), v->dtype);
      cmx_put_text(out, text);
      // With a point, no reader takes a float for an integer, or a first row for column numbers.
      if (v->dtype != kCuInt32 && strpbrk(text, ".en") == NULL) cmx_put_text(out, ".0");
      cmx_put_text(out, col + 1 < v->cols ? "," : "\n");
    }
  }
}
