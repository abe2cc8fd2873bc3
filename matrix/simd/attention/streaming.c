// Attention with few queries, whose speed is that of reading the KV cache. The cache is read once,
// in place and in the order of its rows: a tile of keys for all the heads, and then the tile's
// values. The SIMD lanes run along a head. The queries and the heads that share a key head are the
// rows of one small product.
#include <stdlib.h>

#include "matrix/simd/attention/kernels.h"

#if CMX_REAL_BITS == 32
enum {
  kTileKeys = 16,
  kTileVectors = kTileKeys / kLanes,
  kQuad = 4,  // the keys that a product takes at a time
  kMaxRows = kVectorRegisters == 32 ? 6 : 3,
  kRunKeys = 8 * kTileKeys,  // are summed apart from the rest, to keep the rounding error small
  kMaxVectors = kMaxStreamedRows * kCmxMaxHeadDim / kLanes,
  kPrefetchBytes = 4096,
};

// The online softmax of one head of one query.
typedef struct {
  vec quads[kTileKeys / kQuad];  // the scores of each quad of keys, not yet summed across the lanes
  vec scores[kTileVectors], run_totals;
  real max, total;
  real rescale;  // still to be applied to the earlier runs
} softmax_row;

// The rows are ordered by head and then by query.
typedef struct {
  softmax_row rows[kMaxStreamedRows];
  vec queries[kMaxVectors], run_sums[kMaxVectors], sums[kMaxVectors];
} workspace;
_Static_assert(sizeof(workspace) <= kWorkspaceBytes, "the workspace is too small");

// A piece's part of the keys or the values.
typedef struct {
  const char *data;
  int64_t row_bytes, used_bytes;  // the stride, and the piece's share of a row
  int64_t dim, vectors;           // of a head
} operand;

typedef struct {
  uintptr_t at, end;  // what remains of the current row
  int64_t rows;       // of keys and of values so far
  int64_t owed;       // in bytes
} prefetcher;

typedef struct {
  const attention_piece *piece;
  workspace *w;
  cmx_interval seen;
  int64_t queries, rows, rows_in_group;
  operand keys, values;
  prefetcher ahead;
  int64_t prefetch_run;  // the rows of keys that are prefetched before their values: a power of 2
} stream;

// Some keys of a sequence, and their rows in the cache. A key that has no row borrows row 0.
typedef struct {
  int64_t first, count;
  const char *keys[kTileKeys], *values[kTileKeys];
  vec_int has_row[kTileVectors];
} key_tile;

// The last key stands in for those after it.
CMX_INLINE int64_t row_of_key(const stream *s, int64_t key) {
  return cmx_key_row(s->piece->task, s->piece->sequence.keys.first + cmx_min(key, s->seen.end - 1));
}

static void locate_tile(key_tile *tile, const stream *s, int64_t first) {
  tile->first = first, tile->count = cmx_min(s->seen.end - first, kTileKeys);
  for (int64_t k = 0; k < kTileKeys; k++) {
    const int64_t row = row_of_key(s, first + k);
    tile->keys[k] = s->keys.data + cmx_max(row, 0) * s->keys.row_bytes;
    tile->values[k] = s->values.data + cmx_max(row, 0) * s->values.row_bytes;
    tile->has_row[k / kLanes][k % kLanes] = row >= 0 ? -1 : 0;
  }
}

// ---- Prefetching ----

CMX_INLINE void start_next_row(const stream *s, prefetcher *p) {
  const operand *o = p->rows & s->prefetch_run ? &s->values : &s->keys;
  const int64_t key = (p->rows / 2 & -s->prefetch_run) + (p->rows & (s->prefetch_run - 1));
  const uintptr_t start =
      (uintptr_t)o->data + (uintptr_t)(row_of_key(s, s->seen.first + key) * o->row_bytes);
  p->owed += (int64_t)(p->at - p->end + start % kCmxCacheLine);  // the parts of lines outside rows
  p->at = start - start % kCmxCacheLine, p->end = start + (uintptr_t)o->used_bytes, p->rows++;
}

