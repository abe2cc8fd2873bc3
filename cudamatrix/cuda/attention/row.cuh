// Attention for one query with ordinary FMAs. The threads divide the head's columns along one axis,
// and the keys along the other. rows.cu is this in float. In double it is every kernel's fallback.
#pragma once

#include <cfloat>

#include "cudamatrix/cuda/attention/tiles.cuh"
#include "cudamatrix/cuda/kernels/common/team.cuh"

namespace cmx {

constexpr int kColsPerThread = kCmxMaxHeadDim / kWarp;

// How many keys a thread loads at once.
template <class R>
constexpr int kKeysInFlight = 16 / sizeof(R);

// The state of an online softmax: the sum of the values so far, each weighted by the exponential of
// its score less the maximum. A value whose weight is zero has no effect, even if it is not finite.
template <class R>
struct OnlineSoftmax {
  R sums[kColsPerThread] = {}, total = 0, row_max = -INFINITY;

  __device__ R weight_of(R score) const { return expf(float(score - finite_or_zero(row_max))); }

  __device__ void raise_max(R score) {
    const R before = row_max;
    row_max = fmax(row_max, score);
    const R correction = weight_of(before);
    for (R &sum : sums) sum = correction == 0 ? 0 : sum * correction;
    total *= correction;
  }

  template <class Values>
  __device__ void add(R score, const Values &values, R count = 1) {
    const R weight = weight_of(score);
    total += weight * count;
#pragma unroll
    for (int i = 0; i < kColsPerThread; i++) {
      if (weight != 0) sums[i] += weight * values[i];
    }
  }

  __device__ void absorb(const OnlineSoftmax &other) {
    raise_max(other.row_max);
    add(other.row_max, other.sums, other.total);
  }

  __device__ void pool(int lanes, int across = blockDim.x) {
    const auto plus = [](R a, R b) { return a + b; };
    R row_maxes[] = {row_max};
    among_lanes(
        row_maxes, lanes, [](R a, R b) { return fmax(a, b); }, across);
    raise_max(row_maxes[0]);
    R totals[] = {total};
    among_lanes(totals, lanes, plus, across);
    among_lanes(sums, lanes, plus, across);
    total = totals[0];
  }

  __device__ float result(int i) const { return total == 0 ? 0 : float(sums[i] / total); }
};

// A thread's place among those that share a query. `across` is a power of two.
struct RowShare {
  int col, across, key, keys;

  __device__ int col_of_pack(int pack, int size) const { return (pack * across + col) * size; }
};

// A thread's columns of one row of a head.
template <class T>
struct RowSlice {
  static constexpr int N = kPackSize<T>;
  Pack<T> packs[kColsPerThread / N];

  __device__ void load(const Head<T> &head, int row, int end, RowShare share) {
#pragma unroll
    for (int p = 0; p < CMX_COUNT(packs); p++)
      packs[p] = head.load(row, end, share.col_of_pack(p, N));
  }

  __device__ float operator[](int i) const { return packs[i / N].at[i % N]; }
};

// In the functions below T is the keys' type. Only with kGeneral may the queries or the output be
// float instead, or the task have a table of key rows.

// The columns of a query that match the thread's columns of the keys.
template <class T, bool kGeneral>
__device__ Pack<float, kColsPerThread> load_query(const cmx_attention_task &t, int head, int row,
                                                  RowShare share) {
  if (kGeneral && sizeof(T) == 2 && t.queries.dtype == kCuFloat) {
    const Head<float> wide = query_head<float>(t.queries, t, head, row);
    const int col = share.col_of_pack(0, kColsPerThread);
    const Pack<float> packs[] = {wide.load(0, 1, col), wide.load(0, 1, col + kPackSize<float>)};
    return bit_cast<Pack<float, kColsPerThread>>(packs);
  }
  RowSlice<T> slice;
  slice.load(query_head<T>(t.queries, t, head, row), 0, 1, share);
  return converted<float>(bit_cast<Pack<T, kColsPerThread>>(slice));
}

template <class R, class T>
__device__ R dot(const Pack<float, kColsPerThread> &a, const RowSlice<T> &b, int across) {
  R sum = 0;
#pragma unroll
  for (int i = 0; i < kColsPerThread; i++) sum = fma(R(a.at[i]), R(b[i]), sum);
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    if (distance < across) sum += __shfl_xor_sync(~0U, sum, distance);
  }
  return sum;
}

