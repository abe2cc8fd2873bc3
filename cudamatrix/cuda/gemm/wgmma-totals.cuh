// How a consumer of wgmma.cu adds a slab to its totals, for each format of the weights.
#pragma once

#include "cudamatrix/cuda/gemm/wgmma-ring.cuh"

namespace cmx {

// A thread's part of a tile, in panels of the width of an instruction. Of each eight columns it has
// two.
template <int kPanels, int kPanel>
struct Totals {
  static constexpr int kCols = kPanels * kPanel, kPlanes = 1;
  static constexpr bool kRoundsX = true;
  float at[kPanels][kPanel / 2] = {};

  __device__ float *pair(int row, int eighth) {
    return &at[eighth / (kPanel / 8)][eighth % (kPanel / 8) * 4 + 2 * row];
  }

  template <class Body>
  __device__ void for_each_in_row(int row, Body body) {
#pragma unroll
    for (int i = 0; i < kCols / 4; i++) body(pair(row, i / 2)[i % 2]);
  }

  // After this the totals lack only their columns' scales. More may still be added.
  __device__ void settle() {}
};

// ---- Float weights ----

// Tensor cores truncate as they add. So each slab is summed apart, and then added to the total in
// float, which also undoes its scale.
template <int kCols>
struct SplitSlab {
  float unscales[2];
  Fragments high, low;
  Box w;  // the rows of the high halves, and then those of the low

  // It returns in the consumer's turn, with a batch open.
  __device__ explicit SplitSlab(const Consumer &me) : w(me.weights()) {
    Slab x = me.floats();
    x.normalise(unscales);
    high = x.high(), low = x.low();
    me.await_turn(low);
    wgmma_fence();
  }

  template <bool kAdds, int N>
  __device__ void start(float (&sums)[N], const Fragments &x, int w_row) const {
    wgmma<kAdds>(sums, x.at[0], w.at(w_row, 0));
#pragma unroll
    for (int s = 1; s < kSteps; s++) wgmma(sums, x.at[s], w.at(w_row, s));
  }

  template <int N>
  __device__ void start_corrections(float (&sums)[N], int col) const {
    start<false>(sums, low, col), start<true>(sums, high, kCols + col);
    wgmma_commit();
  }

  // Where there is no room for both, the main sums go on top of the corrections.
  template <int N>
  __device__ void start_main_on(float (&corrections)[N], int col) const {
#pragma unroll
    for (int i = 0; i < N; i++) corrections[i] *= 1 / kLowScale;
    pin(corrections);
    wgmma_fence();
    start<true>(corrections, high, col);
    wgmma_commit();
  }

  template <int N>
  __device__ void add_to(Totals<1, kCols> &totals, const float (&sums)[N], int col,
                         float weight = 1) const {
#pragma unroll
    for (int i = 0; i < N; i++)
      totals.at[0][col / 2 + i] += sums[i] * (unscales[i / 2 % 2] * weight);
  }
};

// Each width has its own order of work, in which the wait for one batch hides behind another.
template <int kCols>
struct SplitTotals : Totals<1, kCols> {
  static constexpr int kPlanes = 2;
  __device__ void add(Consumer &me);
};

template <>
__device__ __forceinline__ void SplitTotals<80>::add(Consumer &me) {
  const SplitSlab<80> x(me);
  float corrections[40], sums[40];
  x.start_corrections(corrections, 0);
  x.start<false>(sums, x.high, 0), wgmma_commit();
  me.pass_turn();
  wgmma_wait<1>(corrections), x.add_to(*this, corrections, 0, 1 / kLowScale);
  me.load_next();
  wgmma_wait<0>(sums), x.add_to(*this, sums, 0);
}

template <>
__device__ __forceinline__ void SplitTotals<128>::add(Consumer &me) {
  const SplitSlab<128> x(me);
  float left[32], right[32];
  x.start_corrections(left, 0), x.start_corrections(right, 64);
  wgmma_wait<1>(left), x.start_main_on(left, 0);
  me.pass_turn();
  wgmma_wait<1>(right), x.start_main_on(right, 64);
  wgmma_wait<1>(left), x.add_to(*this, left, 0);
  me.load_next();
  wgmma_wait<0>(right), x.add_to(*this, right, 64);
}

// The third panel takes the first one's registers.
template <>
__device__ __forceinline__ void SplitTotals<160>::add(Consumer &me) {
  const SplitSlab<160> x(me);
  float left[28], middle[28], right[24];
  x.start_corrections(left, 0), x.start_corrections(middle, 56);
  wgmma_wait<1>(left), x.start_main_on(left, 0);
  wgmma_wait<1>(middle), x.start_main_on(middle, 56);
  wgmma_wait<1>(left), x.add_to(*this, left, 0);
  pin(at[0]);  // so that those registers are free by now
  wgmma_fence(), x.start_corrections(right, 112);
  me.pass_turn();
  wgmma_wait<1>(middle), x.add_to(*this, middle, 56);
  wgmma_wait<0>(right), x.start_main_on(right, 112);
  me.load_next();
  wgmma_wait<0>(right), x.add_to(*this, right, 112);
}

// ---- Weights of 16 bits, whose totals stay in the tensor cores ----

template <bool kBFloat16, int kPanels, int kPanel>
__device__ void add_directly(Totals<kPanels, kPanel> &totals, const Fragments &x, Consumer &me) {
  const Box w = me.weights();
  for (auto &panel : totals.at) pin(panel);
  me.await_turn(x);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < kPanels * kSteps; i++) {
    const int p = i % kPanels, step = i / kPanels;
    wgmma<true, kBFloat16>(totals.at[p], x.at[step], w.at(p * kPanel, step));
  }
  wgmma_commit();
  me.pass_turn();
  me.load_next();
  for (auto &panel : totals.at) wgmma_wait<0>(panel);
}

