// Fills, formulas and random values: a pack for each thread.
#include <cuda_runtime.h>
#include <curand_philox4x32_x.h>

#include "base/random.h"
#include "cudamatrix/cuda/pack.cuh"

namespace cmx {
namespace {

template <class T>
struct Fill {
  Operand<T> out;
  Pack<T> pattern;
  __device__ void operator()(Spot s) const { out.store(s, pattern); }
};

template <cmx_map kFormula, class T>
__device__ T evaluate(T a, T alpha) {
#define VALUE(name, value) \
  if (kFormula == kCmxMap##name) return value;
  CMX_MAPS(VALUE)
#undef VALUE
}

template <cmx_map kFormula, class T>
struct Map {
  Operand<T> out, a;
  T alpha;
  __device__ void operator()(Spot s) const {
    Pack<T> pack = a.load(s);
#pragma unroll
    for (T &x : pack.at) x = evaluate<kFormula>(x, alpha);
    out.store(s, pack);
  }
};

template <class T>
struct Draw {
  static constexpr int N = kPackSize<T>;
  Operand<T> out;
  int64_t cols;
  cmx_random_key key;
  int distribution;

  __device__ Pack<T> group(uint64_t index) const {
    const uint4 words = curand_Philox4x32_10(
        {uint32_t(index), uint32_t(index >> 32), uint32_t(key.fill), uint32_t(key.fill >> 32)},
        {uint32_t(key.seed), uint32_t(key.seed >> 32)});
    const uint32_t bits[4] = {words.x, words.y, words.z, words.w};
    Pack<T> values;
    if constexpr (sizeof(T) == sizeof(float)) {
      cmx_random_floats(values.at, bits, distribution);
    } else {
      cmx_random_doubles(values.at, bits, distribution);
    }
    return values;
  }

  // The threads go by the generator's groups, which can straddle rows.
  __device__ void operator()(Spot in_order) const {
    const Pack<T> values = group(uint64_t(in_order.col) / N);
    Spot s = in_order;
    if (s.col >= cols) s = {in_order.col / cols, in_order.col % cols, in_order.count};
    if (s.col % N == 0 && s.col + s.count <= cols) return out.store(s, values);
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < s.count) *out.at(s.row, s.col) = values.at[i];
      if (++s.col == cols) s = {s.row + 1, 0, s.count};
    }
  }
};

__global__ void do_nothing() {}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_fill(const Target *target, const cmx_task *task) {
  cmx_view out = task->out;
  cmx_view_join_rows(&out, nullptr);
  const cmx_pattern pattern = cmx_pattern_of(task->alpha, out.dtype);
  return with_bits_of(out.dtype, [&](auto bits) {
    using T = decltype(bits);
    Fill<T> fill = {Operand<T>(out), {}};
    memcpy(&fill.pattern, &pattern, sizeof pattern);
    return for_each_pack<kPackSize<T>>(*target, out, fill);
  });
}

cudaError_t cmx_cuda_map(const Target *target, const cmx_task *task) {
  cmx_view out = task->out, a = task->a;
  cmx_view_join_rows(&out, &a);
  return with_real(out.dtype, [&](auto real) {
    using T = decltype(real);
    switch (cmx_map(task->variant)) {
#define LAUNCH(name, value)             \
  case kCmxMap##name:                   \
    return for_each_pack<kPackSize<T>>( \
        *target, out, Map<kCmxMap##name, T>{Operand<T>(out), Operand<T>(a), T(task->alpha)});
      CMX_MAPS(LAUNCH)
#undef LAUNCH
    }
    return cudaErrorInvalidValue;
  });
}

cudaError_t cmx_cuda_random(const Target *target, const cmx_task *task) {
  cmx_view out = task->out;
  cmx_view_join_rows(&out, nullptr);
  const cmx_view in_order = cmx_view_tight(nullptr, 1, out.rows * out.cols, out.dtype, out.device);
  return with_real(out.dtype, [&](auto real) {
    using T = decltype(real);
    return for_each_pack<kPackSize<T>>(
        *target, in_order, Draw<T>{Operand<T>(out), out.cols, task->random, task->variant});
  });
}

cudaError_t cmx_cuda_kernel_architecture(int *architecture) {
  cudaFuncAttributes attributes;
  CMX_CUDA_TRY(cudaFuncGetAttributes(&attributes, do_nothing));
  *architecture = attributes.ptxVersion;
  return cudaSuccess;
}
