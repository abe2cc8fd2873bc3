// Work on single elements that indexes pick, and the report of an index that is out of range.
#include <inttypes.h>

#include "base/index.h"
#include "matrix/cpu.h"

CuStatus cmx_cpu_check_indexes(const cmx_task *task) {
  const cmx_indexes indexes = cmx_indexes_of(task);
  if (indexes.form.kind > kCmxCells) return kCuOk;
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.verdict != kCmxOutOfRange) continue;
    if (indexes.form.kind == kCmxSingles) {
      return cmx_fail(kCuErrorRange,
                      "%s[%" PRId64 "] = %" PRId64 " is out of range, and was skipped",
                      task->b.name, i, e.first);
    }
    return cmx_fail(kCuErrorRange,
                    "%s[%" PRId64 "] = (%" PRId64 ", %" PRId64 ") is out of range, and was skipped",
                    task->b.name, i, e.first, e.second);
  }
  return kCuOk;
}

// Restating the constants in the job lets the compiler drop the tests of them.
CMX_INLINE bool visit_all(cmx_element_job job, cmx_element_form form, cmx_index_kind kind,
                          CuDtype t) {
  job.out.dtype = job.matrix.dtype = job.weights.dtype = t;
  job.indexes.form.kind = kind;
  if (kind == kCmxCells) job.matrix.col_step = 1;
  bool skipped = false;
#pragma GCC unroll 4
  for (int64_t i = 0; i < job.indexes.count; i++) {
    if (__builtin_expect(cmx_visit_element(&job, form, i) == kCmxOutOfRange, false)) skipped = true;
  }
  return skipped;
}

CMX_INLINE bool scatter_all(const cmx_task *task, CuDtype t) {
  cmx_indexes indexes = cmx_indexes_of(task);
  cmx_view out = task->out, a = task->a;
  const double alpha = task->alpha;
  indexes.form.kind = kCmxCells;
  out.dtype = a.dtype = t;
  out.col_step = 1;
  bool skipped = false;
#pragma GCC unroll 4
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.verdict != kCmxPicks) {
      skipped = true;
      continue;
    }
    cmx_view_set(&out, e.first, e.second,
                 cmx_view_get(&out, e.first, e.second) + alpha * cmx_view_get(&a, i, 0));
  }
  return skipped;
}

CMX_INLINE bool visit_as(const cmx_task *task, CuDtype t) {
  if (task->primitive == kCmxScatter) return scatter_all(task, t);
  const cmx_element_job job = cmx_element_job_of(task);
  switch (task->variant) {
    case kCmxBump: return visit_all(job, kCmxBump, kCmxSingles, t);
    case kCmxCrossEntropy: return visit_all(job, kCmxCrossEntropy, kCmxSingles, t);
    case kCmxWeightedCrossEntropy: return visit_all(job, kCmxWeightedCrossEntropy, kCmxCells, t);
    default:
      return task->index.kind == kCmxCells ? visit_all(job, kCmxLookUp, kCmxCells, t)
                                           : visit_all(job, kCmxLookUp, kCmxSingles, t);
  }
}

CuStatus cmx_cpu_elements(const cmx_task *task) {
  const bool skipped =
      task->a.dtype == kCuFloat ? visit_as(task, kCuFloat) : visit_as(task, kCuDouble);
  return skipped ? cmx_cpu_check_indexes(task) : kCuOk;
}