// Prefetches the next bytes of the cache. The memory is fastest if the requests come evenly and in
// the order of their addresses, so each product asks for just as many bytes as it reads.
CMX_INLINE void prefetch(const stream *s, prefetcher *p, int64_t bytes) {
  for (p->owed += bytes; p->owed > 0; p->owed -= kCmxCacheLine, p->at += kCmxCacheLine) {
    if (__builtin_expect(p->at >= p->end, false)) start_next_row(s, p);
    __builtin_prefetch((const void *)p->at);  // NOLINT(performance-no-int-to-ptr)
  }
}

// If each row of the cache holds a key and its value, the two are prefetched together.
static void start_prefetching(stream *s) {
  const bool share_rows =
      llabs((intptr_t)s->values.data - (intptr_t)s->keys.data) < s->keys.row_bytes;
  s->prefetch_run = share_rows ? 1 : kTileKeys;
  prefetch(s, &s->ahead,
           kPrefetchBytes + kQuad * s->keys.used_bytes +
               (kTileKeys - s->prefetch_run) * s->values.used_bytes);
}

// ---- Products ----

// Returns the first column of a head's vector. The last vector overlaps the one before it, so that
// every load is whole.
CMX_INLINE int64_t column_of(int64_t vector, const operand *o) {
  return cmx_min(vector * kLanes, o->dim - kLanes);
}

CMX_INLINE vec load_cached(const char *row, int64_t col, CuDtype t) {
  if (t == kCuFloat) return vec_load((const real *)row + col, kLanes, 0);
  half_width_vec v;
  memcpy(&v, row + col * (int64_t)sizeof v[0], sizeof v);
  return widen(v, t);
}

// The product of some rows with one head of a quad of keys or values.
typedef struct {
  operand cache;
  const char *quad[kQuad];
  int64_t key, col, row;  // the first of each
  workspace *w;
} product;

CMX_INLINE void multiply_keys(const product *p, int rows, CuDtype t) {
  const vec *queries = p->w->queries + p->row * p->cache.vectors;
  vec sums[kMaxRows][kQuad];
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int k = 0; k < kQuad; k++) sums[r][k] = vec_splat(0);
  }
  for (int64_t v = 0; v < p->cache.vectors; v++) {
    UNROLLED for (int k = 0; k < kQuad; k++) {
      const vec x = load_cached(p->quad[k], p->col + column_of(v, &p->cache), t);
      UNROLLED for (int r = 0; r < rows; r++) sums[r][k] =
          vec_multiply_add(x, queries[r * p->cache.vectors + v], sums[r][k]);
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    const vec low = ADD_LANE_PAIRS(sums[r][0], sums[r][1], 1),
              high = ADD_LANE_PAIRS(sums[r][2], sums[r][3], 1);
    p->w->rows[p->row + r].quads[p->key / kQuad] = ADD_LANE_PAIRS(low, high, 2);
  }
}

CMX_INLINE void multiply_values(const product *p, int rows, CuDtype t) {
  vec *run_sums = p->w->run_sums + p->row * p->cache.vectors, weights[kMaxRows][kQuad];
  UNROLLED for (int r = 0; r < rows; r++) {
    const real *scores = (const real *)p->w->rows[p->row + r].scores + p->key;
    UNROLLED for (int k = 0; k < kQuad; k++) weights[r][k] = vec_splat(scores[k]);
  }
  for (int64_t v = 0; v < p->cache.vectors; v++) {
    vec sums[kMaxRows];
    UNROLLED for (int r = 0; r < rows; r++) sums[r] = run_sums[r * p->cache.vectors + v];
    UNROLLED for (int k = 0; k < kQuad; k++) {
      const vec x = load_cached(p->quad[k], p->col + column_of(v, &p->cache), t);
      UNROLLED for (int r = 0; r < rows; r++) sums[r] = vec_multiply_add(x, weights[r][k], sums[r]);
    }
    UNROLLED for (int r = 0; r < rows; r++) run_sums[r * p->cache.vectors + v] = sums[r];
  }
}

// Multiplies the same rows of each group by their key head.
CMX_INLINE void multiply_heads(stream *s, product p, int rows, bool by_values, CuDtype t) {
  const int64_t all_rows = s->rows, step = s->rows_in_group,
                bytes = kQuad * p.cache.dim * cmx_dtype_size(t),
                share = rows == step ? bytes : bytes * (p.row + rows) / step - bytes * p.row / step;
  prefetcher ahead = s->ahead;
  if (p.cache.vectors < 1) __builtin_unreachable();
  for (; p.row < all_rows; p.row += step, p.col += p.cache.dim) {
    prefetch(s, &ahead, share);
    by_values ? multiply_values(&p, rows, t) : multiply_keys(&p, rows, t);
  }
  s->ahead = ahead;
}

