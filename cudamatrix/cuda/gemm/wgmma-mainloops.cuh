// The main loops of wgmma.cu: how a consumer adds one K-tile to its totals, for each method.
#pragma once

#include "cudamatrix/cuda/gemm/bf16x6.cuh"
#include "cudamatrix/cuda/gemm/wgmma-pipeline.cuh"

namespace cmx {

// A thread's share of a tile's sums, in panels that are as wide as one wgmma instruction. It has
// two rows, and in each of them two out of every eight columns.
template <int kPanels, int kPanelN>
struct Totals {
  static constexpr int kTileN = kPanels * kPanelN, kPlanes = 1;
  static constexpr bool kConvertsA = true, kLoadsAhead = true;
  float at[kPanels][kPanelN / 2] = {};

  __device__ float *pair(int row, int n_step) {
    return &at[n_step / (kPanelN / 8)][n_step % (kPanelN / 8) * 4 + 2 * row];
  }

  // Undoes any scale of A, which leaves only those of B. More K-tiles may still be added.
  __device__ void unscale() {}

  // Starts to add a whole K-tile in the tensor cores. `a` gives operand A for each K-step.
  template <bool kBFloat16, class A>
  __device__ void start_adding(A a, TileDescriptor b) {
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kPanels * kKSteps; i++) {
      const int panel = i % kPanels, step = i / kPanels;
      wgmma<true, kBFloat16>(at[panel], a(step), b.at(panel * kPanelN, step));
    }
    wgmma_commit();
  }
};

// ---- BF16x6 ----

// Tensor cores truncate as they add. So each K-tile is summed from zero, and then added to the
// totals in FP32. A K-tile takes about as long as its wgmma instructions and its other instructions
// put together, however they are scheduled. So this loop neither loads ahead nor takes turns, and
// wide tiles are quickest, because they split A least often.
template <int kPanels, int kPanelN>
struct Bf16x6Loop : Totals<kPanels, kPanelN> {
  static constexpr int kPlanes = kFloatPlanes, kSteps = 2;
  static constexpr bool kLoadsAhead = false;

  __device__ void add_k_tile(Consumer &me) {
    SplitFragment a[kSteps];
    me.shared.full[me.state.stage()].wait(me.state.phase());
    Pack<float> floats[2][kSteps];
    me.load_floats<kSteps>(me.state.stage(),
                           [&](int r, int step, Pack<float> x) { floats[r][step] = x; });
#pragma unroll
    for (int i = 0; i < 4 * kSteps; i++) {
      const float *pair = floats[i % 2][i / 4].at + i % 4 / 2 * 2;
      a[i / 4].set(i % 4, pair[0], pair[1]);
    }
    // Otherwise the compiler may move some of the splitting in among the wgmma instructions, and
    // ptxas then serialises them.
    for (SplitFragment &fragment : a) {
      for (auto &plane : fragment.planes) fence_registers(plane);
    }
    const SwizzledTile<64> b(me.shared.b(me.state));
#pragma unroll
    for (int panel = 0; panel < kPanels; panel++) {
      float sums[kPanelN / 2];
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < kFloatProducts * kSteps; i++) {
        const PlanePair planes = planes_of_product(i / kSteps);
        const unsigned *of_a = a[i % kSteps].planes[planes.a];
        const uint64_t of_b = b.at((planes.b * kPanels + panel) * kPanelN, i % kSteps);
        i == 0 ? wgmma<false, true>(sums, of_a, of_b) : wgmma<true, true>(sums, of_a, of_b);
      }
      wgmma_commit();
      wgmma_wait<0>(sums);
      if (panel == kPanels - 1) me.release();
#pragma unroll
      for (int i = 0; i < kPanelN / 2; i++) this->at[panel][i] += sums[i];
      fence_registers(this->at[panel]);  // so that the next panel can reuse the registers
    }
  }
};

// ---- FP16x3 ----

