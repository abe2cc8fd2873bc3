// Attention with many queries, one in each SIMD lane, so that the softmax needs no horizontal sums.
// The keys and the values are taken one tile at a time, and several blocks of queries go through
// each tile with an online softmax, as in FlashAttention (Dao and others, arXiv:2205.14135).
//
// With the CPU's bfloat16 dot products, each word of a product's operands holds two K positions:
// neighbouring columns of the queries and the keys, and neighbouring keys of the weights and the
// values.

// Without this, gcc copies the accumulators between registers around each dot-product instruction.
#ifndef __clang__
#pragma GCC optimize("no-tree-coalesce-vars")
#endif

#include "matrix/simd/attention/kernels.h"
#include "matrix/simd/dot.h"

enum {
  kTileKeys = 96,
  kTileStride = kCmxMaxHeadDim + kCmxCacheLine / sizeof(real),  // avoids cache-set conflicts
  kMaxRows = kVectorRegisters / 16 * 6,
};

// One word for each query of a block.
typedef vec query_vector[kBlockVectors];

typedef struct {
  cmx_interval rows;
  query_vector *queries, *sums;  // one for each column
  query_vector row_max, total;
} query_block;

typedef struct {
  query_block blocks[kMaxBlocks];
  query_vector columns[kMaxTiledColumns], scores[kTileKeys];
  real keys[kTileKeys][kTileStride], values[kTileKeys][kTileStride];
} workspace;
_Static_assert(sizeof(workspace) <= kWorkspaceBytes, "the workspace is too small");

// ---- Pairs of bfloat16 ----

CMX_INLINE bool uses_pairs(CMX_UNUSED const cmx_attention_task *t) {
#ifdef HAS_BFLOAT16_DOTS
  return t->queries.dtype == kCuBFloat16 && cmx_can_use_extension(HAS_BFLOAT16_DOTS);
#else
  return false;
#endif
}

// Rounds two vectors to bfloat16, and puts them in the halves of each word.
CMX_INLINE vec pair_of(vec low, vec high) {
  return (vec)(((vec_bits)low + 0x8000) >> 16 | (((vec_bits)high + 0x8000) & 0xffff0000));
}

// The exponential of x <= 0, with a relative error of 1e-4: a twentieth of bfloat16's rounding.
CMX_INLINE vec rough_exp(vec x) {
#ifdef HAS_BFLOAT16_DOTS
  const vec y = x * (real)M_LOG2E, f = _mm512_reduce_ps(y, _MM_FROUND_TO_NEG_INF);  // y - floor(y)
  return _mm512_scalef_ps(1 + f * (0.695117F + f * (0.227645F + f * 0.077067F)), y);
#else
  return vec_exp(x);
#endif
}

// ---- Products ----

// One head of some keys or values, with a row for each key or pair of keys.
typedef struct {
  const real *data;
  int64_t stride;
} tile_rows;

typedef struct {
  cmx_interval range;
  tile_rows keys, values;
} key_tile;

CMX_INLINE tile_rows from_row(tile_rows t, int64_t row) {
  return (tile_rows){t.data + row * t.stride, t.stride};
}

typedef enum { kByKeys, kByValues } product_kind;

// c[i] = c[i] * factor + the sum over k of values[k][i] * b[k], or else
// c[i] = factor * the sum over k of keys[i][k] * b[k].
typedef struct {
  query_vector *c, *b;
  tile_rows tile;
  int64_t rows, words;
  const vec *factor;
} product;

CMX_INLINE vec add_product(vec sum, vec x, vec weight, product_kind kind, CMX_UNUSED bool pairs) {
#ifdef HAS_BFLOAT16_DOTS
  if (pairs) return add_bfloat16_dots(sum, x, weight);
#endif
  const vec added = vec_multiply_add(x, weight, sum);
  return kIsFallback && kind == kByValues ? pick(weight == 0, sum, added) : added;
}

CMX_INLINE void multiply_rows(const product *p, int64_t top, int rows, product_kind kind,
                              bool pairs) {
  const int64_t row_step = kind == kByKeys ? p->tile.stride : 1,
                word_step = kind == kByKeys ? 1 : p->tile.stride;
  const real *from = p->tile.data + top * row_step;
  query_vector sums[kMaxRows], *c = p->c + top;
  UNROLLED for (int i = 0; i < rows; i++) {
    UNROLLED for (int v = 0; v < kBlockVectors; v++) sums[i][v] = vec_splat(0);
  }
  for (int64_t k = 0; k < p->words; k++, from += word_step) {
    UNROLLED for (int i = 0; i < rows; i++) {
      UNROLLED for (int v = 0; v < kBlockVectors; v++) sums[i][v] =
          add_product(sums[i][v], vec_splat(from[i * row_step]), p->b[k][v], kind, pairs);
    }
  }
  UNROLLED for (int v = 0; v < kBlockVectors; v++) {
    const vec factor = p->factor[v];
    UNROLLED for (int i = 0; i < rows; i++) c[i][v] =
        kind == kByValues ? add_product(sums[i][v], c[i][v], factor, kind, false)
        : pairs           ? sums[i][v] * factor
                          : sums[i][v];
  }
}

