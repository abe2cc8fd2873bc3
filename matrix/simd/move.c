// Gathers, and scatters of rows. Threads share a gather by rows. They share a scatter by columns,
// so that each target still takes its entries in order.
#include "base/index.h"
#include "base/parallel.h"
#include "matrix/simd/simd.h"

CMX_INLINE real *row_of(const cmx_view *v, int64_t row) {
  return (real *)v->data + row * v->row_step;
}

CMX_INLINE void update_run(cmx_update update, real *to, const real *from, int64_t n, real alpha) {
  if (update == kCmxSet) {
    FOR_EACH_VECTOR_UNROLLED(n, vec_store(to + i, count, vec_load(from + i, count, 0)););
  } else if (update == kCmxAdd) {
    FOR_EACH_VECTOR_UNROLLED(n,
                             vec_update(to + i, count, alpha * vec_load(from + i, count, 0), 1););
  } else {
    FOR_EACH_VECTOR_UNROLLED(
        n, vec_store(to + i, count, vec_load(to + i, count, 0) * vec_load(from + i, count, 0)););
  }
}

static void gather_rows(void *context, int64_t first, int64_t last) {
  const cmx_move_task *task = context;
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t width = cmx_min(task->to.cols, task->from.cols);
  for (int64_t row = first; row < last; row++) {
    for (int64_t block = 0; block * width < task->to.cols; block++) {
      const cmx_row_run run = cmx_rows_to_gather(&indexes, row, block, task->to.rows);
      real *to = row_of(&task->to, row) + block * width;
      cmx_update update = task->update;
      if (cmx_leaves_target(run.verdict, update)) continue;
      if (run.count == 0) memset(to, 0, (size_t)width * sizeof(real));
      for (int64_t n = 0; n < run.count; n++) {
        for (int64_t col = 0; col < task->from.cols; col += width, update = kCmxAdd)
          update_run(update, to, row_of(&task->from, run.first + n * run.step) + col, width,
                     (real)task->alpha);
      }
    }
  }
}

CMX_INLINE void gather_from_row(cmx_update update, real *to, const real *from,
                                cmx_indexes indexes) {
  _Pragma("GCC unroll 4") for (int64_t col = 0; col < indexes.count; col++) {
    const int64_t index = indexes.data[col * indexes.step];
    const cmx_verdict verdict = cmx_judge_single(&indexes.form, index);
    if (verdict == kCmxPicks) {
      to[col] = update == kCmxSet ? from[index] : to[col] + from[index];
    } else if (!cmx_leaves_target(verdict, update)) {
      to[col] = 0;
    }
  }
}

// No prefetcher can follow the indexes, so a row that they cover well is fetched in order first.
static void gather_columns(void *context, int64_t first, int64_t last) {
  enum { kLine = 64 / sizeof(real) };
  const cmx_move_task *task = context;
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t fetched = task->from.cols <= 4 * indexes.count ? task->from.cols : 0;
  for (int64_t row = first; row < last; row++) {
    real *to = row_of(&task->to, row);
    const real *from = row_of(&task->from, row);
    for (int64_t col = 0; col < fetched; col += kLine) __builtin_prefetch(from + col);
    task->update == kCmxSet ? gather_from_row(kCmxSet, to, from, indexes)
                            : gather_from_row(kCmxAdd, to, from, indexes);
  }
}

enum { kScatterCols = 256 };

static void scatter_rows(void *context, int64_t first, int64_t last) {
  const cmx_move_task *task = context;
  const cmx_indexes indexes = CMX_INDEXES_OF(task);
  const int64_t col = first * kScatterCols, n = cmx_min(last * kScatterCols, task->from.cols) - col;
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.verdict == kCmxPicks)
      update_run(task->update, row_of(&task->to, e.first) + col, row_of(&task->from, i) + col, n,
                 (real)task->alpha);
  }
}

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
