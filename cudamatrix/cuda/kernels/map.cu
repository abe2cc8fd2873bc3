// Elementwise maps, in which each thread takes one pack of each operand. Maps with column sums,
// broadcast inputs or a transposed input are in map-columns.cu.
#include "cudamatrix/cuda/kernels/common/number.cuh"

namespace cmx {
namespace {

template <cmx_map kFormula, class T>
struct MapPack {
  static constexpr int N = kPackSize<T>;
  static constexpr int kInputs = cmx_arity_of(kFormula).inputs,
                       kOutputs = cmx_arity_of(kFormula).outputs;
  Operand<T> outputs[kOutputs];
  Input<T, N> inputs[kInputs];
  T alpha, beta;
  Divisor group;
  unsigned mixed;  // a bit for each input that has the other precision

  __device__ Pack<T> load_other(const Input<T, N> &in, Spot s) const {
    using Other = std::conditional_t<sizeof(T) == sizeof(float), double, float>;
    const Other *from =
        reinterpret_cast<const Other *>(in.data) + s.row * in.row_step + s.col * in.col_step;
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < N; i++) pack.at[i] = T(i < s.count ? from[i * in.col_step] : 1);
    return pack;
  }

  __device__ Pack<T> load_groups(const Input<T, N> &in, Spot s) const {
    const int64_t col = group.quotient(s.col);
    const T *from = in.at(s.row, col);
    int left = int(cmx_min((col + 1) * group.value - s.col, N));
    Pack<T> pack = {};
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < s.count) pack.at[i] = *from;
      if (--left == 0) left = int(cmx_min(group.value, N)), from += in.col_step;
    }
    return pack;
  }

  __device__ void operator()(Spot s) const {
    Pack<T> from[kInputs], to[kOutputs];
#pragma unroll
    for (int k = 0; k < kInputs; k++)
      from[k] = cmx_map_takes_groups(kFormula) && k > 0       ? load_groups(inputs[k], s)
                : cmx_map_mixes(kFormula) && (mixed >> k & 1) ? load_other(inputs[k], s)
                                                              : inputs[k].load(s);
#pragma unroll
    for (int i = 0; i < N; i++) {
      T in[kInputs], out[kOutputs];
#pragma unroll
      for (int k = 0; k < kInputs; k++) in[k] = from[k].at[i];
      evaluate<kFormula>(out, in, alpha, beta);
#pragma unroll
      for (int k = 0; k < kOutputs; k++) to[k].at[i] = out[k];
    }
#pragma unroll
    for (int k = 0; k < kOutputs; k++) {
      if (k == 0 || outputs[k].data != nullptr) outputs[k].store(s, to[k]);
    }
  }
};

// One kernel serves half and bfloat16, whose inputs may also be float.
template <cmx_map kFormula>
struct MapPack16 {
  static constexpr int kInputs = cmx_arity_of(kFormula).inputs;
  Operand16 out, inputs[kInputs];
  float alpha, beta;

  __device__ void operator()(Spot s) const {
    Operand16::Loaded loaded[kInputs];
    Operand16::Floats from[kInputs], to;
#pragma unroll
    for (int k = 0; k < kInputs; k++) loaded[k] = inputs[k].start_load(s);
#pragma unroll
    for (int k = 0; k < kInputs; k++) from[k] = inputs[k].finish_load(loaded[k], s, 1);
#pragma unroll
    for (int i = 0; i < Operand16::N; i++) {
      float in[kInputs];
#pragma unroll
      for (int k = 0; k < kInputs; k++) in[k] = from[k].at[i];
      evaluate<kFormula>(&to.at[i], in, alpha, beta);
    }
    out.store(s, to);
  }
};

template <cmx_map kFormula>
cudaError_t map_16bit(const Target &target, const cmx_map_task &task, const cmx_map_layout &map) {
  MapPack16<kFormula> body = {Operand16(map.outputs[0]), {}, float(task.alpha), float(task.beta)};
  for (int k = 0; k < body.kInputs; k++) body.inputs[k] = Operand16(map.inputs[k]);
  return for_each_pack<Operand16::N>(target, map.outputs[0], body);
}

template <cmx_map kFormula, class T>
cudaError_t map_as(const Target &target, const cmx_map_task &task, const cmx_map_layout &map) {
  MapPack<kFormula, T> body = {{}, {}, T(task.alpha), T(task.beta), Divisor(map.group), 0};
  for (int k = 0; k < body.kOutputs; k++) body.outputs[k] = Operand<T>(map.outputs[k]);
  for (int k = 0; k < body.kInputs; k++) {
    body.inputs[k] = Input<T, kPackSize<T>>(map.inputs[k]);
    body.mixed |= (cmx_view_is_present(&map.inputs[k]) &&
                   map.inputs[k].dtype != cmx_map_subject(&task)->dtype)
                  << k;
  }
  return for_each_pack<kPackSize<T>>(target, map.outputs[0], body);
}

template <cmx_map kFormula>
cudaError_t launch_map(const Target &target, const cmx_map_task &task, const cmx_map_layout &map) {
  const CuDtype type = cmx_map_subject(&task)->dtype;
  if constexpr (cmx_map_fuses(kFormula)) {
    if (cmx_dtype_is_16bit(type)) return map_16bit<kFormula>(target, task, map);
  }
  if constexpr (cmx_arity_of(kFormula).sums > 0 || cmx_arity_of(kFormula).broadcast > 0) {
    return map_by_columns(target, task, map);
  } else {
    return with_real(
        type, [&](auto real) { return map_as<kFormula, decltype(real)>(target, task, map); });
  }
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_map(const cmx_cuda_target *target, const cmx_map_task *task) {
  cmx_map_layout map;
  cmx_init_map_layout(&map, task);
  if (cmx_map_transposes(task->formula) && cmx_view_is_transposed(&map.inputs[0]))
    return cmx::map_by_columns(*target, *task, map);
  return cmx::with_formula(task->formula, [&](auto formula) {
    return cmx::launch_map<decltype(formula)::value>(*target, *task, map);
  });
}
