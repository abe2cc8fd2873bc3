// The fallback of the tensor-core kernels, for a tile whose sums are not all finite.
//
// An infinity has no low half, and a scaled sum can overflow where the true one does not. Such a
// tile is computed again from global memory, on the FP64 tensor cores. Their arithmetic is IEEE's,
// and no product of floats can leave their range. Each warp works alone, so this needs no shared
// memory and serves blocks of any shape.
#pragma once

#include "cudamatrix/cuda/gemm/epilogue.cuh"

namespace cmx {

// The rows [top, bottom) and columns [left, right) of the result, in one group of a convolution.
struct Region {
  int top, bottom, left, right, group;
};

// Adds up the sizes of a thread's sums. The factor leaves room for a cluster to add its parts.
struct RangeCheck {
  float sizes[2] = {};

  __device__ void add(float a, float b) {
    sizes[0] = fmaf(fabsf(a), 32, sizes[0]), sizes[1] = fmaf(fabsf(b), 32, sizes[1]);
  }
  __device__ bool has_failed() const { return !isfinite(sizes[0] + sizes[1]); }
};

// sums += a * b, for 16 x 8 sums and K = 4.
__device__ inline void mma_f64([[maybe_unused]] double (&sums)[4], [[maybe_unused]] double upper_a,
                               [[maybe_unused]] double lower_a, [[maybe_unused]] double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper_a), "d"(lower_a), "d"(b));
#else
  for (int half = 0; half < 2; half++) {
    CMX_AMPERE_ASM("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                   : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
                   : "d"(half == 0 ? upper_a : lower_a), "d"(b));
  }
#endif
}

// A warp's square of 32 x 32 sums. In each step of 16 along K, a lane loads four neighbouring terms
// of four rows of x and four of w. It takes those of w in an order that leaves it with packs of
// four neighbouring sums.
template <bool kMayConvolve>
struct DoubleSquare {
  static constexpr int kSide = 32, kLines = 4;
  using Loaded = uint4[kLines];  // in the stored type, so that no load waits for another

  const cmx_layer &layer;
  const Region region;
  const int line = threadIdx.x % kWarp / 4, quarter = threadIdx.x % 4;
  double sums[2][kLines][4] = {};

  __device__ int row_of(int n) const { return min(region.top + 8 * n + line, region.bottom - 1); }
  __device__ int col_of(int n) const {
    return min(region.left + n / 2 * 16 + line / 2 * 4 + n % 2 * 2 + line % 2, region.right - 1);
  }

  template <class T>
  __device__ static uint4 padded(Pack<T, 4> four) {
    uint4 bits = {};
    memcpy(&bits, &four, sizeof four);
    return bits;
  }

  template <class T>
  __device__ void load_x(Loaded &to, const cmx_factors &f, int k) const {
    const bool convolves = kMayConvolve && layer.taps.count > 0;
    const auto element = [&](int n, int term) -> const T * {
      const Term at =
          convolves ? term_at(layer, region.group, row_of(n), term) : Term{row_of(n), term};
      return term < f.terms && unsigned(at.row) < unsigned(f.x.rows)
                 ? reinterpret_cast<const T *>(f.x.data) + at.row * f.x.row_step +
                       at.col * f.x.col_step
                 : nullptr;
    };
    if (f.x_is_aligned && !convolves && k + 4 <= f.terms) {
#pragma unroll
      for (int n = 0; n < kLines; n++)
        to[n] = padded(*reinterpret_cast<const Pack<T, 4> *>(reinterpret_cast<const T *>(f.x.data) +
                                                             row_of(n) * f.x.row_step + k));
      return;
    }
#pragma unroll
    for (int n = 0; n < kLines; n++) {
      Pack<T, 4> four;
      for (int i = 0; i < 4; i++) {
        const T *at = element(n, k + i);
        four.at[i] = at != nullptr ? *at : T(0);
      }
      to[n] = padded(four);
    }
  }

  // Prepacked weights are padded with zeros to whole steps.
  __device__ void load_w(Loaded &to, const cmx_factors &f, int k) const {
#pragma unroll
    for (int n = 0; n < kLines; n++) {
      const char *at = f.w.data + col_of(n) * f.w.row_bytes + k * f.w.term_bytes;
      uint2 planes[2] = {};
      if (cmx_reads_floats(layer.method)) {
        const auto four = load_pack<4>(reinterpret_cast<const float *>(at), f.w.term_bytes / 4,
                                       false, f.terms - k, 0.F);
        memcpy(planes, &four, sizeof four);
      } else if (layer.method == kCmxInInt8) {
        planes[0].x = *reinterpret_cast<const unsigned *>(at);
      } else {
        planes[0] = *reinterpret_cast<const uint2 *>(at);
        if (layer.method == kCmxInSplit)
          planes[1] = *reinterpret_cast<const uint2 *>(at + f.w.plane_bytes);
      }
      to[n] = bit_cast<uint4>(planes);
    }
  }

