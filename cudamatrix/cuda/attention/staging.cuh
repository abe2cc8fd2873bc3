// A tile of keys and values in shared memory, as halves or bfloat16s for the tensor cores.
//
// A stager's fetch() starts to load a tile. Its take() waits for that tile and returns it, after
// which the tile before is no longer valid. The whole block calls both.
#pragma once

#include "cudamatrix/cuda/attention/tiles.cuh"
#include "cudamatrix/cuda/gemm/bf16x6.cuh"
#include "cudamatrix/cuda/ptx/mma.cuh"

namespace cmx {

// Each row's packs have the 128-byte swizzle that wgmma expects, which avoids bank conflicts.
template <int kDim>
struct Plane {
  uint16_t elements[kTileKeys][kDim];

  __device__ uint16_t *at(unsigned row, unsigned col) { return &elements[row][col ^ row % 8 * 8]; }
  __device__ const uint16_t *at(unsigned row, unsigned col) const {
    return const_cast<Plane *>(this)->at(row, col);
  }
};

// A tile of floats has three planes of each.
template <int kDim>
struct KeyTile {
  const Plane<kDim> *keys, *values;
};

template <int kDim, int kBlock>
struct Stager16Bit {
  static constexpr int kThreads = kBlock;
  using Stored = uint16_t;
  struct Shared {
    Plane<kDim> stages[2][2];
  };

  Shared &shared;
  Head<uint16_t> heads[2];
  int stage = 0;

  __device__ void fetch(int first, int end) {
    constexpr int kAcross = kDim / 8, kDown = kThreads / kAcross;
    const int col = threadIdx.x % kAcross * 8, top = threadIdx.x / kAcross;
#pragma unroll
    for (int h = 0; h < 2; h++) {
      const Head<uint16_t> &head = heads[h];
      const auto to = [&](int row) { return shared.stages[stage][h].at(top, col) + row * kDim; };
      if (head.aligned) {
        const uint16_t *from = head.data + (first + top) * head.step + col;
        const int rows = col < head.cols ? end - first - top : 0;
#pragma unroll
        for (int row = 0; row < kTileKeys; row += kDown, from += kDown * head.step)
          cp_async<16>(to(row), row < rows ? from : head.data, row < rows ? 16 : 0);
      } else {
#pragma unroll 1
        for (int row = 0; row < kTileKeys; row += kDown)
          *reinterpret_cast<Pack<uint16_t> *>(to(row)) = head.load(first + top + row, end, col);
      }
    }
  }

  __device__ KeyTile<kDim> take() {
    cp_async_wait();
    __syncthreads();
    stage ^= 1;
    return {&shared.stages[stage ^ 1][0], &shared.stages[stage ^ 1][1]};
  }
};

// A thread's part of a tile of floats, on its way from global to shared memory.
template <int kCols, int kThreads>
struct FloatTile {
  static constexpr int kAcross = kCols / 4, kDown = kThreads / kAcross;
  Pack<float> packs[kTileKeys / kDown];

  __device__ static int row_of(int n) { return n * kDown + threadIdx.x % kThreads / kAcross; }
  __device__ static int col() { return threadIdx.x % kAcross * 4; }

  __device__ void load(const Head<float> &head, int first, int end, int left) {
#pragma unroll
    for (int n = 0; n < CMX_COUNT(packs); n++)
      packs[n] = head.load(first + row_of(n), end, left + col());
  }

  __device__ void split_into(Plane<kCols> (&planes)[kFloatPlanes]) const {
#pragma unroll
    for (int n = 0; n < CMX_COUNT(packs); n++) {
      const float *x = packs[n].at;
      const SplitPair a(x[0] * kSubnormalLift, x[1] * kSubnormalLift),
          b(x[2] * kSubnormalLift, x[3] * kSubnormalLift);
      for (int p = 0; p < kFloatPlanes; p++)
        *reinterpret_cast<uint2 *>(planes[p].at(row_of(n), col())) = {a.planes[p], b.planes[p]};
    }
  }
};

template <int kDim, int kBlock>
struct FloatStager {
  static constexpr int kThreads = kBlock;
  using Stored = float;
  struct Shared {
    Plane<kDim> planes[2][kFloatPlanes];
  };

  Shared &shared;
  Head<float> heads[2];
  FloatTile<kDim, kThreads> held[2] = {};

  __device__ void fetch(int first, int end) {
#pragma unroll
    for (int h = 0; h < 2; h++) held[h].load(heads[h], first, end, 0);
  }

  __device__ KeyTile<kDim> take() {
    __syncthreads();
#pragma unroll
    for (int h = 0; h < 2; h++) held[h].split_into(shared.planes[h]);
    __syncthreads();
    return {shared.planes[0], shared.planes[1]};
  }
};

}  // namespace cmx
