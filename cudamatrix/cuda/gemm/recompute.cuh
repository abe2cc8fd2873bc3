// The fallback of the tensor-core kernels, for a tile whose sums are not all finite.
//
// An infinity cannot be split into a high and a low part, and a scaled sum can overflow where the
// true one does not. Such a tile is computed again from global memory, on the FP64 tensor cores.
// They follow IEEE 754, and no product of floats can leave their range. Each warp works alone, so
// the fallback needs no shared memory and serves blocks of any shape.
#pragma once

#include "cudamatrix/cuda/gemm/epilogue.cuh"

namespace cmx {

// The rows [top, bottom) and columns [left, right) of the result, in one group of a convolution or
// one member of a batch.
struct Region {
  int top, bottom, left, right, group;
};

// Adds up the absolute values of a thread's sums. The factor of 32 leaves room for split-K to add
// its partial sums without overflow.
struct RangeCheck {
  float norms[2] = {};

  __device__ void add(float a, float b) {
    norms[0] = fmaf(fabsf(a), 32, norms[0]), norms[1] = fmaf(fabsf(b), 32, norms[1]);
  }
  __device__ bool has_failed() const { return !isfinite(norms[0] + norms[1]); }
};

// A warp's 32 x 32 sums. In each K-step a lane loads four neighbouring elements from four rows of A
// and four of B. It takes the rows of B in an order that leaves it with packs of four neighbouring
// sums.
//
// Its speed depends on how few instructions the loads take, so the kernel says what it knows: that
// A is a plain float matrix, and the method, unless that is kCmxNoMethod. kCmxFp16 stands for
// kCmxBf16 too, since they share a kernel.
template <bool kHasPlainA, cmx_gemm_method kMethod>
struct DoubleSubtile {
  static constexpr int kSide = 32, kRows = 4;
  using Loaded = uint4[kRows];  // in the stored type, so that no load waits for another

  const cmx_fused_gemm &gemm;
  const Region region;
  const int row_in_step = threadIdx.x % kWarp / 4, quarter = threadIdx.x % 4;
  const cmx_gemm_method method = kMethod == kCmxNoMethod                          ? gemm.method
                                 : kMethod == kCmxFp16 && gemm.method == kCmxBf16 ? kCmxBf16
                                                                                  : kMethod;
  double sums[2][kRows][4] = {};

  __device__ int row_of(int n) const {
    return min(region.top + 8 * n + row_in_step, region.bottom - 1);
  }
  __device__ int col_of(int n) const {
    return min(region.left + n / 2 * 16 + row_in_step / 2 * 4 + n % 2 * 2 + row_in_step % 2,
               region.right - 1);
  }

  template <class T>
  __device__ static uint4 padded(Pack<T, 4> four) {
    uint4 bits = {};
    memcpy(&bits, &four, sizeof four);
    return bits;
  }

  template <class T>
  __device__ void load_a(Loaded &to, const cmx_product &p, int k) const {
    const bool convolves = !kHasPlainA && gemm.taps.count > 0;
    const T *data = reinterpret_cast<const T *>(p.a.data) + region.group * gemm.a_step;
    const auto element = [&](int n, int k_index) -> const T * {
      const InputElement at = convolves ? im2col(gemm, region.group, row_of(n), k_index)
                                        : InputElement{row_of(n), k_index};
      return k_index < p.k && unsigned(at.row) < unsigned(p.a.rows)
                 ? data + at.row * p.a.row_step + at.col * p.a.col_step
                 : nullptr;
    };
    if (p.a_is_aligned && !convolves && k + 4 <= p.k) {
#pragma unroll
      for (int n = 0; n < kRows; n++)
        to[n] = padded(*reinterpret_cast<const Pack<T, 4> *>(data + row_of(n) * p.a.row_step + k));
      return;
    }
#pragma unroll
    for (int n = 0; n < kRows; n++) {
      Pack<T, 4> four;
      for (int i = 0; i < 4; i++) {
        const T *at = element(n, k + i);
        four.at[i] = at != nullptr ? *at : T(0);
      }
      to[n] = padded(four);
    }
  }

  // Prepacked weights are padded with zeros to whole K-steps.
  __device__ void load_b(Loaded &to, const cmx_product &p, int k) const {
    const char *first = p.b.data + region.group * gemm.b_step * 4 + k * p.b.k_stride;
    const auto load_rows = [&](auto load) {
#pragma unroll
      for (int n = 0; n < kRows; n++) to[n] = load(first + col_of(n) * p.b.n_stride);
    };
    const auto pair_at = [](const char *at) { return *reinterpret_cast<const uint2 *>(at); };
    if (!cmx_has_scales(method) && p.b_is_aligned && k < p.k) {
      load_rows([](const char *at) { return *reinterpret_cast<const uint4 *>(at); });
    } else if (!cmx_has_scales(method)) {
      load_rows([&](const char *at) {
        return padded(load_pack<4>(reinterpret_cast<const float *>(at), p.b.k_stride / 4, false,
                                   p.k - k, 0.F));
      });
    } else if (method == kCmxInt8) {
      load_rows([](const char *at) { return uint4{*reinterpret_cast<const unsigned *>(at)}; });
    } else {
      load_rows([&](const char *at) {
        const uint2 high = pair_at(at),
                    low = method == kCmxFp16x3 ? pair_at(at + p.b.plane_stride) : uint2{};
        return uint4{high.x, high.y, low.x, low.y};
      });
    }
  }