  __device__ static Pack<float> floats_of(uint4 bits, CuDtype type) {
    return type == kCuFloat ? bit_cast<Pack<float>>(bits)
                            : in_float(bit_cast<Pack<uint16_t, 4>>(bits), type);
  }

  __device__ Pack<float> weights_of(uint4 bits, float scale) const {
    if (cmx_reads_floats(layer.method)) return floats_of(bits, kCuFloat);
    if (layer.method == kCmxInBFloat16) return floats_of(bits, kCuBFloat16);
    if (layer.method == kCmxInInt8) bits = {widened(bits.x, 0), widened(bits.x, 1)};
    Pack<float> high = floats_of(bits, kCuHalf);
    const Pack<float> low = floats_of({bits.z, bits.w}, kCuHalf);
    for (int i = 0; i < 4; i++) high.at[i] = scale * fmaf(low.at[i], 1 / kLowScale, high.at[i]);
    return high;
  }

  __device__ void add_product(const cmx_factors &f) {
    float scales[kLines];
    for (int n = 0; n < kLines; n++) scales[n] = f.w.scales != nullptr ? f.w.scales[col_of(n)] : 1;
#pragma unroll 1
    for (int step = 0; step < f.terms; step += kStepTerms) {
      Loaded x, w;
      const int k = step + 4 * quarter;
      f.x.dtype == kCuFloat ? load_x<float>(x, f, k) : load_x<uint16_t>(x, f, k);
      load_w(w, f, k);
      Pack<float> a[kLines], b[kLines];
#pragma unroll
      for (int n = 0; n < kLines; n++)
        a[n] = floats_of(x[n], f.x.dtype), b[n] = weights_of(w[n], scales[n]);
#pragma unroll
      for (int n = 0; n < 4 * 2 * kLines; n++) {
        const int i = n / (2 * kLines), band = n / kLines % 2, piece = n % kLines;
        mma_f64(sums[band][piece], a[2 * band].at[i], a[2 * band + 1].at[i], b[piece].at[i]);
      }
    }
  }

  template <class Epilogue>
  __device__ void store(const Epilogue &epilogue) const {
    Pack<float> packs[2 * kLines];
#pragma unroll
    for (int n = 0; n < 4 * CMX_COUNT(packs); n++) {
      const int half = n / 16, row = n / 4 % kLines, i = n % 4;
      packs[n / 4].at[i] = float(sums[row / 2][2 * half + i / 2][row % 2 * 2 + i % 2]);
    }
#pragma unroll 1
    for (int n = 0; n < CMX_COUNT(packs); n++) {
      const int col = region.left + n / kLines * 16 + 4 * quarter;
      const Strip<1> place = {region.top + n % kLines * 8 + line, col, region.right - col};
      if (place.row >= region.bottom || place.count <= 0) continue;
      Pack<float> loaded[1] = {}, values[] = {packs[n]};
      epilogue.load(place, loaded);
      epilogue.run(place, epilogue.load_columns(col, place.count), loaded, values);
    }
  }
};

// Computes a tile and runs its epilogue. `warps` whole warps call this, and take its squares in
// turn, this one from number `turn` on. It returns that warp's turn in a next tile.
template <class Epilogue>
__device__ int recompute_nonfinite(const cmx_layer &layer, const Epilogue &epilogue, Region tile,
                                   int turn, int warps) {
  using Square = DoubleSquare<!Epilogue::kLean>;
  const auto squares_in = [](int n) { return max(0, n + Square::kSide - 1) / Square::kSide; };
  const int across = squares_in(tile.right - tile.left),
            count = across * squares_in(tile.bottom - tile.top);
#pragma unroll 1
  for (; turn < count; turn += warps) {
    Square square = {layer,
                     {tile.top + turn / across * Square::kSide, tile.bottom,
                      tile.left + turn % across * Square::kSide, tile.right, tile.group}};
#pragma unroll 1
    for (int p = 0; p < layer.products; p++) square.add_product(layer.of[p]);
    square.store(epilogue);
  }
  return turn - count;
}

}  // namespace cmx
