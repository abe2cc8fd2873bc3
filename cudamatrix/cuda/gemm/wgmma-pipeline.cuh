// The shared memory of wgmma.cu: a ring of stages that TMA fills, and a buffer in which a tile's
// sums pass to the epilogue warpgroup.
#pragma once

#include "cudamatrix/cuda/gemm/fragments.cuh"
#include "cudamatrix/cuda/ptx/wgmma.cuh"

namespace cmx {

constexpr int kTileM = kCmxWgmmaTileM;
constexpr int kBoxBytes = kTileM * kSwizzleBytes;

// A tile that is wider than 128 passes to the epilogue as two subtiles. Each row of the buffer has
// a spare pack, to avoid bank conflicts.
__host__ __device__ constexpr int subtiles_in(int tile_n) { return tile_n > 128 ? 2 : 1; }
__host__ __device__ constexpr int packs_in_a_row(int tile_n) {
  return tile_n / subtiles_in(tile_n) / 4 + 1;
}

// The stages of A come first, then those of B, and the sums last. There are as many stages as fit.
// A consumer that loads A ahead releases a stage of A at once, but needs that stage of B until it
// takes the next K-tile. With one spare stage of B, the same barriers serve both operands.
constexpr int kRingBytes = 226 << 10, kMaxStages = 7;

struct Stages {
  unsigned a_bytes, b_bytes, spares, count, reciprocal;

  __host__ __device__ constexpr Stages(bool converts_a, int planes, int tile_n)
      : a_bytes((converts_a && planes < 3 ? 2 : 1) * kBoxBytes),
        b_bytes(planes * tile_n * (planes < 3 ? kSwizzleBytes : kSwizzleBytes / 2)),
        spares(converts_a && planes < 3),
        count((kRingBytes - kTileM * packs_in_a_row(tile_n) * sizeof(float4) - spares * b_bytes) /
              (a_bytes + b_bytes)),
        reciprocal(UINT_MAX / count + 1) {}
};
static_assert(Stages(true, 2, 160).count == 2 && Stages(true, 1, 256).count == 2 &&
              Stages(false, 1, 80).count == kMaxStages && Stages(true, 3, 64).count <= kMaxStages);

// A position in the ring, after `k_tiles` of the block's K-tiles.
struct PipelineState {
  Stages stages;
  unsigned k_tiles = 0, b_stage = 0;

  // This divides by multiplying, which is exact up to kCmxMaxKTilesPerBlock.
  __device__ unsigned phase() const { return __umulhi(k_tiles, stages.reciprocal); }
  __device__ unsigned stage() const { return k_tiles - phase() * stages.count; }
  __device__ void advance() {
    k_tiles++, b_stage = b_stage + 1 == stages.count + stages.spares ? 0 : b_stage + 1;
  }
};

constexpr int kMaxTilesPerBlock = 1024;

struct Shared {
  char ring[kRingBytes];
  Mbarrier full[kMaxStages], empty[kMaxStages], turns[2], sums_full, remote_sums_full, sums_empty;
  // A bit for each subtile, set if its sums are not all finite in some block of the cluster.
  unsigned nonfinite[2 * kMaxTilesPerBlock / 32];

  __device__ bool is_nonfinite(unsigned n) const { return nonfinite[n / 32] >> n % 32 & 1; }
  __device__ void mark_nonfinite(unsigned n) {
#pragma unroll 1
    for (unsigned rank = 0; rank < gridDim.y; rank++)
      atomic_or_remote(rank, &nonfinite[n / 32], 1U << n % 32);
  }

  __device__ char *a(const PipelineState &at) { return ring + at.stage() * at.stages.a_bytes; }
  __device__ char *b(const PipelineState &at) {
    return ring + at.stages.count * at.stages.a_bytes + at.b_stage * at.stages.b_bytes;
  }
  __device__ float4 *sums(int tile_n) {
    return reinterpret_cast<float4 *>(ring + kRingBytes) - kTileM * packs_in_a_row(tile_n);
  }
};
static_assert(sizeof(Shared) <= (227 << 10) - kCmxMaxStaticSharedBytes);

// A consumer thread's view of the ring.
struct Consumer {
  Shared &shared;
  const CuDtype a_type;
  const bool is_m_major;       // A is transposed: a stage has four boxes of 32 of its rows, by K
  const unsigned all_k_tiles;  // of the block
  PipelineState state;
  const int warpgroup = warp_uniform(threadIdx.x / kWarpgroupThreads % 2),
            quarter = threadIdx.x % 4;
  const int top = threadIdx.x / kWarp % 8 * kCmxWarpRows;  // of its warp
  // The first of the two rows that it loads. Half a warp has the even rows, which the swizzle puts
  // in different banks.
  const int row = top + threadIdx.x / 4 % 4 * 2 + threadIdx.x / 16 % 2;
  FloatFragments loaded = {};  // a 16-bit type fills the first half of each pack

