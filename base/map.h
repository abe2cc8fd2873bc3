// What the back ends share about a map.
//
// Its operands are listed in the order outputs, sums, inputs. An input with one row or column is
// repeated along that axis. An absent input reads as 1, and an absent result is dropped.
#pragma once

#include "base/task.h"

// A flag of a sum: it is alpha * sum + beta * its old value, not just alpha * sum.
enum { kCmxAccumulates = 1 << 17 };

// The operands with a step of 0 wherever they repeat, and with their rows joined if all allow it.
typedef struct {
  int64_t rows, cols;
  int64_t group;  // the columns that share an element of a grouped input
  cmx_view outputs[kCmxMostOutputs], inputs[kCmxMostInputs];
  const cmx_view *sums;
} cmx_map_layout;

static inline void cmx_view_let_repeat(cmx_view *in) {
  if (in->rows == 1) in->row_step = 0;
  if (in->cols == 1) in->col_step = 0;
}

// Whether an input in a layout is a transposed matrix.
static inline bool cmx_view_is_turned(const cmx_view *in) {
  return in->row_step == 1 && in->col_step > 1;
}

static inline bool cmx_map_can_join(const cmx_task *task, cmx_arity arity) {
  const cmx_view *lead = task->lead;
  if (lead->rows == 1 || arity.sums > 0 || arity.steady > 0) return false;
  for (const cmx_view *v = task->list; v < task->list + task->listed; v++) {
    if (!cmx_view_is_present(v) || v->rows * v->cols == 1) continue;
    if (v->rows != lead->rows || v->cols != lead->cols || !cmx_view_is_one_line(v)) return false;
  }
  return true;
}

static inline void cmx_lay_out_map(cmx_map_layout *map, const cmx_task *task) {
  const cmx_arity arity = cmx_arity_of((cmx_map)task->variant);
  const bool join = cmx_map_can_join(task, arity);
  map->rows = join ? 1 : task->lead->rows;
  map->cols = join ? task->lead->rows * task->lead->cols : task->lead->cols;
  map->group = 1;
  map->sums = task->list + arity.outputs;
  for (int k = 0; k < arity.outputs; k++) {
    map->outputs[k] = task->list[k];
    if (join) cmx_view_make_one_line(&map->outputs[k]);
  }
  for (int k = 0; k < arity.inputs; k++) {
    cmx_view *in = &map->inputs[k];
    *in = map->sums[arity.sums + k];
    if (join) cmx_view_make_one_line(in);
    cmx_view_let_repeat(in);
    if (in->cols > 1 && in->cols < map->cols) map->group = map->cols / in->cols;
  }
}

// Where a map's sums go.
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