// Here too each K-tile is summed from zero, and adding it to the totals also undoes its scale. The
// main product is that of the two high halves, and the corrections are those of a high half with a
// low one.
template <int kTileN>
struct SplitKTile {
  float unscales[2];
  Fragments high, low;
  TileDescriptor b;  // the plane of high halves, and then that of the low ones

  // Returns in the consumer's turn, after a wgmma fence.
  __device__ explicit SplitKTile(const Consumer &me) : b(me.b()) {
    FloatFragments a = me.a();
    a.normalise(unscales);
    high = a.rounded<halves>(), low = a.rounded<low_halves>();
    me.wait_for_turn(low);
    wgmma_fence();
  }

  template <bool kAccumulates, int N>
  __device__ void start(float (&sums)[N], const Fragments &a, int b_row) const {
    wgmma<kAccumulates>(sums, a.at[0], b.at(b_row, 0));
#pragma unroll
    for (int step = 1; step < kKSteps; step++) wgmma(sums, a.at[step], b.at(b_row, step));
  }

  template <int N>
  __device__ void start_corrections(float (&sums)[N], int col) const {
    start<false>(sums, low, col), start<true>(sums, high, kTileN + col);
    wgmma_commit();
  }

  // Where there are no registers for both, the main product is added on top of the corrections.
  template <int N>
  __device__ void start_main_on(float (&corrections)[N], int col) const {
#pragma unroll
    for (int i = 0; i < N; i++) corrections[i] *= 1 / kLowScale;
    fence_registers(corrections);
    wgmma_fence();
    start<true>(corrections, high, col);
    wgmma_commit();
  }

  template <int N>
  __device__ void add_to(Totals<1, kTileN> &totals, const float (&sums)[N], int col,
                         float weight = 1) const {
#pragma unroll
    for (int i = 0; i < N; i++)
      totals.at[0][col / 2 + i] += sums[i] * (unscales[i / 2 % 2] * weight);
  }
};

// Each width has its own schedule, in which the wait for one wgmma group hides behind another.
template <int kTileN>
struct Fp16x3Loop : Totals<1, kTileN> {
  static constexpr int kPlanes = 2;
  __device__ void add_k_tile(Consumer &me);
};

template <>
__device__ __forceinline__ void Fp16x3Loop<80>::add_k_tile(Consumer &me) {
  const SplitKTile<80> t(me);
  float corrections[40], sums[40];
  t.start_corrections(corrections, 0);
  t.start<false>(sums, t.high, 0), wgmma_commit();
  me.pass_turn();
  wgmma_wait<1>(corrections), t.add_to(*this, corrections, 0, 1 / kLowScale);
  me.load_next();
  wgmma_wait<0>(sums), t.add_to(*this, sums, 0);
}

template <>
__device__ __forceinline__ void Fp16x3Loop<128>::add_k_tile(Consumer &me) {
  const SplitKTile<128> t(me);
  float left[32], right[32];
  t.start_corrections(left, 0), t.start_corrections(right, 64);
  wgmma_wait<1>(left), t.start_main_on(left, 0);
  me.pass_turn();
  wgmma_wait<1>(right), t.start_main_on(right, 64);
  wgmma_wait<1>(left), t.add_to(*this, left, 0);
  me.load_next();
  wgmma_wait<0>(right), t.add_to(*this, right, 64);
}

// The third panel reuses the first one's registers.
template <>
__device__ __forceinline__ void Fp16x3Loop<160>::add_k_tile(Consumer &me) {
  const SplitKTile<160> t(me);
  float left[28], middle[28], right[24];
  t.start_corrections(left, 0), t.start_corrections(middle, 56);
  wgmma_wait<1>(left), t.start_main_on(left, 0);
  wgmma_wait<1>(middle), t.start_main_on(middle, 56);
  wgmma_wait<1>(left), t.add_to(*this, left, 0);
  fence_registers(at[0]);  // so that the first panel's registers are free by now
  wgmma_fence(), t.start_corrections(right, 112);
  me.pass_turn();
  wgmma_wait<1>(middle), t.add_to(*this, middle, 56);
  wgmma_wait<0>(right), t.start_main_on(right, 112);
  me.load_next();
  wgmma_wait<0>(right), t.add_to(*this, right, 112);
}