  // The fragment's layout gives a lane two neighbours out of each eight elements along K.
  template <class Pair>
  __device__ Pair pair(int stage, int second_row, int eight) const {
    const int first = stage * state.stages.a_bytes + swizzled_offset(row, quarter * sizeof(Pair));
    const int byte = 4 * eight * sizeof(Pair);
    return *reinterpret_cast<const Pair *>(shared.ring + (first ^ byte % kSwizzleBytes) +
                                           byte / kSwizzleBytes * kBoxBytes +
                                           8 * second_row * kSwizzleBytes);
  }

  // Calls `take` with the lane's four floats in each of its rows and K-steps.
  template <int kSteps, class Take>
  __device__ void load_floats(int stage, Take take) const {
    const auto for_each = [&](auto pair_at) {
#pragma unroll
      for (int i = 0; i < 2 * kSteps; i++) {
        const int r = i / kSteps, step = i % kSteps;
        const float2 x = pair_at(r, 2 * step), y = pair_at(r, 2 * step + 1);
        take(r, step, Pack<float>{x.x, x.y, y.x, y.y});
      }
    };
    if (!is_m_major)
      return for_each([&](int r, int eight) { return pair<float2>(stage, r, eight); });
    const int first = stage * state.stages.a_bytes + row / 32 * kSteps * kMmaK * kSwizzleBytes +
                      swizzled_offset(2 * quarter, row % 32 * 4);
    for_each([&](int r, int eight) {
      const auto at = [&](int k) {
        return *reinterpret_cast<const float *>(shared.ring + (first ^ (32 * r + 16 * k)) +
                                                (8 * eight + k) * kSwizzleBytes);
      };
      return float2{at(0), at(1)};
    });
  }

  // Loads a K-tile of A into registers, while the tensor cores still multiply the one before. Past
  // the last K-tile it loads stale values, which are never used.
  __device__ void load(PipelineState at) {
    if (at.k_tiles < all_k_tiles) shared.full[at.stage()].wait(at.phase());
    if (a_type == kCuFloat) {
      load_floats<kKSteps>(at.stage(),
                           [&](int r, int step, Pack<float> x) { loaded.at[r][step] = x; });
    } else {
      loaded.fill([&](int r, int step) {
        return Pack<float>{pair<float>(at.stage(), r, 2 * step),
                           pair<float>(at.stage(), r, 2 * step + 1)};
      });
    }
  }

  __device__ void load_next() { load({state.stages, state.k_tiles + 1}); }

  __device__ FloatFragments a() const {
    if (a_type == kCuFloat) return loaded;
    FloatFragments floats;
    floats.fill([&](int r, int step) {
      return in_float(bit_cast<Pack<uint16_t, 4>>(loaded.at[r][step]), a_type);
    });
    return floats;
  }

  __device__ TileDescriptor b() const { return TileDescriptor(shared.b(state)); }

  __device__ void release() const { shared.empty[state.stage()].arrive_for_warp(); }

  // Ordinary loads from the stage must complete before TMA may overwrite it.
  __device__ void release_after_loads() const { fence_proxy_async(), release(); }

  // The two consumers use the tensor cores in turn (ping-pong). One waits for its turn only once
  // its fragments are ready, or the tensor cores would idle. The first turn needs no wait.
  __device__ void wait_for_turn(const Fragments &ready) const {
    unsigned all = 0;
#pragma unroll
    for (int i = 0; i < 4 * kKSteps; i++) all |= ready.at[i / 4][i % 4];
    shared.turns[warpgroup].wait(state.k_tiles + warpgroup - 1 + (all & opaque_zero()));
  }

  __device__ void pass_turn() const { shared.turns[1 - warpgroup].arrive_for_warp(); }
};

}  // namespace cmx
