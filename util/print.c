// Prints a matrix of any type for people to read.
#include "cudamatrix/run/submit.h"
#include "cumatrix/verify.h"
#include "util/decimal.h"
#include "util/output.h"

static void put_element(cmx_output *out, const char *element, CuDtype t) {
  const CuDtype part = cmx_dtype_part(t);
  char text[kCmxNumberSize];
  cmx_format_number(text, cmx_load_real(element, part), part);
  cmx_put_text(out, " ");
  cmx_put_text(out, text);
  if (!cmx_dtype_is_complex(t)) return;
  cmx_format_number(text, cmx_load_real(element + cmx_dtype_size(part), part), part);
  cmx_put_text(out, text[0] == '-' ? "" : "+");
  cmx_put_text(out, text);
  cmx_put_text(out, "i");
}

static CuStatus print_rows(const cmx_view *m, FILE *file) {
  cmx_output out;
  const CuStatus status = cmx_output_open(&out, CuFile_Stream(file), 0, false);
  if (status != kCuOk) return cmx_output_close(&out, status);
  cmx_put_text(&out, "[");
  for (int64_t row = 0; row < m->rows && m->cols > 0 && out.error == 0; row++) {
    if (row > 0) cmx_put_text(&out, "\n ");
    for (int64_t col = 0; col < m->cols; col++)
      put_element(&out, cmx_view_at(m, row, col), m->dtype);
  }
  cmx_put_text(&out, " ]\n");
  return cmx_output_close(&out, kCuOk);
}

static CuStatus print(const cmx_view *m, FILE *file) {
  CMX_TRY(cmx_require_pointer(file, "file"));
  CMX_TRY(cmx_check_operand(m));
  CMX_TRY(cmx_require_eager("printing"));
  if (m->device == kCuHost) return print_rows(m, file);
  cmx_view seen;
  const CuStatus status = cmx_stage(&seen, m, m->dtype, kCuHost);
  return cmx_release_scratch(&seen, status == kCuOk ? print_rows(&seen, file) : status);
}

CuStatus CuMatrix_Print(CuMatrix m, FILE *file) {
  const cmx_view operand[] = {MAT(m)};
  return CMX_OPERATION_ON(__func__, operand, print(operand, file));
}