// Four rows are too few to hide the latency of a dot product, so 16 rows are taken as two eights.
CMX_INLINE void multiply_as(const product *p, product_kind kind, bool pairs) {
  int64_t top = 0;
  for (; top + kMaxRows <= p->rows && (kMaxRows < 8 || p->rows - top != 16); top += kMaxRows)
    multiply_rows(p, top, kMaxRows, kind, pairs);
  for (; kMaxRows > 8 && top + 8 <= p->rows; top += 8) multiply_rows(p, top, 8, kind, pairs);
  for (; top + 4 <= p->rows; top += 4) multiply_rows(p, top, 4, kind, pairs);
  for (; top < p->rows; top++) multiply_rows(p, top, 1, kind, pairs);
}

// ---- Packing ----

CMX_INLINE void widen_row(real *to, const char *from, int64_t cols, CuDtype t) {
  const span source = {(char *)from, 1, t};
  FOR_EACH_VECTOR(0, cols, vec_store(to + i, kLanes, span_load(source, i, count, 0)););
}

// Returns one head of some keys or values. They are copied to `space` unless they are consecutive
// rows of reals. A key that has no row is zeros. With `as_pairs`, bfloat16s are not converted.
static tile_rows pack(real (*space)[kTileStride], const attention_piece *p, const cmx_view *cache,
                      cmx_interval keys, bool as_pairs) {
  const cmx_attention_task *t = p->task;
  const int64_t cols = cache->cols / t->key_heads, col = cmx_key_head_of(t, p->heads.first) * cols;
  if (cache->dtype == kRealType && !cmx_view_is_present(&t->key_rows) && cols > 0)
    return (tile_rows){(const real *)cmx_view_at(cache, p->sequence.keys.first + keys.first, col),
                       cache->row_step};
  real(*to)[kTileStride] = space;
  for (int64_t k = keys.first; k < keys.end && cols > 0; k++, to++) {
    const int64_t row = cmx_key_row(t, p->sequence.keys.first + k);
    const char *from = row >= 0 ? cmx_view_at(cache, row, col) : NULL;
    if (from == NULL) {
      memset(*to, 0, (size_t)cols * sizeof(real));
    } else if (as_pairs) {
      (*to)[cols / 2] = 0;  // an odd column has no partner
      memcpy(*to, from, (size_t)cols * sizeof(uint16_t));
    } else {
      cache->dtype == kCuFloat  ? widen_row(*to, from, cols, kCuFloat)
      : cache->dtype == kCuHalf ? widen_row(*to, from, cols, kCuHalf)
                                : widen_row(*to, from, cols, kCuBFloat16);
    }
  }
  return (tile_rows){*space, kTileStride};
}

// Merges each two packed rows of values, in place.
static void pair_values(workspace *w, int64_t keys, int64_t cols) {
  for (int64_t k = 0; k < keys; k += 2) {
    for (int64_t col = 0; col < cols; col += kLanes) {
      const vec high = k + 1 < keys ? vec_load(&w->values[k + 1][col], kLanes, 0) : vec_splat(0);
      vec_store(&w->values[k / 2][col], kLanes,
                pair_of(vec_load(&w->values[k][col], kLanes, 0), high));
    }
  }
}

// ---- Scores ----

static void add_bias(const attention_piece *p, const query_block *b, query_vector *scores,
                     cmx_interval keys) {
  const cmx_attention_task *t = p->task;
  for (int64_t v = 0, row = b->rows.first; row < b->rows.end; v++, row += kLanes) {
    for (int64_t key = keys.first; key < keys.end; key += kLanes) {
      const int64_t count = cmx_min(kLanes, keys.end - key);
      vec bias[kLanes];
      const span from = bias_from(t, p->heads.first, row, key);
      span_load_tile(bias, from, t->bias.row_step, b->rows.end - row, count);
      for (int64_t q = 0; q < kLanes; q++) {
        const int64_t in_next_tile = q * t->bias.row_step + kTileKeys;
        prefetch_outer((uintptr_t)from.data +
                       (uintptr_t)(in_next_tile * cmx_dtype_size(from.dtype)));
      }
      vec_transpose(bias);
      for (int64_t k = 0; k < count; k++) {
        vec *score = &scores[key - keys.first + k][v];
        for (int q = 0; q < kLanes && kIsFallback; q++) {
          if (cmx_bias_masks_key((float)bias[k][q], isfinite((*score)[q]))) (*score)[q] = -INFINITY;
        }
        *score += bias[k];
      }
    }
  }
}

