// The parts of softmax that both back ends share. A line is a row or column that is normalised.
//
// A line is summarised by its maximum m, clamped to the finite numbers, and by the sum of exp(x -
// m). The clamp gives every special case its documented result with no branch in the loops: a line
// of -inf sums to 0, a line with +inf to +inf, and a line with NaN to NaN.
#pragma once

#include "base/task/primitives.h"

// A task's lines, as `batch` blocks that each hold `width` adjacent lines. Element i of line w of
// block n is at data[n * batch_step + i * step + w]. For a softmax along rows, `width` is 1.
typedef struct {
  char *data;
  int64_t batch_step, step;
} cmx_line_operand;

typedef struct {
  int64_t batch, length, width;
  cmx_line_operand out, a, b;
} cmx_lines;

static inline cmx_line_operand cmx_line_operand_of(const cmx_view *v, int64_t column_length) {
  const cmx_line_operand rows = {v->data, v->row_step, v->col_step};
  const cmx_line_operand columns = {v->data, column_length * v->row_step, v->row_step};
  return column_length == 0 ? rows : columns;
}

static inline cmx_lines cmx_lines_of(const cmx_softmax_task *task) {
  const int64_t n = task->column_length;
  // `in` stands in for an absent operand, so layout tests and address arithmetic need no special
  // case.
  const cmx_view *out = cmx_view_is_present(&task->out) ? &task->out : &task->in;
  const cmx_view *b = cmx_view_is_present(&task->gradient) ? &task->gradient : &task->in;
  const cmx_lines lines = {
      n == 0 ? task->in.rows : task->in.rows / n,
      n == 0 ? task->in.cols : n,
      n == 0 ? 1 : task->in.cols,
      cmx_line_operand_of(out, n),
      cmx_line_operand_of(&task->in, n),
      cmx_line_operand_of(b, n),
  };
  return lines;
}

CMX_SHARED bool cmx_softmax_is_log(cmx_softmax_form form) {
  return form == kCmxSoftmaxLog || form == kCmxSoftmaxDiffLog;
}

CMX_SHARED bool cmx_softmax_is_diff(cmx_softmax_form form) {
  return form == kCmxSoftmaxDiff || form == kCmxSoftmaxDiffLog;
}

// The softmax's denominator: `sum` itself, or NaN for a line that holds +inf.
#define CMX_SOFTMAX_DIVISOR(sum) ((sum) + ((sum) - (sum)))
