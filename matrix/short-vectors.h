// The CPU's tasks on short vectors: operands that are each a few contiguous floats or doubles. Such
// a task needs no layout, blocks or threads, so its kernel takes plain pointers.
//
// cmx_is_short_NAME may be given a task that has not been checked. cmx_run_short_NAME needs one
// that is short and checked.
#pragma once

#include "base/task/map.h"
#include "matrix/blocks.h"
#include "matrix/kernels.h"

CMX_INLINE int64_t cmx_view_elements(const cmx_view *v) { return v->rows * v->cols; }

CMX_INLINE bool cmx_is_short_length(int64_t n) { return n > 0 && n <= kCmxBlockElements; }

// A matrix without row padding counts too.
CMX_INLINE bool cmx_is_short_vector(const cmx_view *v) {
  return v->device == kCuHost && (v->dtype == kCuFloat || v->dtype == kCuDouble) &&
         v->col_step == 1 && cmx_is_short_length(v->cols) &&
         (v->rows == 1 || (v->row_step == v->cols && cmx_is_short_length(v->rows) &&
                           cmx_is_short_length(cmx_view_elements(v))));
}

// Whether v is absent, or has the shape and type of the short vector `like`, and is contiguous too.
// The device and the type are tested apart for the reason given at cmx_views_coincide.
CMX_INLINE bool cmx_is_short_like(const cmx_view *v, const cmx_view *like) {
  return !v->present ||
         (v->device == like->device && v->rows == like->rows && v->cols == like->cols &&
          v->dtype == like->dtype && v->col_step == 1 && (v->rows == 1 || v->row_step == v->cols));
}

// ---- Fill ----

CMX_INLINE bool cmx_is_short_fill(const cmx_fill_task *t) { return cmx_is_short_vector(&t->out); }

CMX_INLINE void cmx_run_short_fill(const cmx_fill_task *t) {
  cmx_kernels_for(t->out.dtype)->fill_run(t->out.data, cmx_view_elements(&t->out), t->value);
}

// ---- Copy. A single element may change its precision. ----

CMX_INLINE bool cmx_is_short_copy(const cmx_copy_task *t) {
  if (!cmx_is_short_vector(&t->to)) return false;
  return cmx_is_short_like(&t->from, &t->to) ||
         (cmx_view_elements(&t->to) == 1 && cmx_is_short_vector(&t->from));
}

CMX_INLINE void cmx_run_short_copy(const cmx_copy_task *t) {
  const bool to_float = t->to.dtype == kCuFloat;
  if (t->to.dtype == t->from.dtype) {
    const size_t size = to_float ? sizeof(float) : sizeof(double);
    memmove(t->to.data, t->from.data, (size_t)cmx_view_elements(&t->to) * size);
  } else if (to_float) {
    *(float *)t->to.data = (float)*(const double *)t->from.data;
  } else {
    *(double *)t->to.data = *(const float *)t->from.data;
  }
}

// ---- Map ----

CMX_INLINE bool cmx_is_short_map(const cmx_map_task *t) {
  const cmx_view *out = t->operands.at;
  if (!cmx_map_fuses(t->formula) || !cmx_is_short_vector(out)) return false;
  CMX_UNROLL for (int k = 1; k <= kCmxStepInputs; k++) {
    if (k < t->operands.count && !cmx_is_short_like(&out[k], out)) return false;
  }
  return true;
}

CMX_INLINE void cmx_run_short_map(const cmx_map_task *t) {
  const cmx_view *out = t->operands.at;
  const void *in[kCmxStepInputs];
  CMX_UNROLL for (int k = 1; k <= kCmxStepInputs; k++) {
    in[k - 1] = k < t->operands.count && out[k].present ? out[k].data : NULL;
  }
  cmx_kernels_for(out->dtype)
      ->map_run(t->formula, out->data, in, cmx_view_elements(out), t->alpha, t->beta);
}

// ---- Reduce ----

CMX_INLINE bool cmx_is_short_reduce(const cmx_reduce_task *t) {
  return (t->formula == kCmxReduceSum || t->formula == kCmxReduceDot) &&
         cmx_is_short_vector(&t->a) && cmx_is_short_like(&t->b, &t->a) &&
         (t->total.dtype == kCuFloat || t->total.dtype == kCuDouble);
}

CMX_INLINE void cmx_run_short_reduce(const cmx_reduce_task *t) {
  const cmx_kernels *kernels = cmx_kernels_for(t->a.dtype);
  const int64_t n = cmx_view_elements(&t->a);
  const double total = t->formula == kCmxReduceSum ? kernels->sum_run(t->a.data, n)
                                                   : kernels->dot_run(t->a.data, t->b.data, n);
  if (t->total.dtype == kCuFloat) {
    *(float *)t->total.data = (float)total;
  } else {
    *(double *)t->total.data = total;
  }
}

// ---- Softmax ----

CMX_INLINE bool cmx_is_short_softmax(const cmx_softmax_task *t) {
  return t->form == kCmxSoftmaxPlain && t->column_length == 0 && !t->log_sums.present &&
         t->in.rows == 1 && cmx_is_short_vector(&t->in) && cmx_is_short_like(&t->out, &t->in);
}

CMX_INLINE void cmx_run_short_softmax(const cmx_softmax_task *t) {
  cmx_kernels_for(t->in.dtype)->softmax_run(t->out.data, t->in.data, t->in.cols);
}

// Runs a checked task if it is short. Returns false if the task is still to be run.
#define cmx_run_if_short(name, task) \
  (cmx_is_short_##name(task) && (cmx_run_short_##name(task), true))
