// The primitives that take indexes. This file handles single elements and reports bad indexes, and
// simd/ does the rest.
#include <inttypes.h>

#include "base/task/attention.h"
#include "base/task/index.h"
#include "matrix/cpu.h"
#include "matrix/kernels.h"

static CuStatus check_indexes(const cmx_view *list, const cmx_index_form *form) {
  if (form->kind == kCmxShifts) return kCuOk;  // shifts are clamped to the range
  const cmx_indexes indexes = cmx_indexes_in(list, form);
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.validity != kCmxOutOfRange) continue;
    if (indexes.form.kind == kCmxSingles) {
      return cmx_fail(kCuErrorRange,
                      "%s[%" PRId64 "] = %" PRId64 " is out of range, and was skipped", list->name,
                      i, e.first);
    }
    return cmx_fail(kCuErrorRange,
                    "%s[%" PRId64 "] = (%" PRId64 ", %" PRId64 ") is out of range, and was skipped",
                    list->name, i, e.first, e.second);
  }
  return kCuOk;
}

// Assigning the constants to the job's fields lets the compiler remove the tests of them.
enum { kAsGiven = -1 };
CMX_INLINE bool visit_all(cmx_element_job job, cmx_element_form form, cmx_index_kind kind,
                          CuDtype t) {
  if (t != kAsGiven) job.out.dtype = job.matrix.dtype = job.weights.dtype = t;
  job.indexes.form.kind = kind;
  if (kind == kCmxPairs) job.matrix.col_step = 1;
  bool skipped = false;
#pragma GCC unroll 4
  for (int64_t i = 0; i < job.indexes.count; i++) {
    if (__builtin_expect(cmx_visit_element(&job, form, i) == kCmxOutOfRange, false)) skipped = true;
  }
  return skipped;
}

CMX_INLINE bool scatter_all(const cmx_move_task *task, CuDtype t) {
  cmx_indexes indexes = CMX_INDEXES_OF(task);
  cmx_view out = task->to, a = task->from;
  const double alpha = task->alpha;
  const bool sets = task->update == kCmxSet;
  indexes.form.kind = kCmxPairs;
  out.dtype = a.dtype = t;
  out.col_step = 1;
  bool skipped = false;
#pragma GCC unroll 4
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.validity != kCmxIndexValid) {
      skipped = true;
      continue;
    }
    const double x = cmx_view_get(&a, i, 0);
    cmx_view_set(&out, e.first, e.second,
                 sets ? x : cmx_view_get(&out, e.first, e.second) + alpha * x);
  }
  return skipped;
}

CMX_INLINE bool visit_as(const cmx_elements_task *task, CuDtype t) {
  const cmx_element_job job = cmx_element_job_of(task);
  switch (task->form) {
    case kCmxAddToElement: return visit_all(job, kCmxAddToElement, kCmxSingles, t);
    case kCmxCrossEntropy: return visit_all(job, kCmxCrossEntropy, kCmxSingles, t);
    case kCmxWeightedCrossEntropy: return visit_all(job, kCmxWeightedCrossEntropy, kCmxPairs, t);
    case kCmxLookUp: break;
  }
  return task->index.kind == kCmxPairs ? visit_all(job, kCmxLookUp, kCmxPairs, t)
                                       : visit_all(job, kCmxLookUp, kCmxSingles, t);
}

CuStatus cmx_cpu_elements(const cmx_elements_task *task) {
  const bool converts = task->form == kCmxLookUp && task->out.dtype != task->matrix.dtype;
  const CuDtype t = converts ? kAsGiven : task->matrix.dtype;
  const bool skipped = t == kCuFloat    ? visit_as(task, kCuFloat)
                       : t == kCuDouble ? visit_as(task, kCuDouble)
                                        : visit_as(task, kAsGiven);
  return skipped ? check_indexes(&task->indexes, &task->index) : kCuOk;
}

static CuStatus move_lines(const cmx_move_task *task) {
  if (task->to.dtype != kCuInt32)
    return cmx_kernels_for(task->to.dtype == kCuDouble ? kCuDouble : task->from.dtype)->move(task);
  const cmx_move_task as_floats = cmx_move_as_floats(task);
  return cmx_kernels_for(kCuFloat)->move(&as_floats);
}

CuStatus cmx_cpu_move(const cmx_move_task *task) {
  if (task->index.kind != kCmxPairs) {
    CMX_TRY(move_lines(task));
    return check_indexes(&task->indexes, &task->index);
  }
  const bool skipped =
      task->from.dtype == kCuFloat ? scatter_all(task, kCuFloat) : scatter_all(task, kCuDouble);
  return skipped ? check_indexes(&task->indexes, &task->index) : kCuOk;
}

CuStatus cmx_cpu_pool(const cmx_pool_task *task) {
  CMX_TRY(cmx_kernels_for(task->in.dtype)->pool(task));
  return check_indexes(&task->indexes, &task->index);
}

CuStatus cmx_cpu_weights(const cmx_weights_task *task) {
  CMX_TRY(cmx_kernels_for(kCuFloat)->weights(task));
  return check_indexes(&task->indexes, &task->index);
}

// Ranges in ascending order, as is usual, take one comparison each.
static CuStatus check_queries_apart(const cmx_attention_task *t) {
  int64_t end = 0;  // of all the ranges so far
  for (int64_t s = 0; s < t->sequences; s++) {
    const cmx_interval own = cmx_sequence_at(t, s).queries;
    for (int64_t other = 0; other < s && own.first < end && cmx_length_of(own) > 0; other++) {
      if (cmx_intersects(own, cmx_sequence_at(t, other).queries))
        return cmx_fail(kCuErrorRange,
                        "the query ranges of sequences %" PRId64 " and %" PRId64 " overlap", other,
                        s);
    }
    end = cmx_max(end, own.end);
  }
  return kCuOk;
}

// Checks the entries of the table that a sequence's queries can see.
static CuStatus check_key_rows(const cmx_attention_task *t, const cmx_sequence *s) {
  if (!cmx_view_is_present(&t->key_rows) || cmx_length_of(s->queries) == 0) return kCuOk;
  for (int64_t key = s->keys.first + cmx_visible_keys(t, s, s->queries.first).first;
       key < s->keys.end; key++) {
    if (cmx_key_row(t, key) >= 0) continue;
    return cmx_fail(kCuErrorRange,
                    "key_rows[%" PRId64 "] = %" PRId32 " is out of range, and was masked", key,
                    *(const int32_t *)cmx_view_at(&t->key_rows, 0, key));
  }
  return kCuOk;
}

CuStatus cmx_cpu_attention(const cmx_attention_task *task) {
  CMX_TRY(check_queries_apart(task));
  CMX_TRY(cmx_kernels_for(kCuFloat)->attention(task));
  for (int64_t s = 0; s < task->sequences; s++) {
    const cmx_sequence sequence = cmx_sequence_at(task, s);
    if (!sequence.is_valid)
      return cmx_fail(kCuErrorRange, "sequence %" PRId64 " is out of range, and was skipped", s);
    CMX_TRY(check_key_rows(task, &sequence));
  }
  return kCuOk;
}
