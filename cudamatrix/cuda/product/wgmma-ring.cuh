// The shared memory of wgmma.cu: a ring of stages that the copy engine fills, and a tile's sums.
#pragma once

#include "cudamatrix/cuda/product/hopper.cuh"

namespace cmx {

constexpr int kRows = kCmxGroupTileRows;
constexpr int kBoxBytes = kRows * kBoxRowBytes;

// A tile that is wider than 128 goes to the finisher in two halves. A spare pack in each row of
// their sums spreads a consumer's rows over the banks.
__host__ __device__ constexpr int handovers_for(int cols) { return cols > 128 ? 2 : 1; }
__host__ __device__ constexpr int packs_in_a_row(int cols) {
  return cols / handovers_for(cols) / 4 + 1;
}

// A consumer has let go of the weights of one slab when it takes x of the next. So with one more
// stage for them, the barriers of x serve both.
constexpr int kXStages = 2, kWStages = kXStages + 1;

struct Shared {
  char x[kXStages][2 * kBoxBytes];
  // The stages of w from the start, and the sums at the end. No tile needs more than one of 256.
  char rest[kWStages * 256 * kBoxRowBytes + kRows * packs_in_a_row(256) * sizeof(float4)];
  Barrier full[kXStages], empty[kXStages], turns[2], sums_full, peers_full, sums_empty;

  __device__ char *w(int stage, int rows) { return rest + stage * rows * kBoxRowBytes; }
  __device__ float4 *sums(int cols, int row) {
    return reinterpret_cast<float4 *>(rest + sizeof rest) - (kRows - row) * packs_in_a_row(cols);
  }
};
static_assert(kWStages * 2 * 160 * kBoxRowBytes + kRows * packs_in_a_row(160) * sizeof(float4) <=
              sizeof(Shared::rest));

// Counts a block's slabs.
struct Ring {
  unsigned count = 0, w = 0;

  __device__ unsigned x() const { return count % kXStages; }
  __device__ unsigned phase() const { return count / kXStages; }
  __device__ void advance() { count++, w = w + 1 == kWStages ? 0 : w + 1; }
};

__device__ inline void arrive_for_warp(Barrier &barrier) {
  __syncwarp();
  if (threadIdx.x % kWarp == 0) barrier.arrive();
}

// A lane's view of the ring. It loads each slab of x while the one before is still being
// multiplied.
struct Consumer {
  Shared &shared;
  const CuDtype type;    // of x
  const unsigned slabs;  // that the block will have in all
  const int group = same_in_warp(threadIdx.x / kGroupThreads % 2), quarter = threadIdx.x % 4;
  // The first of its two rows. Half a warp has the even ones, which lie in different banks.
  const int row =
      threadIdx.x / kWarp % 8 * kCmxWarpRows + threadIdx.x / 4 % 4 * 2 + threadIdx.x / 16 % 2;
  Ring ring = {};
  Slab loaded = {};  // a type of 16 bits fills the first half of each pack

  // The instruction gives a lane two terms of each eight.
  template <class Pair>
  __device__ Pair pair(int stage, int line, int eighth) const {
    const int first = stage * sizeof shared.x[0] + place_in_box(row, quarter * sizeof(Pair));
    const int byte = 4 * eighth * sizeof(Pair);
    return *reinterpret_cast<const Pair *>(shared.x[0] + (first ^ byte % kBoxRowBytes) +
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

  __device__ void load_next() { load({ring.count + 1}); }

  // ptxas would drop a plain copy, and then find the next load writing what wgmma reads.
  __device__ Fragments bits() const {
    Fragments x;
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++)
      x.at[i / 4][i % 4] = hidden_zero() | __float_as_uint(loaded.at[i % 2][i / 4].at[i % 4 / 2]);
    return x;
  }

  __device__ Slab floats() const {
    if (type == kCuFloat) return loaded;
    Slab x;
    x.fill([&](int line, int step) {
      return in_float(bit_cast<Pack<uint16_t, 4>>(loaded.at[line][step]), type);
    });
    return x;
  }

  __device__ Box weights(int rows) const { return Box(shared.w(ring.w, rows)); }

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
