// The rules of attention.
#pragma once

#include "base/task/attention.h"

#include "cudamatrix/primitives/rules.h"

static inline CuStatus check_ranges(const cmx_attention_task *t, const cmx_view *ranges,
                                    const cmx_view *rows) {
  if (!cmx_view_is_present(ranges)) {
    if (rows->rows % t->sequences == 0) return kCuOk;
    return cmx_fail(kCuErrorShape, "the rows of %s must be a multiple of the number of sequences",
                    rows->name);
  }
  CMX_TRY(cmx_check_operand(ranges));
  CMX_TRY(cmx_check_type(ranges, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(ranges, &t->out));
  if (ranges->rows == t->sequences && ranges->cols == 2) return cmx_check_disjoint(&t->out, ranges);
  return cmx_fail(kCuErrorShape, "%s must have 2 columns, and a row for each sequence",
                  ranges->name);
}

static inline CuStatus check_bias(const cmx_attention_task *t) {
  const cmx_view *bias = &t->bias;
  if (!cmx_view_is_present(bias)) return kCuOk;
  CMX_TRY(cmx_check_operand(bias));
  CMX_TRY(cmx_check_same_type_or_float(bias, &t->out));
  if (bias->rows != t->queries.rows &&
      (bias->rows % t->heads != 0 || bias->rows / t->heads != t->queries.rows))
    return cmx_fail(kCuErrorShape,
                    "bias must have a row for each query, or for each query in each head");
  if (!cmx_view_is_present(&t->indexes) && bias->cols < t->keys.rows / t->sequences)
    return cmx_fail(kCuErrorShape, "bias must have a column for each key of a sequence");
  return cmx_check_disjoint(&t->out, bias);
}

static inline CuStatus check_attention(cmx_task task) {
  const cmx_attention_task *t = task.attention;
  for (const cmx_view *in = t->operands + 1; in <= &t->values; in++)
    CMX_TRY(cmx_check_separate_output(&t->out, in));
  CMX_TRY(cmx_check_type(&t->out, kCmxActivationTypes));
  const char *rule =
      t->out.rows != t->queries.rows || t->out.cols != t->values.cols
          ? "out must have the rows of queries, and the columns of values"
      : t->keys.rows != t->values.rows || t->keys.cols != t->queries.cols
          ? "keys must have the rows of values, and the columns of queries"
      : t->keys.cols % t->heads != 0 || t->values.cols % t->heads != 0
          ? "the columns of keys and of values must be multiples of the number of heads"
      : cmx_max_head_dim(t) > kCmxMaxHeadDim             ? "a head may have at most 256 columns"
      : cmx_max(t->keys.rows, t->queries.rows) > 1 << 30 ? "there may be at most 2^30 rows"
                                                         : NULL;
  if (rule != NULL) return cmx_fail(kCuErrorShape, "%s", rule);
  CMX_TRY(check_ranges(t, &t->query_ranges, &t->queries));
  CMX_TRY(check_ranges(t, &t->indexes, &t->keys));
  return check_bias(t);
}

// With ranges, a sequence may be skipped and a row may be in no sequence, so the output is updated.
static inline cmx_access attention_access(cmx_task task, const cmx_view *operand) {
  return (cmx_view_is_present(&task.attention->indexes) ? cmx_updates_first : cmx_writes_first)(
      task, operand);
}

// This estimate assumes that the sequences are equally long.
static inline cmx_arithmetic attention_arithmetic(cmx_task task) {
  const cmx_attention_task *t = task.attention;
  const int64_t seen = cmx_min(t->keys.rows / t->sequences, t->left + t->right + 1);
  return (cmx_arithmetic){
      0, 2.0 * (double)t->out.rows * (double)seen * (double)(t->keys.cols + t->values.cols)};
}

static const cmx_primitive_rules cmx_attention_rules = {
    .check = check_attention, .access = attention_access, .arithmetic = attention_arithmetic};
