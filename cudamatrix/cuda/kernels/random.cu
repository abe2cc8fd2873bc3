// Uniform and normal random values from Philox4x32-10, a counter-based generator. A value depends
// only on the key and on its element's index, so the CPU back end draws the same sequence.
#include <cuda_runtime.h>
#include <curand_philox4x32_x.h>

#include "cudamatrix/cuda/kernels/common/number.cuh"

namespace cmx {
namespace {

// Accurate to one ulp, in one instruction.
__device__ float quick_sqrt(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ double quick_sqrt(double x) { return sqrt(x); }

__device__ cmx_random_key with_base_added(cmx_random_key key) {
  if (key.base == nullptr) return key;
  return {key.seed + key.base->seed, key.fill + key.base->fill, nullptr};
}

template <class T, bool kHasInput>
struct Draw {
  static constexpr int N = kPackSize<T>;
  Operand<T> out, a;
  int64_t cols;
  cmx_random_key given_key;
  cmx_random_form form;
  T alpha;

  // The values from one Philox counter: four floats or two doubles. Normal values use the
  // Box-Muller transform.
  __device__ Pack<T> group(cmx_random_key key, uint64_t index) const {
    const uint4 words = curand_Philox4x32_10(
        {uint32_t(index), uint32_t(index >> 32), uint32_t(key.fill), uint32_t(key.fill >> 32)},
        {uint32_t(key.seed), uint32_t(key.seed >> 32)});
    const uint32_t bits[4] = {words.x, words.y, words.z, words.w};
    Pack<T> values;
    for (int i = 0; i < N; i++) {
      values.at[i] = N == 4 ? T(cmx_uniform_float(bits[i]))
                            : T(cmx_uniform_double(bits[2 * i % 4], bits[(2 * i + 1) % 4]));
    }
    if (!cmx_draws_normal(form)) return values;
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      const T radius = quick_sqrt(-2 * log(values.at[i])), turns = values.at[i + 1];
      values.at[i] = radius * sine_of_quarter_turn(turns_for_sine(turns), N == 4);
      values.at[i + 1] = radius * sine_of_quarter_turn(turns_for_cosine(turns), N == 4);
    }
    return values;
  }

  __device__ T result(T given, T value) const {
    return kHasInput ? cmx_with_random(form, given, alpha, value) : value;
  }

  // A thread takes one counter's group of values, which can cross the end of a row.
  __device__ void operator()(Spot in_order) const {
    Spot s = in_order;
    if (s.col >= cols) s = {in_order.col / cols, in_order.col % cols, in_order.count};
    const bool whole = s.col % N == 0 && s.col + s.count <= cols;
    const Pack<T> given = kHasInput && whole ? a.load(s) : Pack<T>{};
    Pack<T> values = group(with_base_added(given_key), uint64_t(in_order.col) / N);
    if (whole) {
#pragma unroll
      for (int i = 0; i < N; i++) values.at[i] = result(given.at[i], values.at[i]);
      return out.store(s, values);
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < s.count)
        *out.at(s.row, s.col) = result(kHasInput ? *a.at(s.row, s.col) : 0, values.at[i]);
      if (++s.col == cols) s = {s.row + 1, 0, s.count};
    }
  }
};

// Generating is compute-bound. So a contiguous output has its own kernel, which needs no index
// arithmetic, and in which a thread computes Philox's round keys once for several groups.
constexpr int kDrawThreads = 256, kDrawGroups = 4;

template <class T>
__global__ void draw_row(Draw<T, false> draw) {
  grid_dependency_wait();
  const int64_t first = int64_t(blockIdx.x) * kDrawGroups * kDrawThreads + threadIdx.x;
  const cmx_random_key key = with_base_added(draw.given_key);
  const int left = int(cmx_min(draw.cols - first * draw.N, INT_MAX));
#pragma unroll
  for (int i = 0; i < kDrawGroups * kDrawThreads; i += kDrawThreads)
    draw.out.store({0, (first + i) * draw.N, left - i * draw.N}, draw.group(key, first + i));
}

__global__ void write_key(cmx_random_key *place, cmx_random_key key) {
  grid_dependency_wait();
  *place = key;
}

// The library is not called when the host program launches a CUDA graph that it captured itself. So
// a kernel in that graph advances this key, and each launch draws new values.
__device__ cmx_random_key key_for_host_graphs;

__global__ void change_seed() {
  grid_dependency_wait();
  key_for_host_graphs.seed += 0x9E3779B97F4A7C15;
}

cudaError_t vary_if_captured(const Target &target, cmx_random_key &key) {
  cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
  if (key.base == nullptr && target.stream != nullptr)
    CMX_CUDA_TRY(cudaStreamIsCapturing(target.stream, &state));
  if (state == cudaStreamCaptureStatusNone) return cudaSuccess;
  void *place = nullptr;
  CMX_CUDA_TRY(cudaGetSymbolAddress(&place, key_for_host_graphs));
  key.base = static_cast<cmx_random_key *>(place);
  return launch(target, {1, 1}, change_seed);
}

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_write_key(const Target *target, cmx_random_key *place, cmx_random_key key) {
  return launch(*target, {1, 1}, write_key, place, key);
}

cudaError_t cmx_cuda_random(const Target *target, const cmx_random_task *task) {
  cmx_random_key key = task->key;
  CMX_CUDA_TRY(vary_if_captured(*target, key));
  cmx_view out = task->out, a = cmx_view_is_present(&task->in) ? task->in : task->out;
  cmx_view_join_rows(&out, &a);
  const cmx_view in_order = cmx_view_tight(nullptr, 1, out.rows * out.cols, out.dtype, out.device);
  return with_real(out.dtype, [&](auto real) {
    using T = decltype(real);
    constexpr int N = kPackSize<T>;
    const auto draw = [&](auto has_input) {
      return Draw<T, decltype(has_input)::value>{Operand<T>(out), Operand<T>(a), out.cols, key,
                                                 task->form,      T(task->scale)};
    };
    if (cmx_view_is_present(&task->in))
      return for_each_pack<N>(*target, in_order, draw(std::true_type()));
    if (out.rows > 1) return for_each_pack<N>(*target, in_order, draw(std::false_type()));
    return launch(*target, {cmx_ceil_div(out.cols, kDrawThreads * kDrawGroups * N), kDrawThreads},
                  draw_row<T>, draw(std::false_type()));
  });
}