// Goes through the thread's share of the keys. Whole warps call this. A bad entry in the table
// raises the alarm, if one is given.
template <class R, class T, bool kGeneral>
__device__ OnlineSoftmax<R> attend_row(const cmx_attention_task &t, const QueryTile &tile, int row,
                                       RowShare share, const cmx_index_alarm *alarm = nullptr) {
  constexpr int kBatch = kKeysInFlight<R>;
  const Head<T> all_keys = key_head<T>(t.keys, t, tile.head, 0),
                all_values = key_head<T>(t.values, t, tile.head, 0);
  const cmx_interval seen = cmx_visible_keys(&t, &tile.sequence, row);
  const int end = int(seen.end), first_key = int(tile.sequence.keys.first);
  const auto query = load_query<T, kGeneral>(t, tile.head, row, share);
  OnlineSoftmax<R> softmax;
#pragma unroll 1
  for (int first = int(seen.first); first < end; first += kBatch * share.keys) {
    RowSlice<T> keys[kBatch], values[kBatch];
    R scores[kBatch], row_max = -INFINITY;
    int rows[kBatch];  // -1 for no key
    const auto key = [&](int k) { return first + k * share.keys + share.key; };
#pragma unroll
    for (int k = 0; k < kBatch; k++)
      rows[k] = key(k) >= end ? -1
                : kGeneral    ? int(cmx_key_row(&t, first_key + key(k)))
                              : first_key + key(k);
#pragma unroll
    for (int k = 0; k < kBatch; k++) {
      const int after = rows[k] < 0 ? -1 : INT_MAX;
      keys[k].load(all_keys, rows[k], after, share),
          values[k].load(all_values, rows[k], after, share);
    }
#pragma unroll
    for (int k = 0; k < kBatch; k++) {
      scores[k] = t.scale * dot<R>(query, keys[k], share.across);
      if (rows[k] < 0) {
        scores[k] = -INFINITY;
        if (alarm != nullptr) raise_alarm(*alarm, key(k) < end);
      } else if (cmx_view_is_present(&t.bias)) {
        const float bias =
            float_at(t.bias.data, bias_start(t, tile.head, row) + key(k), t.bias.dtype);
        scores[k] = cmx_bias_masks_key(bias, isfinite(scores[k])) ? R(-INFINITY) : scores[k] + bias;
      }
      row_max = fmax(row_max, scores[k]);
    }
    softmax.raise_max(row_max);
#pragma unroll
    for (int k = 0; k < kBatch; k++) softmax.add(scores[k], values[k]);
    // Nothing can undo a NaN weight, so a model that has diverged costs the fallback little.
    if (sizeof(R) > sizeof(float) && __any_sync(~0U, isnan(softmax.total))) break;
  }
  return softmax;
}

// Whether a result will be finite once it is stored as a T.
template <class T>
__device__ bool stays_finite(float x) {
  return fabsf(x) <= (std::is_same_v<T, __half> ? 65504.F : sizeof(T) == 2 ? 0x1.fep127F : FLT_MAX);
}

// Stores some columns of a result, and returns whether they stay finite.
template <class T, bool kGeneral>
__device__ bool store_columns(const cmx_attention_task &t, int head, int row, int col,
                              const Pack<float> &x) {
  const auto store_as = [&](auto stored) {
    using Out = decltype(stored);
    const Head<Out> out = query_head<Out>(t.out, t, head, row);
    store_pack(out.data + col, 1, out.aligned, out.cols - col, converted<Out>(x));
    bool is_finite = true;
    for (const float value : x.at) is_finite &= stays_finite<Out>(value);
    return is_finite;
  };
  return kGeneral && sizeof(T) == 2 && t.out.dtype == kCuFloat ? store_as(float{}) : store_as(T{});
}

template <class T, bool kGeneral, class R>
__device__ bool store_row(const cmx_attention_task &t, int head, int row,
                          const OnlineSoftmax<R> &softmax, RowShare share) {
  constexpr int N = kPackSize<T>;
  bool is_finite = true;
#pragma unroll
  for (int first = 0; first < kColsPerThread; first += kPackSize<float>) {
    Pack<float> pack;
    for (int i = 0; i < kPackSize<float>; i++) pack.at[i] = softmax.result(first + i);
    is_finite &=
        store_columns<T, kGeneral>(t, head, row, share.col_of_pack(first / N, N) + first % N, pack);
  }
  return is_finite;
}

// ---- The fallback ----

// A row comes out infinite or NaN if a score or a sum overflowed, or if a hidden key or value is
// not finite. A whole warp then calls this, which overwrites the row.
template <class T, bool kGeneral = false>
__device__ void recompute_row(const cmx_attention_task &t, const QueryTile &tile, int row) {
  const int lane = thread_in_block() % kWarp;
  int across = 1;
  while (across * kColsPerThread * t.key_heads < cmx_max(t.keys.cols, t.values.cols)) across *= 2;
  const RowShare share = {lane & (across - 1), across, lane / across, kWarp / across};
  __syncwarp();
  OnlineSoftmax<double> softmax = attend_row<double, T, kGeneral>(t, tile, row, share);
  softmax.pool(kWarp, across);
  if (share.key == 0) store_row<T, kGeneral>(t, tile.head, row, softmax, share);
}

}  // namespace cmx
