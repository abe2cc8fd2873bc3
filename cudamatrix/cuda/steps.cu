// The steps of a fused task, on their own. A step's loads wait for the step before, so a thread
// takes several packs to keep enough of them in flight.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cudamatrix/cuda/steps.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256, kPacks = 2;

// Calls `body` with a value of the operand's own type.
template <class T, bool kConverts, class Body>
__device__ void with_type_of(const StepOperand<T> &operand, Body body) {
  if constexpr (kConverts) {
    if (operand.data == nullptr) return body(T{});
    if constexpr (sizeof(T) == sizeof(float)) {
      if (operand.dtype == kCuHalf) return body(__half{});
      if (operand.dtype == kCuBFloat16) return body(__nv_bfloat16{});
    }
    return operand.dtype == kCuFloat ? body(float{}) : body(double{});
  } else {
    body(T{});
  }
}

template <class T, bool kConverts>
struct Spots {
  static constexpr int N = kPackSize<T>;
  Spot at[kPacks];

  template <class Stored>
  __device__ static Input<Stored, N> of_type(const StepOperand<T> &operand) {
    Input<Stored, N> typed;
    typed.data = reinterpret_cast<Stored *>(operand.data);
    typed.row_step = operand.row_step, typed.col_step = operand.col_step;
    typed.aligned = operand.aligned;
    return typed;
  }

  __device__ void load(const StepOperand<T> &from, Pack<T> (&values)[kPacks]) const {
    with_type_of<T, kConverts>(from, [&](auto stored) {
#pragma unroll
      for (int p = 0; p < kPacks; p++)
        values[p] = converted<T>(of_type<decltype(stored)>(from).load(at[p]));
    });
  }

  __device__ void store(const StepOperand<T> &to, const Pack<T> (&values)[kPacks]) const {
    with_type_of<T, kConverts>(to, [&](auto stored) {
#pragma unroll
      for (int p = 0; p < kPacks; p++)
        of_type<decltype(stored)>(to).store(at[p], converted<decltype(stored)>(values[p]));
    });
  }
};

template <class T, bool kConverts>
__global__ __launch_bounds__(kThreads, 4) void run_steps(PackedShape<kPackSize<T>> shape,
                                                         const __grid_constant__ Steps<T> steps) {
  await_earlier_work();
  Spots<T, kConverts> spots;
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
    return launch(*target, {cmx_ceil_div(shape.packs, kThreads * kPacks), kThreads},
                  cmx_fused_converts(task) ? run_steps<T, true> : run_steps<T, false>, shape,
                  Steps<T>(*task, false));
  });
}
