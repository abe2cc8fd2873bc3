// Attention's products by Hopper's wgmma, for heads of up to 64 columns. Four warps multiply
// together, and read a tile straight from shared memory.
#include "cudamatrix/cuda/attention/warp.cuh"
#include "cudamatrix/cuda/product/hopper.cuh"

namespace cmx {
namespace {

template <class T, int kWarps, class Base = Warp<T, kUsualHead, 1, kWarps>>
struct WgmmaWarp : Base {
  using Tile = KeyTile<kUsualHead>;
  using Sums = float[32];

  __device__ static void publish_tile() { show_writes_to_wgmma(); }

  __device__ bool is_idle() const {
    return this->top - (this->top - this->tile.top) % (16 * kGroupWarps) >= this->tile.end;
  }

  // The terms are the planes' columns or, with kByRows, their rows. The small products go first.
  template <bool kAdds, bool kByRows>
  __device__ static void multiply_tile(Sums &sums, const typename Base::Factor (&x)[kKeySteps],
                                       const Plane<kUsualHead> *planes) {
    constexpr int kProducts = Base::kSplits ? 3 : 1;
    const Box box(reinterpret_cast<const char *>(planes));
    pin(sums);
    open_batch();
#pragma unroll
    for (int n = 0; n < kProducts * kKeySteps; n++) {
      const int product = kProducts - 1 - n / kKeySteps, step = n % kKeySteps,
                top = product == 1 ? kTileKeys : 0;
      const uint64_t w = kByRows ? box.at(top + step * kStepTerms, 0) : box.at(top, step);
      n == 0 ? start_multiply<kAdds, Base::kBFloat16, kByRows>(sums, x[step][product == 2], w)
             : start_multiply<true, Base::kBFloat16, kByRows>(sums, x[step][product == 2], w);
    }
    close_batch();
    await_batch<0>(sums);
  }

  __device__ void score(typename Base::Scores &scores, const Tile &staged) const {
    // Given the same registers on each turn of a loop, ptxas 13.0 reuses them after the first.
    const unsigned fresh_zero = hidden_zero() & __float_as_uint(this->bases[0]);
    typename Base::Factor copy[kKeySteps];
#pragma unroll
    for (int n = 0; n < kKeySteps * Base::kPlanes * 4; n++)
      copy[n / 4 % kKeySteps][n / 16][n % 4] =
          this->queries[0][n / 4 % kKeySteps][n / 16][n % 4] ^ fresh_zero;
    multiply_tile<false, false>(reinterpret_cast<Sums &>(scores), copy, staged.keys);
  }

  __device__ void add_values(const typename Base::Weights &weights, const Tile &staged) {
    Sums &sums = reinterpret_cast<Sums &>(this->sums), apart = {};
    multiply_tile<!Base::kSplits, true>(Base::kSplits ? apart : sums, weights[0], staged.values);
#pragma unroll
    for (int i = 0; i < CMX_COUNT(sums) && Base::kSplits; i++)
      sums[i] += apart[i] * staged.value_unscale;
  }
};

}  // namespace

cudaError_t attend_by_wgmma(const Target &target, const cmx_attention_task &task,
                            AttentionPlan plan, Partials partials) {
  return with_activations(task.out.dtype, [&](auto stored) {
    using T = decltype(stored);
    constexpr int kFewestWarps = sizeof(T) == 2 ? kGroupWarps : 2 * kGroupWarps;
    const auto launcher = plan.height > 64 ? launch_warps<WgmmaWarp<T, 2 * kGroupWarps>>
                                           : launch_warps<WgmmaWarp<T, kFewestWarps>>;
    return launcher(target, task, plan.parts, partials);
  });
}

}  // namespace cmx
