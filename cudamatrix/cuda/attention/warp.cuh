// Attention on the tensor cores, with an online softmax as in FlashAttention (Dao,
// arXiv:2307.08691). A warp keeps its queries' sums in registers, goes through the keys a tile at a
// time, and rescales the sums whenever a larger score comes. Floats are multiplied by BF16x6.
//
// Each kernel derives from Warp, and adds the two products. Tensor cores truncate as they add, so
// for floats the second product sums each tile from zero.
#pragma once

#include "cudamatrix/cuda/attention/row.cuh"
#include "cudamatrix/cuda/attention/staging.cuh"

namespace cmx {

constexpr int kScoreNSteps = kTileKeys / 8, kKeySteps = kTileKeys / kMmaK;

// Weights go up to two to this power, which keeps small ones clear of half's subnormals.
template <class T>
constexpr float kHeadroom = std::is_same_v<T, __half> ? 7 : 0;

constexpr float kLog2E = float(M_LOG2E), kMaxFoldedScore = 256;

// Reduces over the four lanes that share a row.
template <class Op>
__device__ float across_row(float x, Op op) {
  x = op(x, __shfl_xor_sync(~0U, x, 1));
  return op(x, __shfl_xor_sync(~0U, x, 2));
}

__device__ inline cmx_interval keys_seen(const cmx_attention_task &t, const QueryTile &tile,
                                         int row) {
  return cmx_visible_keys(&t, &tile.sequence, min(row, tile.end - 1));
}

// This block's split of the keys that any of the tile's queries sees. It may have end <= start.
struct KeySplit {
  int start, end;

  __device__ KeySplit(const cmx_attention_task &t, const QueryTile &tile) {
    const int lowest = int(keys_seen(t, tile, tile.top).first),
              count = max(0, int(keys_seen(t, tile, tile.end - 1).end) - lowest),
              each = (count + gridDim.y * kTileKeys - 1) / (gridDim.y * kTileKeys) * kTileKeys;
    start = lowest + blockIdx.y * each, end = min(start + each, lowest + count);
  }
};

// A warp's kMSteps blocks of 16 queries. A lane has two rows of each, 8 apart.
template <class T, int kDim, int kMSteps>
struct Warp {
  static constexpr bool kIsFloat = std::is_same_v<T, float>, kBFloat16 = !std::is_same_v<T, __half>;
  static constexpr int kPlanes = kIsFloat ? kFloatPlanes : 1, kRows = 2 * kMSteps;
  // What the queries, keys and values have been multiplied by.
  static constexpr float kLift = kIsFloat ? kSubnormalLift : 1;
  using Fragment = unsigned[kPlanes][4];  // of an instruction's operand A
  using Queries = Fragment[kMSteps][kDim / kMmaK];
  using Scores = Accumulator[kMSteps][kScoreNSteps];
  using Weights = Fragment[kMSteps][kKeySteps];

  const cmx_attention_task &t;
  const QueryTile &tile;
  const int end;  // of the block's keys
  const int lane = threadIdx.x % kWarp,
            top = tile.top + warp_uniform(threadIdx.x / kWarp) * 16 * kMSteps;
  // These keys need no mask or bias for any of the warp's queries.
  const int plain_first = warp_uniform(int(keys_seen(t, tile, top + 8 * kRows - 1).first)),
            plain_end = warp_uniform(
                cmx_view_is_present(&t.bias) ? 0 : min(end, int(keys_seen(t, tile, top).end)));
  Accumulator sums[kMSteps][kDim / 8] = {};
  // For each row: its total weight, and the score that its weights are relative to.
  float totals[kRows] = {};
  Pack<float, kRows> row_maxes = pack_of<float, kRows>(-INFINITY);

  __device__ int row_of(int r) const { return top + 8 * r + lane / 4; }

  __device__ static void round_pair(Fragment &to, int i, float a, float b) {
    if constexpr (kIsFloat) {
      const SplitPair pair(a, b);
      for (int p = 0; p < kPlanes; p++) to[p][i] = pair.planes[p];
    } else {
      to[0][i] = kBFloat16 ? bfloat16s(a, b) : halves(a, b);
    }
  }

