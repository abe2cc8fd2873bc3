// Values to weights, or back.
#include "base/weights.h"
#include "cudamatrix/cuda/pack.cuh"

namespace cmx {
namespace {

struct FindScale {
  cmx_weights_task task;
  __device__ void operator()(Spot s) const {
    cmx_weights_scales(&task.to)[s.col] = cmx_scale_of_row(&task.from, s.col, task.to.dtype);
  }
};

struct Move {
  cmx_weights_task task;
  __device__ void operator()(Spot s) const { cmx_move_weight(&task, s.row, s.col); }
};

}  // namespace
}  // namespace cmx

cudaError_t cmx_cuda_weights(const cmx::Target *target, const cmx_weights_task *task) {
  const cmx_view *to = &task->to;
  if (task->stores) {
    const cmx_view scales =
        cmx_view_tight(cmx_weights_scales(to), 1, to->rows, kCuFloat, to->device);
    CMX_CUDA_TRY(cmx::for_each_pack<1>(*target, scales, cmx::FindScale{*task}));
  }
  return cmx::for_each_pack<1>(*target, *to, cmx::Move{*task});
}
