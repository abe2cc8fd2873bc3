// The shared memory of wgmma.cu: a ring of stages that the copy engine fills, and a tile's sums.
#pragma once

#include "cudamatrix/cuda/gemm/hopper.cuh"

namespace cmx {

constexpr int kRows = kCmxGroupTileRows;
constexpr int kBoxBytes = kRows * kBoxRowBytes;

// A tile that is wider than 128 goes to the finisher in two halves. A spare pack in each row of
// their sums spreads a consumer's rows over the banks.
__host__ __device__ constexpr int handovers_for(int cols) { return cols > 128 ? 2 : 1; }
__host__ __device__ constexpr int packs_in_a_row(int cols) {
  return cols / handovers_for(cols) / 4 + 1;
}

// The stages of x come first, then those of w, and the sums last. The ring is as deep as they
// allow. A consumer that rounds x lets go of it at once, and of the weights only when it takes the
// next slab. With one more stage for those, the barriers of x serve both.
constexpr int kRingBytes = 226 << 10, kDeepestRing = 7;

struct Stages {
  unsigned x_bytes, w_bytes, spares, depth, reciprocal;

  __host__ __device__ constexpr Stages(bool rounds_x, int planes, int cols)
      : x_bytes((rounds_x ? 2 : 1) * kBoxBytes),
        w_bytes(planes * cols * kBoxRowBytes),
        spares(rounds_x),
        depth((kRingBytes - kRows * packs_in_a_row(cols) * sizeof(float4) - spares * w_bytes) /
              (x_bytes + w_bytes)),
        reciprocal(UINT_MAX / depth + 1) {}
};
static_assert(Stages(true, 2, 160).depth == 2 && Stages(true, 1, 256).depth == 2 &&
              Stages(false, 1, 80).depth == kDeepestRing);

// Counts a block's slabs.
struct Ring {
  Stages stages;
  unsigned count = 0, w = 0;

  // Dividing by multiplying, which is exact up to kCmxMaxSlabsInBlock.
  __device__ unsigned phase() const { return __umulhi(count, stages.reciprocal); }
  __device__ unsigned x() const { return count - phase() * stages.depth; }
  __device__ void advance() { count++, w = w + 1 == stages.depth + stages.spares ? 0 : w + 1; }
};

constexpr int kMaxTilesInBlock = 1024;

struct Shared {
  char ring[kRingBytes];
  Barrier full[kDeepestRing], empty[kDeepestRing], turns[2], sums_full, peers_full, sums_empty;
  // A bit for each handover, set if its sums are not all finite in some block of the cluster.
  unsigned nonfinite[2 * kMaxTilesInBlock / 32];

  __device__ bool is_nonfinite(unsigned n) const { return nonfinite[n / 32] >> n % 32 & 1; }
  __device__ void mark_nonfinite(unsigned n) {
#pragma unroll 1
    for (unsigned part = 0; part < gridDim.y; part++)
      set_bits_in_peer(part, &nonfinite[n / 32], 1U << n % 32);
  }

  __device__ char *x(const Ring &at) { return ring + at.x() * at.stages.x_bytes; }
  __device__ char *w(const Ring &at) {
    return ring + at.stages.depth * at.stages.x_bytes + at.w * at.stages.w_bytes;
  }
  __device__ float4 *sums(int cols, int row) {
    return reinterpret_cast<float4 *>(ring + kRingBytes) - (kRows - row) * packs_in_a_row(cols);
  }
};
static_assert(sizeof(Shared) <= (227 << 10) - kCmxMaxStaticSharedBytes);

// A lane's view of the ring. It loads each slab of x while the one before is still being
// multiplied.
struct Consumer {
  Shared &shared;
  const CuDtype type;    // of x
  const unsigned slabs;  // that the block will have in all
  Ring ring;
  const int group = warp_uniform(threadIdx.x / kWarpgroupThreads % 2), quarter = threadIdx.x % 4;
  const int top = threadIdx.x / kWarp % 8 * kCmxWarpRows;  // of its warp
  // The first of the two that it loads. Half a warp has the even ones, which lie in different
  // banks.
  const int row = top + threadIdx.x / 4 % 4 * 2 + threadIdx.x / 16 % 2;
  Slab loaded = {};  // a type of 16 bits fills the first half of each pack

  // The instruction gives a lane two terms of each eight.
  template <class Pair>
  __device__ Pair pair(int stage, int line, int eighth) const {
    const int first = stage * ring.stages.x_bytes + place_in_box(row, quarter * sizeof(Pair));
    const int byte = 4 * eighth * sizeof(Pair);
    return *reinterpret_cast<const Pair *>(shared.ring + (first ^ byte % kBoxRowBytes) +
                                           byte / kBoxRowBytes * kBoxBytes +
                                           8 * line * kBoxRowBytes);
  }

  __device__ void load(Ring at) {
    if (at.count < slabs) shared.full[at.x()].await(at.phase());  // or else they go unused
    if (type == kCuFloat) {
      loaded.fill([&](int line, int step) {
        const float2 a = pair<float2>(at.x(), line, 2 * step),
                     b = pair<float2>(at.x(), line, 2 * step + 1);
        return Pack<float>{a.x, a.y, b.x, b.y};
      });
    } else {
      loaded.fill([&](int line, int step) {
        return Pack<float>{pair<float>(at.x(), line, 2 * step),
                           pair<float>(at.x(), line, 2 * step + 1)};
      });
    }
  }

  __device__ void load_next() { load({ring.stages, ring.count + 1}); }

  __device__ Slab floats() const {
    if (type == kCuFloat) return loaded;
    Slab x;
    x.fill([&](int line, int step) {
      return in_float(bit_cast<Pack<uint16_t, 4>>(loaded.at[line][step]), type);
    });
    return x;
  }

  __device__ void release() const { arrive_for_warp(shared.empty[ring.x()]); }

  // Ordinary loads from the stage must end before TMA may overwrite it.
  __device__ void release_after_loads() const { fence_proxy_async(), release(); }

  __device__ Box weights() const { return Box(shared.w(ring)); }

  // It waits only once x is ready, or the tensor cores would idle. The first turn needs no wait.
  __device__ void await_turn(const Fragments &x) const {
    unsigned all = 0;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++) all |= x.at[i / 4][i % 4];
    shared.turns[group].await(ring.count + group - 1 + (all & hidden_zero()));
  }

  __device__ void pass_turn() const { arrive_for_warp(shared.turns[1 - group]); }
};

}  // namespace cmx
