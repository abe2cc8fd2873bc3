// Small tasks: those that take a GPU less time than a kernel launch. A run of them is launched as
// one kernel, in which a single thread block does each task in turn.
#pragma once

#include "base/task/fusion.h"
#include "base/task/task.h"
#include "base/task/weights.h"

// The block holds all of an operand in registers.
enum { kCmxSmallThreads = 512, kCmxSmallElements = 8 * kCmxSmallThreads, kCmxMaxSmallTasks = 32 };

// The threads are divided among a power-of-two number of lines.
static inline bool cmx_lines_are_small(int64_t count, int64_t length) {
  if (count < 1 || count > kCmxSmallThreads || length < 1) return false;
  return length <= kCmxSmallElements >> (count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0);
}

static inline bool cmx_has_small_rows(const cmx_view *v) {
  return (kCmxFloatingTypes >> v->dtype & 1) && cmx_lines_are_small(v->rows, v->cols);
}

static inline bool cmx_product_is_small(const cmx_view *out, const cmx_view *a, const cmx_view *b) {
  const bool is_plain =
      (kCmxArithmeticTypes >> a->dtype & 1) && out->dtype == a->dtype && !cmx_view_is_prepacked(b);
  return is_plain && (out->rows == 1 || out->cols == 1) &&
         cmx_lines_are_small(out->rows * out->cols, a->cols);
}

static inline bool cmx_fused_is_small(const cmx_fused_task *t) {
  for (int i = 0; i < t->products; i++) {
    const cmx_view *a = cmx_fused_a_and_b(t, i);
    if (t->taps.count > 0 || !cmx_product_is_small(cmx_fused_sum(t), a, a + 1)) return false;
  }
  return cmx_has_small_rows(cmx_fused_sum(t));
}

static inline bool cmx_map_is_small(const cmx_map_task *t) {
  const cmx_view *first = t->operands.at;
  if (t->formula != kCmxMapColumnSums) {
    return cmx_map_fuses(t->formula) && cmx_has_small_rows(first) &&
           !cmx_view_is_transposed(first + 1);
  }
  const cmx_view columns = cmx_view_transposed(first[1]);
  return cmx_has_small_rows(&columns) && first->dtype == columns.dtype &&
         !cmx_dtype_is_16bit(first->dtype);
}

// A conversion through float would round twice between double and a 16-bit type.
static inline bool cmx_converts_directly(const cmx_view *to, const cmx_view *from) {
  const int types = 1 << to->dtype | 1 << from->dtype;
  return !(types & ~kCmxArithmeticTypes) || !(types & ~kCmxActivationTypes);
}

CMX_CONSTEXPR bool cmx_reduction_may_be_small(cmx_reduction formula) {
  return !cmx_reduction_clips(formula) && !cmx_reduction_marks_diagonal(formula) &&
         !cmx_reduction_needs_max(formula) && formula != kCmxReduceWeight;
}

static inline bool cmx_move_is_small(const cmx_move_task *t) {
  const bool is_gather =
      t->form == kCmxGatherColumns || (t->form == kCmxGatherRows && t->to.cols == t->from.cols);
  return is_gather && t->index.kind == kCmxSingles && cmx_has_small_rows(&t->to) &&
         (t->to.dtype == t->from.dtype ||
          !((1 << t->to.dtype | 1 << t->from.dtype) & ~kCmxActivationTypes));
}

static inline bool cmx_has_small_form(cmx_task task) {
  switch (task.primitive) {
    case kCmxFill: return cmx_has_small_rows(&task.fill->out);
    case kCmxCopy:
      return cmx_has_small_rows(&task.copy->to) &&
             cmx_converts_directly(&task.copy->to, &task.copy->from);
    case kCmxMap: return cmx_map_is_small(task.map);
    case kCmxFused: return cmx_fused_is_small(task.fused);
    case kCmxReduce:
      return cmx_reduction_may_be_small(task.reduce->formula) &&
             cmx_has_small_rows(&task.reduce->a);
    case kCmxSoftmax:
      return task.softmax->column_length == 0 && cmx_has_small_rows(&task.softmax->in);
    case kCmxNormalize: return cmx_has_small_rows(&task.normalize->x);
    case kCmxLayerNorm: return cmx_has_small_rows(&task.layer_norm->x);
    case kCmxDiagProduct: return cmx_has_small_rows(&task.diag_product->a);
    case kCmxGemm:
      return task.gemm->batch == NULL && task.gemm->taps.count == 0 &&
             cmx_product_is_small(&task.gemm->out, &task.gemm->a, &task.gemm->b);
    case kCmxMove: return cmx_move_is_small(task.move);
    default: return false;
  }
}

// The kernel computes offsets in 32 bits.
static inline bool cmx_task_is_small(cmx_task task) {
  if (!cmx_has_small_form(task)) return false;
  const cmx_operands operands = cmx_operands_of(task);
  CMX_FOR_EACH_OPERAND(v, operands) {
    if ((v->rows - 1) * v->row_step + (v->cols - 1) * v->col_step > INT32_MAX) return false;
  }
  return true;
}
