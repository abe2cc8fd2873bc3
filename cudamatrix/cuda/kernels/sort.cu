// The kernels of common/sort.cuh.
#define CCCL_DISABLE_NVTX
#include <cub/device/device_radix_sort.cuh>

#include "cudamatrix/cuda/kernels/common/sort.cuh"

namespace cmx {
namespace {

// CUB's radix sort takes about 50 us to launch. Up to this many entries a rank sort is faster, in
// which each entry counts the entries that precede it. A warp ranks several entries at once.
constexpr int kMaxCounted = 1 << 14, kCountedTogether = 4, kCountingThreads = 256;

__global__ void sort_by_counting(KeyList given, KeyList sorted) {
  grid_dependency_wait();
  const int n = int(given.count), lane = threadIdx.x % kWarp;
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp * kCountedTogether;
  const auto order = [&](int i) { return given.keys[i] * kMaxCounted + i; };
  uint64_t own[kCountedTogether];
  int before[kCountedTogether] = {};
#pragma unroll
  for (int k = 0; k < kCountedTogether; k++) own[k] = order(min(first + k, n - 1));
#pragma unroll 8
  for (int i = lane; i < n; i += kWarp) {
    const uint64_t other = order(i);
#pragma unroll
    for (int k = 0; k < kCountedTogether; k++) before[k] += other < own[k];
  }
#pragma unroll
  for (int k = 0; k < kCountedTogether; k++) {
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      before[k] += __shfl_xor_sync(~0U, before[k], distance);
    if (lane != 0 || first + k >= n) continue;
    sorted.keys[before[k]] = own[k] / kMaxCounted;
    sorted.entries[before[k]] = first + k;
  }
}

}  // namespace

cudaError_t sort_keys(const Target &target, const KeyList &given, const KeyList &sorted,
                      uint64_t max_key) {
  if (given.count <= kMaxCounted) {
    const int64_t blocks = cmx_ceil_div(given.count, kCountingThreads / kWarp * kCountedTogether);
    return launch(target, {blocks, kCountingThreads}, sort_by_counting, given, sorted);
  }
  size_t bytes = 0;
  const auto sort_in = [&](void *workspace) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, given.keys, sorted.keys, given.entries,
                                           sorted.entries, given.count, 0,
                                           64 - __builtin_clzll(max_key | 1), target.stream);
  };
  Scratch<char> workspace(target);
  CMX_CUDA_TRY(sort_in(nullptr));
  CMX_CUDA_TRY(workspace.allocate(bytes));
  return sort_in(workspace.data());
}

}  // namespace cmx
