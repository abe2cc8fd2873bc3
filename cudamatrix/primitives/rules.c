#include "cudamatrix/primitives/rules.h"

const char *cmx_primitive_name(cmx_task task) {
#define NAME(Name, ...) #Name,
  static const char *const kNames[] = {CMX_PRIMITIVES(NAME)};
  return kNames[task.primitive];
}

const cmx_view *cmx_first_operand(cmx_task task) { return cmx_operands_of(task).at; }

cmx_access cmx_writes_first(cmx_task task, const cmx_view *operand) {
  return operand == cmx_first_operand(task) ? kCmxWrites : kCmxReads;
}

cmx_access cmx_updates_first(cmx_task task, const cmx_view *operand) {
  return operand == cmx_first_operand(task) ? kCmxUpdates : kCmxReads;
}

bool cmx_skip_if_first_is_empty(cmx_task task, CMX_UNUSED cmx_remainder *left) {
  return cmx_view_is_empty(cmx_first_operand(task));
}

cmx_arithmetic cmx_product_arithmetic(int64_t sums, int64_t terms, CuDtype t) {
  return (cmx_arithmetic){terms, (cmx_dtype_is_complex(t) ? 8 : 2) * (double)sums * (double)terms};
}
