// The steps of a fused task, on their own. A step's loads wait for the step before, so a thread
// takes several packs to keep enough of them in flight.
#include "cudamatrix/cuda/steps.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256, kPacks = 2;

template <class T>
struct Spots {
  Spot at[kPacks];

  __device__ void load(const Input<T, kPackSize<T>> &from, Pack<T> (&values)[kPacks]) const {
#pragma unroll
    for (int p = 0; p < kPacks; p++) values[p] = from.load(at[p]);
  }

  __device__ void store(const Operand<T> &to, const Pack<T> (&values)[kPacks]) const {
#pragma unroll
    for (int p = 0; p < kPacks; p++) to.store(at[p], values[p]);
  }
};

template <class T>
__global__ __launch_bounds__(kThreads, 4) void run_steps(PackedShape<kPackSize<T>> shape,
                                                         const __grid_constant__ Steps<T> steps) {
  await_earlier_work();
  Spots<T> spots;
  Pack<T> values[kPacks] = {};
#pragma unroll
  for (int p = 0; p < kPacks; p++)
    spots.at[p] = shape.spot((int64_t(blockIdx.x) * kPacks + p) * kThreads + threadIdx.x);
  steps.run(spots, values);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_steps(const cmx_cuda_target *target, const cmx_fused_task *task) {
  using namespace cmx;
  return with_real(cmx_fused_sum(task)->dtype, [&](auto real) {
    using T = decltype(real);
    const PackedShape<kPackSize<T>> shape(*cmx_fused_sum(task));
    return launch(*target, {cmx_ceil_div(shape.packs, kThreads * kPacks), kThreads}, run_steps<T>,
                  shape, Steps<T>(*task, false));
  });
}
