// Writes Kaldi's text formats, with exactly Kaldi's spacing, and CSV.
#include "util/decimal.h"
#include "util/formats/formats.h"

enum { kKaldiDigits = 7 };

void cmx_put_number(cmx_output *out, double x, CuDtype t, bool exact) {
  if (t == kCuInt32) {
    cmx_put_integer(out, (int64_t)x);
  } else {
    char *room = cmx_output_reserve(out, kCmxNumberSize);
    out->used +=
        (size_t)(exact ? cmx_format_number(room, x, t) : cmx_format_digits(room, x, kKaldiDigits));
  }
  *cmx_output_reserve(out, 1) = ' ';
  out->used++;
}

void cmx_write_text(cmx_output *out, cmx_kind kind, const cmx_view *v, bool in_table, bool exact) {
  const bool integers = kind == kCmxIntegersKind || kind == kCmxIntegerKind,
             packed = cmx_is_packed(kind);
  const bool has_lines = (kind == kCmxMatrixKind || packed) && !cmx_view_is_empty(v);
  if (!integers || !in_table) cmx_put_text(out, integers || packed ? "[" : " [");
  if (!has_lines && (!integers || !in_table)) cmx_put_text(out, " ");
  for (int64_t row = 0; row < v->rows && v->cols > 0 && out->error == 0; row++) {
    if (has_lines) cmx_put_text(out, packed ? "\n" : "\n  ");
    for (int64_t col = 0; col < (packed ? row + 1 : v->cols); col++) {
      cmx_put_number(out, cmx_load_real(cmx_view_at(v, row, col), v->dtype), v->dtype, exact);
    }
  }
  cmx_put_text(out, integers && in_table ? "\n" : "]\n");
}

void cmx_write_csv(cmx_output *out, const cmx_view *v) {
  // The reader refuses an empty file, since that is what a failed program leaves. So an empty
  // matrix gets a comment.
  if (cmx_view_is_empty(v)) cmx_put_text(out, "# rows: 0\n");
  for (int64_t row = 0; row < v->rows && v->cols > 0 && out->error == 0; row++) {
    for (int64_t col = 0; col < v->cols; col++) {
      char text[kCmxNumberSize];
      cmx_format_number(text, cmx_load_real(cmx_view_at(v, row, col), v->dtype), v->dtype);
      cmx_put_text(out, text);
      // A decimal point stops readers from taking a float for an integer, or the first row for
      // column numbers.
      if (v->dtype != kCuInt32 && strpbrk(text, ".en") == NULL) cmx_put_text(out, ".0");
      cmx_put_text(out, col + 1 < v->cols ? "," : "\n");
    }
  }
}
