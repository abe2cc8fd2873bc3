// Decodes and range-checks the indexes of gathers, scatters and pools.
#pragma once

#include "base/task/primitives.h"

typedef enum { kCmxIndexValid, kCmxIndexEmpty, kCmxOutOfRange } cmx_index_status;

// One decoded entry of a list of indexes: an index i as [i, i + 1), a range, or a (row, column)
// pair.
typedef struct {
  int64_t first, second;
  cmx_index_status validity;
} cmx_entry;

typedef struct {
  const int32_t *data;
  int64_t count, step;
  cmx_index_form form;
} cmx_indexes;

static inline cmx_indexes cmx_indexes_in(const cmx_view *list, const cmx_index_form *form) {
  const bool pairs = form->kind == kCmxRanges || form->kind == kCmxPairs;
  const cmx_indexes indexes = {(const int32_t *)list->data, pairs ? list->rows : list->cols,
                               pairs ? list->row_step : list->col_step, *form};
  return indexes;
}

// Takes any task that has the fields `indexes` and `index`.
#define CMX_INDEXES_OF(task) cmx_indexes_in(&(task)->indexes, &(task)->index)

CMX_SHARED_INLINE cmx_index_status cmx_classify_index(const cmx_index_form *form, int64_t index) {
  if (__builtin_expect((uint64_t)index < (uint64_t)form->limit, true)) return kCmxIndexValid;
  return index < 0 && index >= form->lowest ? kCmxIndexEmpty : kCmxOutOfRange;
}

CMX_SHARED_INLINE cmx_entry cmx_entry_at(const cmx_indexes *indexes, int64_t i) {
  const cmx_index_form *form = &indexes->form;
  if (form->kind == kCmxGroups) {
    const cmx_entry group = {i * form->shift, cmx_min((i + 1) * form->shift, form->limit),
                             kCmxIndexValid};
    return group;
  }
  const int32_t *at = indexes->data + i * indexes->step;
  cmx_entry e = {at[0], (int64_t)at[0] + 1, cmx_classify_index(form, at[0])};
  if (form->kind == kCmxSingles) return e;
  e.second = at[1];
  const bool fits = form->kind == kCmxRanges ? e.first < e.second && e.second <= form->limit
                                             : (uint64_t)e.second < (uint64_t)form->second_limit;
  if (!fits)
    e.validity = form->kind == kCmxRanges && e.first == e.second ? kCmxIndexEmpty : kCmxOutOfRange;
  return e;
}

// The rows of `from` that are added up for one row of `to`, in one block of its columns.
typedef struct {
  int64_t first, count, step;
  cmx_index_status validity;
} cmx_row_run;

// `rows` is the height of `to`.
CMX_SHARED_INLINE cmx_row_run cmx_rows_to_gather(const cmx_indexes *indexes, int64_t row,
                                                 int64_t block, int64_t rows) {
  const cmx_index_form *form = &indexes->form;
  cmx_row_run run = {0, 1, 1, kCmxIndexValid};
  if (form->kind == kCmxShifts) {
    const int64_t offset = indexes->data != NULL ? indexes->data[block * indexes->step] : 0;
    run.first = cmx_clamp(row + form->shift + offset, form->lowest, form->limit - 1);
  } else if (form->kind == kCmxTiles) {
    run.first = row % form->limit;
    run.count = cmx_max(1, form->limit / rows);
    run.step = rows;
  } else {
    const cmx_entry e = cmx_entry_at(indexes, row);
    run.first = e.first;
    run.count = e.validity == kCmxIndexValid ? e.second - e.first : 0;
    run.validity = e.validity;
  }
  return run;
}

// Returns whether a gather adds tiles so large that a GPU processes each one whole. In that case
// `from` may be transposed.
static inline bool cmx_tiles_fill_a_gpu(const cmx_move_task *task) {
  enum { kMinSide = 64, kMinElements = 1 << 20 };
  const int64_t rows = cmx_min(task->to.rows, task->from.rows),
                cols = cmx_min(task->to.cols, task->from.cols);
  return task->index.kind == kCmxTiles && task->update == kCmxAdd && task->to.device != kCuHost &&
         cmx_min(rows, cols) >= kMinSide && rows * cols >= kMinElements;
}

