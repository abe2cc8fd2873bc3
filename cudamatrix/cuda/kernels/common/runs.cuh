// Vectorized 16-byte loads and stores for rows of any alignment.
//
// A kernel divides each output row at its 16-byte boundaries, so that the stores are aligned. If
// the source has a different alignment, a thread loads the two aligned packs that contain the
// wanted bytes, and combines them with funnel shifts.
#pragma once

#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {

// Bytes [shift, shift + 16) of the 32 in `low` and `high`. Every array index is a constant, because
// a variable one would move the array from registers to local memory.
__device__ inline uint4 shifted(uint4 low, uint4 high, int shift) {
  uint32_t w[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; i++) w[i] = shift & 8 ? w[i + 2] : w[i];
#pragma unroll
  for (int i = 0; i < 5; i++) w[i] = shift & 4 ? w[i + 1] : w[i];
#pragma unroll
  for (int i = 0; i < 4; i++) w[i] = __funnelshift_r(w[i], w[i + 1], 8 * shift);
  return {w[0], w[1], w[2], w[3]};
}

// A matrix with contiguous rows.
template <class T>
struct Rows {
  static constexpr int kPack = kPackSize<T>;
  T *data;
  int64_t rows, cols, step;

  explicit Rows(const cmx_view &v)
      : data(reinterpret_cast<T *>(v.data)), rows(v.rows), cols(v.cols), step(v.row_step) {}

  // How many elements (row, col) is past a 16-byte boundary.
  __device__ int phase(int64_t row, int64_t col) const {
    return int(reinterpret_cast<uintptr_t>(data + row * step + col) % 16 / sizeof(T));
  }

  // N elements from (row, col) on, with zeros for those outside the matrix.
  template <int N = kPack>
  __device__ Pack<T, N> load(int64_t row, int64_t col) const {
    Pack<T, N> result;
#pragma unroll
    for (int first = 0; first < N; first += kPack) {
      const uint4 bits = load_bits(row, col + first);
      memcpy(result.at + first, &bits, sizeof bits);
    }
    return result;
  }

  __device__ uint4 load_bits(int64_t row, int64_t col) const {
    const T *from = data + row * step + col;
    const int back = phase(row, col);
    if (row < rows && col >= back && col + (back == 0 ? kPack : 2 * kPack - back) <= cols) {
      const uint4 *aligned = reinterpret_cast<const uint4 *>(from - back);
      return back == 0 ? aligned[0] : shifted(aligned[0], aligned[1], back * sizeof(T));
    }
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kPack; i++)
      pack.at[i] = row < rows && col + i >= 0 && col + i < cols ? from[i] : T{};
    return bit_cast<uint4>(pack);
  }

  // (row, col) must be on a 16-byte boundary. Elements outside the matrix are not written.
  __device__ void store(int64_t row, int64_t col, const Pack<T> &pack) const {
    T *to = data + row * step + col;
    if (col >= 0 && col + kPack <= cols)
      return __stwb(reinterpret_cast<uint4 *>(to), bit_cast<uint4>(pack));
#pragma unroll
    for (int i = 0; i < kPack; i++) {
      if (col + i >= 0 && col + i < cols) to[i] = pack.at[i];
    }
  }
};

template <class T, class Value>
struct WriteRun {
  Rows<T> out;
  Value value;
  __device__ void operator()(Spot s) const {
    const int64_t col = s.col - out.phase(s.row, 0);
    if (col < out.cols) out.store(s.row, col, value(s.row, col));
  }
};

// Stores value(row, col) to each aligned pack of `out`. In an unaligned row, the first pack has a
// negative `col`.
template <class T, class Value>
cudaError_t write_runs(const Target &target, const cmx_view &out, const Value &value) {
  cmx_view covered = out;
  if (!Operand<T>(out).aligned) covered.cols += kPackSize<T> - 1;
  return for_each_pack<kPackSize<T>>(target, covered, WriteRun<T, Value>{Rows<T>(out), value});
}

}  // namespace cmx
