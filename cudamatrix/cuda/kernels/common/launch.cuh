// Launches kernels, and allocates the scratch memory that they pass to each other.
//
// On Hopper every launch is a programmatic dependent launch: a kernel may start while the previous
// one in the stream is finishing, which hides most of the gap between small kernels. Every kernel
// must therefore call grid_dependency_wait() before it touches memory that an earlier kernel may be
// using. No kernel marks a pointer __restrict__, which would let the compiler move a load above the
// wait.
#pragma once

#include <atomic>
#include <climits>

#include "cudamatrix/cuda/kernels/kernels.h"
#include "cudamatrix/cuda/ptx/common.cuh"

#define CMX_CUDA_TRY(call)                  \
  do {                                      \
    const cudaError_t tried = (call);       \
    if (tried != cudaSuccess) return tried; \
  } while (0)

namespace cmx {

// Where a kernel is launched: the stream, and the properties of its GPU.
using Target = cmx_cuda_target;

constexpr int kWarp = 32;

__device__ inline unsigned thread_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ inline float warp_sum(float x) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    x += __shfl_xor_sync(~0U, x, distance);
  return x;
}

// If `raised`, reports to the host that an index was out of range. See cmx_index_alarm.
__device__ inline void raise_alarm(const cmx_index_alarm &alarm, bool raised) {
  if (!raised) return;
  *alarm.place = alarm.function;
  __threadfence_system();
}

// The minimum blocks per SM, for the __launch_bounds__ of a kernel that uses all its registers. The
// same code needs more registers on Blackwell and would spill, so it gets half the occupancy there.
constexpr int resident_blocks(int on_hopper) {
#if __CUDA_ARCH__ >= 1000
  return on_hopper / 2;
#else
  return on_hopper;
#endif
}

// CUDA's limits on gridDim.y, and on a block's shared memory unless the kernel opts in to more.
constexpr int kMaxParts = 65535, kDefaultMaxSharedBytes = 48 << 10;

// A launch configuration. `blocks` is gridDim.x. `parts` is gridDim.y: the number of blocks that
// share the work of each blockIdx.x.
struct Grid {
  int64_t blocks;
  dim3 threads;
  int parts = 1;
  bool clustered = false;  // the blocks with the same blockIdx.x form a thread block cluster
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
cudaError_t launch(const Target &target, const Grid &grid, void (*kernel)(Parameters...),
                   const Arguments &...arguments) {
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;  // needs over 200 GB of operands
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
  // A stream may be limited to some of the SMs, too few for the cluster. Check that now, because a
  // stream capture would accept the launch and fail later.
  int clusters = 1;
  if (grid.clustered && target.stream != nullptr)
    CMX_CUDA_TRY(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config));
  if (clusters == 0) return cudaErrorInvalidClusterSize;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// Opts a kernel in to more than 48 KB of dynamic shared memory. This is needed once on each GPU.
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

// Temporary GPU memory for the kernels that are queued during this object's lifetime. Taking it
// from the stream-ordered pool on every call costs under a microsecond, and shares no state between
// streams.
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

// The smallest power of two that is at least n, but no more than `limit`.
inline int power_of_two_covering(int64_t n, int limit) {
  int power = 1;
  while (power < n && power < limit) power *= 2;
  return power;
}

}  // namespace cmx
