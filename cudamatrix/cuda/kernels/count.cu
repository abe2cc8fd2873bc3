// Writes an arithmetic sequence to each row of an int32 matrix, or adds one to it.
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

struct CountUp {
  Operand<uint32_t> out;
  uint32_t base, rise;
  bool adds;
  __device__ void operator()(Spot s) const {
    Pack<uint32_t> pack = adds ? out.load(s) : Pack<uint32_t>{};
#pragma unroll
    for (int i = 0; i < kPackSize<uint32_t>; i++) pack.at[i] += base + rise * uint32_t(s.col + i);
    out.store(s, pack);
  }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_count(const Target *target, const cmx_count_task *task) {
  const CountUp count = {Operand<uint32_t>(task->out), uint32_t(task->start), uint32_t(task->rise),
                         task->adds};
  return for_each_pack<kPackSize<uint32_t>>(*target, task->out, count);
}
