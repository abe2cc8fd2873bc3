// Attention with one query in each SIMD lane. The softmax then needs no horizontal sums, and both
// products read the keys and values in place. A block of queries goes through the keys one tile at
// a time with an online softmax, as in FlashAttention (Dao and others, arXiv:2205.14135).
//
// A row comes out infinite or NaN if a score or a sum overflowed, or if a masked key or value is
// not finite. The task is then recomputed by the double build of this file, in which a value whose
// weight is zero has no effect.
#include "base/task/attention.h"

#include <stdatomic.h>

#include "base/host-pool.h"
#include "base/parallel.h"
#include "matrix/simd/number.h"

enum {
  kVectors = 2,
  kQueries = kVectors * kLanes,
  kTileKeys = 96,
  kTileRows = kVectorRegisters / 16 * 6
};

enum { kIsFallback = CMX_REAL_BITS == 64 };

// One number for each query of a block.
typedef vec query_vector[kVectors];

typedef struct {
  query_vector queries[kCmxMaxHeadDim], sums[kCmxMaxHeadDim], scores[kTileKeys];
  query_vector row_max, total;
  real widened[kTileKeys * kCmxMaxHeadDim];
} workspace;

typedef struct {
  cmx_sequence sequence;
  int64_t head, row, rows;
} query_block;

// ---- Products ----

CMX_INLINE vec add_weighted(vec sum, vec x, vec weight, bool weighs) {
  const vec added = vec_multiply_add(x, weight, sum);
  return kIsFallback && weighs ? pick(weight == 0, sum, added) : added;
}

// c[i] = c[i] * rescale + the sum over k of a(i, k) * b[k]. If `rescale` is NULL, the old c is not
// read, and b holds queries rather than weights.
CMX_INLINE void multiply_rows(query_vector *c, int rows, const cmx_view *a, int64_t top,
                              query_vector *b, const vec *rescale) {
  const int64_t row_step = a->row_step, col_step = a->col_step;
  const real *from = (const real *)a->data + top * row_step;
  query_vector sums[kTileRows] = {0};
  for (int64_t k = 0; k < a->cols; k++, from += col_step) {
    UNROLLED for (int i = 0; i < rows; i++) {
      UNROLLED for (int v = 0; v < kVectors; v++) sums[i][v] =
          add_weighted(sums[i][v], vec_splat(from[i * row_step]), b[k][v], rescale != NULL);
    }
  }
  UNROLLED for (int i = 0; i < rows; i++) {
    UNROLLED for (int v = 0; v < kVectors; v++) c[top + i][v] =
        rescale != NULL ? add_weighted(sums[i][v], c[top + i][v], rescale[v], true) : sums[i][v];
  }
}

static void multiply(query_vector *c, cmx_view a, query_vector *b, const vec *rescale) {
  int64_t top = 0;
  for (; top + kTileRows <= a.rows; top += kTileRows)
    multiply_rows(c, kTileRows, &a, top, b, rescale);
  for (; top + 4 <= a.rows; top += 4) multiply_rows(c, 4, &a, top, b, rescale);
  for (; top < a.rows; top++) multiply_rows(c, 1, &a, top, b, rescale);
}

static cmx_view head_of(const cmx_view *v, int64_t heads, int64_t head, int64_t row, int64_t rows) {
  const int64_t cols = v->cols / heads;
  return cols > 0 ? cmx_view_block(v, (cmx_block){row, rows, head * cols, cols})
                  : cmx_view_tight(NULL, rows, 0, kRealType, kCuHost);
}

// Returns a tile of the keys or the values as reals. A key that has no row is zeros.
static cmx_view as_reals(const cmx_attention_task *t, const cmx_view *all, int64_t head,
                         int64_t first, int64_t keys, real *space) {
  const int64_t key_head = cmx_key_head_of(t, head);
  if (all->dtype == kRealType && !cmx_view_is_present(&t->key_rows))
    return head_of(all, t->key_heads, key_head, first, keys);
  const cmx_view wide = cmx_view_tight(space, keys, all->cols / t->key_heads, kRealType, kCuHost);
  for (int64_t k = 0; k < keys && wide.cols > 0; k++) {
    const int64_t row = cmx_key_row(t, first + k);
    const cmx_view to = cmx_view_block(&wide, (cmx_block){k, 1, 0, wide.cols});
    if (row < 0) {
      memset(to.data, 0, (size_t)wide.cols * sizeof(real));
    } else {
      const cmx_view from = head_of(all, t->key_heads, key_head, row, 1);
      CMX_SIMD(copy_block)(&to, &from);
    }
  }
  return wide;
}

// ---- Scores ----

static void bias_and_mask(const cmx_attention_task *t, const query_block *b, query_vector *scores,
                          cmx_interval tile) {
  for (int64_t q = 0; q < b->rows; q++) {
    const cmx_interval seen = cmx_visible_keys(t, &b->sequence, b->row + q);
    const bool has_bias = cmx_view_is_present(&t->bias);
    if (!has_bias && !cmx_view_is_present(&t->key_rows) && seen.first <= tile.first &&
        seen.end >= tile.end)
      continue;
    for (int64_t k = tile.first; k < tile.end; k++) {
      real *score = (real *)scores[k - tile.first] + q;
      if (has_bias) {
        const float bias = (float)cmx_view_get(&t->bias, cmx_bias_row(t, b->head, b->row + q), k);
        *score =
            kIsFallback && cmx_bias_masks_key(bias, isfinite(*score)) ? -INFINITY : *score + bias;
      }
      if (k < seen.first || k >= seen.end || cmx_key_row(t, b->sequence.keys.first + k) < 0)
        *score = -INFINITY;
    }
  }
}

