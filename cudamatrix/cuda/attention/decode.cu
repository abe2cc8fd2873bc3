// 16-bit attention for a few queries, as in decoding. Reading the KV cache bounds its speed.
//
// A block takes up to eight queries that share their keys: neighbouring rows, and the heads of one
// group. Its warps, and the blocks of a cluster, take chunks of 16 keys in turn (split-KV). A warp
// loads a chunk straight into fragments for the tensor cores. It computes the scores as Q K', and
// the transposed output as V' P', so the first product's result is already laid out for the second.
#include "cudamatrix/cuda/attention/warp.cuh"

namespace cmx {
namespace {

constexpr int kMaxQueries = 8, kChunkKeys = 16, kMaxWarps = 8;

// The heads of a group come first, since they share all their keys.
struct Layout : QueryTiling {
  int key_dim, value_dim;

  explicit Layout(const cmx_attention_task &t)
      : QueryTiling(t, 0, kMaxQueries),
        key_dim(int(cmx_key_dim(&t))),
        value_dim(int(cmx_value_dim(&t))) {
    while (cmx_heads_in_group(&t) % heads != 0) heads--;
    rows = int(cmx_min(kMaxQueries / heads, sequence_queries));
  }

  __host__ __device__ int queries() const { return rows * heads; }
  __device__ int row_of(const QueryTile &tile, unsigned query) const {
    return query < queries() ? tile.top + query / heads : tile.end;
  }
  __device__ int head_of(const QueryTile &tile, unsigned query) const {
    return tile.head + query % heads;
  }
};

// Four columns of a query's result over some of the keys.
struct Part {
  float sums[4], row_max, total;
};

__device__ Part merged(const Part *parts, int count, int stride) {
  Part all = {{}, -INFINITY, 0};
#pragma unroll 8
  for (int i = 0; i < count; i++) all.row_max = fmaxf(all.row_max, parts[i * stride].row_max);
#pragma unroll 8
  for (int i = 0; i < count; i++) {
    const Part &part = parts[i * stride];
    const float weight = ex2_approx((part.row_max - finite_or_zero(all.row_max)) * kLog2E);
    for (int j = 0; j < 4; j++) all.sums[j] += weight * part.sums[j];
    all.total += weight * part.total;
  }
  return all;
}

// In the scores, a lane has query `row` and the keys 2 * quarter + {0, 1, 8, 9}. In the sums, it
// has the queries 2 * quarter + {0, 1} and, in each 64 columns, the eight from 8 * row.
template <class T, int kDim>
struct DecodingWarp {
  static constexpr bool kBFloat16 = !std::is_same_v<T, __half>;
  using Pairs = Pack<unsigned>;

  const cmx_attention_task &t;
  const Layout &layout;
  const int key_head;
  const int lane = threadIdx.x % kWarp, row = lane / 4, quarter = lane % 4;
  Pairs query[kDim / 32] = {};
  Accumulator sums[kDim / 16] = {};
  float row_max = -INFINITY, total = 0;

  __device__ static const T *head_at(const cmx_view &v, int head, int dim, int from_row) {
    return reinterpret_cast<const T *>(v.data) + from_row * v.row_step + head * dim;
  }

  // Row -1 reads as zeros.
  __device__ static Pairs load(const cmx_view &v, int head, int dim, int from_row, int col) {
    const auto *from = reinterpret_cast<const uint4 *>(head_at(v, head, dim, from_row) + col);
    return bit_cast<Pairs>(from_row >= 0 && col < dim ? load_with_l2_prefetch(from) : uint4{});
  }

  __device__ int key_of_score(int i) const { return 2 * quarter + i % 2 + i / 2 * 8; }

