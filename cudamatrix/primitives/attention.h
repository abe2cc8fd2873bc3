// The rules of attention.
#pragma once

#include "base/task/attention.h"

#include "cudamatrix/primitives/rules.h"

static inline CuStatus check_index_operand(const cmx_attention_task *t, const cmx_view *v) {
  CMX_TRY(cmx_check_operand(v));
  CMX_TRY(cmx_check_type(v, kCmxIndexType));
  CMX_TRY(cmx_check_same_device(v, &t->out));
  return cmx_check_disjoint(&t->out, v);
}

// `count` is the number of queries or keys, and `what` names them.
static inline CuStatus check_ranges(const cmx_attention_task *t, const cmx_view *ranges,
                                    int64_t count, const char *what) {
  if (!cmx_view_is_present(ranges)) {
    if (count % t->sequences == 0) return kCuOk;
    return cmx_fail(kCuErrorShape, "the %s must be a multiple of the number of sequences", what);
  }
  CMX_TRY(check_index_operand(t, ranges));
  if (ranges->rows == t->sequences && ranges->cols == 2) return kCuOk;
  return cmx_fail(kCuErrorShape, "%s must have 2 columns, and a row for each sequence",
                  ranges->name);
}

static inline CuStatus check_bias(const cmx_attention_task *t) {
  const cmx_view *bias = &t->bias;
  if (!cmx_view_is_present(bias)) return kCuOk;
  CMX_TRY(cmx_check_operand(bias));
  CMX_TRY(cmx_check_same_type_or_float(bias, &t->keys));
  if (bias->rows != t->queries.rows &&
      (bias->rows % t->heads != 0 || bias->rows / t->heads != t->queries.rows))
    return cmx_fail(kCuErrorShape,
                    "bias must have a row for each query, or for each query in each head");
  if (!cmx_view_is_present(&t->indexes) && bias->cols < cmx_key_count(t) / t->sequences)
    return cmx_fail(kCuErrorShape, "bias must have a column for each key of a sequence");
  return cmx_check_disjoint(&t->out, bias);
}

static inline CuStatus check_attention_types(const cmx_attention_task *t) {
  CMX_TRY(cmx_check_output(&t->out));
  CMX_TRY(cmx_check_operand(&t->queries));
  CMX_TRY(cmx_check_pair(&t->keys, &t->values, kCmxActivationTypes));
  CMX_TRY(cmx_check_same_type_or_float(&t->queries, &t->keys));
  return cmx_check_same_type_or_float(&t->out, &t->queries);
}

static inline CuStatus check_attention(cmx_task task) {
  const cmx_attention_task *t = task.attention;
  const bool has_table = cmx_view_is_present(&t->key_rows);
  CMX_TRY(check_attention_types(t));
  for (const cmx_view *in = t->operands + 1; in <= &t->values; in++)
    CMX_TRY(cmx_check_disjoint(&t->out, in));
  if (has_table) CMX_TRY(check_index_operand(t, &t->key_rows));
  const int64_t group = cmx_heads_in_group(t);
  const char *rule =
      t->keys.cols % t->key_heads != 0 || t->values.cols % t->key_heads != 0
          ? "the columns of keys and of values must be multiples of their number of heads"
      : t->out.rows != t->queries.rows || t->out.cols % group != 0 ||
              t->out.cols / group != t->values.cols
          ? "out must have the rows of queries, and the columns of a head of values for each head"
      : t->keys.rows != t->values.rows ? "keys must have the rows of values"
      : t->queries.cols % group != 0 || t->queries.cols / group != t->keys.cols
          ? "queries must have the columns of a head of keys for each head"
      : cmx_max_head_dim(t) > kCmxMaxHeadDim ? "a head may have at most 256 columns"
      : cmx_max(cmx_max(t->keys.rows, cmx_key_count(t)), t->queries.rows) > 1 << 30
          ? "there may be at most 2^30 rows"
          : NULL;
  if (rule != NULL) return cmx_fail(kCuErrorShape, "%s", rule);
  CMX_TRY(check_ranges(t, &t->query_ranges, t->queries.rows, "rows of queries"));
  CMX_TRY(check_ranges(t, &t->indexes, cmx_key_count(t),
                       has_table ? "length of key_rows" : "rows of keys"));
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
  const int64_t seen = cmx_min(cmx_key_count(t) / t->sequences, t->left + t->right + 1);
  return (cmx_arithmetic){
      0, 2.0 * (double)t->out.rows * (double)seen * (double)(t->queries.cols + t->out.cols)};
}

static const cmx_primitive_rules cmx_attention_rules = {
    .check = check_attention, .access = attention_access, .arithmetic = attention_arithmetic};
