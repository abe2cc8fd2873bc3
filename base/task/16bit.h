// Lists the tasks that the back ends run directly in half and bfloat16, by converting as they load
// and store. Any other 16-bit task reaches them in float: see cudamatrix/run/widen.c.
#pragma once

#include "base/task/index.h"
#include "base/task/map.h"
#include "base/task/task.h"
#include "base/task/weights.h"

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

// A move qualifies if each result is rounded only once: it has a single source, or a GPU adds its
// few sources in registers.
static inline bool cmx_move_takes_16bit(const cmx_move_task *t) {
  if (t->to.dtype != t->from.dtype && !cmx_move_converts(t)) return false;
  if (t->form == kCmxScatter && t->update != kCmxSet)
    return t->to.device != kCuHost && cmx_moves_few_rows(t);
  return t->index.kind == kCmxSingles || t->index.kind == kCmxShifts;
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

// Returns whether a GPU's kernels lack the task's mixture of float and a 16-bit type.
static inline bool cmx_gpu_lacks_mixture(cmx_task task) {
  switch (task.primitive) {
    case kCmxGemm: return task.gemm->taps.count > 0 && task.gemm->a.dtype != task.gemm->out.dtype;
    case kCmxLayerNorm: return task.layer_norm->x.dtype != task.layer_norm->out.dtype;
    default: return false;
  }
}

// `subject` is the operand that gives the task its type and device.
CMX_INLINE bool cmx_needs_widening(cmx_task task, const cmx_view *subject) {
  return (cmx_dtype_is_16bit(subject->dtype) && !cmx_takes_16bit(task)) ||
         (subject->device != kCuHost && cmx_gpu_lacks_mixture(task));
}