template <int kPanels, int kPanel>
struct BFloat16Totals : Totals<kPanels, kPanel> {
  __device__ void add(Consumer &me) { add_directly<true>(*this, me.floats().in_bfloat16(), me); }
};

// With no registers to sum a slab apart, a row keeps one scale from its first peak that is not 0
// until a larger one comes. Totals that overflow under a new scale will be recomputed.
template <int kPanels, int kPanel>
struct HalfTotals : Totals<kPanels, kPanel> {
  int exponents[2] = {kUnscaledExponent, kUnscaledExponent};
  float limits[2] = {};  // of the peaks

  // The factor may be out of a float's range. All the warp's lanes come here together.
  __device__ void rescale(int row, int exponent) {
#pragma unroll 1
    while (__any_sync(~0U, exponents[row] != exponent)) {
      const int power = max(-126, min(exponents[row] - exponent, 126));
      this->for_each_in_row(row, [&](float &total) { total *= power_of_two(power); });
      exponents[row] -= power;
    }
  }

  __device__ Fragments scaled(Slab x) {
    constexpr int kHeadroom = 3;  // makes a larger peak rare
    const float peaks[] = {x.peak(0), x.peak(1)};
    if (__any_sync(~0U, peaks[0] > limits[0] || peaks[1] > limits[1])) {
#pragma unroll
      for (int row = 0; row < 2; row++) {
        const bool grows = peaks[row] > limits[row];
        rescale(row, grows ? exponent_of(peaks[row]) + kHeadroom : exponents[row]);
        if (grows) limits[row] = peaks[row] * (1 << kHeadroom);
      }
    }
    x.scale(0, exponents[0]), x.scale(1, exponents[1]);
    return x.high();
  }

  __device__ void add(Consumer &me) { add_directly<false>(*this, scaled(me.floats()), me); }

  __device__ void settle() {
#pragma unroll
    for (int row = 0; row < 2; row++) rescale(row, kUnscaledExponent), limits[row] = 0;
  }
};

// ---- x of the weights' own type, which the tensor cores read as it comes ----

template <bool kBFloat16>
struct Alike {
  template <int kPanels, int kPanel>
  struct BoxTotals : Totals<kPanels, kPanel> {
    static constexpr bool kRoundsX = false;

    __device__ void add(Consumer &me) {
      const Box x = Box(me.shared.x(me.ring)).from_row(me.group * kRows / 2), w = me.weights();
      for (auto &panel : this->at) pin(panel);
      me.shared.full[me.ring.x()].await(me.ring.phase());
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < kPanels * kSteps; i++) {
        const int p = i % kPanels, step = i / kPanels;
        wgmma<true, kBFloat16>(this->at[p], x.at(0, step), w.at(p * kPanel, step));
      }
      wgmma_commit();
      for (auto &panel : this->at) wgmma_wait<0>(panel);
    }
  };
};

}  // namespace cmx
