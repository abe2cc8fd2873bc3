// Brings a product's operands into the layouts in which cuBLAS is fast, and its int32 sums back.
#include <cuda_fp16.h>

#include "cudamatrix/cuda/kernels/common/runs.cuh"

namespace cmx {
namespace {

template <class To, class From>
struct Converted {
  Rows<From> from;
  __device__ Pack<To> operator()(int64_t row, int64_t col) const {
    const auto source = from.template load<kPackSize<To>>(row, col);
    Pack<To> result;
#pragma unroll
    for (int i = 0; i < kPackSize<To>; i++) result.at[i] = To(source.at[i]);
    return result;
  }
};

template <class T>
struct Converted<T, T> {
  Rows<T> from;
  __device__ Pack<T> operator()(int64_t row, int64_t col) const {
    return bit_cast<Pack<T>>(from.load_bits(row, col));
  }
};

// The real parts of a row of complex int8, and in the next row its imaginary parts.
struct Deinterleaved {
  Rows<uint16_t> from;
  __device__ Pack<uint8_t> operator()(int64_t row, int64_t col) const {
    const uint4 x = from.load_bits(row / 2, col), y = from.load_bits(row / 2, col + 8);
    const unsigned bytes = row % 2 == 0 ? 0x6420 : 0x7531;
    return bit_cast<Pack<uint8_t>>(uint4{__byte_perm(x.x, x.y, bytes), __byte_perm(x.z, x.w, bytes),
                                         __byte_perm(y.x, y.y, bytes),
                                         __byte_perm(y.z, y.w, bytes)});
  }
};

constexpr int kSide = 128, kPacksAcross = kSide / 16, kTurnThreads = kSide / 4 * kPacksAcross;

// A thread reads a pack from each of four rows, and transposes them into 16 words of one column
// each. The packs of a tile's row are swizzled, to avoid bank conflicts.
__global__ __launch_bounds__(kTurnThreads) void transpose_bytes(Rows<uint8_t> to,
                                                                Rows<uint8_t> from,
                                                                unsigned tiles_across) {
  __shared__ uint4 tile[kSide][kPacksAcross];
  grid_dependency_wait();
  const int64_t row = int64_t(blockIdx.x / tiles_across) * kSide,
                col = int64_t(blockIdx.x % tiles_across) * kSide;
  const int pack = threadIdx.x % kPacksAcross, group = threadIdx.x / kPacksAcross;
  Pack<uint32_t> held[4];
#pragma unroll
  for (int i = 0; i < 4; i++)
    held[i] = bit_cast<Pack<uint32_t>>(from.load_bits(col + 4 * group + i, row + 16 * pack));
#pragma unroll
  for (int j = 0; j < 16; j++) {
    const unsigned pair = j % 4 * 0x11 + 0x40;
    const uint32_t upper = __byte_perm(held[0].at[j / 4], held[1].at[j / 4], pair);
    const uint32_t lower = __byte_perm(held[2].at[j / 4], held[3].at[j / 4], pair);
    reinterpret_cast<uint32_t *>(tile[16 * pack + j])[group ^ 4 * pack] =
        __byte_perm(upper, lower, 0x5410);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const int r = group + i * (kSide / 4);
    if (row + r < to.rows && col + 16 * pack < to.cols) {
      *reinterpret_cast<uint4 *>(to.data + (row + r) * to.step + col + 16 * pack) =
          tile[r][pack ^ r / 16];
    }
  }
}

// The int32 sums of each part of K, one matrix below another. Their total may need more bits.
struct SplitKSums {
  Rows<int32_t> parts;
  int64_t rows_in_part;

  __device__ Pack<int64_t, 4> load(int64_t row, int64_t col) const {
    Pack<int64_t, 4> total = {};
#pragma unroll 4
    for (; row < parts.rows; row += rows_in_part) {
      const Pack<int32_t> part = parts.load(row, col);
      for (int i = 0; i < 4; i++) total.at[i] += part.at[i];
    }
    return total;
  }
};

// T is float, or uint32_t for int32 results that wrap.
template <class T, class Sums>
struct ScaledSums {
  Rows<T> old;
  Sums sums;
  T alpha, beta;
  __device__ Pack<T> operator()(int64_t row, int64_t col) const {
    const auto sum = sums.load(row, col);
    Pack<T> result = beta != 0 ? old.load(row, col) : Pack<T>{};
#pragma unroll
    for (int i = 0; i < 4; i++) result.at[i] = alpha * T(sum.at[i]) + beta * result.at[i];
    return result;
  }
};

// Each element has a square of four sums: the parts of a, down, by the parts of b, across.
template <class Sums>
struct ComplexSums {
  Rows<float2> old;
  Sums sums;
  float2 alpha, beta;
  int a_sign, b_sign;

