// Turns the options of CuMatrix_Attention into a task.
#include "cumatrix/attention.h"

#include <float.h>

#include "base/task/attention.h"
#include "cudamatrix/run/submit.h"

enum { kMaxSequences = 1 << 14, kNoLimit = 1 << 30 };

static int64_t limit_of(int64_t context) {
  return context == 0 ? kNoLimit : cmx_min(context, kNoLimit);
}

static CuStatus attend(cmx_attention_task *t, const CuAttentionOptions *o) {
  const bool has_ranges = cmx_view_is_present(&t->indexes);
  t->heads = o->heads != 0 ? o->heads : 1;
  t->key_heads = o->key_heads != 0 ? o->key_heads : t->heads;
  t->sequences = o->sequences != 0 ? o->sequences : cmx_max(1, t->indexes.rows);
  t->left = limit_of(o->left_context), t->right = o->causal ? 0 : limit_of(o->right_context);
  const char *rule =
      t->heads < 0                                       ? "heads must not be negative"
      : t->key_heads < 0 || t->heads % t->key_heads != 0 ? "key_heads must be a divisor of heads"
      : t->sequences < 0 || t->sequences > kMaxSequences ? "there may be from 1 to 16384 sequences"
      : o->left_context < 0 || o->right_context < 0      ? "a context must not be negative"
      : !(fabs(o->scale) <= FLT_MAX)                     ? "scale must be finite"
      : !has_ranges && cmx_view_is_present(&t->query_ranges) ? "query_ranges needs key_ranges"
                                                             : NULL;
  if (rule != NULL) return cmx_fail(kCuErrorArgument, "%s", rule);
  t->scale = (float)(o->scale != 0 ? o->scale : 1 / sqrt((double)cmx_max(1, cmx_key_dim(t))));
  return cmx_execute(t);
}

CuStatus CuMatrix_Attention(CuMatrix out, CuMatrix queries, CuMatrix keys, CuMatrix values,
                            const CuAttentionOptions *options) {
  const CuAttentionOptions o = options != NULL ? *options : (CuAttentionOptions){0};
  cmx_attention_task task = {
      .out = MAT(out),
      .queries = MAT(queries),
      .keys = MAT(keys),
      .values = MAT(values),
      .bias = cmx_if_given(cmx_matrix("bias", &o.bias)),
      .query_ranges = cmx_if_given(cmx_matrix("query_ranges", &o.query_ranges)),
      .indexes = cmx_if_given(cmx_matrix("key_ranges", &o.key_ranges)),
      .key_rows = o.key_rows != NULL ? cmx_vector("key_rows", o.key_rows) : (cmx_view){0},
      .index = {kCmxRanges, .function = __func__}};
  return CMX_OPERATION(__func__, &task, attend(&task, &o));
}
