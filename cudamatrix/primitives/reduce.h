// The rules of the primitives that must read a whole line, or a whole operand, before they can
// write.
#pragma once

#include "base/task/reduce.h"

#include "cudamatrix/primitives/rules.h"

// `totals` is a scalar for the caller, or a vector of length `count` on the inputs' device.
CMX_INLINE CuStatus check_totals(const cmx_view *totals, int64_t count, const cmx_view *a,
                                 const cmx_view *b) {
  if (!cmx_view_is_present(totals)) return kCuOk;
  if (totals->flags & kCmxScalar) return cmx_require_pointer(totals->data, totals->name);
  CMX_TRY(cmx_check_output(totals));
  CMX_TRY(cmx_check_same_device(totals, a));
  if (totals->dtype != a->dtype || totals->dtype == kCuInt32)
    CMX_TRY(cmx_check_type(totals, kCmxArithmeticTypes));
  if (totals->cols != count)
    return cmx_fail(kCuErrorShape, "%s must have length %lld", totals->name, (long long)count);
  CMX_TRY(cmx_check_disjoint(totals, a));
  return cmx_view_is_present(b) ? cmx_check_disjoint(totals, b) : kCuOk;
}

// ---- Reduce ----

CMX_INLINE CuStatus check_reduce(cmx_task task) {
  const cmx_reduce_task *t = task.reduce;
  const bool extreme = t->formula == kCmxReduceMax || t->formula == kCmxReduceMin;
  const int types = kCmxFloatingTypes | (extreme ? kCmxIndexType : 0);
  CMX_TRY(cmx_check_elementwise_operands(&t->clipped, &t->a, &t->b, types));
  return check_totals(&t->total, 1, &t->a, &t->b);
}

static inline const cmx_view *reduce_subject(cmx_task task) { return &task.reduce->a; }

static inline bool simplify_reduce(cmx_task task, cmx_remainder *left) {
  const cmx_reduce_task *t = task.reduce;
  if (!cmx_view_is_empty(&t->a)) return false;
  const double total = cmx_fold_start(cmx_fold_of(t->formula));
  left->out = &t->total;
  left->value = cmx_reduction_result(t->formula, total, t->alpha, t->beta);
  return true;
}

static const cmx_primitive_rules cmx_reduce_rules = {.check = check_reduce,
                                                     .access = cmx_writes_first_two,
                                                     .subject = reduce_subject,
                                                     .simplify = simplify_reduce};

// ---- Rank ----

// A scalar id is returned as a double, which can hold the index of any element.
static inline CuStatus check_rank(cmx_task task) {
  const cmx_view *ids = &task.rank->ids, *values = &task.rank->values, *in = &task.rank->in;
  if (ids->flags & kCmxScalar) {
    CMX_TRY(cmx_require_pointer(values->data, values->name));
    return cmx_check_pair(in, in, kCmxFloatingTypes);
  }
  CMX_TRY(cmx_check_pair(in, in, kCmxFloatingTypes));
  CMX_TRY(cmx_check_output(ids));
  CMX_TRY(cmx_check_same_device(ids, in));
  CMX_TRY(cmx_check_type(ids, kCmxIndexType));
  CMX_TRY(cmx_check_disjoint(ids, in));
  if (in->cols > INT32_MAX + INT64_C(1))
    return cmx_fail(kCuErrorShape, "%s has too many columns for int32 indexes", in->name);
  if (!cmx_view_is_present(values)) return kCuOk;
  CMX_TRY(cmx_check_separate_output(values, in));
  CMX_TRY(cmx_check_same_shape(values, ids));
  return cmx_check_disjoint(values, ids);
}

static inline const cmx_view *rank_subject(cmx_task task) {
  return task.rank->ids.flags & kCmxScalar ? &task.rank->in : &task.rank->ids;
}

static inline cmx_access rank_access(cmx_task task, const cmx_view *operand) {
  return operand == &task.rank->in ? kCmxReads : kCmxUpdates;
}

static inline bool simplify_rank(cmx_task task, cmx_remainder *left) {
  *left = (cmx_remainder){&task.rank->ids, .value = -1};
  return cmx_view_is_empty(&task.rank->in) || cmx_view_is_empty(&task.rank->ids);
}

