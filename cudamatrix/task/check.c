// Everything that makes a task acceptable. The rules belong to the primitives, so an operation
// built on one seldom needs checks of its own.
#include "cudamatrix/ops/gemm.h"
#include "cudamatrix/ops/map.h"

CuStatus cmx_wrong_type(const cmx_view *v, int types) {
  return cmx_fail(kCuErrorType, "%s must be %s", v->name,
                  types == kCmxFloatingTypes     ? "float, double, half or bfloat16"
                  : types == kCmxArithmeticTypes ? "float or double"
                  : types == kCmxIndexType       ? "int32"
                                                 : "float, double or int32");
}

CMX_INLINE CuStatus check_copy(const cmx_task *task) {
  CMX_TRY(cmx_check_output(&task->out));
  CMX_TRY(cmx_check_operand(&task->a));
  if (cmx_dtype_is_complex(task->a.dtype) && !cmx_dtype_is_complex(task->out.dtype)) {
    return cmx_fail(kCuErrorType, "%s is complex and %s is real", task->a.name, task->out.name);
  }
  return cmx_check_elementwise(&task->out, &task->a);
}

CMX_INLINE CuStatus check_total(const cmx_task *task, int64_t count) {
  const cmx_view *total = &task->total;
  if (total->flags & kCmxScalar) return cmx_require_pointer(total->data, total->name);
  CMX_TRY(cmx_check_output(total));
  CMX_TRY(cmx_check_same_device(total, &task->a));
  if (total->dtype != task->a.dtype || total->dtype == kCuInt32)
    CMX_TRY(cmx_check_type(total, kCmxArithmeticTypes));
  if (total->cols != count) {
    return cmx_fail(kCuErrorShape, "%s must have length %lld", total->name, (long long)count);
  }
  CMX_TRY(cmx_check_apart(total, &task->a));
  return cmx_view_is_present(&task->b) ? cmx_check_apart(total, &task->b) : kCuOk;
}

// Reductions, softmaxes and draws: inputs of one shape, with an output like them, totals, or both.
CMX_INLINE CuStatus check_pass(const cmx_task *task, int types, int64_t totals) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(cmx_check_type(a, types));
  if (cmx_view_is_present(b)) {
    CMX_TRY(cmx_check_operand(b));
    CMX_TRY(cmx_check_alike(a, b));
    CMX_TRY(cmx_check_same_shape(a, b));
  }
  if (cmx_view_is_present(out)) {
    CMX_TRY(cmx_check_output(out));
    CMX_TRY(cmx_check_alike(out, a));
    CMX_TRY(cmx_check_elementwise(out, a));
    if (cmx_view_is_present(b)) CMX_TRY(cmx_check_elementwise(out, b));
  }
  return cmx_view_is_present(&task->total) ? check_total(task, totals) : kCuOk;
}

static CuStatus check_apart_and_alike(const cmx_view *out, const cmx_view *in) {
  CMX_TRY(cmx_check_output(out));
  CMX_TRY(cmx_check_arithmetic(in, out));
  return cmx_check_apart(out, in);
}

CMX_INLINE bool fits_map(const cmx_view *v, const cmx_view *lead) {
  if (v->rows != (v->flags & kCmxRepeatsDown ? 1 : lead->rows)) return false;
  if (v->flags & kCmxGrouped) return cmx_group_size(lead->cols, v->cols) > 0;
  return v->cols == (v->flags & kCmxRepeatsAcross ? 1 : lead->cols);
}

CMX_INLINE CuStatus check_map_operand(const cmx_view *v, const cmx_view *lead, bool written) {
  CMX_TRY(written ? cmx_check_output(v) : cmx_check_operand(v));
  CMX_TRY(v->flags & kCmxEitherPrecision ? cmx_check_same_device(lead, v)
                                         : cmx_check_alike(lead, v));
  CMX_TRY(cmx_check_type(v, kCmxArithmeticTypes));
  if (fits_map(v, lead)) return kCuOk;
  return cmx_fail(kCuErrorShape, "the sizes of %s and %s do not fit together", lead->name, v->name);
}

static CuStatus check_map(const cmx_task *task) {
  const cmx_arity arity = cmx_arity_of(task->variant);
  const int results = arity.outputs + arity.sums;
  CMX_TRY(cmx_check_operand(task->lead));
  for (int k = 0; k < task->listed; k++) {
    const cmx_view *v = &task->list[k];
    if (!cmx_view_is_present(v)) continue;
    CMX_TRY(check_map_operand(v, task->lead, k < results));
    for (const cmx_view *out = task->list; out < task->list + cmx_min(k, results); out++) {
      const bool in_place = k >= results && v->rows == out->rows && v->cols == out->cols &&
                            out < task->list + arity.outputs && cmx_views_coincide(out, v);
      if (!in_place) CMX_TRY(cmx_check_apart(out, v));
    }
  }
  return kCuOk;
}

static CuStatus check_rank(const cmx_task *task) {
  const cmx_view *ids = &task->out, *values = &task->total, *a = &task->a;
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(cmx_check_type(a, kCmxArithmeticTypes));
  CMX_TRY(cmx_check_output(ids));
  CMX_TRY(cmx_check_same_device(ids, a));
  CMX_TRY(cmx_check_type(ids, kCmxIndexType));
  CMX_TRY(cmx_check_apart(ids, a));
  if (a->cols > INT32_MAX + INT64_C(1))
    return cmx_fail(kCuErrorShape, "%s has too many columns for int32 indexes", a->name);
  if (!cmx_view_is_present(values)) return kCuOk;
  CMX_TRY(check_apart_and_alike(values, a));
  CMX_TRY(cmx_check_same_shape(values, ids));
  return cmx_check_apart(values, ids);
}

