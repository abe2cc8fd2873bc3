// An interpreter for the elementwise steps of a fused task. A thread keeps a few packs in registers
// through all the steps. No threads diverge, so a step costs a few dozen instructions, which the
// memory latency hides.
#pragma once

#include <utility>

#include "base/task/fusion.h"

// pow is the longest formula, so it is not inlined for every pack. But before CUDA 12.6, ptxas
// crashes on a function call in a kernel that uses setmaxnreg.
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

// An operand of a step, whose stored type is known only at run time. `aligned` refers to packs of
// kPackSize<T> elements of the stored type.
template <class T>
struct StepOperand : Input<T, kPackSize<T>> {
  uint8_t dtype;
  bool pairs_are_aligned;  // the same for packs twice as long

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
  StepOperand<T> out;  // its `data` is null if the step's result is not stored
  StepOperand<T> in[kCmxStepInputs];
  T alpha, beta;
  int formula;
  int inputs;
  unsigned loaded;  // a bit for each input that comes from memory, not from the previous step
};

template <class T>
struct Steps {
  int count;
  Step<T> at[kCmxMaxSteps];

  // `has_sum` means that the sum of the products is already in registers, so the first step need
  // not load it.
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

  // The first input shares its registers with the result. So if a commutative formula has the
  // previous result as its second input, swapping the two saves a copy.
  static void put_result_first(Step<T> &step) {
    if (step.loaded != 1 || (step.formula != kCmxMapCombine && step.formula != kCmxMapMultiply))
      return;
    std::swap(step.in[0], step.in[1]);
    std::swap(step.alpha, step.beta);
    step.loaded = 2;
  }

  template <cmx_map kFormula, int P, int N>
  __device__ static void apply(const Step<T> &step, Pack<T, N> (&values)[P],
                               const Pack<T, N> (&others)[kCmxStepInputs - 1][P]) {
#pragma unroll
    for (int n = 0; n < P * N; n++) {
      const int p = n / N, i = n % N;
      const T in[] = {values[p].at[i], others[0][p].at[i], others[1][p].at[i], others[2][p].at[i]};
      evaluate<kFormula>(&values[p].at[i], in, step.alpha, step.beta);
    }
  }

  // Runs all the steps on `values`. `places` provides load and store for this thread's packs of an
  // operand.
  template <int P, int N, class Places>
  __device__ void run(const Places &places, Pack<T, N> (&values)[P]) const {
    Pack<T, N> others[kCmxStepInputs - 1][P] = {};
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
