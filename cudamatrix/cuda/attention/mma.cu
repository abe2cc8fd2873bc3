// Attention's products by mma.sync, which every GPU from Ampere on has.
#include "cudamatrix/cuda/attention/warp.cuh"

namespace cmx {
namespace {

// Four squares of 8 x 8, of which each lane names one row.
template <bool kTransposes>
__device__ uint4 load_squares([[maybe_unused]] const uint16_t *row) {
  uint4 r = {};
#define LOAD(how)                                                                       \
  CMX_AMPERE_ASM("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)                           \
                 : "r"(shared_address(row))                                             \
                 : "memory")
  if constexpr (kTransposes) {
    LOAD(".trans");
  } else {
    LOAD("");
  }
#undef LOAD
  return r;
}

template <class T, int kDim, int kBands, class Base = Warp<T, kDim, kBands, sizeof(T) == 2 ? 4 : 8>>
struct MmaWarp : Base {
  using Base::kBFloat16, Base::kPlanes, Base::kSplits, Base::lane;

  __device__ static void publish_tile() {}
  __device__ bool is_idle() const { return this->top >= this->tile.end; }

  // Two pieces, from the squares in each plane of the right factor.
  __device__ static void multiply_pair(Piece &first, Piece &second, const typename Base::Factor &x,
                                       const uint4 (&w)[kPlanes]) {
#pragma unroll
    for (int product = kSplits ? 2 : 0; product >= 0; product--) {
      const uint4 &right = w[product == 1];
      multiply<kBFloat16>(first, x[product == 2], {right.x, right.y});
      multiply<kBFloat16>(second, x[product == 2], {right.z, right.w});
    }
  }

  __device__ void score(typename Base::Scores &scores, const KeyTile<kDim> &staged) const {
#pragma unroll
    for (int n = 0; n < kDim / kStepTerms * kKeySteps; n++) {
      const int step = n / kKeySteps, pair = n % kKeySteps;
      uint4 keys[kPlanes];
      for (int p = 0; p < kPlanes; p++)
        keys[p] = load_squares<false>(
            staged.keys[p].at(16 * pair + lane / 16 * 8 + lane % 8, 16 * step + lane / 8 % 2 * 8));
      for (int b = 0; b < kBands; b++)
        multiply_pair(scores[b][2 * pair], scores[b][2 * pair + 1], this->queries[b][step], keys);
    }
  }

  __device__ void add_values(const typename Base::Weights &weights, const KeyTile<kDim> &staged) {
#pragma unroll
    for (int pair = 0; pair < kDim / 16; pair++) {
      Piece apart[2] = {};
#pragma unroll
      for (int step = 0; step < kKeySteps; step++) {
        uint4 values[kPlanes];
        for (int p = 0; p < kPlanes; p++)
          values[p] = load_squares<true>(
              staged.values[p].at(16 * step + lane % 16, 16 * pair + lane / 16 * 8));
        for (int b = 0; b < kBands; b++) {
          Piece *to = kSplits ? apart : &this->sums[b][2 * pair];
          multiply_pair(to[0], to[1], weights[b][step], values);
        }
      }
      for (int n = 0; n < 8 && kSplits; n++)
        this->sums[0][2 * pair + n / 4][n % 4] += apart[n / 4][n % 4] * staged.value_unscale;
    }
  }
};

}  // namespace

cudaError_t attend_by_mma(const Target &target, const cmx_attention_task &task, AttentionPlan plan,
                          Partials partials) {
  return with_activations(task.out.dtype, [&](auto stored) {
    using T = decltype(stored);
    constexpr int kMostBands = sizeof(T) == 2 ? 2 : 1;
    const auto launcher = has_wide_heads(task) ? launch_warps<MmaWarp<T, kWidestTensorHead, 1>>
                          : plan.height > 64   ? launch_warps<MmaWarp<T, kUsualHead, kMostBands>>
                                               : launch_warps<MmaWarp<T, kUsualHead, 1>>;
    return launcher(target, task, plan.parts, partials);
  });
}

}  // namespace cmx
