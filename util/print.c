#include <errno.h>

#include "cudamatrix/submit.h"
#include "cumatrix/verify.h"
#include "util/decimal.h"

static void print_element(const char *element, CuDtype t, FILE *file) {
  const CuDtype part = cmx_dtype_part(t);
  char text[kCmxNumberSize];
  cmx_format_number(text, cmx_load_real(element, part), part);
  fprintf(file, " %s", text);
  if (!cmx_dtype_is_complex(t)) return;
  cmx_format_number(text, cmx_load_real(element + cmx_dtype_size(part), part), part);
  fprintf(file, "%s%si", text[0] == '-' ? "" : "+", text);
}

static CuStatus print_rows(const cmx_view *m, FILE *file) {
  fputs("[", file);
  for (int64_t row = 0; row < m->rows && m->cols > 0 && !ferror(file); row++) {
    if (row > 0) fputs("\n ", file);
    for (int64_t col = 0; col < m->cols; col++)
      print_element(cmx_view_at(m, row, col), m->dtype, file);
  }
  fputs(" ]\n", file);
  if (fflush(file) == 0 && !ferror(file)) return kCuOk;
  return cmx_fail(kCuErrorIo, "cannot write to the file: %s", strerror(errno));
}

static CuStatus print(const cmx_view *m, FILE *file) {
  CMX_TRY(cmx_require_pointer(file, "file"));
  CMX_TRY(cmx_check_operand(m));
  CMX_TRY(cmx_unless_recording("printing"));
  if (m->device == kCuHost) return print_rows(m, file);
  cmx_view seen;
  const CuStatus status = cmx_stage(&seen, m, m->dtype, kCuHost);
  return cmx_release_scratch(&seen, status == kCuOk ? print_rows(&seen, file) : status);
}

CuStatus CuMatrix_Print(CuMatrix m, FILE *file) {
  const cmx_task operands = {.a = MAT(m)};
  return CMX_OPERATION(__func__, &operands, print(&operands.a, file));
}