#define ROWS(n)                                                 \
  case n:                                                       \
    if ((n) <= kMaxRows) multiply_heads(s, p, n, by_values, t); \
    break;

CMX_INLINE void multiply_as(stream *s, const key_tile *tile, bool by_values, CuDtype t) {
  product p = {.cache = by_values ? s->values : s->keys, .w = s->w};
  for (; p.key < tile->count; p.key += kQuad) {
    UNROLLED for (int k = 0; k < kQuad; k++) p.quad[k] =
        (by_values ? tile->values : tile->keys)[p.key + k];
    for (p.row = 0; p.row < s->rows_in_group;) {
      const int64_t left = s->rows_in_group - p.row,
                    rows = left <= kMaxRows ? left : cmx_min(kMaxRows, (left + 1) / 2);
      switch (rows) { ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6) default : break; }
      p.row += rows;
    }
  }
}

CMX_INLINE void multiply(stream *s, const key_tile *tile, bool by_values) {
  switch (s->piece->task->keys.dtype) {
    case kCuHalf: multiply_as(s, tile, by_values, kCuHalf); break;
    case kCuBFloat16: multiply_as(s, tile, by_values, kCuBFloat16); break;
    default: multiply_as(s, tile, by_values, kCuFloat);
  }
}

// ---- Softmax ----

// Returns one key's score in each lane.
CMX_INLINE vec add_across_lanes(const vec quads[kLanes / kQuad]) {
#if LANES == 16
  const vec low = ADD_LANE_PAIRS(quads[0], quads[1], 4),
            high = ADD_LANE_PAIRS(quads[2], quads[3], 4);
  return ADD_LANE_PAIRS(low, high, 8);
#elif LANES == 8
  return ADD_LANE_PAIRS(quads[0], quads[1], 4);
#else
  return quads[0];
#endif
}

static void finish_scores(const stream *s, const key_tile *tile) {
  const attention_piece *p = s->piece;
  const cmx_attention_task *t = p->task;
  for (int64_t q = 0; q < s->queries; q++) {
    const cmx_interval seen = cmx_visible_keys(t, &p->sequence, p->rows.first + q);
    for (int64_t v = 0, key = tile->first; v < kTileVectors; v++, key += kLanes) {
      const vec_bits is_visible = (vec_bits)tile->has_row[v] &
                                  vec_first_lanes(cmx_clamp(seen.end - key, 0, kLanes)) &
                                  ~vec_first_lanes(cmx_clamp(seen.first - key, 0, kLanes));
      const int64_t count = cmx_min(kLanes, tile->count - v * kLanes);
      softmax_row *row = s->w->rows + q;
      for (int64_t head = p->heads.first; head < p->heads.end; head++, row += s->queries) {
        vec scores = add_across_lanes(&row->quads[v * kLanes / kQuad]);
        if (cmx_view_is_present(&t->bias) && count > 0)
          scores += span_load(bias_from(t, head, p->rows.first + q, key), 0, count, 0);
        row->scores[v] = pick(is_visible, scores, -INFINITY);
      }
    }
  }
}

// Turns the scores into weights. The maximum seldom rises, so the sums are seldom rescaled.
static void exponentiate(const stream *s) {
  for (int64_t r = 0; r < s->rows; r++) {
    softmax_row *row = &s->w->rows[r];
    vec highest = row->scores[0];
    UNROLLED for (int v = 1; v < kTileVectors; v++) highest = vec_max(highest, row->scores[v]);
    if (vec_lanes_set((vec_bits)(highest > row->max)) != 0) {
      const real max = vec_lane_max(highest);
      const vec rescale = vec_exp(vec_splat(row->max - max));
      row->max = max, row->run_totals *= rescale, row->rescale *= rescale[0];
      for (int64_t v = 0; v < s->values.vectors; v++)
        s->w->run_sums[r * s->values.vectors + v] *= rescale;
    }
    const vec base = softmax_base(vec_splat(row->max));
    UNROLLED for (int v = 0; v < kTileVectors; v++) row->run_totals += row->scores[v] =
        vec_exp(row->scores[v] - base);
  }
}

