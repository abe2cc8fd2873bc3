// Baselines in plain CUDA: two simple softmaxes, and CUB's sum.
#include <cub/device/device_reduce.cuh>

#include "speed-tests/driver/plain-cuda.h"

namespace {

constexpr int kThreads = 256;

// A tree reduction in shared memory. Every thread gets the result.
template <bool kMax>
__device__ float reduce_block(float x) {
  __shared__ float tree[kThreads];
  __syncthreads();
  tree[threadIdx.x] = x;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x >= half) continue;
    const float other = tree[threadIdx.x + half];
    tree[threadIdx.x] = kMax ? fmaxf(tree[threadIdx.x], other) : tree[threadIdx.x] + other;
  }
  __syncthreads();
  return tree[0];
}

__device__ int64_t start_of_line(const plain_softmax &s) {
  return blockIdx.x / s.inner * s.length * s.inner + blockIdx.x % s.inner;
}

template <bool kMax, class Term>
__device__ float reduce_line(const plain_softmax &s, const float *array, Term term) {
  const float *line = array + start_of_line(s);
  float x = kMax ? -INFINITY : 0;
  for (int64_t i = threadIdx.x; i < s.length; i += kThreads) {
    x = kMax ? fmaxf(x, line[i * s.inner]) : x + term(line[i * s.inner]);
  }
  return reduce_block<kMax>(x);
}

__global__ void textbook(plain_softmax s) {
  const float peak = reduce_line<true>(s, s.in, [](float x) { return x; });
  const float sum = reduce_line<false>(s, s.in, [=](float x) { return expf(x - peak); });
  const int64_t start = start_of_line(s);
  for (int64_t i = threadIdx.x; i < s.length; i += kThreads) {
    s.out[start + i * s.inner] = expf(s.in[start + i * s.inner] - peak) / sum;
  }
}

template <bool kMax>
__global__ void reduce_lines(plain_softmax s, float *totals) {
  const float total = reduce_line<kMax>(s, kMax ? s.in : s.out, [](float x) { return x; });
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

template <bool kDivide>
__global__ void apply_totals(plain_softmax s, const float *totals) {
  const int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x, block = s.length * s.inner;
  if (i >= s.outer * block) return;
  const float total = totals[i / block * s.inner + i % s.inner];
  s.out[i] = kDivide ? s.out[i] / total : expf(s.in[i] - total);
}

template <class T>
double cub_sum(const T *data, int64_t count) {
  constexpr size_t kWorkspace = 1 << 20;
  static char *workspace;
  if (workspace == nullptr) plain_check(cudaMalloc(&workspace, kWorkspace + sizeof(T)));
  T *on_gpu = reinterpret_cast<T *>(workspace + kWorkspace), sum = 0;
  size_t bytes = kWorkspace;
  plain_check(cub::DeviceReduce::Sum(workspace, bytes, data, on_gpu, count));
  plain_check(cudaMemcpy(&sum, on_gpu, sizeof sum, cudaMemcpyDeviceToHost));
  return sum;
}

}  // namespace

void plain_softmax_textbook(plain_softmax s) {
  textbook<<<unsigned(s.outer * s.inner), kThreads>>>(s);
}

void plain_softmax_unfused(plain_softmax s, float *scratch) {
  const auto lines = unsigned(s.outer * s.inner),
             tiles = unsigned(cmx_ceil_div(lines * s.length, kThreads));
  reduce_lines<true><<<lines, kThreads>>>(s, scratch);
  apply_totals<false><<<tiles, kThreads>>>(s, scratch);
  reduce_lines<false><<<lines, kThreads>>>(s, scratch);
  apply_totals<true><<<tiles, kThreads>>>(s, scratch);
}

double plain_cub_sum(const void *data, int64_t count, bool is_double) {
  return is_double ? cub_sum(static_cast<const double *>(data), count)
                   : cub_sum(static_cast<const float *>(data), count);
}
