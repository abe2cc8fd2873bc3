// The steps of a fused task, on their own. A step's loads wait for the step before, so a thread
// takes several packs to keep enough of them in flight.
#include "cudamatrix/cuda/steps.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256;

template <class T, int kPacks, int kBlocks>
__global__ __launch_bounds__(kThreads,
                             kBlocks) void run_steps(PackedShape<kPackSize<T>> shape,
                                                     const __grid_constant__ Steps<T> steps) {
  await_earlier_work();
  Spot spots[kPacks];
  Pack<T> values[kPacks] = {};
#pragma unroll
  for (int p = 0; p < kPacks; p++)
    spots[p] = shape.spot((int64_t(blockIdx.x) * kPacks + p) * kThreads + threadIdx.x);
  steps.run(spots, values);
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_steps(const cmx_cuda_target *target, const cmx_task *task) {
  using namespace cmx;
  return with_real(task->out.dtype, [&](auto real) {
    using T = decltype(real);
    const PackedShape<kPackSize<T>> shape(task->out);
#define TRY(P, B)                                                                                 \
  return launch(*target, {cmx_ceil_div(shape.packs, kThreads * P), kThreads}, run_steps<T, P, B>, \
                shape, Steps<T>(*task, false))
    const int v = getenv("STEPS") ? atoi(getenv("STEPS")) : 0;
    if constexpr (sizeof(T) == 4) {
      if (v == 1) TRY(1, 6);
      if (v == 2) TRY(4, 2);
      if (v == 3) TRY(3, 3);
    }
    TRY(2, 4);
  });
}