  // Lane i has the row of the chunk's key i % 16, or -1. `mask` masks the scores and adds any bias.
  template <class Mask>
  __device__ void add_chunk(int key_row, Mask mask) {
    Pairs k[2][kDim / 32], v[4][kDim / 64];
    int value_rows[4];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int from_row = __shfl_sync(~0U, key_row, 8 * half + row);
      for (int j = 0; j < kDim / 32; j++)
        k[half][j] = load(t.keys, key_head, layout.key_dim, from_row, 32 * j + 8 * quarter);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
      value_rows[i] = __shfl_sync(~0U, key_row, key_of_score(i));
      for (int j = 0; j < kDim / 64; j++)
        v[i][j] = load(t.values, key_head, layout.value_dim, value_rows[i], 64 * j + 8 * row);
    }
    Accumulator dots[2] = {};
#pragma unroll
    for (int n = 0; n < 2 * kDim / kMmaK; n++) {
      const int half = n % 2, j = n / 4, pair = n / 2 % 2 * 2;
      mma_m16n8k16<kBFloat16>(dots[half], {query[j].at[pair], 0, query[j].at[pair + 1], 0},
                              {k[half][j].at[pair], k[half][j].at[pair + 1]});
    }
    float scores[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
      scores[i] = value_rows[i] < 0 ? -INFINITY : __fmul_rn(dots[i / 2][i % 2], t.scale);
    mask(scores);
    add_values(exponentiate(scores), v);
  }

  // Returns the weights, and rescales what has been summed before.
  __device__ uint2 exponentiate(float (&scores)[4]) {
    const float before = row_max;
    for (const float score : scores) row_max = fmaxf(row_max, score);
    row_max = across_row(row_max, [](float a, float b) { return fmaxf(a, b); });
    const float base = finite_or_zero(row_max), correction = ex2_approx((before - base) * kLog2E);
    total *= correction;
    for (float &s : scores) total += s = ex2_approx(fmaf(s - base, kLog2E, kHeadroom<T>));
#pragma unroll
    for (int c = 0; c < 2; c++) {
      const float factor = of_query(c, correction);
      for (Accumulator &sum : sums) sum[c] *= factor, sum[c + 2] *= factor;
    }
    constexpr auto kRound = kBFloat16 ? bfloat16s : halves;
    return {kRound(scores[0], scores[1]), kRound(scores[2], scores[3])};
  }

  // Moves a value from the layout of the scores to that of the sums.
  __device__ float of_query(int c, float x) const {
    return __shfl_sync(~0U, x, 4 * (2 * quarter + c));
  }

  __device__ void add_values(uint2 weights, const Pairs (&v)[4][kDim / 64]) {
    constexpr unsigned kLows = 0x5410, kHighs = 0x7632;
#pragma unroll
    for (int n = 0; n < kDim / 16; n++) {
      const auto pair = [&](int i, unsigned halves_wanted) {
        return __byte_perm(v[i][n / 4].at[n % 4], v[i + 1][n / 4].at[n % 4], halves_wanted);
      };
      mma_m16n8k16<kBFloat16>(
          sums[n], {pair(0, kLows), pair(0, kHighs), pair(2, kLows), pair(2, kHighs)}, weights);
    }
  }

