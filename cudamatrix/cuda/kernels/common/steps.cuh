// The steps of a fused task, interpreted. A thread carries a few packs through all of them in its
// registers. Every thread takes the same branches, so a step costs a few dozen instructions, which
// hide behind the memory.
#pragma once

#include <utility>

#include "base/task/fusion.h"

// One copy of the longest formula serves all the packs. But before CUDA 12.6, ptxas crashes on a
// call in a kernel whose warps trade registers.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) && CUDART_VERSION < 12060
#define CMX_OUTLINED
#else
#define CMX_OUTLINED __noinline__
#endif
template <class T>
__device__ CMX_OUTLINED T outlined_pow(T x, T y) {
  return pow(x, y);
}
#define pow_of outlined_pow

#include "cudamatrix/cuda/kernels/common/number.cuh"

namespace cmx {

// `aligned` is for a pack of as many elements as T's, but of the operand's own type.
template <class T>
struct StepOperand : Input<T, kPackSize<T>> {
  uint8_t dtype;
  bool pairs_are_aligned;  // of such packs

  StepOperand() = default;
  explicit StepOperand(const cmx_view &v) : Input<T, kPackSize<T>>(v), dtype(uint8_t(v.dtype)) {
    this->aligned = packs_are_aligned(v, kPackSize<T>, cmx_dtype_size(v.dtype));
    pairs_are_aligned = packs_are_aligned(v, 2 * kPackSize<T>, cmx_dtype_size(v.dtype));
  }

  template <class Stored, int N = kPackSize<T>>
  __device__ Input<Stored, N> as() const {
    Input<Stored, N> typed;
    typed.data = reinterpret_cast<Stored *>(this->data);
    typed.row_step = this->row_step, typed.col_step = this->col_step;
    typed.aligned = N == kPackSize<T> ? this->aligned : pairs_are_aligned;
    return typed;
  }
};

template <class T>
struct Step {
  StepOperand<T> out;  // with no data if it is not stored
  StepOperand<T> in[kCmxStepInputs];
  T alpha, beta;
  int formula;
  int inputs;
  unsigned loaded;  // a bit for each input that is not the result before
};

template <class T>
struct Steps {
  int count;
  Step<T> at[kCmxMaxSteps];

  // `has_sum`: the products' sum is in the registers, not just in memory.
  Steps(const cmx_fused_task &task, bool has_sum) : count(task.steps), at() {
    for (int s = 0; s < count; s++) {
      const cmx_step &step = task.step[s];
      const cmx_view *operands = cmx_step_operands(&task, s);
      const int inputs = cmx_arity_of(step.formula).inputs;
      const unsigned all = (1U << inputs) - 1;
      at[s] = {{},
               {},
               T(step.alpha),
               T(step.beta),
               step.formula,
               inputs,
               s > 0 || has_sum ? all & ~step.chained : all};
      if (step.stores) at[s].out = StepOperand<T>(operands[0]);
      for (int k = 0; k < kCmxStepInputs; k++) {
        cmx_view in = operands[1 + k];
        cmx_view_broadcast(&in);
        at[s].in[k] = StepOperand<T>(in);
      }
      put_result_first(at[s]);
    }
  }

  // The first input takes the result's own registers, so that order needs no copy.
  static void put_result_first(Step<T> &step) {
    if (step.loaded != 1 || (step.formula != kCmxMapCombine && step.formula != kCmxMapMultiply))
      return;
    std::swap(step.in[0], step.in[1]);
    std::swap(step.alpha, step.beta);
    step.loaded = 2;
  }

  template <cmx_map kFormula, int P>
  __device__ static void apply(const Step<T> &step, Pack<T> (&values)[P],
                               const Pack<T> (&others)[kCmxStepInputs - 1][P]) {
#pragma unroll
    for (int n = 0; n < P * kPackSize<T>; n++) {
      const int p = n / kPackSize<T>, i = n % kPackSize<T>;
      const T in[] = {values[p].at[i], others[0][p].at[i], others[1][p].at[i], others[2][p].at[i]};
      evaluate<kFormula>(&values[p].at[i], in, step.alpha, step.beta);
    }
  }

  // `places` loads and stores the thread's packs of an operand.
  template <int P, class Places>
  __device__ void run(const Places &places, Pack<T> (&values)[P]) const {
    Pack<T> others[kCmxStepInputs - 1][P] = {};
#pragma unroll 1
    for (int s = 0; s < count; s++) {
      const Step<T> &step = at[s];
#pragma unroll
      for (int k = 1; k < kCmxStepInputs; k++) {
        if (k >= step.inputs) break;
        if (step.loaded >> k & 1) {
          places.load(step.in[k], others[k - 1]);
        } else {
#pragma unroll
          for (int p = 0; p < P; p++) others[k - 1][p] = values[p];
        }
      }
      if (step.loaded & 1) places.load(step.in[0], values);
      switch (step.formula) {
#define APPLY(name, ...) \
  case kCmxMap##name: apply<kCmxMap##name>(step, values, others); break;
        CMX_ELEMENT_MAPS(APPLY)
#undef APPLY
      }
      if (step.out.data != nullptr) places.store(step.out, values);
    }
  }
};

}  // namespace cmx
