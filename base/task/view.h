// The strided view through which the back ends see all memory. With a stride for each axis, a
// transposed matrix, a column and a diagonal need no special code. A vector is one row.
#pragma once

#include "base/task/dtype.h"

typedef struct {
  char *data;
  int64_t rows, cols;
  int64_t row_step, col_step;  // the strides, in elements
  CuDtype dtype;
  CuDevice device;
  // These serve checks and messages. The back ends ignore them, apart from a few flags.
  const char *name;  // of the public function's parameter
  uint64_t handle;
  uint32_t flags;
  bool present;  // false in `{0}`, which stands for an absent operand
} cmx_view;

// The flags that the back ends see.
enum {
  kCmxScalar = 1 << 11,       // a result that is returned through a `double *`
  kCmxConjugated = 1 << 16,   // a complex operand of a product, to be conjugated
  kCmxAccumulates = 1 << 17,  // a map's sum that adds beta times its old value
  kCmxPrepacked = 1 << 18,    // a CuWeights: see weights.h
};

CMX_SHARED bool cmx_view_is_conjugated(const cmx_view *v) { return v->flags & kCmxConjugated; }
CMX_SHARED bool cmx_view_is_present(const cmx_view *v) { return v->present; }
CMX_SHARED bool cmx_view_is_empty(const cmx_view *v) { return v->rows == 0 || v->cols == 0; }

// Returns whether a matrix is stored by columns. A single row or column never counts as transposed.
CMX_SHARED bool cmx_view_is_transposed(const cmx_view *v) {
  return v->rows > 1 && v->cols > 1 && v->col_step != 1;
}

CMX_SHARED char *cmx_view_at(const cmx_view *v, int64_t row, int64_t col) {
  return v->data + (row * v->row_step + col * v->col_step) * cmx_dtype_size(v->dtype);
}

// Reads an element of a floating view. Any other type reads as NaN, and cmx_view_set ignores it.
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

// Returns the bytes from the start of the first element to the end of the last. v must not be
// empty.
static inline uintptr_t cmx_view_extent(const cmx_view *v) {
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

// Returns a contiguous row-major view of the library's own memory.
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

// Flattens one view, or two of the same shape, into a single row if their strides allow it, so that
// kernels stay efficient on skinny matrices. Row-major order is kept. b may be NULL.
static inline void cmx_view_join_rows(cmx_view *a, cmx_view *b) {
  if (!cmx_view_is_one_line(a) || (b != NULL && !cmx_view_is_one_line(b))) return;
  cmx_view_make_one_line(a);
  if (b != NULL) cmx_view_make_one_line(b);
}

// Flattens the operands of a copy, and transposes both if needed, so that it writes contiguously.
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
