// The rules of the primitives that take indexes. A skipped index leaves its target unchanged, so
// all of them update their output rather than write it.
#pragma once

#include "cudamatrix/primitives/rules.h"

// The types that a task takes in `out` and `in`.
typedef enum { kSameFloating, kAnyFloating, kAnyFloatingOrInt32 } indexed_types;

static inline CuStatus check_moved(const cmx_view *out, const cmx_view *in, indexed_types types) {
  CMX_TRY(cmx_check_operand(in));
  CMX_TRY(
      cmx_check_type(in, kCmxFloatingTypes | (types == kAnyFloatingOrInt32 ? kCmxIndexType : 0)));
  if (!cmx_view_is_present(out)) return kCuOk;
  CMX_TRY(cmx_check_output(out));
  if (types == kSameFloating || in->dtype == kCuInt32) {
    CMX_TRY(cmx_check_same_type(in, out));
  } else {
    CMX_TRY(cmx_check_same_device(in, out));
    CMX_TRY(cmx_check_type(out, kCmxFloatingTypes));
  }
  return cmx_check_disjoint(out, in);
}

static inline CuStatus check_indexed(const cmx_view *out, const cmx_view *in,
                                     const cmx_view *indexes, indexed_types types) {
  CMX_TRY(check_moved(out, in, types));
  if (!cmx_view_is_present(indexes)) return kCuOk;
  CMX_TRY(cmx_check_operand(indexes));
  CMX_TRY(cmx_check_type(indexes, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(in, indexes));
  if (!(indexes->flags & kCmxVector) && indexes->cols != 2 && indexes->rows > 0)
    return cmx_fail(kCuErrorShape, "%s must have 2 columns", indexes->name);
  return cmx_check_disjoint(out, indexes);
}

static inline CuStatus check_pool(cmx_task task) {
  return check_indexed(&task.pool->out, &task.pool->in, &task.pool->indexes, kSameFloating);
}

static const cmx_primitive_rules cmx_pool_rules = {.check = check_pool,
                                                   .access = cmx_updates_first};

// ---- Move ----

static inline const char *move_name(cmx_task task) {
  static const char *const kNames[] = {[kCmxGatherRows] = "GatherRows",
                                       [kCmxGatherColumns] = "GatherColumns",
                                       [kCmxScatter] = "Scatter"};
  return kNames[task.move->form];
}

static inline CuStatus check_move(cmx_task task) {
  const cmx_move_task *t = task.move;
  const bool moves_lines = t->index.kind == kCmxSingles || t->index.kind == kCmxShifts;
  return check_indexed(&t->to, &t->from, &t->indexes,
                       !moves_lines           ? kSameFloating
                       : t->update == kCmxSet ? kAnyFloatingOrInt32
                                              : kAnyFloating);
}

// The indexed side may be empty, and the entries then select nothing or are out of range.
static inline bool simplify_move(cmx_task task, CMX_UNUSED cmx_remainder *left) {
  return cmx_view_is_empty(task.move->form == kCmxScatter ? &task.move->from : &task.move->to);
}

static const cmx_primitive_rules cmx_move_rules = {
    .check = check_move, .access = cmx_updates_first, .name = move_name, .simplify = simplify_move};

// ---- Elements ----

static inline bool changes_matrix(const cmx_elements_task *t) {
  return t->form == kCmxAddToElement || t->form == kCmxCrossEntropy;
}

static inline CuStatus check_elements(cmx_task task) {
  const cmx_elements_task *t = task.elements;
  if (changes_matrix(t)) CMX_TRY(cmx_check_output(&t->matrix));
  CMX_TRY(check_indexed(&t->out, &t->matrix, &t->indexes,
                        t->form == kCmxLookUp ? kAnyFloatingOrInt32 : kSameFloating));
  return changes_matrix(t) ? cmx_check_disjoint(&t->matrix, &t->indexes) : kCuOk;
}

static inline const cmx_view *elements_subject(cmx_task task) {
  return task.elements->form == kCmxAddToElement ? &task.elements->matrix : &task.elements->out;
}

static inline cmx_access elements_access(cmx_task task, const cmx_view *operand) {
  const cmx_elements_task *t = task.elements;
  return operand == &t->out || (operand == &t->matrix && changes_matrix(t)) ? kCmxUpdates
                                                                            : kCmxReads;
}

static inline bool simplify_elements(cmx_task task, CMX_UNUSED cmx_remainder *left) {
  return cmx_view_is_empty(&task.elements->indexes);
}

static const cmx_primitive_rules cmx_elements_rules = {.check = check_elements,
                                                       .access = elements_access,
                                                       .subject = elements_subject,
                                                       .simplify = simplify_elements};
