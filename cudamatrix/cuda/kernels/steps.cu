// Runs the elementwise steps of a fused task in a kernel of their own. A step's loads are issued
// only after the previous step, so a thread takes several packs to keep enough loads in flight.
#include "cudamatrix/cuda/kernels/common/steps.cuh"

namespace cmx {
namespace {

constexpr int kThreads = 256, kSpots = 2;

// The positions of a thread's packs, with the loads and stores that Steps::run needs. With
// kConverts, an operand may be double where T is float, or the reverse.
template <class T, bool kConverts>
struct Spots {
  using Number = T;
  static constexpr int N = kPackSize<T>, kPacks = kSpots, kBlocks = 4;
  Spot at[kSpots];

  template <class Body>
  __device__ static void with_type_of(const StepOperand<T> &operand, Body body) {
    if constexpr (kConverts) {
      if (operand.data != nullptr)
        return operand.dtype == kCuFloat ? body(float{}) : body(double{});
    }
    body(T{});
  }

  __device__ void load(const StepOperand<T> &from, Pack<T> (&values)[kPacks]) const {
    with_type_of(from, [&](auto stored) {
#pragma unroll
      for (int p = 0; p < kPacks; p++)
        values[p] = converted<T>(from.template as<decltype(stored)>().load(at[p]));
    });
  }

  __device__ void store(const StepOperand<T> &to, const Pack<T> (&values)[kPacks]) const {
    with_type_of(to, [&](auto stored) {
#pragma unroll
      for (int p = 0; p < kPacks; p++)
        to.template as<decltype(stored)>().store(at[p], converted<decltype(stored)>(values[p]));
    });
  }
};

// The same for a task with 16-bit operands. One 16-bit pack converts to two packs of floats.
struct Spots16 {
  using Number = float;
  static constexpr int N = 8, kPacks = 2 * kSpots, kBlocks = 3;
  using Pair = Pack<float>[2];
  Spot at[kSpots];

  __device__ Spots<float, true> halves_of(int s) const {
    return {{at[s], {at[s].row, at[s].col + N / 2, at[s].count - N / 2}}};
  }

  __device__ void load(const StepOperand<float> &from, Pack<float> (&values)[kPacks]) const {
    if (!cmx_dtype_is_16bit(from.dtype)) {
#pragma unroll
      for (int s = 0; s < kSpots; s++)
        halves_of(s).load(from, reinterpret_cast<Pair &>(values[2 * s]));
      return;
    }
    Pack<uint16_t> bits[kSpots];
#pragma unroll
    for (int s = 0; s < kSpots; s++) bits[s] = from.as<uint16_t, N>().load(at[s]);
#pragma unroll
    for (int s = 0; s < kSpots; s++) {
      const Pack<float, N> wide = in_float(bits[s], from.dtype);
      memcpy(&values[2 * s], &wide, sizeof wide);
    }
  }

  __device__ void store(const StepOperand<float> &to, const Pack<float> (&values)[kPacks]) const {
#pragma unroll
    for (int s = 0; s < kSpots; s++) {
      const Pair pair = {values[2 * s], values[2 * s + 1]};
      cmx_dtype_is_16bit(to.dtype)
          ? to.as<uint16_t, N>().store(at[s], narrowed(bit_cast<Pack<float, N>>(pair), to.dtype))
          : halves_of(s).store(to, pair);
    }
  }
};

template <class S>
__global__ __launch_bounds__(kThreads, S::kBlocks) void run_steps(
    PackedShape<S::N> shape, const __grid_constant__ Steps<typename S::Number> steps) {
  grid_dependency_wait();
  S spots;
  Pack<typename S::Number> values[S::kPacks] = {};
#pragma unroll
  for (int s = 0; s < kSpots; s++)
    spots.at[s] = shape.spot((int64_t(blockIdx.x) * kSpots + s) * kThreads + threadIdx.x);
  steps.run(spots, values);
}

template <class S>
cudaError_t launch_steps(const Target &target, const cmx_fused_task &task) {
  const PackedShape<S::N> shape(*cmx_fused_sum(&task));
  return launch(target, {cmx_ceil_div(shape.packs, kThreads * kSpots), kThreads}, run_steps<S>,
                shape, Steps<typename S::Number>(task, false));
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_steps(const cmx_cuda_target *target, const cmx_fused_task *task) {
  using namespace cmx;
  for (const cmx_view *v = cmx_step_operands(task, 0); v < cmx_step_operands(task, task->steps);
       v++) {
    if (cmx_dtype_is_16bit(v->dtype)) return launch_steps<Spots16>(*target, *task);
  }
  return with_real(cmx_fused_sum(task)->dtype, [&](auto real) {
    using T = decltype(real);
    return cmx_fused_converts(task) ? launch_steps<Spots<T, true>>(*target, *task)
                                    : launch_steps<Spots<T, false>>(*target, *task);
  });
}
