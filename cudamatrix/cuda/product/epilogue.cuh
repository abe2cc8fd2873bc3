// What follows the products in a fused task, for a thread that holds a few packs of their sum.
#pragma once

#include "cudamatrix/cuda/steps.cuh"

namespace cmx {

// Packs in one column, kGap rows apart. Most are whole, and those take a shorter way.
template <int P, int kGap>
struct Strip {
  int row, col, rows_left, cols_left;

  __device__ bool is_whole() const { return rows_left > (P - 1) * kGap && cols_left >= 4; }
  __device__ Spot spot(int p) const {
    return {row + p * kGap, col, p * kGap < rows_left ? cols_left : 0};
  }

  template <class From>
  __device__ void load(const From &from, Pack<float> (&values)[P]) const {
    if (from.aligned && is_whole()) {
      const float *first = from.data + row * from.row_step + col;
#pragma unroll
      for (int p = 0; p < P; p++)
        values[p] = *reinterpret_cast<const Pack<float> *>(first + p * kGap * from.row_step);
    } else {
#pragma unroll
      for (int p = 0; p < P; p++) values[p] = from.load(spot(p));
    }
  }

  __device__ void store(const Operand<float> &to, const Pack<float> (&values)[P]) const {
    if (to.aligned && is_whole()) {
      float *first = to.data + row * to.row_step + col;
#pragma unroll
      for (int p = 0; p < P; p++)
        *reinterpret_cast<Pack<float> *>(first + p * kGap * to.row_step) = values[p];
    } else {
#pragma unroll
      for (int p = 0; p < P; p++) to.store(spot(p), values[p]);
    }
  }
};

// The epilogue of a TDNN's layers, or any part of it in this order: a bias, a ReLU, a batch norm's
// scale and offset, and a bypass. Without the interpreter, its loads need not wait for each other.
struct BiasReluEpilogue {
  bool fits = false;
  Input<float, 4> bias = {}, scale = {}, offset = {}, bypass = {};  // absent ones read as 1
  float bias_weight = 0, floor = -INFINITY, offset_weight = 0, bypass_weight = 0;
  Operand<float> out = {};

  BiasReluEpilogue(const Steps<float> &steps, bool sum_is_stored) {
    const Step<float> *next = steps.at, *end = steps.at + steps.count;
    const auto take = [&](cmx_map formula, bool of_row) {
      const bool is_floor = formula == kCmxMapFloor;
      const bool found =
          next < end && next->formula == formula && next->loaded == (is_floor ? 0 : 2) &&
          (next + 1 == end) == (next->out.data != nullptr) &&
          (formula != kCmxMapCombine || next->alpha == 1) && (!of_row || next->in[1].row_step == 0);
      return found ? next++ : nullptr;
    };
    if (const auto *s = take(kCmxMapCombine, true)) bias = s->in[1], bias_weight = s->beta;
    if (const auto *s = take(kCmxMapFloor, false)) floor = s->alpha;
    if (const auto *s = take(kCmxMapMultiply, true)) scale = s->in[1];
    if (const auto *s = take(kCmxMapCombine, true)) offset = s->in[1], offset_weight = s->beta;
    if (const auto *s = take(kCmxMapCombine, false)) bypass = s->in[1], bypass_weight = s->beta;
    fits = next == end && steps.count > 0 && !sum_is_stored;
    if (fits) out = end[-1].out;
  }

  struct Rows {
    Pack<float> bias, scale, offset;
  };

  __device__ Rows load_rows(int col, int cols_left) const {
    const Spot s = {0, col, cols_left};
    return {bias.load(s), scale.load(s), offset.load(s)};
  }

  template <int P, class Places>
  __device__ void run(const Places &places, const Rows &rows, Pack<float> (&values)[P]) const {
    Pack<float> others[P];
    for (Pack<float> &other : others) other = pack_of<float, 4>(1);
    if (bypass.data != nullptr) places.load(bypass, others);
#pragma unroll
    for (int n = 0; n < 4 * P; n++) {
      const int i = n % 4;
      float &x = values[n / 4].at[i];
      x = larger(x + bias_weight * rows.bias.at[i], floor) * rows.scale.at[i] +
          offset_weight * rows.offset.at[i];
      x += bypass_weight * others[n / 4].at[i];
    }
    places.store(out, values);
  }
};

}  // namespace cmx
