// Attention on the tensor cores. A warp keeps its queries and their sums in registers, and goes
// through the keys a tile at a time. It rescales the sums whenever a larger score comes (Dao,
// arXiv:2307.08691). Floats are split in two halves, which take three products.
//
// A kind of instruction derives from Warp, and adds the two products: score() and add_values().
// Tensor cores truncate as they add, so for floats the second sums each tile apart.
#pragma once

#include "cudamatrix/cuda/attention/staging.cuh"

namespace cmx {

constexpr int kScorePieces = kTileKeys / 8, kKeySteps = kTileKeys / kStepTerms;

// Weights go up to two to this power, which keeps their low halves clear of the subnormals.
constexpr float kHeadroom = 7;

__device__ inline float power_of(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Among the four lanes that share a row.
template <class Op>
__device__ float across_row(float x, Op op) {
  x = op(x, __shfl_xor_sync(~0U, x, 1));
  return op(x, __shfl_xor_sync(~0U, x, 2));
}

__device__ inline cmx_interval keys_seen(const cmx_attention_task &t, const QueryTile &tile,
                                         int row) {
  return cmx_keys_seen(&t, &tile.sequence, min(row, tile.end - 1));
}

// This part's share of the keys that any of the tile's queries sees. It may be empty, or less.
struct KeyShare {
  int start, end;

  __device__ KeyShare(const cmx_attention_task &t, const QueryTile &tile) {
    const int lowest = int(keys_seen(t, tile, tile.top).first),
              count = max(0, int(keys_seen(t, tile, tile.end - 1).end) - lowest),
              each = (count + gridDim.y * kTileKeys - 1) / (gridDim.y * kTileKeys) * kTileKeys;
    start = lowest + blockIdx.y * each, end = min(start + each, lowest + count);
  }
};

// A warp's kBands bands of 16 queries. A lane has two rows of each, 8 apart.
template <class T, int kDim, int kBands, int kWarps>
struct Warp {
  static constexpr bool kSplits = std::is_same_v<T, float>,
                        kBFloat16 = std::is_same_v<T, __nv_bfloat16>;
  using Stager = std::conditional_t<kSplits, SplitStager<kDim, kWarps * kWarp>,
                                    NarrowStager<kDim, kWarps * kWarp>>;
  static constexpr int kPlanes = Stager::kPlanes, kRows = 2 * kBands,
                       kHeight = kWarps * 16 * kBands;
  using Factor = unsigned[kPlanes][4];
  using Scores = Piece[kBands][kScorePieces];
  using Weights = Factor[kBands][kKeySteps];

  const cmx_attention_task &t;
  const QueryTile &tile;
  const int end;  // of the block's keys
  const int lane = threadIdx.x % kWarp,
            top = tile.top + same_in_warp(threadIdx.x / kWarp) * 16 * kBands;
  // All of the warp's queries see these keys as they are.
  const int plain_first = same_in_warp(int(keys_seen(t, tile, top + 8 * kRows - 1).first)),
            plain_end = same_in_warp(
                cmx_view_is_present(&t.bias) ? 0 : min(end, int(keys_seen(t, tile, top).end)));
  Factor queries[kBands][kDim / kStepTerms] = {};
  Piece sums[kBands][kDim / 8] = {};
  // For each row. A base is the log of what its sums and total have been divided by.
  float query_unscales[kRows] = {}, totals[kRows] = {};
  Pack<float, kRows> bases = pack_of<float, kRows>(-INFINITY);

  __device__ int row_of(int r) const { return top + 8 * r + lane / 4; }

  __device__ static void round_pair(Factor &to, int i, float a, float b) {
    if constexpr (kSplits) {
      const uint2 both = split(a, b);
      to[0][i] = both.x, to[1][i] = both.y;
    } else {
      to[0][i] = kBFloat16 ? bfloat16s(a, b) : halves(a, b);
    }
  }

  __device__ void load_queries() {
    const int depth = unsigned(t.queries.cols) / unsigned(t.heads);
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const T *from = reinterpret_cast<const T *>(t.queries.data) + row_of(r) * t.queries.row_step +
                      tile.head * int64_t(depth) + lane % 4 * 2;
      const bool aligned = reinterpret_cast<uintptr_t>(from) % (2 * sizeof(T)) == 0;
      Pack<T, 2> pairs[kDim / 8];
#pragma unroll
      for (int i = 0; i < kDim / 8; i++)
        pairs[i] = load_pack<2>(from + 8 * i, 1, aligned,
                                row_of(r) < tile.end ? depth - 8 * i - lane % 4 * 2 : 0, T{});
      if constexpr (kSplits) {
        float peak = 0;
        for (const auto &pair : pairs)
          peak = fmaxf(peak, fmaxf(fabsf(pair.at[0]), fabsf(pair.at[1])));
        peak = across_row(peak, [](float a, float b) { return fmaxf(a, b); });
        const float scale = scale_for(exponent_of(peak));
        query_unscales[r] = unscale_or_nan(peak);
#pragma unroll
        for (int i = 0; i < kDim / 8; i++)
          round_pair(queries[r / 2][i / 2], r % 2 + i % 2 * 2, pairs[i].at[0] * scale,
                     pairs[i].at[1] * scale);
      } else {
#pragma unroll
        for (int i = 0; i < kDim / 8; i++)
          queries[r / 2][i / 2][0][r % 2 + i % 2 * 2] = bit_cast<unsigned>(pairs[i]);
      }
    }
  }

  // Calls `body` with each of the lane's scores in a row, and the key's place in the tile.
  template <class Body>
  __device__ void for_each_score(Scores &scores, int r, Body body) const {
#pragma unroll
    for (int n = 0; n < 2 * kScorePieces; n++)
      body(scores[r / 2][n / 2][r % 2 * 2 + n % 2], n / 2 * 8 + lane % 4 * 2 + n % 2);
  }

  __device__ void scale(Scores &scores, float by, float key_unscale) const {
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const float scale = kSplits ? by * query_unscales[r] * key_unscale : by;
      for_each_score(scores, r, [&](float &s, int) { s *= scale; });
    }
  }

