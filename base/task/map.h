// The parts of a map (an elementwise operation) that both back ends share.
//
// The operands are listed in the order outputs, sums, inputs. An input with one row or one column
// is broadcast along that axis. An absent input reads as 1, and an absent result is discarded.
#pragma once

#include "base/task/primitives.h"

// The operand whose shape, type and device are the task's: the first output or, if there are sums,
// the first input.
static inline const cmx_view *cmx_map_subject(const cmx_map_task *task) {
  const cmx_arity arity = cmx_arity_of(task->formula);
  return task->operands.at + (arity.sums > 0 ? arity.outputs + arity.sums : 0);
}

#ifndef __cplusplus
CMX_INLINE cmx_map_task cmx_map_of(cmx_map formula, double alpha, double beta,
                                   const cmx_view *operands) {
  const cmx_arity arity = cmx_arity_of(formula);
  return (cmx_map_task){
      {operands, arity.outputs + arity.sums + arity.inputs}, formula, alpha, beta};
}

// The task is valid until the end of the enclosing block.
#define CMX_MAP_TASK(formula, alpha, beta, ...) \
  cmx_map_of(kCmxMap##formula, alpha, beta, (const cmx_view[]){__VA_ARGS__})
#endif

// A map's operands, with a stride of 0 on broadcast axes, and flattened to one row if all allow it.
typedef struct {
  int64_t rows, cols;
  int64_t group;  // the columns that share an element of a grouped input
  cmx_view outputs[kCmxMaxOutputs], inputs[kCmxMaxInputs];
  const cmx_view *sums;
} cmx_map_layout;

static inline void cmx_view_broadcast(cmx_view *in) {
  if (in->rows == 1) in->row_step = 0;
  if (in->cols == 1) in->col_step = 0;
}

static inline bool cmx_map_can_join(const cmx_map_task *task, cmx_arity arity) {
  const cmx_view *first = task->operands.at;
  if (arity.sums > 0 || arity.broadcast > 0 || first->rows == 1) return false;
  for (const cmx_view *v = first; v < first + task->operands.count; v++) {
    if (!cmx_view_is_present(v) || v->rows * v->cols == 1) continue;
    if (v->rows != first->rows || v->cols != first->cols || !cmx_view_is_one_line(v)) return false;
  }
  return true;
}

static inline void cmx_init_map_layout(cmx_map_layout *map, const cmx_map_task *task) {
  const cmx_arity arity = cmx_arity_of(task->formula);
  const cmx_view *subject = cmx_map_subject(task);
  const bool join = cmx_map_can_join(task, arity);
  map->rows = join ? 1 : subject->rows;
  map->cols = join ? subject->rows * subject->cols : subject->cols;
  map->group = 1;
  map->sums = task->operands.at + arity.outputs;
  for (int k = 0; k < arity.outputs; k++) {
    map->outputs[k] = task->operands.at[k];
    if (join) cmx_view_make_one_line(&map->outputs[k]);
  }
  for (int k = 0; k < arity.inputs; k++) {
    cmx_view *in = &map->inputs[k];
    *in = map->sums[arity.sums + k];
    if (join) cmx_view_make_one_line(in);
    cmx_view_broadcast(in);
    if (in->cols > 1 && in->cols < map->cols) map->group = map->cols / in->cols;
  }
}

// The destinations of a map's column sums.
typedef struct {
  const cmx_view *sums, *first_row;
  int64_t rows;
  double alpha, beta;
} cmx_sum_targets;

CMX_SHARED_INLINE void cmx_store_sums(cmx_map formula, int count, cmx_sum_targets to, int64_t col,
                                      double *sums) {
  if (formula == kCmxMapMoments && count == 2) {
    const double origin = to.rows > 0 ? cmx_view_get(to.first_row, 0, col) : 0;
    const double drift = sums[0] / (double)to.rows;
    const double variance = sums[1] / (double)to.rows - drift * drift;
    sums[0] = (isfinite(origin) ? origin : 0) + drift;
    sums[1] = variance < 0 ? 0 : variance;
  }
  CMX_UNROLL for (int k = 0; k < count; k++) {
    const cmx_view *sum = &to.sums[k];
    if (!cmx_view_is_present(sum)) continue;
    const bool keeps = (sum->flags & kCmxAccumulates) && to.beta != 0;
    cmx_view_set(sum, 0, col,
                 to.alpha * sums[k] + (keeps ? to.beta * cmx_view_get(sum, 0, col) : 0));
  }
}
