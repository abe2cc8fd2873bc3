// Gathers, and scatters of rows. Threads share a gather by rows. They share a scatter by columns,
// so that each target still takes its entries in order.
#include "base/parallel.h"
#include "base/task/index.h"
#include "matrix/simd/simd.h"

CMX_INLINE void update_spans(cmx_update update, span to, span from, int64_t n, real alpha) {
  if (update == kCmxSet) {
    FOR_EACH_VECTOR_UNROLLED(n, span_store(to, i, count, span_load(from, i, count, 0)););
  } else if (update == kCmxAdd) {
    FOR_EACH_VECTOR_UNROLLED(
        n, span_store(to, i, count,
                      span_load(to, i, count, 0) + alpha * span_load(from, i, count, 0)););
  } else {
    FOR_EACH_VECTOR_UNROLLED(
        n, span_store(to, i, count, span_load(to, i, count, 0) * span_load(from, i, count, 0)););
  }
}

static void update_any_run(cmx_update update, span to, span from, int64_t n, real alpha) {
  if (update == kCmxSet && to.dtype == from.dtype) {
    memcpy(to.data, from.data, (size_t)(n * cmx_dtype_size(to.dtype)));
  } else {
    update_spans(update, to, from, n, alpha);
  }
}

// Returns part of a row. `native` promises that the operand's type is `real`.
CMX_INLINE span run_at(const cmx_view *v, int64_t row, int64_t col, bool native) {
  return span_moved((span){v->data, 1, native ? kRealType : v->dtype}, row * v->row_step + col);
}

CMX_INLINE void update_run(cmx_update update, span to, span from, int64_t n, real alpha) {
  span_is_native(to) && span_is_native(from)
      ? update_spans(update, span_native(to), span_native(from), n, alpha)
      : update_any_run(update, to, from, n, alpha);
}

// Defines a body for cmx_parallel_for from a function that is also told whether both operands are
// `real`, so that the function is specialised for that case.
#define FOR_EITHER_TYPE(name)                                    \
  static void name(void *context, int64_t first, int64_t last) { \
    const cmx_move_task *task = context;                         \
    task->to.dtype == kRealType && task->from.dtype == kRealType \
        ? name##_as(task, first, last, true)                     \
        : name##_as(task, first, last, false);                   \
  }

CMX_INLINE void gather_rows_as(const cmx_move_task *task, int64_t first, int64_t last,
                               bool native) {
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t width = cmx_min(task->to.cols, task->from.cols);
  for (int64_t row = first; row < last; row++) {
    for (int64_t block = 0; block * width < task->to.cols; block++) {
      const cmx_row_run run = cmx_rows_to_gather(&indexes, row, block, task->to.rows);
      const span to = run_at(&task->to, row, block * width, native);
      cmx_update update = task->update;
      if (cmx_skips_target(run.validity, update)) continue;
      if (run.count == 0) memset(to.data, 0, (size_t)(width * cmx_dtype_size(to.dtype)));
      for (int64_t n = 0; n < run.count; n++) {
        for (int64_t col = 0; col < task->from.cols; col += width, update = kCmxAdd)
          update_run(update, to, run_at(&task->from, run.first + n * run.step, col, native), width,
                     (real)task->alpha);
      }
    }
  }
}

FOR_EITHER_TYPE(gather_rows)

CMX_INLINE void gather_from_row(cmx_update update, span to, span from, cmx_indexes indexes) {
  _Pragma("GCC unroll 4") for (int64_t col = 0; col < indexes.count; col++) {
    const int64_t index = indexes.data[col * indexes.step];
    const cmx_index_status validity = cmx_classify_index(&indexes.form, index);
    if (validity == kCmxIndexValid) {
      const real x = span_element(from, index);
      span_set_element(to, col, update == kCmxSet ? x : span_element(to, col) + x);
    } else if (!cmx_skips_target(validity, update)) {
      span_set_element(to, col, 0);
    }
  }
}

// No hardware prefetcher can follow indexes, so a row that they cover densely is first prefetched
// in order.
CMX_INLINE void gather_columns_as(const cmx_move_task *task, int64_t first, int64_t last,
                                  bool native) {
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t fetched = task->from.cols <= 4 * indexes.count ? task->from.cols : 0;
  for (int64_t row = first; row < last; row++) {
    const span to = run_at(&task->to, row, 0, native), from = run_at(&task->from, row, 0, native);
    for (int64_t at = 0; at < fetched * cmx_dtype_size(from.dtype); at += 64)
      __builtin_prefetch(from.data + at);
    task->update == kCmxSet ? gather_from_row(kCmxSet, to, from, indexes)
                            : gather_from_row(kCmxAdd, to, from, indexes);
  }
}

FOR_EITHER_TYPE(gather_columns)

enum { kScatterCols = 256 };

CMX_INLINE void scatter_rows_as(const cmx_move_task *task, int64_t first, int64_t last,
                                bool native) {
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t col = first * kScatterCols, n = cmx_min(last * kScatterCols, task->from.cols) - col;
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.validity == kCmxIndexValid)
      update_run(task->update, run_at(&task->to, e.first, col, native),
                 run_at(&task->from, i, col, native), n, (real)task->alpha);
  }
}

FOR_EITHER_TYPE(scatter_rows)

CuStatus CMX_SIMD(move)(const cmx_move_task *task) {
  const int64_t written = task->to.rows * task->to.cols, read = task->from.rows * task->from.cols;
  void *context = (void *)task;
  switch (task->form) {
    case kCmxGatherRows:
      cmx_parallel_for(task->to.rows, 2 * (written + read), gather_rows, context);
      break;
    case kCmxGatherColumns:
      cmx_parallel_for(task->to.rows, 8 * written, gather_columns, context);
      break;
    case kCmxScatter:
      cmx_parallel_for(cmx_ceil_div(task->from.cols, kScatterCols), 2 * read, scatter_rows,
                       context);
  }
  return kCuOk;
}