  // Its type is settled first, so that the loads need not wait for each other.
  template <class Stored>
  __device__ void add_bias(Scores &scores, int first) const {
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const Stored *row = reinterpret_cast<const Stored *>(t.bias.data) +
                          bias_start(t, tile.head, min(row_of(r), tile.end - 1));
      for_each_score(scores, r, [&](float &s, int key) {
        s += float(M_LOG2E) * float(row[min(first + key, end - 1)]);
      });
    }
  }

  __device__ void mask(Scores &scores, int first) const {
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const cmx_interval seen = keys_seen(t, tile, row_of(r));
      const int low = int(seen.first) - first, high = min(int(seen.end), end) - first;
      for_each_score(scores, r,
                     [&](float &s, int key) { s = key >= low && key < high ? s : -INFINITY; });
    }
  }

  // A positive scale that the scores still lack comes free with the subtraction.
  __device__ void exponentiate(Scores &scores, float lacking, float (&kept)[kRows]) {
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      float peak = -INFINITY, total = 0;
      for_each_score(scores, r, [&](float s, int) { peak = fmaxf(peak, s); });
      peak = fmaxf(
          bases.at[r],
          across_row(peak, [](float a, float b) { return fmaxf(a, b); }) * lacking - kHeadroom);
      const float base = usable(peak);
      for_each_score(scores, r,
                     [&](float &s, int) { total += s = power_of(fmaf(s, lacking, -base)); });
      kept[r] = power_of(bases.at[r] - base);
      bases.at[r] = peak, totals[r] = totals[r] * kept[r] + total;
    }
  }

  // Turns the scores of the keys from `first` on into weights, and gives the factors for what has
  // been summed before.
  __device__ void weigh(Scores &scores, int first, float key_unscale, float (&kept)[kRows]) {
    const float to_logs = t.scale * float(M_LOG2E);  // to base 2
    const bool is_plain = first >= plain_first && first + kTileKeys <= plain_end,
               folds = !kSplits && is_plain && t.scale > 0;
    if (!folds) scale(scores, to_logs, key_unscale);
    if (!is_plain) {
      if (cmx_view_is_present(&t.bias))
        t.bias.dtype == kCuFloat ? add_bias<float>(scores, first) : add_bias<T>(scores, first);
      mask(scores, first);
    }
    exponentiate(scores, folds ? to_logs : 1, kept);
  }

  __device__ void round_weights(Weights &weights, const Scores &scores) const {
#pragma unroll
    for (int n = 0; n < kBands * kScorePieces * 2; n++) {
      const int b = n / (2 * kScorePieces), piece = n / 2 % kScorePieces;
      round_pair(weights[b][piece / 2], n % 4, scores[b][piece][n % 2 * 2],
                 scores[b][piece][n % 2 * 2 + 1]);
    }
  }

  __device__ void rescale_sums(const float (&kept)[kRows]) {
#pragma unroll
    for (int n = 0; n < kBands * kDim / 2; n++)
      sums[n / (kDim / 2)][n / 4 % (kDim / 8)][n % 4] *= kept[n / (kDim / 2) * 2 + n / 2 % 2];
  }

  __device__ void store(const Partials &partials) const {
    const int width = int(partials.width), first = lane % 4 * 2;
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const float total = across_row(totals[r], [](float a, float b) { return a + b; });
      if (row_of(r) >= tile.end) continue;
      const auto store_row = [&](auto *to, float scale) {
        using Out = std::remove_pointer_t<decltype(to)>;
        const bool aligned = reinterpret_cast<uintptr_t>(to) % (2 * sizeof(Out)) == 0;
#pragma unroll
        for (int i = 0; i < kDim / 8; i++) {
          const float *pair = sums[r / 2][i] + r % 2 * 2;
          store_pack<2>(to + 8 * i + first, 1, aligned, width - 8 * i - first,
                        converted<Out>(Pack<float, 2>{pair[0] * scale, pair[1] * scale}));
        }
      };
      if (partials.data == nullptr) {
        store_row(reinterpret_cast<T *>(t.out.data) + row_of(r) * t.out.row_step +
                      tile.head * partials.width,
                  total == 0 ? 0 : 1 / total);
      } else {
        float *to = partials.at(blockIdx.y, row_of(r), tile.head);
        store_row(to, 1);
        if (first == 0) to[width] = total, to[width + 1] = bases.at[r];
      }
    }
  }
};

