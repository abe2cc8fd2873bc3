// Attention without the tensor cores: for a query or two in each sequence, and for any GPU and
// head. A team has one query. Its threads share the head's columns one way, and the keys the other.
#include "cudamatrix/cuda/attention/tiles.cuh"
#include "cudamatrix/cuda/team.cuh"

namespace cmx {
namespace {

// A thread has this many columns, and loads this many keys at once.
constexpr int kCols = 8, kKeys = 4, kMostThreads = 512;

// The values so far, each weighed by the exponential of its score less the peak.
struct Mixture {
  float sums[kCols] = {}, total = 0, peak = -INFINITY;

  __device__ float weight_of(float score) const { return expf(score - usable(peak)); }

  __device__ void raise_peak(float score) {
    const float before = peak;
    peak = fmaxf(peak, score);
    const float kept = weight_of(before);
    for (float &sum : sums) sum *= kept;
    total *= kept;
  }

  __device__ void absorb(const Mixture &other) {
    raise_peak(other.peak);
    const float weight = weight_of(other.peak);
    for (int i = 0; i < kCols; i++) sums[i] += weight * other.sums[i];
    total += weight * other.total;
  }

  __device__ void pool(int lanes) {
    float peaks[] = {peak};
    among_lanes(peaks, lanes, [](float a, float b) { return fmaxf(a, b); });
    raise_peak(peaks[0]);
    float totals[] = {total};
    among_lanes(totals, lanes, [](float a, float b) { return a + b; });
    among_lanes(sums, lanes, [](float a, float b) { return a + b; });
    total = totals[0];
  }
};

// A thread's columns of one row of a head.
template <class T>
struct Slice {
  static constexpr int N = kPackSize<T>;
  Pack<T> packs[kCols / N];

  __device__ static int col_of(int pack) { return (pack * blockDim.x + threadIdx.x) * N; }

  __device__ void load(const Head<T> &head, int row, int end) {
#pragma unroll
    for (int p = 0; p < kCols / N; p++) packs[p] = head.load(row, end, col_of(p));
  }

  __device__ float operator[](int i) const { return packs[i / N].at[i % N]; }
};

template <class T>
__device__ float dot(const Slice<T> &a, const Slice<T> &b) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kCols; i++) sum = fmaf(a[i], b[i], sum);
#pragma unroll
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    if (distance < blockDim.x) sum += __shfl_xor_sync(~0U, sum, distance);
  }
  return sum;
}

template <class T>
__device__ void store(const Head<T> &out, const Mixture &mixture) {
  constexpr int N = kPackSize<T>;
#pragma unroll
  for (int p = 0; p < kCols / N; p++) {
    Pack<T> pack;
    for (int i = 0; i < N; i++)
      pack.at[i] = T(mixture.total == 0 ? 0 : mixture.sums[p * N + i] / mixture.total);
    const int col = Slice<T>::col_of(p);
    store_pack(out.data + col, 1, out.aligned, out.cols - col, pack);
  }
}

template <class T>
__global__ __launch_bounds__(kMostThreads) void attend_rows(
    const __grid_constant__ cmx_attention_task t, cmx_index_alarm alarm) {
  await_earlier_work();
  report_bad_ranges(t, alarm);
  const QueryTile tile = tile_of_block(t, blockDim.z);
  const int row = tile.top + threadIdx.z;
  if (row >= tile.end) return;
  const Team<Mixture> team(gridDim.y);
  const Head<T> all_keys(t.keys, t, tile.head, tile.sequence.keys.first),
      all_values(t.values, t, tile.head, tile.sequence.keys.first);
  const cmx_interval seen = cmx_keys_seen(&t, &tile.sequence, row);
  const int end = int(seen.end), own = blockIdx.y * blockDim.y + threadIdx.y,
            hop = gridDim.y * blockDim.y;
  Slice<T> query;
  query.load(Head<T>(t.queries, t, tile.head, row), 0, 1);
  Mixture mixture;
#pragma unroll 1
  for (int first = int(seen.first); first < end; first += kKeys * hop) {
    Slice<T> keys[kKeys], values[kKeys];
    float scores[kKeys], peak = -INFINITY;
    const auto key = [&](int k) { return first + k * hop + own; };
#pragma unroll
    for (int k = 0; k < kKeys; k++)
      keys[k].load(all_keys, key(k), end), values[k].load(all_values, key(k), end);
#pragma unroll
    for (int k = 0; k < kKeys; k++) {
      scores[k] = t.scale * dot(query, keys[k]);
      if (key(k) >= end) {
        scores[k] = -INFINITY;
      } else if (cmx_view_is_present(&t.bias)) {
        scores[k] += float_at(t.bias.data, bias_start(t, tile.head, row) + key(k), t.bias.dtype);
      }
      peak = fmaxf(peak, scores[k]);
    }
    mixture.raise_peak(peak);
#pragma unroll
    for (int k = 0; k < kKeys; k++) {
      const float weight = mixture.weight_of(scores[k]);
      mixture.total += weight;
#pragma unroll
      for (int i = 0; i < kCols; i++) mixture.sums[i] += weight * values[k][i];
    }
  }
  mixture = team.reduce(mixture);
  if (blockIdx.y + threadIdx.y == 0) store(Head<T>(t.out, t, tile.head, row), mixture);
}

}  // namespace

// A warp for each query, or if those are too few to fill the GPU, a block or a cluster.
Grid plan_rows(const Target &target, const cmx_attention_task &t) {
  constexpr int kGoodThreads = 256;
  const int across = power_of_two_covering(cmx_ceil_div(widest_head(t), kCols), kWarp);
  const int64_t queries = t.heads * t.queries.rows, processors = target.gpu->processors,
                threads = cmx_min(across * cmx_ceil_div(most_keys_seen(t, 1), kKeys),
                                  2 * kMostThreads * processors / queries);
  const int parts = target.hopper && kToolkitHasClusters
                        ? int(cmx_clamp(cmx_min(threads / kGoodThreads, 2 * processors / queries),
                                        1, kPortableCluster))
                        : 1;
  const dim3 block =
      team_block(across, cmx_clamp(cmx_ceil_div(threads, parts), kWarp, kMostThreads) / across);
  return {blocks_for(t, block.z), block, parts, parts > 1,
          Team<Mixture>::shared_bytes(block, parts)};
}

cudaError_t attend_by_rows(const Target &target, const cmx_attention_task &task, const Grid &grid) {
  return with_activations(task.out.dtype, [&](auto stored) {
    return launch(target, grid, attend_rows<decltype(stored)>, task, target.alarm);
  });
}

}  // namespace cmx
