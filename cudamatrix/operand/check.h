// The checks from which the primitives' rules are built. Each assumes valid operands, unless its
// comment says that it checks them.
#pragma once

#include "cudamatrix/operand/operand.h"
#include "cudamatrix/operand/overlap.h"

// Checks an operand that is written.
CMX_INLINE CuStatus cmx_check_output(const cmx_view *out) {
  CMX_TRY(cmx_check_operand(out));
  return out->flags & kCmxReadOnly ? cmx_fail(kCuErrorReadOnly, "%s is read-only", out->name)
                                   : kCuOk;
}

void cmx_blame_type(const char *name, int types) __attribute__((cold));

CMX_INLINE CuStatus cmx_check_type(const cmx_view *v, int types) {
  if (types >> v->dtype & 1) return kCuOk;
  cmx_blame_type(v->name, types);
  return kCuErrorType;
}

CMX_INLINE CuStatus cmx_check_same_device(const cmx_view *v, const cmx_view *w) {
  if (v->device == w->device) return kCuOk;
  return cmx_fail(kCuErrorDevice, "%s and %s are on different devices", v->name, w->name);
}

CMX_INLINE CuStatus cmx_check_same_type(const cmx_view *v, const cmx_view *w) {
  CMX_TRY(cmx_check_same_device(v, w));
  if (v->dtype == w->dtype) return kCuOk;
  return cmx_fail(kCuErrorType, "%s and %s have different types", v->name, w->name);
}

CMX_INLINE CuStatus cmx_check_same_shape(const cmx_view *v, const cmx_view *w) {
  if (v->rows == w->rows && v->cols == w->cols) return kCuOk;
  return cmx_fail(kCuErrorShape, "%s and %s have different sizes", v->name, w->name);
}

CMX_INLINE CuStatus cmx_check_inner_sizes(const cmx_view *left, const cmx_view *right) {
  if (left->cols == right->rows) return kCuOk;
  return cmx_fail(kCuErrorShape, "the inner sizes of %s and %s differ", left->name, right->name);
}

CMX_INLINE CuStatus cmx_check_disjoint(const cmx_view *out, const cmx_view *in) {
  if (__builtin_expect(!cmx_may_overlap(out, in), true)) return kCuOk;
  if (!cmx_views_overlap(CMX_COPY_OF(out), CMX_COPY_OF(in))) return kCuOk;
  return cmx_fail(kCuErrorOverlap, "%s overlaps %s", out->name, in->name);
}

// The output must have the input's shape, and must be either the same elements or disjoint from it.
CMX_INLINE CuStatus cmx_check_elementwise(const cmx_view *out, const cmx_view *in) {
  CMX_TRY(cmx_check_same_shape(out, in));
  return cmx_views_coincide(out, in) ? kCuOk : cmx_check_disjoint(out, in);
}

// Checks two operands, which must be on one device and have the same type, which is one of `types`.
CMX_INLINE CuStatus cmx_check_pair(const cmx_view *v, const cmx_view *w, int types) {
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(cmx_check_operand(w));
  CMX_TRY(cmx_check_type(v, types));
  return cmx_check_same_type(v, w);
}

// A bias, or the result of a product, may be float when the main operand is 16-bit.
CMX_INLINE CuStatus cmx_check_same_type_or_float(const cmx_view *small, const cmx_view *v) {
  return small->dtype == cmx_dtype_widened(v->dtype) ? cmx_check_same_device(v, small)
                                                     : cmx_check_same_type(v, small);
}

// Checks an output and an input, which must be disjoint, and have the same floating type and
// device.
static inline CuStatus cmx_check_separate_output(const cmx_view *out, const cmx_view *in) {
  CMX_TRY(cmx_check_output(out));
  CMX_TRY(cmx_check_pair(in, out, kCmxFloatingTypes));
  return cmx_check_disjoint(out, in);
}

// Checks the operands of an elementwise pass, which must have the same shape and one of `types`.
// `out` and `b` may be absent.
CMX_INLINE CuStatus cmx_check_elementwise_operands(const cmx_view *out, const cmx_view *a,
                                                   const cmx_view *b, int types) {
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(cmx_check_type(a, types));
  if (cmx_view_is_present(b)) {
    CMX_TRY(cmx_check_operand(b));
    CMX_TRY(cmx_check_same_type(a, b));
    CMX_TRY(cmx_check_same_shape(a, b));
  }
  if (!cmx_view_is_present(out)) return kCuOk;
  CMX_TRY(cmx_check_output(out));
  CMX_TRY(cmx_check_same_type(out, a));
  CMX_TRY(cmx_check_elementwise(out, a));
  return cmx_view_is_present(b) ? cmx_check_elementwise(out, b) : kCuOk;
}

// Checks an object that is to be resized or freed.
CMX_INLINE CuStatus cmx_check_owner(const cmx_view *v) {
  CMX_TRY(cmx_check_operand(v));
  if ((v->flags & kCmxView) || (v->handle == 0 && v->data != NULL)) {
    return cmx_fail(kCuErrorLifetime, "%s is a view, and does not own its memory", v->name);
  }
  return v->device == kCuHost ? kCuOk : cmx_gpu_check_not_forked();
}
