// Converting and transposing copies. A transposition transposes square tiles in registers, so that
// both the loads and the stores are whole vectors.
#include "matrix/simd/simd.h"

CMX_INLINE void copy_rows(span to, int64_t to_step, span from, int64_t from_step, int64_t rows,
                          int64_t cols) {
  for (int64_t row = 0; row < rows; row++) {
    const span target = span_moved(to, row * to_step);
    const span source = span_moved(from, row * from_step);
    FOR_EACH_VECTOR(0, cols, span_store(target, i, count, span_load(source, i, count, 0)););
  }
}

// Strided elements gain nothing from SIMD.
static void copy_with_gaps(const cmx_view *to, const cmx_view *from) {
  const int64_t cols = to->cols, to_step = to->col_step, from_step = from->col_step;
  for (int64_t row = 0; row < to->rows; row++) {
    real *target = (real *)cmx_view_at(to, row, 0);
    const real *source = (const real *)cmx_view_at(from, row, 0);
    _Pragma("GCC unroll 8") for (int64_t col = 0; col < cols; col++) target[col * to_step] =
        source[col * from_step];
  }
}

// `from` runs down the tile's first column and `to` along its first row.
CMX_INLINE void transpose_tile(span to, int64_t to_step, span from, int64_t from_step, int64_t rows,
                               int64_t cols) {
  vec tile[kLanes];
  span_load_tile(tile, from, from_step, cols, rows);
  vec_transpose(tile);
  UNROLLED for (int row = 0; row < kLanes; row++) {
    if (row < rows) span_store(span_moved(to, row * to_step), 0, cols, tile[row]);
  }
}

static void copy_transposed(const cmx_view *to, const cmx_view *from) {
  for (int64_t row = 0; row < to->rows; row += kLanes) {
    for (int64_t col = 0; col < to->cols; col += kLanes) {
      const int64_t rows = cmx_min(kLanes, to->rows - row), cols = cmx_min(kLanes, to->cols - col);
      const span target = span_of_row(to, row, col);
      const span source = {cmx_view_at(from, row, col), from->row_step, from->dtype};
      if (rows == kLanes && cols == kLanes && span_is_native(target) && span_is_native(source)) {
        transpose_tile(span_native(target), to->row_step, span_native(source), from->col_step,
                       kLanes, kLanes);
      } else {
        transpose_tile(target, to->row_step, source, from->col_step, rows, cols);
      }
    }
  }
}

void CMX_SIMD(copy_block)(const cmx_view *to, const cmx_view *from) {
  const span target = span_of_row(to, 0, 0), source = span_of_row(from, 0, 0);
  if (to->rows > 1 && from->row_step > 0 && from->row_step < from->col_step) {
    copy_transposed(to, from);
  } else if (span_is_native(target) && span_is_native(source)) {
    copy_rows(span_native(target), to->row_step, span_native(source), from->row_step, to->rows,
              to->cols);
  } else if (to->dtype == kRealType && from->dtype == kRealType) {
    copy_with_gaps(to, from);
  } else if (CMX_REAL_BITS == 64 && target.step == 1 && source.step == 1 && to->dtype == kCuFloat) {
    copy_rows((span){to->data, 1, kCuFloat}, to->row_step, span_native(source), from->row_step,
              to->rows, to->cols);
  } else if (CMX_REAL_BITS == 64 && target.step == 1 && source.step == 1 &&
             from->dtype == kCuFloat) {
    copy_rows(span_native(target), to->row_step, (span){from->data, 1, kCuFloat}, from->row_step,
              to->rows, to->cols);
  } else {
    copy_rows(target, to->row_step, source, from->row_step, to->rows, to->cols);
  }
}