static void mask(const attention_piece *p, const query_block *b, query_vector *scores,
                 cmx_interval keys) {
  const cmx_attention_task *t = p->task;
  const int64_t count = cmx_length_of(keys);
  for (int64_t k = 0; k < count && cmx_view_is_present(&t->key_rows); k++) {
    if (cmx_key_row(t, p->sequence.keys.first + keys.first + k) >= 0) continue;
    for (int v = 0; v < kBlockVectors; v++) scores[k][v] = vec_splat(-INFINITY);
  }
  if (cmx_visible_keys(t, &p->sequence, b->rows.end - 1).first <= keys.first &&
      cmx_visible_keys(t, &p->sequence, b->rows.first).end >= keys.end)
    return;
  for (int64_t v = 0; v < kBlockVectors; v++) {
    vec first = {0}, end = {0};
    for (int q = 0; q < kLanes; q++) {
      const cmx_interval seen = cmx_visible_keys(t, &p->sequence, b->rows.first + v * kLanes + q);
      first[q] = (real)(seen.first - keys.first), end[q] = (real)(seen.end - keys.first);
    }
    for (int64_t k = 0; k < count; k++)
      scores[k][v] = pick((first <= (real)k) & (end > (real)k), scores[k][v], -INFINITY);
  }
}

// The online softmax: turns the scores into weights, and sets the factor that rescales the earlier
// sums. It takes two keys at a time.
CMX_INLINE void exponentiate(query_block *b, query_vector *scores, int64_t keys,
                             query_vector rescale, bool pairs) {
  for (int v = 0; v < kBlockVectors; v++) {
    if (keys % 2 != 0) scores[keys][v] = vec_splat(-INFINITY);
    vec row_max = b->row_max[v], total = {0};
    for (int64_t k = 0; k < keys; k += 2)
      row_max = vec_max(vec_max(scores[k][v], scores[k + 1][v]), row_max);
    const vec base = softmax_base(row_max);
    for (int64_t k = 0; k < keys; k += 2) {
      vec even = scores[k][v] - base, odd = scores[k + 1][v] - base;
      if (pairs) {
        even = rough_exp(even), odd = rough_exp(odd);
        scores[k / 2][v] = pair_of(even, odd);
      } else {
        scores[k][v] = even = vec_exp(even), scores[k + 1][v] = odd = vec_exp(odd);
      }
      total += even + odd;
    }
    rescale[v] = vec_exp(b->row_max[v] - base);
    b->row_max[v] = row_max, b->total[v] = b->total[v] * rescale[v] + total;
  }
}

// ---- A block ----

// Takes a block through the keys of a packed tile that it attends to.
CMX_INLINE void attend_to_tile(const attention_piece *p, query_block *b, workspace *w,
                               const key_tile *tile, bool pairs) {
  const cmx_attention_task *t = p->task;
  const cmx_interval seen = keys_visible_to(p, b->rows);
  if (!cmx_intersects(seen, tile->range)) return;
  const int64_t per_word = pairs ? 2 : 1,
                skipped = cmx_max(0, seen.first - tile->range.first) / 2 * 2;
  const cmx_interval keys = {tile->range.first + skipped, cmx_min(tile->range.end, seen.end)};
  const int64_t count = cmx_length_of(keys);
  query_vector factor;
  for (int v = 0; v < kBlockVectors; v++) factor[v] = vec_splat(t->scale);
  multiply_as(&(product){w->scores, b->queries, from_row(tile->keys, skipped), count,
                         cmx_ceil_div(cmx_key_dim(t), per_word), factor},
              kByKeys, pairs);
  if (cmx_view_is_present(&t->bias)) add_bias(p, b, w->scores, keys);
  mask(p, b, w->scores, keys);
  exponentiate(b, w->scores, count, factor, pairs);
  multiply_as(&(product){b->sums, w->scores, from_row(tile->values, skipped / per_word),
                         cmx_value_dim(t), cmx_ceil_div(count, per_word), factor},
              kByValues, pairs);
}

