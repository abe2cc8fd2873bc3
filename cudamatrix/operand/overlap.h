// Tests whether views share memory. Comparing address ranges is not enough, because column ranges
// of one matrix interleave without overlapping.
#pragma once

#include "base/error.h"
#include "base/task/view.h"

// Whether any byte belongs to an element of both.
bool cmx_views_overlap(const cmx_view *a, const cmx_view *b);

// A quick test that rules out most pairs: views of different objects, and absent views.
CMX_INLINE bool cmx_may_overlap(const cmx_view *a, const cmx_view *b) {
  return a->data != NULL && (a->handle == b->handle || a->handle == 0 || b->handle == 0);
}

// Whether two views of one shape are the same elements in the same order. GCC would merge
// consecutive tests of the type and the device into one load, which forces the views into memory.
CMX_INLINE bool cmx_views_coincide(const cmx_view *a, const cmx_view *b) {
  return a->dtype == b->dtype && a->data == b->data && a->device == b->device &&
         (a->rows == 1 || a->row_step == b->row_step) &&
         (a->cols == 1 || a->col_step == b->col_step);
}

// The same for views of any shapes.
CMX_INLINE bool cmx_same_elements(const cmx_view *a, const cmx_view *b) {
  return a->rows == b->rows && a->cols == b->cols && cmx_views_coincide(a, b);
}

// Whether every element of `part` is certainly one of `whole`.
bool cmx_view_covers(const cmx_view *whole, const cmx_view *part);

// Bounds on the bytes of one or more views. The bytes lie in [start, end). Unless `pitch` is 0,
// they also lie in bands of `width` bytes, which start at `band` plus any multiple of `pitch`.
typedef struct {
  int64_t start, end;
  int64_t band, width, pitch;
} cmx_bounds;

// The view must not be empty.
cmx_bounds cmx_bounds_of(const cmx_view *v);
cmx_bounds cmx_bounds_joined(const cmx_bounds *a, const cmx_bounds *b);
bool cmx_bounds_meet(const cmx_bounds *a, const cmx_bounds *b);