  __device__ void load_queries(Queries &queries) const {
    const int head_dim = unsigned(t.queries.cols) / unsigned(t.heads);
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const T *from = reinterpret_cast<const T *>(t.queries.data) + row_of(r) * t.queries.row_step +
                      tile.head * int64_t(head_dim) + lane % 4 * 2;
      const bool aligned = reinterpret_cast<uintptr_t>(from) % (2 * sizeof(T)) == 0;
      Pack<T, 2> pairs[kDim / 8];
#pragma unroll
      for (int i = 0; i < kDim / 8; i++)
        pairs[i] = load_pack<2>(from + 8 * i, 1, aligned,
                                row_of(r) < tile.end ? head_dim - 8 * i - lane % 4 * 2 : 0, T{});
#pragma unroll
      for (int i = 0; i < kDim / 8; i++) {
        Fragment &to = queries[r / 2][i / 2];
        if constexpr (kIsFloat) {
          round_pair(to, r % 2 + i % 2 * 2, pairs[i].at[0] * kLift, pairs[i].at[1] * kLift);
        } else {
          to[0][r % 2 + i % 2 * 2] = bit_cast<unsigned>(pairs[i]);
        }
      }
    }
  }

  // Calls `body` with each of the lane's scores in a row, and the key's place in the tile.
  template <class Body>
  __device__ void for_each_score(Scores &scores, int r, Body body) const {
#pragma unroll
    for (int n = 0; n < 2 * kScoreNSteps; n++)
      body(scores[r / 2][n / 2][r % 2 * 2 + n % 2], n / 2 * 8 + lane % 4 * 2 + n % 2);
  }

  // The bias's type is a constant here, so that the loads can all be in flight together.
  template <class Stored>
  __device__ void add_bias(Scores &scores, int first) const {
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const Stored *row = reinterpret_cast<const Stored *>(t.bias.data) +
                          bias_start(t, tile.head, min(row_of(r), tile.end - 1));
      for_each_score(scores, r,
                     [&](float &s, int key) { s += float(row[min(first + key, end - 1)]); });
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

  __device__ float lane_max(Scores &scores, int r) const {
    float maxes[] = {-INFINITY, -INFINITY};
    int n = 0;
    for_each_score(scores, r, [&](float s, int) { maxes[n % 2] = fmaxf(maxes[n % 2], s), n++; });
    return fmaxf(maxes[0], maxes[1]);
  }

  // Replaces each of the lane's scores s by the weight of s * scale - base, and returns their sum.
  __device__ float exponentiate_row(Scores &scores, int r, float scale, float base) const {
    const float offset = fmaf(base, -kLog2E, kHeadroom<T>);
    float total = 0;
    for_each_score(scores, r, [&](float &s, int) {
      total += s = ex2_approx(fmaf(s, scale * kLog2E, offset));
    });
    return total;
  }

  // Turns the scores into weights. If they still lack a positive scale, one FMA applies that and
  // subtracts the maximum. That rounds differently from tile to tile, so it is only for small
  // scores.
  __device__ void exponentiate(Scores &scores, bool lack_scale, float (&correction)[kRows]) {
    float scale = lack_scale ? t.scale : 1, bases[kRows];
    bool folds = lack_scale;
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const float row_max = fmaxf(
          row_maxes.at[r],
          across_row(lane_max(scores, r), [](float a, float b) { return fmaxf(a, b); }) * scale);
      bases[r] = finite_or_zero(row_max),
      correction[r] = ex2_approx((row_maxes.at[r] - bases[r]) * kLog2E);
      row_maxes.at[r] = row_max, folds &= fabsf(row_max) <= kMaxFoldedScore;
    }
    if (kIsFloat || !__all_sync(~0U, folds)) {
#pragma unroll
      for (int r = 0; r < kRows; r++) {
        for_each_score(scores, r, [&](float &s, int) { s = __fmul_rn(s, scale) - bases[r]; });
        bases[r] = 0;
      }
      scale = 1;
    }
#pragma unroll
    for (int r = 0; r < kRows; r++)
      totals[r] = totals[r] * correction[r] + exponentiate_row(scores, r, scale, bases[r]);
  }

  __device__ bool needs_no_mask(int first) const {
    return first >= plain_first && first + kTileKeys <= plain_end;
  }