// Adds the latest run of keys to the earlier ones.
static void end_run(const stream *s) {
  for (int64_t r = 0; r < s->rows; r++) {
    softmax_row *row = &s->w->rows[r];
    for (int64_t v = r * s->values.vectors; v < (r + 1) * s->values.vectors; v++) {
      s->w->sums[v] = s->w->sums[v] * row->rescale + s->w->run_sums[v];
      s->w->run_sums[v] = vec_splat(0);
    }
    row->total = row->total * row->rescale + vec_lane_sum(row->run_totals);
    row->run_totals = vec_splat(0), row->rescale = 1;
  }
}

// ---- A piece ----

// Loads a row's scaled query. The lanes that overlap the vector before are zero.
static void start_row(const stream *s, int64_t r, int64_t head, int64_t row) {
  const cmx_attention_task *t = s->piece->task;
  const span query = span_of_row(&t->queries, row, head * s->keys.dim);
  for (int64_t v = 0; v < s->keys.vectors; v++) {
    const int64_t col = column_of(v, &s->keys);
    s->w->queries[r * s->keys.vectors + v] =
        pick(vec_first_lanes(v * kLanes - col), 0, t->scale * span_load(query, col, kLanes, 0));
  }
  for (int64_t v = r * s->values.vectors; v < (r + 1) * s->values.vectors; v++)
    s->w->sums[v] = s->w->run_sums[v] = vec_splat(0);
  s->w->rows[r] = (softmax_row){.max = -INFINITY};
}

// Writes a row's result, and returns whether it is finite.
static bool finish_row(const stream *s, int64_t r, int64_t head, int64_t row) {
  const cmx_attention_task *t = s->piece->task;
  const span out = span_of_row(&t->out, row, head * s->values.dim);
  const real total = s->w->rows[r].total;
  vec zero_if_finite = {0};
  for (int64_t v = 0; v < s->values.vectors; v++) {
    const vec result = total == 0 ? vec_splat(0) : s->w->sums[r * s->values.vectors + v] / total;
    span_store(out, column_of(v, &s->values), kLanes, result);
    zero_if_finite += 0 * result;
  }
  return vec_lane_sum(zero_if_finite) == 0 &&
         !cmx_all_scores_overflowed(t, &s->piece->sequence, row, total);
}

static operand operand_of(const attention_piece *p, const cmx_view *cache, int64_t key_heads) {
  const int64_t dim = cache->cols / p->task->key_heads, size = cmx_dtype_size(cache->dtype);
  return (operand){cmx_view_at(cache, 0, cmx_key_head_of(p->task, p->heads.first) * dim),
                   cache->row_step * size, key_heads * dim * size, dim, cmx_ceil_div(dim, kLanes)};
}

static stream stream_of(const attention_piece *p, workspace *w) {
  const int64_t queries = cmx_length_of(p->rows), heads = cmx_length_of(p->heads),
                key_heads = cmx_ceil_div(heads, cmx_heads_in_group(p->task));
  return (stream){.piece = p,
                  .w = w,
                  .seen = keys_visible_to(p, p->rows),
                  .queries = queries,
                  .rows = heads * queries,
                  .rows_in_group = heads / key_heads * queries,
                  .keys = operand_of(p, &p->task->keys, key_heads),
                  .values = operand_of(p, &p->task->values, key_heads)};
}

bool CMX_SIMD(attend_streaming)(const attention_piece *p, void *memory) {
  stream s = stream_of(p, memory);
  if (cmx_length_of(s.seen) > 0) start_prefetching(&s);
  for (int64_t r = 0; r < s.rows; r++)
    start_row(&s, r, p->heads.first + r / s.queries, p->rows.first + r % s.queries);
  for (int64_t run = s.seen.first; run < s.seen.end; run += kRunKeys) {
    for (int64_t first = run; first < cmx_min(run + kRunKeys, s.seen.end); first += kTileKeys) {
      key_tile tile;
      locate_tile(&tile, &s, first);
      multiply(&s, &tile, false);
      finish_scores(&s, &tile);
      exponentiate(&s);
      multiply(&s, &tile, true);
    }
    end_run(&s);
  }
  bool is_finite = true;
  for (int64_t r = 0; r < s.rows; r++)
    is_finite &= finish_row(&s, r, p->heads.first + r / s.queries, p->rows.first + r % s.queries);
  return is_finite;
}
#endif
