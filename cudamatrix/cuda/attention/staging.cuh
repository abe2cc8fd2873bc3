// A tile of keys and values in shared memory, as halves or bfloat16s for the tensor cores.
//
// A stager's fetch() starts to bring a tile. Its take() waits for that, and gives it in place of
// the one before; it calls `publish` between a thread's writes and the block's barrier. The whole
// block calls both.
#pragma once

#include "cudamatrix/cuda/attention/tiles.cuh"
#include "cudamatrix/cuda/product/slab.cuh"

namespace cmx {

// Each row's packs are permuted as wgmma expects, which also spreads a column over the banks.
template <int kDim>
struct Plane {
  uint16_t elements[kTileKeys][kDim];

  __device__ uint16_t *at(unsigned row, unsigned col) { return &elements[row][col ^ row % 8 * 8]; }
  __device__ const uint16_t *at(unsigned row, unsigned col) const {
    return const_cast<Plane *>(this)->at(row, col);
  }
};

// Floats have a second plane, for their low halves.
template <int kDim>
struct KeyTile {
  const Plane<kDim> *keys, *values;
  float key_unscale, value_unscale;
};

template <int kDim, int kBlock>
struct NarrowStager {
  static constexpr int kThreads = kBlock, kPlanes = 1;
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
          copy_later<16>(to(row), row < rows ? from : head.data, row < rows ? 16 : 0);
      } else {
#pragma unroll 1
        for (int row = 0; row < kTileKeys; row += kDown)
          *reinterpret_cast<Pack<uint16_t> *>(to(row)) = head.load(first + top + row, end, col);
      }
    }
  }

  template <class Publish>
  __device__ KeyTile<kDim> take(Publish publish) {
    CMX_AMPERE_ASM("cp.async.wait_all;" ::: "memory");
    publish();
    __syncthreads();
    stage ^= 1;
    return {&shared.stages[stage ^ 1][0], &shared.stages[stage ^ 1][1], 1, 1};
  }
};

// The high half of a pair of floats, and what that leaves. They have been scaled to half's upper
// range, so the low half needs no scale of its own.
__device__ inline uint2 split(float a, float b) {
  const unsigned high = halves(a, b);
  const float2 held = __half22float2(bit_cast<__half2>(high));
  return {high, halves(a - held.x, b - held.y)};
}

// An infinite peak would scale all else to 0.
__device__ inline float unscale_or_nan(float peak) {
  return peak < INFINITY ? unscale_for(exponent_of(peak)) : NAN;
}

// A tile waits in registers, and then gets one scale for its keys and one for its values.
template <int kDim, int kBlock>
struct SplitStager {
  static constexpr int kThreads = kBlock, kPlanes = 2, kAcross = kDim / 4,
                       kDown = kThreads / kAcross;
  using Stored = float;
  struct Shared {
    Plane<kDim> planes[2][kPlanes];
    float peaks[2][kThreads / kWarp];
  };

  Shared &shared;
  Head<float> heads[2];
  Pack<float> held[2][kTileKeys / kDown] = {};

  __device__ void fetch(int first, int end) {
#pragma unroll
    for (int n = 0; n < 2 * kTileKeys / kDown; n++)
      held[n % 2][n / 2] = heads[n % 2].load(first + n / 2 * kDown + threadIdx.x / kAcross, end,
                                             threadIdx.x % kAcross * 4);
  }

  template <class Publish>
  __device__ KeyTile<kDim> take(Publish publish) {
    float peaks[2] = {};
#pragma unroll
    for (int h = 0; h < 2; h++) {
      for (const Pack<float> &pack : held[h]) {
        for (float x : pack.at) peaks[h] = fmaxf(peaks[h], fabsf(x));
      }
      CMX_AMPERE_ASM("redux.sync.max.u32 %0, %0, 0xffffffff;"
                     : "+r"(reinterpret_cast<unsigned &>(peaks[h])));
      if (threadIdx.x % kWarp == 0) shared.peaks[h][threadIdx.x / kWarp] = peaks[h];
    }
    __syncthreads();
#pragma unroll
    for (int h = 0; h < 2; h++) {
      for (float peak : shared.peaks[h]) peaks[h] = fmaxf(peaks[h], peak);
      const float scale = scale_for(exponent_of(peaks[h]));
#pragma unroll
      for (int n = 0; n < kTileKeys / kDown; n++) {
        const float *x = held[h][n].at;
        const uint2 a = split(x[0] * scale, x[1] * scale), b = split(x[2] * scale, x[3] * scale);
        const int row = n * kDown + threadIdx.x / kAcross, col = threadIdx.x % kAcross * 4;
        *reinterpret_cast<uint2 *>(shared.planes[h][0].at(row, col)) = {a.x, b.x};
        *reinterpret_cast<uint2 *>(shared.planes[h][1].at(row, col)) = {a.y, b.y};
      }
    }
    publish();
    __syncthreads();
    return {shared.planes[0], shared.planes[1], unscale_or_nan(peaks[0]), unscale_or_nan(peaks[1])};
  }
};

}  // namespace cmx