  __device__ static float2 multiply_add(float2 x, float2 y, float2 z) {
    return {z.x + x.x * y.x - x.y * y.y, z.y + x.x * y.y + x.y * y.x};
  }

  __device__ Pack<float2> operator()(int64_t row, int64_t col) const {
    const auto re = sums.load(2 * row, 2 * col), im = sums.load(2 * row + 1, 2 * col);
    Pack<float2> result = beta.x != 0 || beta.y != 0 ? old.load(row, col) : Pack<float2>{};
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const float2 sum = {float(re.at[2 * i] - a_sign * b_sign * im.at[2 * i + 1]),
                          float(b_sign * re.at[2 * i + 1] + a_sign * im.at[2 * i])};
      result.at[i] = multiply_add(alpha, sum, multiply_add(beta, result.at[i], {}));
    }
    return result;
  }
};

template <class Sums>
cudaError_t add_sums(const Target &target, const cmx_gemm_task &task, const Sums &from) {
  const cmx_view &out = task.out;
  if (out.dtype == kCuInt32) {
    return write_runs<uint32_t>(
        target, out,
        ScaledSums<uint32_t, Sums>{Rows<uint32_t>(out), from, uint32_t(int32_t(task.alpha)),
                                   uint32_t(int32_t(task.beta))});
  }
  const float2 alpha = {float(task.alpha), float(task.alpha_imaginary)};
  const float2 beta = {float(task.beta), float(task.beta_imaginary)};
  if (out.dtype == kCuFloat)
    return write_runs<float>(target, out,
                             ScaledSums<float, Sums>{Rows<float>(out), from, alpha.x, beta.x});
  return write_runs<float2>(target, out,
                            ComplexSums<Sums>{Rows<float2>(out), from, alpha, beta,
                                              cmx_view_is_conjugated(&task.a) ? -1 : 1,
                                              cmx_view_is_conjugated(&task.b) ? -1 : 1});
}

// Addresses travel as a kernel's arguments, because a copy from pageable memory may wait.
constexpr int kAddressesAtOnce = 384;

struct Addresses {
  void *at[kAddressesAtOnce];
};

__global__ void write_addresses(void **to, Addresses addresses) {
  grid_dependency_wait();
  to[threadIdx.x] = addresses.at[threadIdx.x];
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_repack(const Target *target, const cmx_view *to, const cmx_view *from) {
  if (from->dtype == kCuComplexInt8 && to->dtype == kCuInt8) {
    return write_runs<uint8_t>(*target, *to, Deinterleaved{Rows<uint16_t>(*from)});
  }
  if (from->dtype != to->dtype)
    return write_runs<__half>(*target, *to, Converted<__half, float>{Rows<float>(*from)});
  return with_bits_of(to->dtype, [&](auto bits) {
    using T = decltype(bits);
    return write_runs<T>(*target, *to, Converted<T, T>{Rows<T>(*from)});
  });
}

cudaError_t cmx_cuda_transpose_bytes(const Target *target, const cmx_view *to,
                                     const cmx_view *from) {
  const int64_t across = cmx_ceil_div(to->cols, kSide);
  return launch(*target, {cmx_ceil_div(to->rows, kSide) * across, kTurnThreads}, transpose_bytes,
                Rows<uint8_t>(*to), Rows<uint8_t>(*from), unsigned(across));
}

cudaError_t cmx_cuda_add_integer_sums(const Target *target, const cmx_gemm_task *task,
                                      const cmx_view *sums, int64_t split_k) {
  const Rows<int32_t> parts(*sums);
  return split_k == 1 ? add_sums(*target, *task, parts)
                      : add_sums(*target, *task, SplitKSums{parts, sums->rows / split_k});
}

cudaError_t cmx_cuda_write_addresses(const Target *target, void **to, const cmx_batch *batch) {
  const CuMatrix *const lists[] = {batch->out.list, batch->a.list, batch->b.list};
  for (int64_t first = 0; first < 3 * batch->count; first += kAddressesAtOnce) {
    Addresses addresses = {};
    const unsigned count = unsigned(cmx_min(kAddressesAtOnce, 3 * batch->count - first));
    for (unsigned i = 0; i < count; i++)
      addresses.at[i] = lists[(first + i) / batch->count][(first + i) % batch->count].data;
    CMX_CUDA_TRY(launch(*target, {1, count}, write_addresses, to + first, addresses));
  }
  return cudaSuccess;
}
