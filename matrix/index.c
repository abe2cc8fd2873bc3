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

// ---- Single elements ----
//
// The specialised loops stop at a bad index, so that they have no jumps. Assigning constants to the
// operands' fields lets the compiler remove the tests of them.

CMX_INLINE int64_t visit_valid(cmx_element_job job, cmx_element_form form) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i < job.indexes.count; i++) {
    if (__builtin_expect(cmx_visit_element(&job, form, i) == kCmxOutOfRange, false)) break;
  }
  return i;
}

// Returns how many entries it visited.
CMX_INLINE int64_t visit_as(const cmx_elements_task *task, cmx_element_form form,
                            cmx_index_kind kind, CuDtype t) {
  cmx_element_job job = cmx_element_job_of(task);
  job.out.dtype = job.matrix.dtype = job.weights.dtype = t;
  job.indexes.form.kind = kind;
  job.leaves_logs = true;
  if (kind == kCmxPairs) job.matrix.col_step = 1;
  const int64_t entry = kind == kCmxPairs ? 2 : 1;
  if (form != kCmxLookUp || job.indexes.step != entry || job.out.col_step != 1)
    return visit_valid(job, form);
  job.indexes.step = entry, job.out.col_step = 1;
  return visit_valid(job, form);
}

// Each loop is a function of its own, so that it has all the registers.
#define DEFINE_VISIT(name, form, kind)                                             \
  __attribute__((noinline)) static int64_t name(const cmx_elements_task *task) {   \
    return task->matrix.dtype == kCuFloat ? visit_as(task, form, kind, kCuFloat)   \
                                          : visit_as(task, form, kind, kCuDouble); \
  }
DEFINE_VISIT(look_up_singles, kCmxLookUp, kCmxSingles)
DEFINE_VISIT(look_up_pairs, kCmxLookUp, kCmxPairs)
DEFINE_VISIT(add_to_elements, kCmxAddToElement, kCmxSingles)
DEFINE_VISIT(cross_entropy, kCmxCrossEntropy, kCmxSingles)
DEFINE_VISIT(weigh_posteriors, kCmxWeightedCrossEntropy, kCmxPairs)

static int64_t weighted_cross_entropy(const cmx_elements_task *task) {
  const int64_t n = weigh_posteriors(task);
  const cmx_kernels *kernels = cmx_kernels_for(task->out.dtype);
  const void *const in[kCmxStepInputs] = {task->out.data, cmx_view_at(&task->out, 1, 0)};
  kernels->map_run(kCmxMapLog, task->out.data, in, n, 0, 0);
  kernels->map_run(kCmxMapMultiply, task->out.data, in, n, 0, 0);
  return n;
}

static int64_t visit_quickly(const cmx_elements_task *task) {
  if (task->matrix.dtype != kCuFloat && task->matrix.dtype != kCuDouble) return 0;
  switch (task->form) {
    case kCmxAddToElement: return add_to_elements(task);
    case kCmxCrossEntropy: return cross_entropy(task);
    case kCmxWeightedCrossEntropy: return weighted_cross_entropy(task);
    case kCmxLookUp: break;
  }
  if (task->out.dtype != task->matrix.dtype) return 0;
  return task->index.kind == kCmxPairs ? look_up_pairs(task) : look_up_singles(task);
}

CuStatus cmx_cpu_elements(const cmx_elements_task *task) {
  const int64_t visited = visit_quickly(task);
  if (visited == CMX_INDEXES_OF(task).count) return kCuOk;
  const cmx_element_job job = cmx_element_job_of(task);
  bool skipped = false;
  for (int64_t i = visited; i < job.indexes.count; i++)
    skipped |= cmx_visit_element(&job, task->form, i) == kCmxOutOfRange;
  return skipped ? check_indexes(&task->indexes, &task->index) : kCuOk;
}

// Starts at entry i, and returns the first bad one, or else the count.
CMX_INLINE int64_t scatter_valid(const cmx_move_task *task, int64_t i, cmx_update update,
                                 double alpha, CuDtype t) {
  cmx_indexes indexes = CMX_INDEXES_OF(task);
  cmx_view out = task->to, a = task->from;
  indexes.form.kind = kCmxPairs;
  out.dtype = a.dtype = t;
  out.col_step = 1;
#pragma GCC unroll 4
  for (; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (__builtin_expect(e.validity != kCmxIndexValid, false)) break;
    const double x = cmx_view_get(&a, i, 0);
    cmx_view_set(&out, e.first, e.second,
                 update == kCmxSet ? x : cmx_view_get(&out, e.first, e.second) + alpha * x);
  }
  return i;
}

// With alpha = 1, the compiler can add floats without converting them.
CMX_INLINE int64_t scatter_as(const cmx_move_task *task, int64_t i, CuDtype t) {
  return task->update == kCmxSet ? scatter_valid(task, i, kCmxSet, 1, t)
         : task->alpha == 1      ? scatter_valid(task, i, kCmxAdd, 1, t)
                                 : scatter_valid(task, i, kCmxAdd, task->alpha, t);
}

__attribute__((noinline)) static int64_t scatter_from(const cmx_move_task *task, int64_t i) {
  return task->from.dtype == kCuFloat ? scatter_as(task, i, kCuFloat)
                                      : scatter_as(task, i, kCuDouble);
}

static CuStatus scatter_elements(const cmx_move_task *task) {
  bool skipped = false;
  for (int64_t i = 0; i < task->indexes.rows; i++) {
    i = scatter_from(task, i);
    skipped |= i < task->indexes.rows;
  }
  return skipped ? check_indexes(&task->indexes, &task->index) : kCuOk;
}

// ---- Rows, columns and ranges ----

static CuStatus move_lines(const cmx_move_task *task) {
  if (task->to.dtype != kCuInt32)
    return cmx_kernels_for(task->to.dtype == kCuDouble ? kCuDouble : task->from.dtype)->move(task);
  const cmx_move_task as_floats = cmx_move_as_floats(task);
  return cmx_kernels_for(kCuFloat)->move(&as_floats);
}

CuStatus cmx_cpu_move(const cmx_move_task *task) {
  if (task->index.kind == kCmxPairs) return scatter_elements(task);
  CMX_TRY(move_lines(task));
  return check_indexes(&task->indexes, &task->index);
}

CuStatus cmx_cpu_pool(const cmx_pool_task *task) {
  CMX_TRY(cmx_kernels_for(task->in.dtype)->pool(task));
  return check_indexes(&task->indexes, &task->index);
}

CuStatus cmx_cpu_weights(const cmx_weights_task *task) {
  CMX_TRY(cmx_kernels_for(kCuFloat)->weights(task));
  return check_indexes(&task->indexes, &task->index);
}

// ---- Attention ----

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