// A multiprocessor has the registers for 16 warps, or for 8 with twice the sums or the factors.
template <class W>
constexpr int kResident = (W::kSplits || sizeof(W::sums) > 32 * sizeof(float) ? 8 : 16) * kWarp
                          / W::Stager::kThreads;

template <class W>
__global__ __launch_bounds__(W::Stager::kThreads,
                             kResident<W>) void attend(const __grid_constant__ cmx_attention_task t,
                                                       Partials partials, cmx_index_alarm alarm) {
  using Stager = typename W::Stager;
  using Stored = typename Stager::Stored;
  extern __shared__ __align__(1024) char memory[];
  await_earlier_work();
  report_bad_ranges(t, alarm);
  const QueryTile tile = tile_of_block(t, W::kHeight);
  if (tile.top >= tile.end) return;
  const auto [start, end] = KeyShare(t, tile);
  Stager stager = {*reinterpret_cast<typename Stager::Shared *>(memory),
                   {Head<Stored>(t.keys, t, tile.head, tile.sequence.keys.first),
                    Head<Stored>(t.values, t, tile.head, tile.sequence.keys.first)}};
  if (start < end) stager.fetch(start, end);
  W warp = {{t, tile, end}};
  warp.load_queries();
#pragma unroll 1
  for (int first = start; first < end; first += kTileKeys) {
    const auto staged = stager.take([] { W::publish_tile(); });
    if (first + kTileKeys < end) stager.fetch(first + kTileKeys, end);
    if (warp.is_idle()) continue;
    typename W::Scores scores = {};
    float kept[W::kRows];
    warp.score(scores, staged);
    warp.weigh(scores, first, staged.key_unscale, kept);
    typename W::Weights weights;
    warp.round_weights(weights, scores);
    warp.rescale_sums(kept);
    warp.add_values(weights, staged);
  }
  warp.store(partials);
}

template <class W>
cudaError_t launch_warps(const Target &target, const cmx_attention_task &task, int parts,
                         Partials partials) {
  CMX_CUDA_TRY(allow_all_shared_memory<attend<W>>(target));
  const Grid grid = {blocks_for(task, W::kHeight), W::Stager::kThreads, parts, false,
                     sizeof(typename W::Stager::Shared)};
  return launch(target, grid, attend<W>, task, partials, target.alarm);
}

}  // namespace cmx