  // Does softmax_step with the maxes as they are, if no weight then overflows half, and says
  // whether it did. Most tiles thus need no shuffles and no rescaling, as in FlashAttention-4.
  __device__ bool try_keeping_maxes(Scores &scores, int first) {
    constexpr float kMaxRise = 8 / kLog2E;
    bool fits = needs_no_mask(first) && t.scale > 0;
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      fits &= (fabsf(row_maxes.at[r]) <= kMaxFoldedScore) &
              (lane_max(scores, r) * t.scale - row_maxes.at[r] <= kMaxRise);
    }
    if (!__all_sync(~0U, fits)) return false;
#pragma unroll
    for (int r = 0; r < kRows; r++)
      totals[r] += exponentiate_row(scores, r, t.scale, row_maxes.at[r]);
    return true;
  }

  // Turns the dot products with the keys from `first` on into weights, and gives the factors that
  // correct what has been summed before.
  __device__ void softmax_step(Scores &scores, int first, float (&correction)[kRows]) {
    const bool is_plain = needs_no_mask(first), scales_later = !kIsFloat && is_plain && t.scale > 0;
    if (!scales_later) {
      const float scale = t.scale / (kLift * kLift);
#pragma unroll
      for (int r = 0; r < kRows; r++)
        for_each_score(scores, r, [&](float &s, int) { s = __fmul_rn(s, scale); });
    }
    if (!is_plain) {
      if (cmx_view_is_present(&t.bias))
        t.bias.dtype == kCuFloat ? add_bias<float>(scores, first) : add_bias<T>(scores, first);
      mask(scores, first);
    }
    exponentiate(scores, scales_later, correction);
  }

  __device__ void round_weights(Weights &weights, const Scores &scores) const {
#pragma unroll
    for (int n = 0; n < kMSteps * kScoreNSteps * 2; n++) {
      const int b = n / (2 * kScoreNSteps), n_step = n / 2 % kScoreNSteps;
      round_pair(weights[b][n_step / 2], n % 4, scores[b][n_step][n % 2 * 2],
                 scores[b][n_step][n % 2 * 2 + 1]);
    }
  }

  __device__ void rescale_sums(const float (&correction)[kRows]) {
#pragma unroll
    for (int n = 0; n < kMSteps * kDim / 2; n++)
      sums[n / (kDim / 2)][n / 4 % (kDim / 8)][n % 4] *= correction[n / (kDim / 2) * 2 + n / 2 % 2];
  }

  // Stores the lane's part of a row times `scale`, and says whether all of that is finite.
  template <class Out>
  __device__ bool store_sums(Out *to, int r, int width, float scale) const {
    const bool aligned = reinterpret_cast<uintptr_t>(to) % (2 * sizeof(Out)) == 0;
    bool is_finite = true;
#pragma unroll
    for (int i = 0; i < kDim / 8; i++) {
      const int col = 8 * i + lane % 4 * 2;
      const float *sum = sums[r / 2][i] + r % 2 * 2;
      const Pack<float, 2> pair = {sum[0] * scale, sum[1] * scale};
      is_finite &= stays_finite<Out>(pair.at[0]) & stays_finite<Out>(pair.at[1]);
      store_pack<2>(to + col, 1, aligned, width - col, converted<Out>(pair));
    }
    return is_finite;
  }

  __device__ void store(const Partials &partials) const {
    const int width = int(partials.width);
    unsigned wrong_rows = 0;
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const float total = across_row(totals[r], [](float a, float b) { return a + b; });
      if (row_of(r) >= tile.end) continue;
      if (partials.data != nullptr) {
        float *to = partials.at(blockIdx.y, row_of(r), tile.head);
        store_sums(to, r, width, 1 / kLift);
        if (lane % 4 == 0) to[width] = total, to[width + 1] = row_maxes.at[r];
        continue;
      }
      T *to = reinterpret_cast<T *>(t.out.data) + row_of(r) * t.out.row_step +
              tile.head * partials.width;
      if (!store_sums(to, r, width, total == 0 ? 0 : 1 / (total * kLift)) ||
          cmx_all_scores_overflowed(&t, &tile.sequence, row_of(r), total))
        wrong_rows |= 1U << (row_of(r) - top);
    }
    CMX_SM80_ASM("redux.sync.or.b32 %0, %0, 0xffffffff;" : "+r"(wrong_rows));
#pragma unroll 1
    for (; wrong_rows != 0; wrong_rows &= wrong_rows - 1)
      recompute_row<T>(t, tile, top + __ffs(wrong_rows) - 1);
  }
};

}  // namespace cmx