  __device__ static Pack<float> floats_of(uint4 bits, CuDtype type) {
    return type == kCuFloat ? bit_cast<Pack<float>>(bits)
                            : in_float(bit_cast<Pack<uint16_t, 4>>(bits), type);
  }

  __device__ Pack<float> weights_of(uint4 bits, float scale) const {
    if (!cmx_has_scales(method)) return floats_of(bits, kCuFloat);
    if (method == kCmxBf16) return floats_of(bits, kCuBFloat16);
    if (method == kCmxInt8) bits = {int8_to_halves(bits.x, 0), int8_to_halves(bits.x, 1)};
    Pack<float> high = floats_of(bits, kCuHalf);
    const Pack<float> low = floats_of({bits.z, bits.w}, kCuHalf);
    for (int i = 0; i < 4; i++)
      high.at[i] =
          scale * (method == kCmxFp16x3 ? fmaf(low.at[i], 1 / kLowScale, high.at[i]) : high.at[i]);
    return high;
  }

  __device__ void add_product(const cmx_product &p) {
    const CuDtype a_type = kHasPlainA ? CuDtype(kCuFloat) : p.a.dtype;
    float scales[kRows];
    for (int n = 0; n < kRows; n++) scales[n] = p.b.scales != nullptr ? p.b.scales[col_of(n)] : 1;
#pragma unroll 1
    for (int step = 0; step < p.k; step += kMmaK) {
      Loaded raw_a, raw_b;
      const int k = step + 4 * quarter;
      a_type == kCuFloat ? load_a<float>(raw_a, p, k) : load_a<uint16_t>(raw_a, p, k);
      load_b(raw_b, p, k);
      Pack<float> a[kRows], b[kRows];
#pragma unroll
      for (int n = 0; n < kRows; n++)
        a[n] = floats_of(raw_a[n], a_type), b[n] = weights_of(raw_b[n], scales[n]);
#pragma unroll
      for (int n = 0; n < 4 * 2 * kRows; n++) {
        const int i = n / (2 * kRows), m_step = n / kRows % 2, n_step = n % kRows;
        mma_m16n8k4(sums[m_step][n_step], a[2 * m_step].at[i], a[2 * m_step + 1].at[i],
                    b[n_step].at[i]);
      }
    }
  }

  template <class Epilogue>
  __device__ void store(const Epilogue &epilogue) const {
    Pack<float> packs[2 * kRows];
#pragma unroll
    for (int n = 0; n < 4 * CMX_COUNT(packs); n++) {
      const int half = n / 16, row = n / 4 % kRows, i = n % 4;
      packs[n / 4].at[i] = float(sums[row / 2][2 * half + i / 2][row % 2 * 2 + i % 2]);
    }
#pragma unroll 1
    for (int n = 0; n < CMX_COUNT(packs); n++) {
      const int row = region.top + n % kRows * 8 + row_in_step,
                col = region.left + n / kRows * 16 + 4 * quarter;
      const Strip<1> place = {row + region.group * gemm.c_row_step,
                              col + region.group * gemm.c_col_step, region.right - col};
      if (row >= region.bottom || place.count <= 0) continue;
      Pack<float> loaded[1] = {}, values[] = {packs[n]};
      epilogue.load(place, loaded);
      epilogue.run(place, epilogue.load_columns(col, place.count), loaded, values);
    }
  }
};

// Computes a tile and runs its epilogue. `warps` whole warps call this, and take its subtiles in
// turn, starting from number `turn`. Returns the calling warp's turn in the next tile.
template <cmx_gemm_method kMethod = kCmxNoMethod, class Epilogue>
__device__ int recompute_nonfinite(const cmx_fused_gemm &gemm, const Epilogue &epilogue,
                                   Region tile, int turn, int warps) {
  using Subtile = DoubleSubtile<Epilogue::kLean || kMethod == kCmxBf16x6, kMethod>;
  const auto subtiles_in = [](int n) { return max(0, n + Subtile::kSide - 1) / Subtile::kSide; };
  const int across = subtiles_in(tile.right - tile.left),
            count = across * subtiles_in(tile.bottom - tile.top);
#pragma unroll 1
  for (; turn < count; turn += warps) {
    Subtile subtile = {gemm,
                       {tile.top + turn / across * Subtile::kSide, tile.bottom,
                        tile.left + turn % across * Subtile::kSide, tile.right, tile.group}};
#pragma unroll 1
    for (int p = 0; p < gemm.products; p++) subtile.add_product(gemm.of[p]);
    subtile.store(epilogue);
  }
  return turn - count;
}

// The same for a short kernel, in which inlining it would slow down the tiles that do not need it.
template <class Epilogue>
__device__ __noinline__ void recompute_tile(const cmx_fused_gemm &gemm, const Epilogue &epilogue,
                                            Region tile, int turn, int warps) {
  recompute_nonfinite(gemm, epilogue, tile, turn, warps);
}

}  // namespace cmx
