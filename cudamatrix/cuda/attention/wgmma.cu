// Float attention's products by Hopper's wgmma, for heads of up to 64 columns. Four warps multiply
// together, and read a tile straight from shared memory.
#include "cudamatrix/cuda/attention/warp.cuh"
#include "cudamatrix/cuda/product/hopper.cuh"

namespace cmx {
namespace {

struct WgmmaWarp : Warp<float, kUsualHead, 1, 2 * kGroupWarps> {
  using Tile = KeyTile<kUsualHead>;
  using Sums = float[32];

  __device__ static void publish_tile() { publish_writes(); }

  __device__ bool is_idle() const {
    return top - (top - tile.top) % (16 * kGroupWarps) >= tile.end;
  }

  // The terms are the planes' columns or, with kByRows, their rows. The small products go first.
  template <bool kByRows>
  __device__ static void multiply_tile(Sums &sums, const Factor (&x)[kKeySteps],
                                       const Plane<kUsualHead> *planes) {
    constexpr int kProducts = 3;
    const Box box(planes);
    pin(sums);
    open_batch();
#pragma unroll
    for (int n = 0; n < kProducts * kKeySteps; n++) {
      const int product = kProducts - 1 - n / kKeySteps, step = n % kKeySteps,
                top = product == 1 ? kTileKeys : 0;
      const uint64_t w = kByRows ? box.at(top + step * kStepTerms, 0) : box.at(top, step);
      n == 0 ? start_multiply<false, false, kByRows>(sums, x[step][product == 2], w)
             : start_multiply<true, false, kByRows>(sums, x[step][product == 2], w);
    }
    close_batch();
    await_batch<0>(sums);
  }

  __device__ void score(Scores &scores, const Tile &staged) const {
    // Given the same registers on each turn of a loop, ptxas 13.0 reuses them after the first.
    const unsigned fresh_zero = hidden_zero() & __float_as_uint(bases.at[0]);
    Factor copy[kKeySteps];
#pragma unroll
    for (int n = 0; n < kKeySteps * kPlanes * 4; n++)
      copy[n / 4 % kKeySteps][n / 16][n % 4] =
          queries[0][n / 4 % kKeySteps][n / 16][n % 4] ^ fresh_zero;
    multiply_tile<false>(reinterpret_cast<Sums &>(scores), copy, staged.keys);
  }

  __device__ void add_values(const Weights &weights, const Tile &staged) {
    Sums apart = {};
    multiply_tile<true>(apart, weights[0], staged.values);
#pragma unroll
    for (int i = 0; i < CMX_COUNT(apart); i++)
      sums[0][i / 4][i % 4] += apart[i] * staged.value_unscale;
  }
};

}  // namespace

cudaError_t attend_by_wgmma(const Target &target, const cmx_attention_task &task,
                            AttentionPlan plan, Partials partials) {
  return launch_warps<WgmmaWarp>(target, task, plan.parts, partials);
}

}  // namespace cmx
