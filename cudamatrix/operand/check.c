#include "cudamatrix/operand/check.h"

#include <stdio.h>

CuStatus cmx_wrong_type(const cmx_view *v, int types) {
  char names[128] = "";
  size_t length = 0;
  for (CuDtype t = 0; t < kCmxDtypeCount; t++) {
    if (!(types >> t & 1)) continue;
    const char *before = length == 0 ? "" : types >> t == 1 ? " or " : ", ";
    length +=
        (size_t)snprintf(names + length, sizeof names - length, "%s%s", before, CuDtype_Name(t));
  }
  return cmx_fail(kCuErrorType, "%s must be %s", v->name, names);
}

CuStatus cmx_check_owner(const cmx_view *v) {
  CMX_TRY(cmx_check_operand(v));
  if ((v->flags & kCmxView) || (v->handle == 0 && v->data != NULL)) {
    return cmx_fail(kCuErrorLifetime, "%s is a view, and does not own its memory", v->name);
  }
  return v->device == kCuHost ? kCuOk : cmx_gpu_check_not_forked();
}