  // Writes kDim / 4 parts for each query.
  __device__ void store(Part *parts, int queries) const {
    const float row_total = across_row(total, [](float a, float b) { return a + b; });
#pragma unroll
    for (int c = 0; c < 2; c++) {
      const float own_max = of_query(c, row_max), own_total = of_query(c, row_total);
#pragma unroll
      for (int n = 0; n < kDim / 16 && 2 * quarter + c < queries; n += 2) {
        parts[(2 * quarter + c) * (kDim / 4) + n / 4 * 16 + 2 * row + n % 4 / 2] = {
            {sums[n][c], sums[n][c + 2], sums[n + 1][c], sums[n + 1][c + 2]}, own_max, own_total};
      }
    }
  }
};

// A warp's first chunks can be on their way to L2 before the wait. A range of keys may then be out
// of date or garbage, which only wastes the prefetch. It is read past L1, where it would stay
// stale.
template <class T, int kDim>
__device__ void prefetch_chunks(const cmx_attention_task &t, const Layout &layout, int s,
                                int head) {
  constexpr int kChunks = 4, kLine = 128 / sizeof(T);
  if (cmx_view_is_present(&t.key_rows)) return;
  int first = s * layout.sequence_keys, end = first + layout.sequence_keys;
  if (cmx_view_is_present(&t.indexes)) {
    const int *range = reinterpret_cast<const int *>(t.indexes.data) + s * t.indexes.row_step;
    first = __ldcg(range), end = __ldcg(range + 1);
    if (!cmx_lies_within({first, end}, t.keys.rows)) return;
  }
  const bool is_keys = threadIdx.x % kWarp < kChunkKeys;
  const int dim = is_keys ? layout.key_dim : layout.value_dim;
  unsigned key = unsigned(cmx_max(first, end - t.left - layout.sequence_queries)) +
                 (blockIdx.y * blockDim.x + threadIdx.x) / kWarp * kChunkKeys +
                 threadIdx.x % kChunkKeys;
#pragma unroll 1
  for (int i = 0; i < kChunks && key < end;
       i++, key += gridDim.y * blockDim.x / kWarp * kChunkKeys) {
    const T *row =
        DecodingWarp<T, kDim>::head_at(is_keys ? t.keys : t.values, key_head_of(t, head), dim, key);
    for (int col = 0; col < kDim && col < dim; col += kLine) prefetch_to_l2(row + col);
  }
}

template <class T, int kDim>
__device__ void attend_chunks(const cmx_attention_task &t, const QueryTile &tile,
                              const Layout &layout, const cmx_index_alarm &alarm, Part *parts) {
  DecodingWarp<T, kDim> warp = {t, layout, key_head_of(t, tile.head)};
  const int own_row = layout.row_of(tile, warp.row), own_head = layout.head_of(tile, warp.row);
  // From here on, keys are numbered as for cmx_key_row.
  const int first_key = int(tile.sequence.keys.first),
            stride = gridDim.y * (blockDim.x / kWarp) * kChunkKeys,
            end = first_key + int(keys_seen(t, tile, tile.end).end),
            start = first_key + int(keys_seen(t, tile, tile.top).first) +
                    (blockIdx.y * blockDim.x + threadIdx.x) / kWarp * kChunkKeys;
  const cmx_interval seen = keys_seen(t, tile, own_row);
  const int low = first_key + int(seen.first),
            high = own_row < tile.end ? first_key + int(seen.end) : 0;
  const int64_t bias = bias_start(t, own_head, own_row) - first_key;
  grid_dependency_wait();
#pragma unroll
  for (int j = 0; j < kDim / 32; j++)
    warp.query[j] = warp.load(t.queries, own_head, layout.key_dim,
                              own_row < tile.end ? own_row : -1, 32 * j + 8 * warp.quarter);
  const auto row_of_key = [&](int key) { return key < end ? int(cmx_key_row(&t, key)) : -1; };
  int next_row = row_of_key(start + warp.lane % kChunkKeys);
  bool has_bad_row = false;
#pragma unroll 1
  for (int first = start; first < end; first += stride) {
    const int own_key = first + warp.lane % kChunkKeys, key_row = next_row;
    has_bad_row |= own_key < end && key_row < 0;
    next_row = row_of_key(own_key + stride);
    warp.add_chunk(key_row, [&](float(&scores)[4]) {
      for (int i = 0; i < 4; i++) {
        const int key = first + warp.key_of_score(i);
        if (key < low || key >= high) scores[i] = -INFINITY;
      }
      for (int i = 0; i < 4 && cmx_view_is_present(&t.bias); i++) {
        if (scores[i] != -INFINITY)
          scores[i] += float_at(t.bias.data, bias + first + warp.key_of_score(i), t.bias.dtype);
      }
    });
  }
  raise_alarm(alarm, has_bad_row);
  warp.store(parts, layout.queries());
}

// Inlined, this would take registers from the common path.
template <class T>
__device__ __noinline__ void recompute_queries(const cmx_attention_task &t, const Layout &layout,
                                               const QueryTile &tile) {
  for (int query = threadIdx.x / kWarp; query < kMaxQueries; query += blockDim.x / kWarp) {
    const int row = layout.row_of(tile, query);
    if (row < tile.end)
      recompute_row<T, true>(t, {tile.sequence, layout.head_of(tile, query), tile.top, tile.end},
                             row);
  }
}

// The bound for the usual heads leaves a thread 96 registers, so that other kernels fit beside it.
template <class T, int kDim>
__global__ __launch_bounds__(
    (kDim == kUsualHeadDim ? 10 : kMaxWarps) * kWarp,
    2) void attend_few_queries(const __grid_constant__ cmx_attention_task t,
                               const __grid_constant__ Layout layout, cmx_index_alarm alarm) {
  extern __shared__ Part parts[];  // those of each warp, and then of each block in the cluster
  __shared__ QueryTile tile;       // which would otherwise hold registers through the main loop
  launch_dependents();
  prefetch_argument(t), prefetch_argument(layout);
  const QueryTile found = find_tile(
      t, layout, alarm, [&](int s, int head) { prefetch_chunks<T, kDim>(t, layout, s, head); });
  if (found.top >= found.end) return;
  if (threadIdx.x == 0) tile = found;
  const int count = layout.queries() * (kDim / 4), warp = threadIdx.x / kWarp,
            warps = blockDim.x / kWarp;
  if (gridDim.y > 1) cluster_open(threadIdx.x == 0);
  attend_chunks<T, kDim>(t, found, layout, alarm, parts + warp * count);
  __syncthreads();

  const bool has_part = threadIdx.x < count;
  Part part = merged(parts + threadIdx.x, has_part ? warps : 0, count);
  if (gridDim.y > 1) {
    Part *inbox = parts + warps * count + threadIdx.x;
    if (threadIdx.x + blockIdx.y == 0) cluster_expect(gridDim.y * count * sizeof(Part));
    cluster_await_blocks();
    if (has_part) cluster_send(0, inbox + blockIdx.y * count, part);
    if (blockIdx.y > 0) return;
    cluster_await_messages();
    part = merged(inbox, has_part ? gridDim.y : 0, count);
  }

  const int query = threadIdx.x / (kDim / 4), row = layout.row_of(tile, query);
  bool is_right = true;
  if (row < tile.end) {
    Pack<float> result;
    const float inverse = part.total == 0 ? 0 : __fdividef(1, part.total);
    for (int i = 0; i < 4; i++) result.at[i] = part.sums[i] * inverse;
    is_right = store_columns<T, true>(t, layout.head_of(tile, query), row,
                                      threadIdx.x % (kDim / 4) * 4, result) &&
               !cmx_all_scores_overflowed(&t, &tile.sequence, row, part.total);
  }
  if (__syncthreads_or(!is_right)) recompute_queries<T>(t, layout, tile);
}

template <class T, int kDim>
cudaError_t launch_decoding(const Target &target, const cmx_attention_task &t, Grid grid) {
  const Layout layout(t);
  CMX_CUDA_TRY((allow_all_shared_memory<attend_few_queries<T, kDim>>(target)));
  grid.shared_bytes = (grid.threads.x / kWarp + grid.clustered * grid.parts) * layout.queries() *
                      (kDim / 4) * sizeof(Part);
  return launch(target, grid, attend_few_queries<T, kDim>, t, layout, target.alarm);
}

}  // namespace

// If the blocks are few, a cluster splits the keys until each warp has about one chunk. For a short
// cache that would cost more than it saves. The lengths of ranges are not known here, so each is
// taken to be an equal share of the cache.
Grid plan_decoding(const Target &target, const cmx_attention_task &t) {
  constexpr int kShortCache = 512;
  const Layout layout(t);
  const int64_t blocks = blocks_for(t, layout.rows) / layout.heads,
                keys = cmx_min(max_keys_seen(t, layout.rows), layout.sequence_keys),
                wanted = cmx_min(keys > kShortCache ? keys / (kMaxWarps * kChunkKeys) : 1,
                                 2 * target.gpu->processors / blocks);
  const int parts =
      target.hopper && kToolkitHasClusters ? int(cmx_clamp(wanted, 1, kPortableCluster)) : 1;
  // Five small blocks fit on an SM where two large ones do, and so leave less of a last wave.
  const bool is_crowded = blocks > 2 * target.gpu->processors && !has_wide_heads(t);
  return {blocks, unsigned(kMaxWarps * kWarp / (1 + is_crowded)), parts, parts > 1};
}

cudaError_t attend_for_decoding(const Target &target, const cmx_attention_task &t,
                                const Grid &grid) {
  const auto launch_as = [&](auto stored) {
    using T = decltype(stored);
    return has_wide_heads(t) ? launch_decoding<T, kMaxTensorCoreHeadDim>(target, t, grid)
                             : launch_decoding<T, kUsualHeadDim>(target, t, grid);
  };
  return t.keys.dtype == kCuHalf ? launch_as(__half{}) : launch_as(__nv_bfloat16{});
}

}  // namespace cmx
