// Top-k for each row, using a heap whose root is the worst of the best k. Few elements beat the
// root, so nearly all the work is comparing whole vectors with it.

#include "base/allocate.h"
#include "base/parallel.h"
#include "matrix/simd/simd.h"

enum { kMaxCounted = 4 * kLanes, kMaxShortRow = 4096 };

typedef struct {
  real key;
  int64_t col;
} candidate;

CMX_INLINE bool beats(candidate x, candidate y) {
  if (isnan(x.key) || isnan(y.key)) return isnan(x.key) && (!isnan(y.key) || x.col < y.col);
  return x.key > y.key || (x.key == y.key && x.col < y.col);
}

// Puts x in the heap at `place` or below.
CMX_INLINE void sift_down(candidate *heap, int64_t size, int64_t place, candidate x) {
  for (int64_t child = 2 * place + 1; child < size; place = child, child = 2 * child + 1) {
    if (child + 1 < size && beats(heap[child], heap[child + 1])) child++;
    if (!beats(x, heap[child])) break;
    heap[place] = heap[child];
  }
  heap[place] = x;
}

// Returns a key that at least k elements exceed, just below the kth largest of the lanes' maxima.
// In a short row, that saves most of the heap's work. In a long one, it would not repay the extra
// pass.
CMX_INLINE real lower_bound(int64_t k, span row, int64_t n, real sign) {
  real bound = -INFINITY;
  if (k > kLanes || n > kMaxShortRow || n <= kMaxCounted) return bound;
  vec maxima = vec_splat(bound);
  FOR_EACH_VECTOR(0, n,
                  { maxima = vec_max(sign * span_load(row, i, count, sign * bound), maxima); });
  for (int lane = 0; lane < kLanes; lane++) {
    const int reached = __builtin_popcount(vec_lanes_set((vec_bits)(maxima >= maxima[lane])));
    const real key = reached >= k ? maxima[lane] : bound;
    bound = key > bound ? key : bound;
  }
  return bound - ((bound < 0 ? -bound : bound) * (real)0x1p-20 + REAL_MIN);
}

// In a short row the best so far changes too often for branch prediction, so the maximum is found
// first. Returns the first column that is NaN, or else the first that holds the maximum.
CMX_INLINE int64_t best_of_short_row(span row, int64_t n, real sign) {
  vec maxima = vec_splat(-INFINITY);
  vec_bits nans = {0};
  FOR_EACH_VECTOR(0, n, {
    const vec keys = sign * span_load(row, i, count, -sign * INFINITY);
    maxima = vec_max(keys, maxima);
    nans |= (vec_bits)(keys != keys);
  });
  const vec best = vec_splat(vec_lanes_set(nans) != 0 ? NAN : sign * vec_lane_max(maxima));
  for (int64_t start = 0;; start += 64) {
    uint64_t found = 0;
    FOR_EACH_VECTOR(start, cmx_min(start + 64, n), {
      const vec x = span_load(row, i, count, -sign * INFINITY);
      found |= (uint64_t)vec_lanes_set((vec_bits)((x == best) | (x != x))) << (i - start);
    });
    if (found != 0) return start + __builtin_ctzll(found);
  }
}

// Ranks each element of a very short row by counting those that beat it, which takes no branches.
// Returns false if the row has a NaN.
CMX_INLINE bool rank_by_counting(candidate *best, int64_t k, span row, int64_t n, real sign) {
  real keys[kMaxCounted];
  vec_bits nans = {0};
  FOR_EACH_VECTOR(0, n, {
    const vec x = sign * span_load(row, i, count, -sign * INFINITY);
    vec_store(keys + i, kLanes, x);
    nans |= (vec_bits)(x != x);
  });
  if (vec_lanes_set(nans) != 0) return false;
  uint8_t cols[kMaxCounted] = {0};
  for (int col = 0; col < n; col++) {
    uint64_t above = 0, equal = 0;
    for (int i = 0; i < n; i += kLanes) {
      const vec x = vec_load(keys + i, kLanes, 0);
      above |= (uint64_t)vec_lanes_set((vec_bits)(x > keys[col])) << i;
      equal |= (uint64_t)vec_lanes_set((vec_bits)(x == keys[col])) << i;
    }
    cols[__builtin_popcountll(above | (equal & ((UINT64_C(1) << col) - 1)))] = (uint8_t)col;
  }
  for (int64_t i = 0; i < k; i++) best[i].col = cols[i];
  return true;
}

