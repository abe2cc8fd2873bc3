// The one form in which the back ends see memory. A step for each axis makes a transposed matrix, a
// column and a diagonal all the same thing. A vector is one row.
#pragma once

#include "base/task/dtype.h"

typedef struct {
  char *data;
  int64_t rows, cols;
  int64_t row_step, col_step;  // in elements
  CuDtype dtype;
  CuDevice device;
  // For checks and messages; the back ends ignore these, apart from a few flags.
  const char *name;  // the public parameter's
  uint64_t handle;
  uint32_t flags;
  bool present;  // `{0}` is an operand that is absent
} cmx_view;

// The flags that the back ends see.
enum {
  kCmxScalar = 1 << 11,       // a `double *` that the caller waits for
  kCmxConjugated = 1 << 16,   // a product's complex factor
  kCmxAccumulates = 1 << 17,  // a map's sum that adds beta times its old value
  kCmxPrepacked = 1 << 18,    // a CuWeights: see weights.h
};

CMX_SHARED bool cmx_view_is_conjugated(const cmx_view *v) { return v->flags & kCmxConjugated; }
CMX_SHARED bool cmx_view_is_present(const cmx_view *v) { return v->present; }
CMX_SHARED bool cmx_view_is_empty(const cmx_view *v) { return v->rows == 0 || v->cols == 0; }

// Whether it is a matrix whose columns, not its rows, are contiguous. A single line is neither way
// round.
CMX_SHARED bool cmx_view_is_transposed(const cmx_view *v) {
  return v->rows > 1 && v->cols > 1 && v->col_step != 1;
}

CMX_SHARED char *cmx_view_at(const cmx_view *v, int64_t row, int64_t col) {
  return v->data + (row * v->row_step + col * v->col_step) * cmx_dtype_size(v->dtype);
}

// An element of a floating view. Any other type reads as NaN, and is not written.
CMX_SHARED double cmx_view_get(const cmx_view *v, int64_t row, int64_t col) {
  const int64_t at = row * v->row_step + col * v->col_step;
  if (v->dtype == kCuFloat) return ((const float *)v->data)[at];
  if (v->dtype == kCuDouble) return ((const double *)v->data)[at];
  if (!cmx_dtype_is_16bit(v->dtype)) return NAN;
  return cmx_decode_16(((const uint16_t *)v->data)[at], cmx_fraction_bits(v->dtype));
}

CMX_SHARED void cmx_view_set(const cmx_view *v, int64_t row, int64_t col, double x) {
  const int64_t at = row * v->row_step + col * v->col_step;
  if (v->dtype == kCuFloat) {
    ((float *)v->data)[at] = (float)x;
  } else if (v->dtype == kCuDouble) {
    ((double *)v->data)[at] = x;
  } else if (cmx_dtype_is_16bit(v->dtype)) {
    ((uint16_t *)v->data)[at] = cmx_encode_16(x, cmx_fraction_bits(v->dtype));
  }
}

// The bytes from the start of the first element to the end of the last, which must exist.
static inline uintptr_t cmx_view_reach(const cmx_view *v) {
  const int64_t last = (v->rows - 1) * v->row_step + (v->cols - 1) * v->col_step;
  return (uintptr_t)((last + 1) * cmx_dtype_size(v->dtype));
}

CMX_SHARED cmx_view cmx_view_transposed(cmx_view v) {
  cmx_view t = v;
  t.rows = v.cols;
  t.cols = v.rows;
  t.row_step = v.col_step;
  t.col_step = v.row_step;
  return t;
}

// Rows with no gap between them in a block of memory that the library has to hand.
static inline cmx_view cmx_view_tight(void *data, int64_t rows, int64_t cols, CuDtype t,
                                      CuDevice d) {
  const cmx_view v = {(char *)data, rows, cols, cols, 1, t, d, "scratch", 0, 0, true};
  return v;
}

// Whether the elements, in row-major order, are evenly spaced.
static inline bool cmx_view_is_one_line(const cmx_view *v) {
  return v->rows <= 1 || v->cols == 1 || v->row_step == v->cols * v->col_step;
}

static inline void cmx_view_make_one_line(cmx_view *v) {
  if (v->rows == 1) return;
  if (v->cols == 1) v->col_step = v->row_step;
  v->cols *= v->rows;
  v->rows = 1;
}

// Joins the rows of one view, or of two of one shape, into a single long row if their layouts
// allow it, so that narrow matrices keep kernels busy. Row-major order is kept. b may be NULL.
static inline void cmx_view_join_rows(cmx_view *a, cmx_view *b) {
  if (!cmx_view_is_one_line(a) || (b != NULL && !cmx_view_is_one_line(b))) return;
  cmx_view_make_one_line(a);
  if (b != NULL) cmx_view_make_one_line(b);
}

// Joins the rows of a copy, and transposes it if need be, so that it writes along rows as they are
// stored.
static inline void cmx_view_order_copy(cmx_view *to, cmx_view *from) {
  cmx_view_join_rows(to, from);
  if (to->col_step == 1 || to->rows == 1) return;
  *to = cmx_view_transposed(*to);
  *from = cmx_view_transposed(*from);
}

typedef struct {
  int64_t row, rows, col, cols;
} cmx_block;

static inline cmx_view cmx_view_block(const cmx_view *v, cmx_block block) {
  cmx_view part = *v;
  part.data = cmx_view_at(v, block.row, block.col);
  part.rows = block.rows;
  part.cols = block.cols;
  return part;
}
