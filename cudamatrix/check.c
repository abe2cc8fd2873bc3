// Everything that makes a task acceptable. The rules belong to the primitives, so an operation
// built on one needs no checks of its own.
#include "cudamatrix/gemm.h"

CMX_INLINE CuStatus check_output(const cmx_view *out) {
  CMX_TRY(cmx_check_operand(out));
  return out->flags & kCmxReadOnly ? cmx_fail(kCuErrorReadOnly, "%s is read-only", out->name)
                                   : kCuOk;
}

CMX_INLINE CuStatus check_type(const cmx_view *v, int types) {
  if (types >> v->dtype & 1) return kCuOk;
  return cmx_fail(
      kCuErrorType, "%s must be %s", v->name,
      types == kCmxFloatingTypes ? "float, double, half or bfloat16" : "float or double");
}

CMX_INLINE CuStatus check_same_device(const cmx_view *v, const cmx_view *w) {
  if (v->device == w->device) return kCuOk;
  return cmx_fail(kCuErrorDevice, "%s and %s are on different devices", v->name, w->name);
}

CMX_INLINE CuStatus check_alike(const cmx_view *v, const cmx_view *w) {
  CMX_TRY(check_same_device(v, w));
  if (v->dtype == w->dtype) return kCuOk;
  return cmx_fail(kCuErrorType, "%s and %s have different types", v->name, w->name);
}

CMX_INLINE CuStatus check_same_shape(const cmx_view *v, const cmx_view *w) {
  if (v->rows == w->rows && v->cols == w->cols) return kCuOk;
  return cmx_fail(kCuErrorShape, "%s and %s have different sizes", v->name, w->name);
}

CMX_INLINE CuStatus check_apart(const cmx_view *out, const cmx_view *in) {
  if (!cmx_views_overlap(out, in)) return kCuOk;
  return cmx_fail(kCuErrorOverlap, "%s overlaps %s", out->name, in->name);
}

// An output with an element for each element of the input, which it may replace exactly.
CMX_INLINE CuStatus check_elementwise(const cmx_view *out, const cmx_view *in) {
  CMX_TRY(check_same_shape(out, in));
  return cmx_views_coincide(out, in) ? kCuOk : check_apart(out, in);
}

CMX_INLINE CuStatus check_copy(const cmx_task *task) {
  CMX_TRY(check_output(&task->out));
  CMX_TRY(cmx_check_operand(&task->a));
  if (cmx_dtype_is_complex(task->a.dtype) && !cmx_dtype_is_complex(task->out.dtype)) {
    return cmx_fail(kCuErrorType, "%s is complex and %s is real", task->a.name, task->out.name);
  }
  return check_elementwise(&task->out, &task->a);
}

CMX_INLINE CuStatus check_total(const cmx_task *task, int64_t count) {
  const cmx_view *total = &task->total;
  if (total->flags & kCmxScalar) return cmx_require_pointer(total->data, total->name);
  CMX_TRY(check_output(total));
  CMX_TRY(check_same_device(total, &task->a));
  if (total->dtype != task->a.dtype) CMX_TRY(check_type(total, kCmxArithmeticTypes));
  if (total->cols != count) {
    return cmx_fail(kCuErrorShape, "%s must have length %lld", total->name, (long long)count);
  }
  CMX_TRY(check_apart(total, &task->a));
  return cmx_view_is_present(&task->b) ? check_apart(total, &task->b) : kCuOk;
}

// Maps, reductions and softmaxes: inputs of one shape, with an output like them, totals, or both.
CMX_INLINE CuStatus check_pass(const cmx_task *task, int types, int64_t totals) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(check_type(a, types));
  if (cmx_view_is_present(b)) {
    CMX_TRY(cmx_check_operand(b));
    CMX_TRY(check_alike(a, b));
    CMX_TRY(check_same_shape(a, b));
  }
  if (cmx_view_is_present(out)) {
    CMX_TRY(check_output(out));
    CMX_TRY(check_alike(out, a));
    CMX_TRY(check_elementwise(out, a));
    if (cmx_view_is_present(b)) CMX_TRY(check_elementwise(out, b));
  }
  return cmx_view_is_present(&task->total) ? check_total(task, totals) : kCuOk;
}

CMX_INLINE CuStatus check_product(const cmx_task *task, int64_t rows, int64_t cols) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  CMX_TRY(check_output(out));
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(cmx_check_operand(b));
  CMX_TRY(check_same_device(a, b));
  CMX_TRY(check_same_device(out, a));
  if (a->cols != b->rows) {
    return cmx_fail(kCuErrorShape, "the inner sizes of %s and %s differ", a->name, b->name);
  }
  if (a->rows != rows || b->cols != cols) {
    return cmx_fail(kCuErrorShape, "%s does not match the %lldx%lld product", out->name,
                    (long long)a->rows, (long long)b->cols);
  }
  CMX_TRY(check_apart(out, a));
  return check_apart(out, b);
}

CuStatus cmx_check_arithmetic(const cmx_view *v, const cmx_view *w) {
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(cmx_check_operand(w));
  CMX_TRY(check_type(v, kCmxArithmeticTypes));
  return check_alike(v, w);
}

CMX_INLINE CuStatus check_diag_product(const cmx_task *task) {
  CMX_TRY(check_product(task, task->out.cols, task->out.cols));
  CMX_TRY(check_type(&task->a, kCmxArithmeticTypes));
  CMX_TRY(check_alike(&task->a, &task->b));
  return check_alike(&task->out, &task->a);
}

static CuStatus check_verify(const cmx_task *task) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  if (task->variant == kCmxVerifyPattern) return check_output(out);
  if (task->variant == kCmxVerifyDifference) {
    CMX_TRY(cmx_check_operand(a));
    CMX_TRY(cmx_check_operand(b));
    CMX_TRY(check_same_device(a, b));
    return check_same_shape(a, b);
  }
  CMX_TRY(check_product(task, out->rows, out->cols));
  const bool any_complex = cmx_dtype_is_complex(a->dtype) || cmx_dtype_is_complex(b->dtype) ||
                           cmx_has_complex_scalars(task);
  if (!any_complex || cmx_dtype_is_complex(out->dtype)) return kCuOk;
  return cmx_fail(kCuErrorType, "the product is complex and %s is real", out->name);
}

CuStatus cmx_check_task(const cmx_task *task) {
  switch (task->primitive) {
    case kCmxFill: return check_output(&task->out);
    case kCmxRandom:
      CMX_TRY(check_output(&task->out));
      return check_type(&task->out, kCmxArithmeticTypes);
    case kCmxCopy: return check_copy(task);
    case kCmxMap:
    case kCmxReduce: return check_pass(task, kCmxArithmeticTypes, 1);
    case kCmxSoftmax: return check_pass(task, kCmxFloatingTypes, task->a.rows);
    case kCmxDiagProduct: return check_diag_product(task);
    case kCmxVerify: return check_verify(task);
    default:
      CMX_TRY(check_product(task, task->out.rows, task->out.cols));
      return cmx_check_gemm_types(task);
  }
}