// The log column, where there is one, is not part of what may be in place.
static CuStatus check_normalize(const cmx_task *task) {
  const cmx_view *const inputs[] = {&task->a, &task->b};
  CMX_TRY(cmx_check_output(&task->out));
  for (int k = 0; k < (task->variant == kCmxNormalizeForward ? 1 : 2); k++) {
    CMX_TRY(cmx_check_arithmetic(inputs[k], &task->out));
    if (!cmx_views_coincide(&task->out, inputs[k])) CMX_TRY(cmx_check_apart(&task->out, inputs[k]));
  }
  if (!(task->alpha > 0)) return cmx_fail(kCuErrorArgument, "target_rms must be above 0");
  return kCuOk;
}

static CuStatus check_indexed(const cmx_task *task) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  const bool writes_a = task->primitive == kCmxElements &&
                        (task->variant == kCmxBump || task->variant == kCmxCrossEntropy);
  CMX_TRY(writes_a ? cmx_check_output(a) : cmx_check_operand(a));
  CMX_TRY(cmx_check_type(a, kCmxArithmeticTypes));
  if (cmx_view_is_present(out)) CMX_TRY(check_apart_and_alike(out, a));
  if (!cmx_view_is_present(b)) return kCuOk;
  CMX_TRY(cmx_check_operand(b));
  CMX_TRY(cmx_check_type(b, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(a, b));
  if (!(b->flags & kCmxVector) && b->cols != 2 && b->rows > 0)
    return cmx_fail(kCuErrorShape, "%s must have 2 columns", b->name);
  if (writes_a) CMX_TRY(cmx_check_apart(a, b));
  return cmx_check_apart(out, b);
}

CMX_INLINE CuStatus check_product(const cmx_task *task, int64_t rows, int64_t cols) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  CMX_TRY(cmx_check_output(out));
  CMX_TRY(cmx_check_operand(a));
  CMX_TRY(cmx_check_operand(b));
  CMX_TRY(cmx_check_same_device(a, b));
  CMX_TRY(cmx_check_same_device(out, a));
  CMX_TRY(cmx_check_inner_sizes(a, b));
  if (a->rows != rows || b->cols != cols) {
    return cmx_fail(kCuErrorShape, "%s does not match the %lldx%lld product", out->name,
                    (long long)a->rows, (long long)b->cols);
  }
  CMX_TRY(cmx_check_apart(out, a));
  return cmx_check_apart(out, b);
}

CMX_INLINE CuStatus check_diag_product(const cmx_task *task) {
  if (!cmx_view_is_present(&task->b)) return check_apart_and_alike(&task->out, &task->a);
  CMX_TRY(check_product(task, task->out.cols, task->out.cols));
  CMX_TRY(cmx_check_type(&task->a, kCmxArithmeticTypes));
  CMX_TRY(cmx_check_alike(&task->a, &task->b));
  return cmx_check_alike(&task->out, &task->a);
}

static CuStatus check_verify(const cmx_task *task) {
  const cmx_view *out = &task->out, *a = &task->a, *b = &task->b;
  if (task->variant == kCmxVerifyPattern) return cmx_check_output(out);
  if (task->variant == kCmxVerifyDifference) {
    CMX_TRY(cmx_check_operand(a));
    CMX_TRY(cmx_check_operand(b));
    CMX_TRY(cmx_check_same_device(a, b));
    return cmx_check_same_shape(a, b);
  }
  CMX_TRY(check_product(task, out->rows, out->cols));
  const bool any_complex = cmx_dtype_is_complex(a->dtype) || cmx_dtype_is_complex(b->dtype) ||
                           cmx_has_complex_scalars(task);
  if (!any_complex || cmx_dtype_is_complex(out->dtype)) return kCuOk;
  return cmx_fail(kCuErrorType, "the product is complex and %s is real", out->name);
}

CuStatus cmx_check_task(const cmx_task *task) {
  switch (task->primitive) {
    case kCmxFill:
    case kCmxTriangle: return cmx_check_output(&task->out);
    case kCmxCount:
      CMX_TRY(cmx_check_output(&task->out));
      return cmx_check_type(&task->out, kCmxIndexType);
    case kCmxRandom:
      if (cmx_view_is_present(&task->a)) return check_pass(task, kCmxArithmeticTypes, 0);
      CMX_TRY(cmx_check_output(&task->out));
      return cmx_check_type(&task->out, kCmxArithmeticTypes);
    case kCmxCopy: return check_copy(task);
    case kCmxMap: return check_map(task);
    case kCmxReduce: {
      const bool extreme = task->variant == kCmxReduceMax || task->variant == kCmxReduceMin;
      return check_pass(task, kCmxArithmeticTypes | (extreme ? kCmxIndexType : 0), 1);
    }
    case kCmxRank: return check_rank(task);
    case kCmxNormalize: return check_normalize(task);
    case kCmxPool:
    case kCmxGatherRows:
    case kCmxGatherColumns:
    case kCmxScatter:
    case kCmxElements: return check_indexed(task);
    case kCmxSoftmax: return check_pass(task, kCmxFloatingTypes, task->a.rows);
    case kCmxDiagProduct: return check_diag_product(task);
    case kCmxVerify: return check_verify(task);
    default:
      CMX_TRY(check_product(task, task->out.rows, task->out.cols));
      return cmx_check_gemm_types(task);
  }
}
