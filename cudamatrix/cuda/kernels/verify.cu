// Computes test patterns and reference results (base/task/verify.h), one element per thread.
#include "base/task/verify.h"
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

struct Verify {
  cmx_verify_task task;
  __device__ void operator()(Spot s) const { cmx_verify_element(&task, s.row, s.col); }
};

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_verify(const cmx_cuda_target *target, const cmx_verify_task *task) {
  return cmx::for_each_pack<1>(*target, task->out, cmx::Verify{*task});
}