// The online softmax: turns the scores into weights, and sets the factor that rescales the earlier
// sums.
static void exponentiate(workspace *w, int64_t keys, query_vector rescale) {
  for (int v = 0; v < kVectors; v++) {
    vec row_max = w->row_max[v], total = {0};
    for (int64_t k = 0; k < keys; k++) row_max = vec_max(w->scores[k][v], row_max);
    const vec base = pick(row_max == -INFINITY, 0, row_max);
    for (int64_t k = 0; k < keys; k++) total += w->scores[k][v] = vec_exp(w->scores[k][v] - base);
    rescale[v] = vec_exp(w->row_max[v] - base);
    w->row_max[v] = row_max, w->total[v] = w->total[v] * rescale[v] + total;
  }
}

// ---- A block ----

// Views a block's query vectors as a matrix with one row for each query.
static cmx_view as_rows(query_vector *lines, const cmx_view *like) {
  cmx_view v = cmx_view_tight(lines, like->cols, like->rows, kRealType, kCuHost);
  v.row_step = kQueries;
  return cmx_view_transposed(v);
}

static void copy_transposed(cmx_view to, cmx_view from) {
  if (to.col_step != 1) to = cmx_view_transposed(to), from = cmx_view_transposed(from);
  CMX_SIMD(copy_block)(&to, &from);
}

// Computes one block of queries, and returns whether all its results are finite.
static bool attend(const cmx_attention_task *t, const query_block *b, workspace *w) {
  const cmx_view queries = head_of(&t->queries, t->heads, b->head, b->row, b->rows),
                 out = head_of(&t->out, t->heads, b->head, b->row, b->rows);
  memset(w->queries, 0, (size_t)queries.cols * sizeof(query_vector));
  memset(w->sums, 0, (size_t)out.cols * sizeof(query_vector));
  if (queries.cols > 0) copy_transposed(as_rows(w->queries, &queries), queries);
  for (int v = 0; v < kVectors; v++) {
    for (int64_t d = 0; d < queries.cols; d++) w->queries[d][v] *= t->scale;
    w->row_max[v] = vec_splat(-INFINITY), w->total[v] = vec_splat(0);
  }
  const int64_t end = cmx_visible_keys(t, &b->sequence, b->row + b->rows - 1).end;
  for (int64_t first = cmx_visible_keys(t, &b->sequence, b->row).first; first < end;
       first += kTileKeys) {
    const int64_t keys = cmx_min(kTileKeys, end - first), row = b->sequence.keys.first + first;
    query_vector rescale;
    multiply(w->scores, as_reals(t, &t->keys, b->head, row, keys, w->widened), w->queries, NULL);
    bias_and_mask(t, b, w->scores, (cmx_interval){first, first + keys});
    exponentiate(w, keys, rescale);
    multiply(w->sums, cmx_view_transposed(as_reals(t, &t->values, b->head, row, keys, w->widened)),
             w->scores, rescale);
  }
  query_vector zero_if_finite = {0};
  for (int v = 0; v < kVectors; v++) {
    for (int64_t d = 0; d < out.cols; d++) {
      w->sums[d][v] = pick(w->total[v] == 0, 0, w->sums[d][v] / w->total[v]);
      zero_if_finite[v] += 0 * w->sums[d][v];
    }
  }
  copy_transposed(out, as_rows(w->sums, &out));
  for (int64_t q = 0; q < b->rows; q++) {
    if (zero_if_finite[q / kLanes][q % kLanes] != 0 ||
        cmx_all_scores_overflowed(t, &b->sequence, b->row + q,
                                  (float)w->total[q / kLanes][q % kLanes]))
      return false;
  }
  return true;
}

// ---- Threading ----

typedef struct {
  const cmx_attention_task *task;
  workspace *spaces;
  _Atomic int64_t next_block;
  atomic_bool needs_fallback;
} job;

// The blocks are numbered by sequence, then head, then row.
static void work(void *context, int64_t worker, CMX_UNUSED int64_t last_worker) {
  job *j = context;
  const cmx_attention_task *t = j->task;
  int64_t taken = j->next_block++, before = 0;
  for (int64_t s = 0; s < t->sequences; s++) {
    query_block b = {.sequence = cmx_sequence_at(t, s)};
    const int64_t each = cmx_ceil_div(cmx_length_of(b.sequence.queries), kQueries);
    if (each == 0) continue;
    for (; taken < before + each * t->heads; taken = j->next_block++) {
      b.head = (taken - before) / each;
      b.row = b.sequence.queries.first + (taken - before) % each * kQueries;
      b.rows = cmx_min(kQueries, b.sequence.queries.end - b.row);
      if (!attend(t, &b, &j->spaces[worker]) && !kIsFallback) j->needs_fallback = true;
      if (j->needs_fallback) return;
    }
    before += each * t->heads;
  }
}

CuStatus CMX_SIMD(attention)(const cmx_attention_task *task) {
  const int64_t seen = cmx_min(cmx_key_count(task) / task->sequences, task->left + task->right) + 1,
                cost = (int64_t)fmin(0x1p60, (double)seen * (double)task->out.cols *
                                                 (double)(task->out.rows + kQueries) / 4),
                workers = cmx_parallel_threads(cost), bytes = workers * (int64_t)sizeof(workspace);
  char *memory = NULL;
  void *allocation = cmx_host_allocate(bytes, false, &memory);
  if (allocation == NULL) return cmx_no_workspace();
  job j = {task, (workspace *)memory, 0, false};
  cmx_parallel_for(workers, cost, work, &j);
  cmx_host_release(allocation, bytes);
  return j.needs_fallback ? cmx_kernels_for(kCuDouble)->attention(task) : kCuOk;
}