static inline bool cmx_moves_single_rows(const cmx_move_task *task) {
  return task->index.kind == kCmxSingles && task->form != kCmxGatherColumns;
}

// Returns whether a move is as small as those of a decoding step or a prompt. A GPU has lean
// kernels for these. A longer scatter has to sort its indexes.
static inline bool cmx_moves_few_rows(const cmx_move_task *task) {
  enum { kMaxGathered = 64, kMaxScattered = 512, kMaxCols = 1 << 16 };
  return cmx_moves_single_rows(task) &&
         task->indexes.cols <= (task->form == kCmxScatter ? kMaxScattered : kMaxGathered) &&
         task->to.cols <= kMaxCols;
}

// Returns whether the back ends take `to` and `from` in different floating types. In any other move
// the source is converted first, which costs little unless only a small part of it is read.
static inline bool cmx_move_converts(const cmx_move_task *task) {
  return task->form == kCmxScatter ? cmx_moves_few_rows(task) : cmx_moves_single_rows(task);
}

// The kernels only copy int32, and they keep every bit of a float that they copy.
static inline cmx_move_task cmx_move_as_floats(const cmx_move_task *task) {
  cmx_move_task as_floats = *task;
  as_floats.to.dtype = as_floats.from.dtype = kCuFloat;
  return as_floats;
}

// Returns whether an entry leaves its target unchanged. With kCmxSet, an empty entry writes zeros.
CMX_SHARED bool cmx_skips_target(cmx_index_status validity, cmx_update update) {
  return validity == kCmxOutOfRange || (validity == kCmxIndexEmpty && update != kCmxSet);
}

// ---- kCmxElements ----

typedef struct {
  cmx_view out, matrix, weights;
  cmx_indexes indexes;
  double addend;
  bool leaves_logs;  // writes each posterior in place of its weighted log, for SIMD code to finish
} cmx_element_job;

static inline cmx_element_job cmx_element_job_of(const cmx_elements_task *task) {
  const cmx_element_job job = {task->out,    task->matrix, task->weights, CMX_INDEXES_OF(task),
                               task->addend, false};
  return job;
}

CMX_SHARED_INLINE cmx_index_status cmx_visit_element(const cmx_element_job *job,
                                                     cmx_element_form form, int64_t i) {
  const double min_posterior = 1e-20;
  const cmx_entry e = cmx_entry_at(&job->indexes, i);
  if (e.validity != kCmxIndexValid) return e.validity;
  const bool pairs = job->indexes.form.kind == kCmxPairs;
  const int64_t row = pairs ? e.first : i, col = pairs ? e.second : e.first;
  if (job->matrix.dtype == kCuInt32) {  // only a look-up takes this type
    *(int32_t *)cmx_view_at(&job->out, 0, i) = *(int32_t *)cmx_view_at(&job->matrix, row, col);
    return kCmxIndexValid;
  }
  const double x = cmx_view_get(&job->matrix, row, col);
  const double posterior = x < min_posterior ? min_posterior : x;
  if (form == kCmxLookUp) cmx_view_set(&job->out, 0, i, x);
  if (form == kCmxAddToElement || form == kCmxCrossEntropy)
    cmx_view_set(&job->matrix, row, col, x + job->addend);
  if (form == kCmxCrossEntropy) {
    cmx_view_set(&job->out, 0, i,
                 job->out.dtype != kCuDouble ? logf((float)posterior) : log(posterior));
  }
  if (form == kCmxWeightedCrossEntropy) {
    const double weight = cmx_view_get(&job->weights, 0, i);
    cmx_view_set(&job->out, 0, i, job->leaves_logs ? posterior : weight * log(posterior));
    cmx_view_set(&job->out, 1, i, weight);
    cmx_view_set(&job->out, 2, i, weight / posterior);
  }
  return kCmxIndexValid;
}
