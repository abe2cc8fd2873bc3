// The rules of maps, including how their operands may be broadcast.
#pragma once

#include "base/task/map.h"

#include "cudamatrix/primitives/rules.h"

static inline const char *map_name(cmx_task task) { return cmx_map_name(task.map->formula); }
static inline const cmx_view *map_subject(cmx_task task) { return cmx_map_subject(task.map); }

CMX_INLINE bool map_fits(const cmx_view *v, const cmx_view *whole) {
  if (v->rows != (v->flags & kCmxRepeatsDown ? 1 : whole->rows)) return false;
  if (v->flags & kCmxGrouped) return cmx_group_size(whole->cols, v->cols) > 0;
  return v->cols == (v->flags & kCmxRepeatsAcross ? 1 : whole->cols);
}

CMX_INLINE CuStatus check_map_type(const cmx_view *v, const cmx_view *whole) {
  if (cmx_dtype_is_16bit(whole->dtype)) {
    return v->flags & (kCmxEitherPrecision | kCmxRepeatsDown | kCmxRepeatsAcross)
               ? cmx_check_same_type_or_float(v, whole)
               : cmx_check_same_type(whole, v);
  }
  CMX_TRY(v->flags & kCmxEitherPrecision ? cmx_check_same_device(whole, v)
                                         : cmx_check_same_type(whole, v));
  return cmx_check_type(v, v->dtype == whole->dtype ? kCmxFloatingTypes : kCmxArithmeticTypes);
}

CMX_INLINE CuStatus check_map_operand(const cmx_view *v, const cmx_view *whole, bool written) {
  CMX_TRY(written ? cmx_check_output(v) : cmx_check_operand(v));
  CMX_TRY(check_map_type(v, whole));
  if (map_fits(v, whole)) return kCuOk;
  return cmx_fail(kCuErrorShape, "the sizes of %s and %s do not fit together", whole->name,
                  v->name);
}

static inline CuStatus check_map(cmx_task task) {
  const cmx_arity arity = cmx_arity_of(task.map->formula);
  const int results = arity.outputs + arity.sums;
  const cmx_view *list = task.map->operands.at, *whole = map_subject(task);
  if (whole != list) CMX_TRY(cmx_check_operand(whole));
  for (int k = 0; k < task.map->operands.count; k++) {
    const cmx_view *v = &list[k];
    if (!cmx_view_is_present(v)) continue;
    CMX_TRY(check_map_operand(v, whole, k < results));
    for (const cmx_view *out = list; out < list + cmx_min(k, results); out++) {
      const bool in_place = k >= results && out < list + arity.outputs && cmx_same_elements(out, v);
      if (!in_place) CMX_TRY(cmx_check_disjoint(out, v));
    }
  }
  return kCuOk;
}

static inline cmx_access map_access(cmx_task task, const cmx_view *operand) {
  const cmx_arity arity = cmx_arity_of(task.map->formula);
  const int64_t k = operand - task.map->operands.at;
  return k < arity.outputs ? kCmxWrites : k < arity.outputs + arity.sums ? kCmxUpdates : kCmxReads;
}

// Sums over no rows must still be stored.
static inline bool simplify_map(cmx_task task, CMX_UNUSED cmx_remainder *left) {
  const cmx_view *whole = map_subject(task);
  return whole->cols == 0 || (whole->rows == 0 && cmx_arity_of(task.map->formula).sums == 0);
}

static inline bool map_as_step(cmx_task task, cmx_step_with_views *s) {
  const cmx_map_task *t = task.map;
  if (!cmx_map_fuses(t->formula)) return false;
  s->step = (cmx_step){t->formula, .alpha = t->alpha, .beta = t->beta};
  memcpy(s->views, t->operands.at, (size_t)t->operands.count * sizeof *s->views);
  return true;
}

static const cmx_primitive_rules cmx_map_rules = {.check = check_map,
                                                  .access = map_access,
                                                  .name = map_name,
                                                  .subject = map_subject,
                                                  .simplify = simplify_map,
                                                  .as_step = map_as_step};
