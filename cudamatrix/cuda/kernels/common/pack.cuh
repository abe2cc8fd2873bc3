// Memory is fastest in 16-byte accesses, so kernels work on packs of neighbouring elements. Where a
// pack is not whole, aligned and adjacent, the same thread moves it an element at a time.
#pragma once

#include <type_traits>

#include "cudamatrix/cuda/kernels/common/launch.cuh"

namespace cmx {

template <class T>
constexpr int kPackSize = 16 / sizeof(T);

template <class T, int N = kPackSize<T>>
struct alignas(N * sizeof(T)) Pack {
  T at[N];
};

template <class To, class From>
__device__ To bit_cast(const From &from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int N>
__device__ Pack<T, N> pack_of(T x) {
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < N; i++) pack.at[i] = x;
  return pack;
}

template <class To, class From, int N>
__device__ Pack<To, N> converted(const Pack<From, N> &from) {
  Pack<To, N> to;
#pragma unroll
  for (int i = 0; i < N; i++) to.at[i] = To(from.at[i]);
  return to;
}

// Reads the first `count` elements, which may be none or more than N, and pads with `pad`.
// `aligned` promises that `step` is 1 and that `from` is aligned for a pack.
template <int N, class T>
__device__ Pack<T, N> load_pack(const T *from, int64_t step, bool aligned, int count, T pad) {
  // The two ways meet in whole words, or each element of 16 bits would have a register to itself.
  using Held =
      std::conditional_t<sizeof(T) == 2 && N % 2 == 0, Pack<uint32_t, (N + 1) / 2>, Pack<T, N>>;
  Held held;
  if (aligned && count >= N) {
    held = *reinterpret_cast<const Held *>(from);
  } else {
    Pack<T, N> pack = pack_of<T, N>(pad);
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < count) pack.at[i] = from[i * step];
    }
    held = bit_cast<Held>(pack);
  }
  return bit_cast<Pack<T, N>>(held);
}

template <int N, class T>
__device__ void store_pack(T *to, int64_t step, bool aligned, int count, const Pack<T, N> &pack) {
  if (aligned && count >= N) {
    *reinterpret_cast<Pack<T, N> *>(to) = pack;
  } else {
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < count) to[i * step] = pack.at[i];
    }
  }
}

// Divides by multiplying: a GPU has no instruction for dividing integers.
struct Divisor {
  int64_t value;
  uint64_t reciprocal;

  explicit Divisor(int64_t d) : value(d), reciprocal(d > 0 ? UINT64_MAX / uint64_t(d) : 0) {}

  // The estimate is at most one short.
  __device__ int64_t quotient(int64_t n) const {
    const int64_t estimate = __umul64hi(n, reciprocal);
    return estimate + (n - estimate * value >= value);
  }
};

// Where a pack lies in a matrix, and how many of its elements are inside.
struct Spot {
  int64_t row, col;
  int count;
};

// Pack d of a small square at (row, col): its row d or, in a transposed matrix, its column d.
__device__ inline Spot line_of_square(int64_t row, int64_t col, int height, int width, int d,
                                      bool transposed) {
  return transposed ? Spot{col + d, row, d < width ? height : 0}
                    : Spot{row + d, col, d < height ? width : 0};
}

// A matrix whose rows are cut into packs of N, numbered in row-major order.
template <int N>
struct PackedShape {
  int64_t cols;
  Divisor packs_per_row;
  int64_t packs;

  explicit PackedShape(const cmx_view &v)
      : cols(v.cols), packs_per_row(cmx_ceil_div(v.cols, N)), packs(v.rows * packs_per_row.value) {}

  __device__ Spot spot(int64_t pack) const {
    const int64_t row = packs == packs_per_row.value ? 0 : packs_per_row.quotient(pack);
    const int64_t col = (pack - row * packs_per_row.value) * N;
    return {row, col, pack < packs ? int(cmx_min(N, cols - col)) : 0};
  }
};

inline bool packs_are_aligned(const cmx_view &v, int count, int64_t element_bytes) {
  return v.col_step == 1 && (v.rows == 1 || v.row_step % count == 0) &&
         reinterpret_cast<uintptr_t>(v.data) % (count * element_bytes) == 0;
}

template <class T, int N = kPackSize<T>>
struct Operand {
  T *data;
  int64_t row_step, col_step;
  bool aligned;

  Operand() = default;
  explicit Operand(const cmx_view &v)
      : data(reinterpret_cast<T *>(v.data)),
        row_step(v.row_step),
        col_step(v.col_step),
        aligned(packs_are_aligned(v, N, sizeof(T))) {}

  __device__ T *at(int64_t row, int64_t col) const {
    return data + row * row_step + col * col_step;
  }

  // Pads with zeros.
  __device__ Pack<T, N> load(Spot s) const {
    return load_pack<N>(at(s.row, s.col), col_step, aligned, s.count, T{});
  }

  // The memory reads a sector that is written in part, which is far quicker now than on eviction.
  __device__ void store(Spot s, const Pack<T, N> &pack) const {
    if (aligned && s.count > 0 && s.count < N)
      asm volatile("prefetch.L2 [%0];" ::"l"(at(s.row, s.col)));
    store_pack(at(s.row, s.col), col_step, aligned, s.count, pack);
  }
};

// An elementwise kernel gives each thread one pack: with so little state, enough threads fit on a
// multiprocessor to keep the memory busy.
template <int N, int kEach, class Body>
__global__ void visit_packs(PackedShape<N> shape, Body body) {
  grid_dependency_wait();
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const int64_t pack = (int64_t(blockIdx.x) * kEach + i) * blockDim.x + threadIdx.x;
    if (pack < shape.packs) body(shape.spot(pack));
  }
}

// Work that only writes is over before the next block can start, unless a thread does several.
template <int N, int kEach = 1, class Body>
cudaError_t for_each_pack(const Target &target, const cmx_view &v, const Body &body) {
  constexpr int kThreads = 256;
  const PackedShape<N> shape(v);
  return launch(target, {cmx_ceil_div(shape.packs, kThreads * kEach), kThreads},
                visit_packs<N, kEach, Body>, shape, body);
}

// Calls `body` with a value of an integer type as wide as `t`, for kernels that only move bits.
template <class Body>
cudaError_t with_bits_of(CuDtype t, Body body) {
  switch (cmx_dtype_size(t)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    case 8: return body(uint64_t{});
    default: return body(uint4{});
  }
}

// Calls `body` with a float or a double.
template <class Body>
cudaError_t with_real(CuDtype t, Body body) {
  return t == kCuFloat ? body(float{}) : t == kCuDouble ? body(double{}) : cudaErrorInvalidValue;
}

}  // namespace cmx
