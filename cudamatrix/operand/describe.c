// Adds the operands' shapes, types and devices to an error message.
#include <inttypes.h>
#include <stdio.h>

#include "cudamatrix/operand/operand.h"

static void describe(const cmx_view *v, const char *separator) {
  char shape[64], device[24] = "host";
  if (v->flags & kCmxVector) {
    snprintf(shape, sizeof shape, "%" PRId64, v->rows * v->cols);
  } else if (v->flags & kCmxTransposed) {
    snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64 " transposed", v->cols, v->rows);
  } else {
    snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64, v->rows, v->cols);
  }
  if (v->device > kCuHost) snprintf(device, sizeof device, "GPU %d", cmx_gpu_index(v->device));
  if (v->device < kCuHost) snprintf(device, sizeof device, "no device");
  cmx_set_cause("%s%s%s: %s %s on %s", cmx_cause(), separator, v->name, shape,
                CuDtype_Name(v->dtype), device);
}

void cmx_describe_operands(const cmx_view *operands, int count) {
  if (cmx_is_composing()) return;
  bool any = false;
  for (const cmx_view *v = operands; v < operands + count; v++) {
    if (!cmx_view_is_present(v) || (v->flags & (kCmxScalar | kCmxPoisoned))) continue;
    const cmx_view *first = operands;  // an operation in place names one operand twice
    while (!cmx_view_is_present(first) || strcmp(first->name, v->name) != 0) first++;
    if (first != v) continue;
    describe(v, any ? "; " : " [");
    any = true;
  }
  if (any) cmx_set_cause("%s]", cmx_cause());
}