// ---- 16-bit weights, whose totals stay in the tensor cores' accumulators ----

template <bool kBFloat16, int kPanels, int kPanelN>
__device__ void add_from_registers(Totals<kPanels, kPanelN> &totals, const Fragments &a,
                                   Consumer &me) {
  const TileDescriptor b = me.b();
  for (auto &panel : totals.at) fence_registers(panel);
  me.wait_for_turn(a);
  totals.template start_adding<kBFloat16>([&](int step) { return a.at[step]; }, b);
  me.pass_turn();
  me.load_next();
  for (auto &panel : totals.at) wgmma_wait<0>(panel);
}

template <int kPanels, int kPanelN>
struct Bf16Loop : Totals<kPanels, kPanelN> {
  __device__ void add_k_tile(Consumer &me) {
    add_from_registers<true>(*this, me.a().rounded<bfloat16s>(), me);
  }
};

// There are no registers to sum each K-tile from zero. So a row of A keeps one scale, from its
// first peak that is not 0, until a larger peak comes. Totals that overflow under a new scale will
// be recomputed.
template <int kPanels, int kPanelN>
struct Fp16Loop : Totals<kPanels, kPanelN> {
  int exponents[2] = {kUnscaledExponent, kUnscaledExponent};
  float max_peaks[2] = {};  // that those scales allow

  // The factor may be beyond float's range, and so take several steps. Whole warps call this.
  __device__ void rescale(int row, int exponent) {
#pragma unroll 1
    while (__any_sync(~0U, exponents[row] != exponent)) {
      const int power = max(-126, min(exponents[row] - exponent, 126));
#pragma unroll
      for (int i = 0; i < kPanels * kPanelN / 4; i++)
        this->pair(row, i / 2)[i % 2] *= power_of_two(power);
      exponents[row] -= power;
    }
  }

  __device__ Fragments scaled(FloatFragments a) {
    constexpr int kHeadroom = 3;  // in bits, which makes a larger peak rare
    const float peaks[] = {a.peak(0), a.peak(1)};
    if (__any_sync(~0U, peaks[0] > max_peaks[0] || peaks[1] > max_peaks[1])) {
#pragma unroll
      for (int row = 0; row < 2; row++) {
        const bool grows = peaks[row] > max_peaks[row];
        rescale(row, grows ? exponent_of(peaks[row]) + kHeadroom : exponents[row]);
        if (grows) max_peaks[row] = peaks[row] * (1 << kHeadroom);
      }
    }
    a.scale(0, exponents[0]), a.scale(1, exponents[1]);
    return a.rounded<halves>();
  }

  __device__ void add_k_tile(Consumer &me) { add_from_registers<false>(*this, scaled(me.a()), me); }

  __device__ void unscale() {
#pragma unroll
    for (int row = 0; row < 2; row++) rescale(row, kUnscaledExponent), max_peaks[row] = 0;
  }
};

// If A already has the weights' type, wgmma reads both operands from shared memory.
template <bool kBFloat16>
struct SharedA {
  template <int kPanels, int kPanelN>
  struct Loop : Totals<kPanels, kPanelN> {
    static constexpr bool kConvertsA = false, kLoadsAhead = false;

    __device__ void add_k_tile(Consumer &me) {
      const TileDescriptor a = TileDescriptor(me.shared.a(me.state))
                                   .from_row(me.warpgroup * kWgmmaM),
                           b = me.b();
      for (auto &panel : this->at) fence_registers(panel);
      me.shared.full[me.state.stage()].wait(me.state.phase());
      this->template start_adding<kBFloat16>([&](int step) { return a.at(0, step); }, b);
      for (auto &panel : this->at) wgmma_wait<0>(panel);
      me.release();
    }
  };
};

}  // namespace cmx
