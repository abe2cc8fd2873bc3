// Quantises values to the 8-bit or 16-bit codes of a CuCompressedMatrix, and dequantises them. A
// pack is 16 bytes of the uncompressed operand.
#include "base/task/codes.h"
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

template <bool kToCodes, class To, class From, int N>
struct Convert {
  Operand<To, N> to;
  Operand<From, N> from;
  cmx_coding coding;

  __device__ void operator()(Spot s) const {
    const Pack<From, N> given = from.load(s);
    Pack<To, N> result;
#pragma unroll
    for (int i = 0; i < N; i++) {
      result.at[i] = kToCodes ? To(cmx_encode(&coding, given.at[i]))
                              : To(cmx_decode(&coding, int32_t(given.at[i])));
    }
    to.store(s, result);
  }
};

template <bool kToCodes, class To, class From>
cudaError_t convert(const Target &target, const cmx_code_task &task) {
  constexpr int N = kToCodes ? kPackSize<From> : kPackSize<To>;
  return for_each_pack<N, 4>(
      target, task.to,
      Convert<kToCodes, To, From, N>{Operand<To, N>(task.to), Operand<From, N>(task.from),
                                     task.coding});
}

template <class Code>
cudaError_t with_codes(const Target &target, const cmx_code_task &task) {
  return with_real((task.encodes ? task.from : task.to).dtype, [&](auto real) {
    using Real = decltype(real);
    return task.encodes ? convert<true, Code, Real>(target, task)
                        : convert<false, Real, Code>(target, task);
  });
}

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_code(const cmx::Target *target, const cmx_code_task *task) {
  return task->coding.count > 1 << 8 ? cmx::with_codes<uint16_t>(*target, *task)
                                     : cmx::with_codes<uint8_t>(*target, *task);
}