// Copies between a block's columns and one head of its rows in the queries or the output.
static void copy_head(const attention_piece *p, const query_block *b, query_vector *columns,
                      const cmx_view *matrix) {
  const int64_t cols = matrix->cols / p->task->heads, rows = cmx_length_of(b->rows);
  if (cols == 0) return;
  cmx_view head = cmx_view_block(matrix,
                                 (cmx_block){b->rows.first, rows, p->heads.first * cols, cols}),
           own = cmx_view_tight(columns, cols, rows, kRealType, kCuHost);
  own.row_step = kBlockQueries;
  if (matrix == &p->task->out) {
    own = cmx_view_transposed(own);
    CMX_SIMD(copy_block)(&head, &own);
  } else {
    head = cmx_view_transposed(head);
    CMX_SIMD(copy_block)(&own, &head);
  }
}

// Scaling would round paired queries, so their scores are scaled instead.
static void start_block(const attention_piece *p, query_block *b, bool pairs) {
  const cmx_attention_task *t = p->task;
  const int64_t cols = cmx_key_dim(t);
  memset(b->queries, 0, (size_t)cols * sizeof(query_vector));
  memset(b->sums, 0, (size_t)cmx_value_dim(t) * sizeof(query_vector));
  copy_head(p, b, b->queries, &t->queries);
  for (int v = 0; v < kBlockVectors; v++) {
    for (int64_t d = 0; d < cols && !pairs; d++) b->queries[d][v] *= t->scale;
    for (int64_t d = 0; d < cols && pairs; d += 2) {
      b->queries[d / 2][v] =
          pair_of(b->queries[d][v], d + 1 < cols ? b->queries[d + 1][v] : vec_splat(0));
    }
    b->row_max[v] = vec_splat(-INFINITY), b->total[v] = vec_splat(0);
  }
}

// Writes a block's results, and returns whether they are all finite.
static bool finish_block(const attention_piece *p, const query_block *b) {
  const cmx_attention_task *t = p->task;
  const int64_t cols = cmx_value_dim(t);
  query_vector zero_if_finite = {0};
  for (int v = 0; v < kBlockVectors; v++) {
    for (int64_t d = 0; d < cols; d++) {
      b->sums[d][v] = pick(b->total[v] == 0, 0, b->sums[d][v] / b->total[v]);
      zero_if_finite[v] += 0 * b->sums[d][v];
    }
  }
  copy_head(p, b, b->sums, &t->out);
  for (int64_t q = 0; q < cmx_length_of(b->rows); q++) {
    if (zero_if_finite[q / kLanes][q % kLanes] != 0 ||
        cmx_all_scores_overflowed(t, &p->sequence, b->rows.first + q,
                                  (float)b->total[q / kLanes][q % kLanes]))
      return false;
  }
  return true;
}

// The tiles start at multiples of kTileKeys, whatever the piece's first key.
bool CMX_SIMD(attend_tiled)(const attention_piece *p, void *memory) {
  const cmx_attention_task *t = p->task;
  workspace *w = memory;
  const bool pairs = uses_pairs(t);
  const int64_t blocks = cmx_ceil_div(cmx_length_of(p->rows), kBlockQueries);
  for (int64_t i = 0, row = p->rows.first; i < blocks; i++, row += kBlockQueries) {
    query_block *b = &w->blocks[i];
    b->rows = (cmx_interval){row, cmx_min(row + kBlockQueries, p->rows.end)};
    b->queries = w->columns + i * (cmx_key_dim(t) + cmx_value_dim(t));
    b->sums = b->queries + cmx_key_dim(t);
    start_block(p, b, pairs);
  }
  const cmx_interval seen = keys_visible_to(p, p->rows);
  for (cmx_interval keys = {seen.first / 2 * 2, 0}; keys.first < seen.end; keys.first = keys.end) {
    keys.end = cmx_min(seen.end, (keys.first / kTileKeys + 1) * kTileKeys);
    const key_tile tile = {keys, pack(w->keys, p, &t->keys, keys, pairs),
                           pack(w->values, p, &t->values, keys, false)};
    if (pairs) pair_values(w, cmx_length_of(keys), cmx_value_dim(t));
    for (query_block *b = w->blocks; b < w->blocks + blocks; b++)
      pairs ? attend_to_tile(p, b, w, &tile, true) : attend_to_tile(p, b, w, &tile, false);
  }
  bool is_finite = true;
  for (int64_t i = 0; i < blocks; i++) is_finite &= finish_block(p, &w->blocks[i]);
  return is_finite;
}
