// Compiles the formulas that both back ends share (base/task/formulas.h) as device functions on
// float and double.
#pragma once

#include "base/task/16bit.h"
#include "base/task/reduce.h"
#include "cudamatrix/cuda/kernels/common/16bit.cuh"
#include "cudamatrix/cuda/kernels/common/team.cuh"

// Accurate to one ulp, in one instruction.
__device__ inline float quick_reciprocal_of(float x) {
  asm("rcp.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline double quick_reciprocal_of(double x) { return 1 / x; }

__device__ inline float quick_exp_of(float x) { return cmx::ex2_approx(x * float(M_LOG2E)); }
__device__ inline double quick_exp_of(double x) { return exp(x); }

#define CMX_FORMULA       \
  template <class number> \
  __device__ __forceinline__
#define pick(test, yes, no) ((test) ? number(yes) : number(no))
#define constant(x) number(x)
#define max_of(x, y) pick((x) > (y), x, y)
#define min_of(x, y) pick((x) < (y), x, y)
#define abs_of fabs
#define sqrt_of sqrt
#define exp_of exp
#define log_of log
#define log1p_of log1p
#define tanh_of tanh
#define erfc_of erfc
#define CMX_IS_FLOAT (sizeof(number) == sizeof(float))
#ifndef pow_of
#define pow_of pow
#endif

#include "base/task/evaluate.h"

namespace cmx {

template <cmx_map kFormula, class T>
__device__ void evaluate(T *out, const T *in, T alpha, T beta) {
#define CALL(name, ...) \
  if constexpr (kFormula == kCmxMap##name) cmx_map_##name(out, in, alpha, beta);
  CMX_ALL_MAPS(CALL)
#undef CALL
}

// Calls `body` with the formula as a compile-time constant, a std::integral_constant.
template <class Body>
cudaError_t with_formula(cmx_map formula, Body body) {
#define CALL(name, ...) \
  if (formula == kCmxMap##name) return body(std::integral_constant<cmx_map, kCmxMap##name>());
  CMX_ALL_MAPS(CALL)
#undef CALL
  return cudaErrorInvalidValue;
}

template <cmx_reduction kFormula, class T>
__device__ T term_of(T a, T b, T alpha) {
#define CALL(name, ...) \
  if constexpr (kFormula == kCmxReduce##name) return cmx_term_##name(a, b, alpha);
  CMX_REDUCTIONS(CALL)
#undef CALL
}

template <cmx_reduction kFormula, class T>
__device__ T result_of(T total, [[maybe_unused]] T alpha, [[maybe_unused]] T b) {
#define RESULT(name, inputs, fold, term, result) \
  if constexpr (kFormula == kCmxReduce##name) return result;
  CMX_REDUCTIONS(RESULT)
#undef RESULT
}

// A reduction's accumulator, in the form that Team::reduce takes.
template <cmx_fold kFold>
struct Total {
  double value = cmx_fold_start(kFold);

  __device__ void absorb(const Total &other) { value = cmx_fold_terms(kFold, value, other.value); }

  __device__ void pool(int lanes) {
    double values[] = {value};
    among_lanes(values, lanes, [](double a, double b) { return cmx_fold_terms(kFold, a, b); });
    value = values[0];
  }
};

// An input of a map, which reads as 1 if it is absent.
template <class T, int N>
struct Input : Operand<T, N> {
  using Operand<T, N>::Operand;

  __device__ Pack<T, N> load(Spot s) const {
    return load_pack<N>(this->at(s.row, s.col), this->col_step, this->aligned,
                        this->data != nullptr ? s.count : 0, T(1.F));
  }

  // The same load in fewer instructions, for formulas with so many inputs that instruction issue
  // limits their speed.
  __device__ Pack<T, N> load_by_cases(Spot s) const {
    if (this->data == nullptr) return pack_of<T, N>(1);
    if (this->aligned && s.count == N)
      return *reinterpret_cast<const Pack<T, N> *>(this->data + s.row * this->row_step + s.col);
    return load_pack<N>(this->at(s.row, s.col), this->col_step, false, s.count, T(1));
  }
};

// Runs the maps that map.cu does not: those with column sums, broadcast inputs or a transposed
// input (map-columns.cu).
cudaError_t map_by_columns(const Target &target, const cmx_map_task &task,
                           const cmx_map_layout &map);

}  // namespace cmx
