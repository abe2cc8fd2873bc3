// The parts of attention that both back ends share: heads, the rows of each sequence, and the mask.
#pragma once

#include "base/task/primitives.h"

enum { kCmxMaxHeadDim = 256 };

typedef struct {
  int64_t first, end;
} cmx_interval;

CMX_SHARED int64_t cmx_length_of(cmx_interval i) { return i.end - i.first; }

CMX_SHARED bool cmx_intersects(cmx_interval a, cmx_interval b) {
  return cmx_max(a.first, b.first) < cmx_min(a.end, b.end);
}

// The columns in one head of the queries and the keys.
CMX_SHARED int64_t cmx_key_dim(const cmx_attention_task *t) { return t->keys.cols / t->key_heads; }

// The columns in one head of the values and the output.
CMX_SHARED int64_t cmx_value_dim(const cmx_attention_task *t) {
  return t->values.cols / t->key_heads;
}

CMX_SHARED int64_t cmx_max_head_dim(const cmx_attention_task *t) {
  return cmx_max(t->keys.cols, t->values.cols) / t->key_heads;
}

// The number of query heads that share a key head.
CMX_SHARED int64_t cmx_heads_in_group(const cmx_attention_task *t) {
  return t->heads / t->key_heads;
}

CMX_SHARED int64_t cmx_key_head_of(const cmx_attention_task *t, int64_t head) {
  return head / cmx_heads_in_group(t);
}

// The number of keys in all the sequences together.
CMX_SHARED int64_t cmx_key_count(const cmx_attention_task *t) {
  return cmx_view_is_present(&t->key_rows) ? t->key_rows.cols : t->keys.rows;
}

// Returns a key's row in `keys` and `values`, or -1 if its entry in the table is out of range.
CMX_SHARED int64_t cmx_key_row(const cmx_attention_task *t, int64_t key) {
  if (!cmx_view_is_present(&t->key_rows)) return key;
  const int64_t row = ((const int32_t *)t->key_rows.data)[key * t->key_rows.col_step];
  return row >= 0 && row < t->keys.rows ? row : -1;
}

// `keys` are numbered as for cmx_key_row. An invalid sequence has no queries and no keys.
typedef struct {
  cmx_interval queries, keys;
  bool is_valid;
} cmx_sequence;

// An empty range is valid wherever it lies.
CMX_SHARED cmx_interval cmx_range_of_sequence(const cmx_view *ranges, int64_t s) {
  const int32_t *range = (const int32_t *)ranges->data + s * ranges->row_step;
  cmx_interval found = {range[0], range[1]};
  if (found.first == found.end) found.first = found.end = 0;
  return found;
}

// Without ranges, the sequences share the rows equally.
CMX_SHARED cmx_interval cmx_rows_of_sequence(const cmx_view *ranges, int64_t rows,
                                             int64_t sequences, int64_t s) {
  if (cmx_view_is_present(ranges)) return cmx_range_of_sequence(ranges, s);
  const cmx_interval share = {rows / sequences * s, rows / sequences * (s + 1)};
  return share;
}

CMX_SHARED bool cmx_lies_within(cmx_interval i, int64_t rows) {
  return i.first >= 0 && i.first <= i.end && i.end <= rows;
}

CMX_SHARED cmx_sequence cmx_sequence_of(const cmx_attention_task *t, cmx_interval queries,
                                        cmx_interval keys) {
  const cmx_sequence none = {{0, 0}, {0, 0}, false}, found = {queries, keys, true};
  const bool has_bias = !cmx_view_is_present(&t->bias) || cmx_length_of(keys) <= t->bias.cols;
  return cmx_lies_within(queries, t->queries.rows) && cmx_lies_within(keys, cmx_key_count(t)) &&
                 has_bias
             ? found
             : none;
}

CMX_SHARED cmx_sequence cmx_sequence_at(const cmx_attention_task *t, int64_t s) {
  return cmx_sequence_of(t,
                         cmx_rows_of_sequence(&t->query_ranges, t->queries.rows, t->sequences, s),
                         cmx_rows_of_sequence(&t->indexes, cmx_key_count(t), t->sequences, s));
}

// Returns the keys that a query row attends to, counted from its sequence's first key. The mask is
// aligned to the bottom right. The interval's length may be zero or negative.
CMX_SHARED cmx_interval cmx_visible_keys(const cmx_attention_task *t, const cmx_sequence *s,
                                         int64_t row) {
  const int64_t keys = cmx_length_of(s->keys), own = keys - (s->queries.end - row);
  const cmx_interval seen = {cmx_max(0, own - t->left), cmx_min(keys, own + t->right + 1)};
  return seen;
}

CMX_SHARED int64_t cmx_bias_row(const cmx_attention_task *t, int64_t head, int64_t row) {
  return t->bias.rows == t->queries.rows ? row : head * t->queries.rows + row;
}

// Programs also write masks with a type's lowest finite value, which is at most half's -65504. Such
// a bias is added like any other, but it also masks out a score that is not finite.
CMX_SHARED bool cmx_bias_masks_key(float bias, bool score_is_finite) {
  return bias <= -65504 && !score_is_finite;
}

// Returns whether a query's weights sum to zero because all its scores overflowed to -inf.
CMX_SHARED bool cmx_all_scores_overflowed(const cmx_attention_task *t, const cmx_sequence *s,
                                          int64_t row, float total_weight) {
  return total_weight == 0 && !cmx_view_is_present(&t->bias) &&
         cmx_length_of(cmx_visible_keys(t, s, row)) > 0;
}
