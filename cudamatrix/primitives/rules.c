// Lists the rules of the primitives, and defines those that many of them share.
#include "cudamatrix/primitives/table.h"

#define RULES(Name, name, kind) &cmx_##name##_rules,
const cmx_primitive_rules *const cmx_rules[] = {CMX_PRIMITIVES(RULES)};

cmx_access cmx_writes_first(cmx_task task, const cmx_view *operand) {
  return operand == cmx_first_operand(task) ? kCmxWrites : kCmxReads;
}

cmx_access cmx_writes_first_two(cmx_task task, const cmx_view *operand) {
  return operand < cmx_first_operand(task) + 2 ? kCmxWrites : kCmxReads;
}

cmx_access cmx_updates_first(cmx_task task, const cmx_view *operand) {
  return operand == cmx_first_operand(task) ? kCmxUpdates : kCmxReads;
}

cmx_arithmetic cmx_product_arithmetic(int64_t sums, int64_t k, CuDtype t) {
  return (cmx_arithmetic){k, (cmx_dtype_is_complex(t) ? 8 : 2) * (double)sums * (double)k};
}
