// The steps of a fused task, interpreted. A thread carries a few packs through all of them in its
// registers. Every thread takes the same branches, so a step costs a few dozen instructions, which
// hide behind the memory.
#pragma once

#include "base/fusion.h"

// One copy of the longest formula serves all the packs.
template <class T>
__device__ __noinline__ T outlined_pow(T x, T y) {
  return pow(x, y);
}
#define pow_of outlined_pow

#include "cudamatrix/cuda/number.cuh"

namespace cmx {

template <class T>
struct Step {
  Operand<T> out;  // with no data if it is not stored
  Input<T, kPackSize<T>> in[kCmxStepInputs];
  T alpha, beta;
  int formula;
  unsigned loaded;  // a bit for each input that is not the result before
};

template <class T>
struct Steps {
  int count;
  Step<T> at[kCmxMostSteps];

  // `has_sum`: the products' sum is in the registers, not just in memory.
  Steps(const cmx_task &task, bool has_sum) : count(task.fusion->steps), at() {
    for (int s = 0; s < count; s++) {
      const cmx_step &step = task.fusion->step[s];
      const cmx_view *operands = cmx_step_operands(&task, s);
      const unsigned all = (1U << cmx_arity_of(step.formula).inputs) - 1;
      at[s] = {{},           {},           T(step.alpha),
               T(step.beta), step.formula, s > 0 || has_sum ? all & ~step.chained : all};
      if (step.stores) at[s].out = Operand<T>(operands[0]);
      for (int k = 0; k < kCmxStepInputs; k++) {
        cmx_view in = operands[1 + k];
        cmx_view_let_repeat(&in);
        at[s].in[k] = Input<T, kPackSize<T>>(in);
      }
    }
  }

  template <cmx_map kFormula, int P>
  __device__ static void apply(const Step<T> &step, Pack<T> (&values)[P],
                               const Pack<T> (&inputs)[kCmxStepInputs][P]) {
    if constexpr (cmx_map_is_simple(kFormula)) {
#pragma unroll
      for (int i = 0; i < P * kPackSize<T>; i++) {
        T in[kCmxStepInputs];
#pragma unroll
        for (int k = 0; k < kCmxStepInputs; k++)
          in[k] = inputs[k][i / kPackSize<T>].at[i % kPackSize<T>];
        evaluate<kFormula>(&values[i / kPackSize<T>].at[i % kPackSize<T>], in, step.alpha,
                           step.beta);
      }
    }
  }

  template <int P>
  __device__ void run(const Spot (&spots)[P], Pack<T> (&values)[P]) const {
#pragma unroll 1
    for (int s = 0; s < count; s++) {
      const Step<T> &step = at[s];
      Pack<T> inputs[kCmxStepInputs][P];
#pragma unroll
      for (int k = 0; k < kCmxStepInputs; k++) {
#pragma unroll
        for (int p = 0; p < P; p++) inputs[k][p] = values[p];
        if (!(step.loaded >> k & 1)) continue;
#pragma unroll
        for (int p = 0; p < P; p++) inputs[k][p] = step.in[k].load(spots[p]);
      }
      switch (step.formula) {
#define APPLY(name, ...) \
  case kCmxMap##name: apply<kCmxMap##name>(step, values, inputs); break;
        CMX_MAPS(APPLY)
#undef APPLY
      }
      if (step.out.data == nullptr) continue;
#pragma unroll
      for (int p = 0; p < P; p++) step.out.store(spots[p], values[p]);
    }
  }
};

}  // namespace cmx
