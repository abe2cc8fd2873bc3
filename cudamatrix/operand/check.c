// The out-of-line parts of the checks on operands, which mostly produce error messages.
#include "cudamatrix/operand/check.h"

#include <inttypes.h>
#include <stdio.h>

// A poisoned view is usually used at once, so the call that rejects it can repeat the original
// error.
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

CuStatus cmx_check_unusual_operand(const cmx_view *v) {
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

void cmx_blame_range(const char *unit, int64_t first, int64_t count) {
  count == 1
      ? cmx_set_cause("there is no %s %" PRId64, unit, first)
      : cmx_set_cause("there are not %" PRId64 " %ss from %s %" PRId64, count, unit, unit, first);
}

void cmx_blame_type(const char *name, int types) {
  char names[128] = "";
  size_t length = 0;
  for (CuDtype t = 0; t < kCmxDtypeCount; t++) {
    if (!(types >> t & 1)) continue;
    const char *before = length == 0 ? "" : types >> t == 1 ? " or " : ", ";
    length +=
        (size_t)snprintf(names + length, sizeof names - length, "%s%s", before, CuDtype_Name(t));
  }
  cmx_set_cause("%s must be %s", name, names);
}
