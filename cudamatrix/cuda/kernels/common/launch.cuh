// Launching kernels, and the scratch memory between them.
//
// On Hopper a kernel may start while the one before it in the stream is finishing, which hides most
// of the gap between small kernels. Every kernel therefore begins with grid_dependency_wait(), and
// none marks a pointer __restrict__: that would let the compiler move a load above the wait.
#pragma once

#include <atomic>
#include <climits>

#include "cudamatrix/cuda/kernels/kernels.h"

#define CMX_CUDA_TRY(call)                  \
  do {                                      \
    const cudaError_t tried = (call);       \
    if (tried != cudaSuccess) return tried; \
  } while (0)

namespace cmx {

using Target = cmx_cuda_target;

constexpr int kWarp = 32;

__device__ inline unsigned thread_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// Lets the next kernel start, which will wait in its turn.
__device__ inline void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void grid_dependency_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  launch_dependents();
}

__device__ inline float warp_sum(float x) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    x += __shfl_xor_sync(~0U, x, distance);
  return x;
}

__device__ inline void raise_alarm(const cmx_index_alarm &alarm, bool raised) {
  if (!raised) return;
  *alarm.place = alarm.function;
  __threadfence_system();
}

// For the launch bounds of a kernel that fills its registers. On Blackwell the same code takes more
// of them, and would spill.
constexpr int resident_blocks(int on_hopper) {
#if __CUDA_ARCH__ >= 1000
  return on_hopper / 2;
#else
  return on_hopper;
#endif
}

constexpr int kMaxParts = 65535, kSharedBytesWithoutAsking = 48 << 10;

struct Grid {
  int64_t blocks;
  dim3 threads;
  int parts = 1;           // gridDim.y
  bool clustered = false;  // the parts of a block index form a cluster
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
cudaError_t launch(const Target &target, const Grid &grid, void (*kernel)(Parameters...),
                   const Arguments &...arguments) {
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;  // takes over 200 GB of operands
  cudaLaunchAttribute attributes[2];
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {1, unsigned(grid.parts), 1};
  const cudaLaunchConfig_t config = {dim3(unsigned(grid.blocks), grid.parts),
                                     grid.threads,
                                     grid.shared_bytes,
                                     target.stream,
                                     attributes,
                                     !target.hopper   ? 0U
                                     : grid.clustered ? 2U
                                                      : 1U};
  // A stream may own only a part of the GPU. A capture would take the launch, and fail later.
  int clusters = 1;
  if (grid.clustered && target.stream != nullptr)
    CMX_CUDA_TRY(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config));
  if (clusters == 0) return cudaErrorInvalidClusterSize;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// A kernel needs leave, once on each GPU, to have more than 48 KB.
template <auto kKernel>
cudaError_t allow_all_shared_memory(const Target &target) {
  static std::atomic<uint64_t> allowed;
  const uint64_t bit = uint64_t(1) << target.gpu->index;
  if (allowed & bit) return cudaSuccess;
  CMX_CUDA_TRY(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    target.gpu->shared_bytes));
  allowed |= bit;
  return cudaSuccess;
}

// Memory for the kernels that are queued while this object lives. Taking it from the pool each
// time costs under a microsecond, and leaves no state that two streams could fight over.
template <class T>
class Scratch {
 public:
  explicit Scratch(const Target &target) : target_(target) {}
  Scratch(const Scratch &) = delete;
  ~Scratch() {
    if (data_ != nullptr) cudaFreeAsync(data_, target_.stream);
  }
  cudaError_t allocate(int64_t count) {
    return cudaMallocFromPoolAsync(&data_, count * sizeof(T), target_.gpu->pool, target_.stream);
  }
  T *data() const { return static_cast<T *>(data_); }

 private:
  const Target &target_;
  void *data_ = nullptr;
};

// The least power of two that is n or more, up to `limit`.
inline int power_of_two_covering(int64_t n, int limit) {
  int power = 1;
  while (power < n && power < limit) power *= 2;
  return power;
}

}  // namespace cmx
