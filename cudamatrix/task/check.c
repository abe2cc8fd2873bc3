#include "cudamatrix/task/check.h"

CuStatus cmx_wrong_type(const cmx_view *v, int types) {
  return cmx_fail(kCuErrorType, "%s must be %s", v->name,
                  types == kCmxFloatingTypes     ? "float, double, half or bfloat16"
                  : types == kCmxArithmeticTypes ? "float or double"
                  : types == kCmxIndexType       ? "int32"
                                                 : "float, double or int32");
}

CuStatus cmx_check_owner(const cmx_view *v) {
  CMX_TRY(cmx_check_operand(v));
  if ((v->flags & kCmxView) || (v->handle == 0 && v->data != NULL)) {
    return cmx_fail(kCuErrorLifetime, "%s is a view, and does not own its memory", v->name);
  }
  return v->device == kCuHost ? kCuOk : cmx_gpu_check_not_forked();
}
