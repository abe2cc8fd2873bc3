// Vectorized access to matrices, and the generic elementwise kernel.
//
// Global memory is fastest in 16-byte accesses, so a thread works on a Pack: a short vector of
// consecutive elements, 16 bytes long by default. Where a pack is incomplete, unaligned or strided,
// the same thread loads and stores it one element at a time.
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
  // Both branches produce 32-bit words. Otherwise the compiler would give each 16-bit element a
  // register of its own.
  using Registers =
      std::conditional_t<sizeof(T) == 2 && N % 2 == 0, Pack<uint32_t, (N + 1) / 2>, Pack<T, N>>;
  Registers registers;
  if (aligned && count >= N) {
    registers = *reinterpret_cast<const Registers *>(from);
  } else {
    Pack<T, N> pack = pack_of<T, N>(pad);
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < count) pack.at[i] = from[i * step];
    }
    registers = bit_cast<Registers>(pack);
  }
  return bit_cast<Pack<T, N>>(registers);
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

// Divides by multiplying by a precomputed reciprocal, because a GPU has no integer division
// instruction.
struct Divisor {
  int64_t value;
  uint64_t reciprocal;

  explicit Divisor(int64_t d) : value(d), reciprocal(d > 0 ? UINT64_MAX / uint64_t(d) : 0) {}

  // The estimate is too small by at most 1.
  __device__ int64_t quotient(int64_t n) const {
    const int64_t estimate = __umul64hi(n, reciprocal);
    return estimate + (n - estimate * value >= value);
  }
};

// The position of a pack's first element in a matrix, and how many of the pack's elements are in
// bounds.
struct Spot {
  int64_t row, col;
  int count;
};

// The position of pack d of a thread's register tile at (row, col). That is the tile's row d or, if
// the matrix is stored transposed, its column d.
__device__ inline Spot pack_of_tile(int64_t row, int64_t col, int height, int width, int d,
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

// A strided matrix as a kernel's argument. `aligned` means that every row is contiguous and starts
// on a pack's boundary, so that whole packs can use vectorized accesses.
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

  // Elements past s.count read as zero.
  __device__ Pack<T, N> load(Spot s) const {
    return load_pack<N>(at(s.row, s.col), col_step, aligned, s.count, T{});
  }

  // A 32-byte sector that is only partly written must be read from DRAM. Prefetching it to L2 now
  // is much faster than reading it when it is evicted.
  __device__ void store(Spot s, const Pack<T, N> &pack) const {
    if (aligned && s.count > 0 && s.count < N)
      asm volatile("prefetch.L2 [%0];" ::"l"(at(s.row, s.col)));
    store_pack(at(s.row, s.col), col_step, aligned, s.count, pack);
  }
};

// By default each thread handles one pack. With so few registers, occupancy is high enough to
// saturate the memory bandwidth.
template <int N, int kEach, class Body>
__global__ void elementwise_kernel(PackedShape<N> shape, Body body) {
  grid_dependency_wait();
#pragma unroll
  for (int i = 0; i < kEach; i++) {
    const int64_t pack = (int64_t(blockIdx.x) * kEach + i) * blockDim.x + threadIdx.x;
    if (pack < shape.packs) body(shape.spot(pack));
  }
}

// Calls body(spot) for every pack of N elements in the shape of `v`, with kEach packs per thread. A
// body that only writes needs kEach > 1, or its blocks finish faster than new ones can be
// scheduled.
template <int N, int kEach = 1, class Body>
cudaError_t for_each_pack(const Target &target, const cmx_view &v, const Body &body) {
  constexpr int kThreads = 256;
  const PackedShape<N> shape(v);
  return launch(target, {cmx_ceil_div(shape.packs, kThreads * kEach), kThreads},
                elementwise_kernel<N, kEach, Body>, shape, body);
}

// Calls `body` with each `col` below `count`.
template <class Body>
cudaError_t for_each_index(const Target &target, int64_t count, const Body &body) {
  return for_each_pack<1>(target, cmx_view_tight(nullptr, 1, count, kCuInt32, 0), body);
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