// Leaves the columns of the best k elements in `heap`, in order.
CMX_INLINE void rank_row(candidate *heap, int64_t k, span row, int64_t n, real sign) {
  if (k < 1) __builtin_unreachable();
  if (k == 1 && n <= kMaxShortRow) {
    heap[0].col = best_of_short_row(row, n, sign);
    return;
  }
  if (n <= kMaxCounted && rank_by_counting(heap, k, row, n, sign)) return;
  for (int64_t col = k - 1; col >= 0; col--)
    sift_down(heap, k, col, (candidate){sign * span_element(row, col), col});
  const real bound = lower_bound(k, row, n, sign);
  vec worst = vec_splat(bound > heap[0].key ? bound : heap[0].key);
  FOR_EACH_VECTOR(k, n, {
    const vec keys = sign * span_load(row, i, count, 0);
    for (unsigned lanes = vec_lanes_set(~(vec_bits)(keys <= worst)); lanes != 0;
         lanes &= lanes - 1) {
      const int64_t col = i + __builtin_ctz(lanes);
      if (col >= n) break;
      const candidate x = {sign * span_element(row, col), col};
      if (beats(x, heap[0])) sift_down(heap, k, 0, x);
      worst = vec_splat(bound > heap[0].key ? bound : heap[0].key);
    }
  });
  for (int64_t size = k - 1; size > 0; size--) {
    const candidate last = heap[size];
    heap[size] = heap[0];
    sift_down(heap, size, 0, last);
  }
}

enum { kOnStack = 256, kChunks = 64 };

typedef struct {
  const cmx_rank_task *task;
  candidate *heaps;  // one for each chunk, if they do not fit on the stack
  int64_t chunk_rows;
} job;

static void rank_chunks(void *context, int64_t first, int64_t last) {
  const job *j = context;
  const cmx_rank_task *task = j->task;
  const int64_t k = task->ids.cols;
  candidate small[kOnStack], *heap = j->heaps != NULL ? j->heaps + first * k : small;
  for (int64_t row = first * j->chunk_rows; row < cmx_min(last * j->chunk_rows, task->in.rows);
       row++) {
    const span a = span_of_row(&task->in, row, 0);
    if (span_is_native(a)) {
      rank_row(heap, k, span_native(a), task->in.cols, (real)task->sign);
    } else {
      rank_row(heap, k, a, task->in.cols, (real)task->sign);
    }
    for (int64_t i = 0; i < k; i++) {
      cmx_store_real(cmx_view_at(&task->ids, row, i), task->ids.dtype, (double)heap[i].col);
      if (cmx_view_is_present(&task->values))
        span_set_element(span_of_row(&task->values, row, 0), i, span_element(a, heap[i].col));
    }
  }
}

CuStatus CMX_SIMD(rank)(const cmx_rank_task *task) {
  job j = {task, NULL, cmx_ceil_div(task->in.rows, kChunks)};
  const int64_t chunks = cmx_ceil_div(task->in.rows, j.chunk_rows), k = task->ids.cols;
  if (k > kOnStack) j.heaps = cmx_malloc((size_t)(chunks * k) * sizeof *j.heaps);
  if (k > kOnStack && j.heaps == NULL) return cmx_no_workspace();
  cmx_parallel_for(chunks, 2 * task->in.rows * task->in.cols, rank_chunks, &j);
  free(j.heaps);
  return kCuOk;
}
