// How attention's kernels divide the queries among their blocks.
#pragma once

#include "base/task/attention.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"

namespace cmx {

// Some rows of the queries, in one sequence and head. There may be none.
struct QueryTile {
  cmx_sequence sequence;
  int head, top, end;
};

// The number of blocks, which is enough for any ranges of queries that do not overlap.
inline int64_t blocks_for(const cmx_attention_task &t, int tile_m) {
  return t.heads * (cmx_view_is_present(&t.query_ranges)
                        ? t.queries.rows / tile_m + t.sequences
                        : t.sequences * cmx_ceil_div(t.queries.rows / t.sequences, tile_m));
}

// Returns the sequence that has a tile, and makes `tile` its index there. Whole warps call this.
__device__ inline int search_ranges(const cmx_attention_task &t, int tile_m, int &tile) {
  const int lane = thread_in_block() % kWarp;
  for (int first = 0; first < t.sequences; first += kWarp) {
    const int own =
        first + lane < t.sequences
            ? int(cmx_length_of(cmx_sequence_at(&t, first + lane).queries) + tile_m - 1) / tile_m
            : 0;
    int through = own;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int before = __shfl_up_sync(~0U, through, distance);
      if (lane >= distance) through += before;
    }
    const int found = __ffs(__ballot_sync(~0U, tile < through)) - 1;
    tile -= __shfl_sync(~0U, found < 0 ? through : through - own, found < 0 ? kWarp - 1 : found);
    if (found >= 0) return first + found;
  }
  return -1;
}

// Whether another sequence claims any of these queries. Whole warps call this.
__device__ inline bool shares_queries(const cmx_attention_task &t, int s, cmx_interval queries) {
  bool shares = false;
#pragma unroll 1
  for (int other = thread_in_block() % kWarp; other < t.sequences; other += kWarp)
    shares |= other != s && cmx_intersects(queries, cmx_sequence_at(&t, other).queries);
  return __any_sync(~0U, shares);
}

__device__ inline void report_bad_ranges(const cmx_attention_task &t,
                                         const cmx_index_alarm &alarm) {
  if (blockIdx.x + blockIdx.y > 0 || !cmx_view_is_present(&t.indexes)) return;
  for (int s = thread_in_block(); s < t.sequences; s += blockDim.x * blockDim.y * blockDim.z)
    raise_alarm(alarm, !cmx_sequence_at(&t, s).is_valid);
}

// The last tiles come first, since under a causal mask they take longest. A sequence with a bad
// range gets no tile, and raises the alarm. If a block takes several heads, `head` is the first.
__device__ inline QueryTile tile_of_block(const cmx_attention_task &t, int tile_m,
                                          const cmx_index_alarm &alarm, unsigned block_heads = 1) {
  report_bad_ranges(t, alarm);
  const bool has_ranges = cmx_view_is_present(&t.query_ranges);
  const unsigned block = gridDim.x - 1 - blockIdx.x, heads = unsigned(t.heads) / block_heads;
  int tile = block / heads, s;
  if (has_ranges) {
    s = search_ranges(t, tile_m, tile);
  } else {
    const unsigned each = gridDim.x / heads / unsigned(t.sequences);
    s = tile / each, tile %= each;
  }
  if (s < 0) return {};
  const cmx_sequence sequence = cmx_sequence_at(&t, s);
  if (has_ranges && shares_queries(t, s, sequence.queries)) {
    raise_alarm(alarm, thread_in_block() == 0);
    return {};
  }
  const int top = int(sequence.queries.first) + tile * tile_m;
  return {sequence, int(block % heads * block_heads), top,
          min(top + tile_m, int(sequence.queries.end))};
}

// What the host works out, so that a kernel need not divide in 64 bits.
struct QueryTiling {
  int rows, heads;  // a block's queries are `rows` rows in each of `heads` heads
  int sequence_queries, sequence_keys;  // without ranges

  QueryTiling(const cmx_attention_task &t, int block_rows, int block_heads)
      : rows(block_rows),
        heads(block_heads),
        sequence_queries(int(cmx_ceil_div(t.queries.rows, t.sequences))),
        sequence_keys(int(cmx_key_count(&t) / t.sequences)) {}
};

