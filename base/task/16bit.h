// Lists the tasks that the back ends run directly in half and bfloat16, by converting as they load
// and store. Any other 16-bit task reaches them in float: see cudamatrix/run/widen.c.
#pragma once

#include "base/task/map.h"
#include "base/task/task.h"

CMX_CONSTEXPR bool cmx_reduction_takes_16bit(cmx_reduction formula) {
  return formula == kCmxReduceSum || formula == kCmxReduceDot || formula == kCmxReduceMax ||
         formula == kCmxReduceMin || formula == kCmxReduceNorm2;
}

CMX_CONSTEXPR bool cmx_sums_take_16bit(cmx_map formula) {
  return formula == kCmxMapColumnSums || formula == kCmxMapMoments;
}

CMX_CONSTEXPR bool cmx_map_transposes_16bit(cmx_map formula) {
  return cmx_map_transposes(formula) && cmx_map_fuses(formula);
}

// If an input is transposed, all the operands must have the same type.
static inline bool cmx_map_takes_16bit(const cmx_map_task *t) {
  const cmx_view *operands = t->operands.at;
  if (cmx_sums_take_16bit(t->formula)) return true;
  if (!cmx_view_is_transposed(&operands[1])) return cmx_map_fuses(t->formula);
  for (int k = 1; k < t->operands.count; k++) {
    if (cmx_view_is_present(&operands[k]) && operands[k].dtype != operands->dtype) return false;
  }
  return cmx_map_transposes_16bit(t->formula);
}

// A move qualifies if each result has a single source, and so is rounded only once.
static inline bool cmx_move_takes_16bit(const cmx_move_task *t) {
  return (t->index.kind == kCmxSingles || t->index.kind == kCmxShifts) &&
         (t->form != kCmxScatter || t->update == kCmxSet);
}

static inline bool cmx_takes_16bit(cmx_task task) {
  switch (task.primitive) {
    case kCmxMap: return cmx_map_takes_16bit(task.map);
    case kCmxReduce: return cmx_reduction_takes_16bit(task.reduce->formula);
    case kCmxMove: return cmx_move_takes_16bit(task.move);
    case kCmxRandom:
    case kCmxNormalize:
    case kCmxPool:
    case kCmxDiagProduct: return false;
    default: return true;
  }
}
