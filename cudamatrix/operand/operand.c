#include "cudamatrix/operand/operand.h"

#include <inttypes.h>
#include <stdio.h>

#include "cumatrix/compressed.h"
#include "cumatrix/files.h"
#include "cumatrix/graph.h"
#include "cumatrix/profile.h"
#include "cumatrix/verify.h"

// Programs are compiled against these layouts, so they can never change.
#define FROZEN(type, field, offset) \
  _Static_assert(offsetof(type, field) == (offset), #field " moved")
_Static_assert(sizeof(CuVector) == 64 && sizeof(CuMatrix) == 64, "an object changed size");
FROZEN(CuVector, data, 0);
FROZEN(CuVector, dim, 8);
FROZEN(CuVector, stride, 16);
FROZEN(CuVector, dtype, 24);
FROZEN(CuVector, device, 28);
FROZEN(CuMatrix, data, 0);
FROZEN(CuMatrix, rows, 8);
FROZEN(CuMatrix, cols, 16);
FROZEN(CuMatrix, stride, 24);
FROZEN(CuMatrix, dtype, 32);
FROZEN(CuMatrix, device, 36);
_Static_assert(sizeof(CuDeviceProperties) == 384 && sizeof(CuMemoryUsage) == 128 &&
                   sizeof(CuDifference) == 64 && sizeof(CuProfileEntry) == 128,
               "a report changed size");
_Static_assert(sizeof(CuSparseMatrix) == 256 && sizeof(CuCompressedMatrix) == 128 &&
                   sizeof(CuFile) == 40 && sizeof(CuGraph) == 32 && sizeof(CuGraphStats) == 128,
               "an object changed size");

// A view is usually used at once, so the call that refuses it can repeat why it was bad.
static _Atomic uint64_t poisoned_views;
static _Thread_local struct {
  uint64_t number;
  char message[256];
} last_poisoned;

cmx_view cmx_poisoned_view(const char *function, CuStatus status) {
  cmx_publish_error(function, status);
  last_poisoned.number = ++poisoned_views;
  snprintf(last_poisoned.message, sizeof last_poisoned.message, "%s", CuError_Message());
  return (cmx_view){.handle = last_poisoned.number, .flags = kCmxView | kCmxPoisoned};
}

CuStatus cmx_check_doubtful_operand(const cmx_view *v) {
  if (v->flags & kCmxPoisoned) {
    return cmx_fail(kCuErrorArgument, "%s is a view from a failed call (%s)", v->name,
                    v->handle == last_poisoned.number ? last_poisoned.message : "an earlier one");
  }
  if (v->flags & kCmxBadTranspose) {
    return cmx_fail(kCuErrorArgument, "the transposition of %s is not kCuNoTrans or kCuTrans",
                    v->name);
  }
  if (v->flags & kCmxScalar) return cmx_require_pointer(v->data, v->name);
  if (!cmx_dtype_is_valid(v->dtype) || (v->rows | v->cols | v->row_step | v->col_step) < 0 ||
      (v->data == NULL && !cmx_view_is_empty(v))) {
    return cmx_fail(kCuErrorArgument, "%s is not an object made by Init or Wrap", v->name);
  }
  if (v->handle == 0) return kCuOk;
  const cmx_slot *slot = cmx_storage_find(v->handle);
  if (slot == NULL) {
    return cmx_fail(kCuErrorLifetime, "the memory of %s has been freed or reallocated", v->name);
  }
  // The driver may leave pinned pages out of a forked child.
  return slot->pinned_by != kCuHost ? cmx_gpu_check_not_forked() : kCuOk;
}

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

static CuStatus check_range(const char *unit, int64_t first, int64_t count, int64_t size) {
  if (first >= 0 && count >= 0 && first <= size && count <= size - first) return kCuOk;
  if (count == 1) return cmx_fail(kCuErrorRange, "there is no %s %" PRId64, unit, first);
  return cmx_fail(kCuErrorRange, "there are not %" PRId64 " %ss from %s %" PRId64, count, unit,
                  unit, first);
}

CuStatus cmx_narrow(cmx_view *v, int64_t row, int64_t rows, int64_t col, int64_t cols) {
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(check_range("row", row, rows, v->rows));
  CMX_TRY(check_range(v->flags & kCmxVector ? "element" : "column", col, cols, v->cols));
  if (rows > 0 && cols > 0) v->data = cmx_view_at(v, row, col);
  v->rows = rows;
  v->cols = cols;
  return kCuOk;
}