// This is tile_of_block, except that it may come before grid_dependency_wait. It waits only if it
// has ranges to read. Unless the queries have ranges, it first calls `prefetch` with the sequence
// and head.
template <class Prefetch>
__device__ QueryTile find_tile(const cmx_attention_task &t, const QueryTiling &tiling,
                               const cmx_index_alarm &alarm, Prefetch prefetch) {
  if (cmx_view_is_present(&t.query_ranges)) {
    grid_dependency_wait();
    return tile_of_block(t, tiling.rows, alarm, tiling.heads);
  }
  const unsigned block = gridDim.x - 1 - blockIdx.x, across = unsigned(t.heads) / tiling.heads,
                 tile = block / across,
                 down = unsigned(tiling.sequence_queries + tiling.rows - 1) / tiling.rows,
                 s = tile / down;
  const int first = s * tiling.sequence_queries, end = first + tiling.sequence_queries,
            top = first + tile % down * tiling.rows, head = block % across * tiling.heads;
  cmx_interval keys = {s * tiling.sequence_keys, (s + 1) * tiling.sequence_keys};
  prefetch(s, head);
  if (cmx_view_is_present(&t.indexes)) {
    asm volatile("" ::"r"(top), "r"(head));
    grid_dependency_wait();
    keys = cmx_range_of_sequence(&t.indexes, s);
  }
  const cmx_sequence sequence = cmx_sequence_of(&t, {first, end}, keys);
  raise_alarm(alarm, !sequence.is_valid && threadIdx.x == 0);
  return {sequence, head, top, sequence.is_valid ? min(top + tiling.rows, end) : top};
}

// One head of an operand from row `first` on, with zeros for what is outside.
template <class T>
struct Head {
  T *data;
  int64_t step;
  int cols;
  bool aligned;

  __device__ Head(const cmx_view &v, unsigned heads, int head, int64_t first)
      : step(v.row_step), cols(unsigned(v.cols) / heads) {
    data = reinterpret_cast<T *>(v.data) + first * step + head * int64_t(cols);
    aligned = (reinterpret_cast<uintptr_t>(data) | (step | cols) * sizeof(T)) % 16 == 0;
  }

  __device__ Pack<T> load(int row, int end, int col) const {
    return load_pack<kPackSize<T>>(data + row * step + col, 1, aligned, row < end ? cols - col : 0,
                                   T{});
  }
};

// A head of the queries or the output.
template <class T>
__device__ Head<T> query_head(const cmx_view &v, const cmx_attention_task &t, int head,
                              int64_t first) {
  return {v, unsigned(t.heads), head, first};
}

// This is cmx_key_head_of in 32 bits, which a GPU divides much more quickly.
__device__ inline int key_head_of(const cmx_attention_task &t, unsigned head) {
  return t.key_heads == t.heads ? head : head / (unsigned(t.heads) / unsigned(t.key_heads));
}

// The head of the keys or the values that a query head uses.
template <class T>
__device__ Head<T> key_head(const cmx_view &v, const cmx_attention_task &t, int head,
                            int64_t first) {
  return {v, unsigned(t.key_heads), key_head_of(t, head), first};
}

// The element at which a query's row of the bias starts.
__device__ inline int64_t bias_start(const cmx_attention_task &t, int head, int row) {
  return cmx_bias_row(&t, head, row) * t.bias.row_step;
}

// The maximum to subtract from a row's scores. Until the row has seen a key, any number will do.
template <class R>
__device__ R finite_or_zero(R row_max) {
  return row_max == -INFINITY ? 0 : row_max;
}

// Where blocks split a query's keys, each leaves its sums, then their total weight, and then the
// maximum that was subtracted from their scores.
struct Partials {
  float *data;
  int64_t rows, heads, width;

  __device__ float *at(int split, int row, int head) const {
    return data + ((split * rows + row) * heads + head) * (width + 2);
  }
};

// The most keys that `tile_m` neighbouring queries see between them.
inline int64_t max_keys_seen(const cmx_attention_task &t, int tile_m) {
  return cmx_min(cmx_key_count(&t) / (cmx_view_is_present(&t.indexes) ? 1 : t.sequences),
                 t.left + t.right + tile_m);
}

// ---- For few queries. These kernels take mixed types and a table of key rows. ----

// rows.cu takes any task.
Grid plan_rows(const Target &target, const cmx_attention_task &task);
cudaError_t attend_by_rows(const Target &target, const cmx_attention_task &task, const Grid &grid);

// decode.cu needs 16-bit queries, and aligned heads that suit the tensor cores.
Grid plan_decoding(const Target &target, const cmx_attention_task &task);
cudaError_t attend_for_decoding(const Target &target, const cmx_attention_task &task,
                                const Grid &grid);

// ---- For tiles of queries, all of one type. With several splits, these kernels write Partials.
// ----

constexpr int kMaxTensorCoreHeadDim = 128, kUsualHeadDim = 64, kTileKeys = 64;

inline bool has_wide_heads(const cmx_attention_task &t) {
  return cmx_max_head_dim(&t) > kUsualHeadDim;
}

struct AttentionPlan {
  int tile_m, splits;
};

cudaError_t attend_by_mma(const Target &target, const cmx_attention_task &task, AttentionPlan plan,
                          Partials partials);
cudaError_t attend_floats_by_wgmma(const Target &target, const cmx_attention_task &task,
                                   AttentionPlan plan, Partials partials);
cudaError_t attend_16bit_by_wgmma(const Target &target, const cmx_attention_task &task,
                                  AttentionPlan plan, Partials partials);

}  // namespace cmx