static const cmx_primitive_rules cmx_rank_rules = {
    .check = check_rank, .access = rank_access, .subject = rank_subject, .simplify = simplify_rank};

// ---- Softmax ----

CMX_INLINE CuStatus check_softmax(cmx_task task) {
  const cmx_softmax_task *t = task.softmax;
  CMX_TRY(cmx_check_elementwise_operands(&t->out, &t->in, &t->gradient, kCmxFloatingTypes));
  return check_totals(&t->log_sums, t->in.rows, &t->in, &t->gradient);
}

static inline const cmx_view *softmax_subject(cmx_task task) { return &task.softmax->in; }

static inline bool simplify_softmax(cmx_task task, cmx_remainder *left) {
  *left = (cmx_remainder){&task.softmax->log_sums, .value = -INFINITY};
  return cmx_view_is_empty(&task.softmax->in);
}

static const cmx_primitive_rules cmx_softmax_rules = {.check = check_softmax,
                                                      .access = cmx_writes_first_two,
                                                      .subject = softmax_subject,
                                                      .simplify = simplify_softmax};

// ---- Normalize ----

// An operand may be in place even if only one of the two has the log column.
static inline CuStatus check_normalize(cmx_task task) {
  const cmx_normalize_task *t = task.normalize;
  const cmx_view *const inputs[] = {&t->x, &t->g};
  CMX_TRY(cmx_check_output(&t->out));
  for (int k = 0; k < (t->form == kCmxNormalizeForward ? 1 : 2); k++) {
    CMX_TRY(cmx_check_pair(inputs[k], &t->out, kCmxFloatingTypes));
    if (!cmx_views_coincide(&t->out, inputs[k])) CMX_TRY(cmx_check_disjoint(&t->out, inputs[k]));
  }
  return t->target_rms > 0 ? kCuOk : cmx_fail(kCuErrorArgument, "target_rms must be above 0");
}

static inline cmx_access normalize_access(cmx_task task, const cmx_view *operand) {
  if (operand != &task.normalize->out) return kCmxReads;
  return task.normalize->form == kCmxNormalizeForward ? kCmxWrites : kCmxUpdates;
}

static const cmx_primitive_rules cmx_normalize_rules = {.check = check_normalize,
                                                        .access = normalize_access};

// ---- LayerNorm ----

// `typical` has the type that the parameters must have unless they are float.
static inline CuStatus check_parameters(const cmx_view *v, const cmx_view *out,
                                        const cmx_view *typical) {
  if (!cmx_view_is_present(v)) return kCuOk;
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(cmx_check_same_type_or_float(v, typical));
  if (v->cols == out->cols) return cmx_check_disjoint(out, v);
  return cmx_fail(kCuErrorShape, "%s must have an element for each column", v->name);
}

// In the forward pass, one of `out` and x may be float while the other is 16-bit.
static inline CuStatus check_layer_norm(cmx_task task) {
  const cmx_layer_norm_task *t = task.layer_norm;
  const bool widens = cmx_dtype_is_16bit(t->x.dtype);
  const cmx_view *typical = widens ? &t->x : &t->out;
  if (t->out.dtype == t->x.dtype || cmx_view_is_present(&t->g)) {
    CMX_TRY(cmx_check_elementwise_operands(&t->out, &t->x, &t->g, kCmxFloatingTypes));
  } else {
    CMX_TRY(cmx_check_operand(&t->x));
    CMX_TRY(cmx_check_output(&t->out));
    CMX_TRY(cmx_check_same_type_or_float(widens ? &t->out : &t->x, typical));
    CMX_TRY(cmx_check_elementwise(&t->out, &t->x));
  }
  CMX_TRY(check_parameters(&t->scale, &t->out, typical));
  CMX_TRY(check_parameters(&t->offset, &t->out, typical));
  return t->epsilon >= 0 ? kCuOk : cmx_fail(kCuErrorArgument, "epsilon must be 0 or more");
}

static const cmx_primitive_rules cmx_layer_norm_rules = {.check = check_layer_norm,
                                                         .access = cmx_writes_first};
