// Chooses who does a matrix product on the host.
#include "base/gemm.h"

#include "matrix/cpu.h"
#include "matrix/kernels.h"

CMX_INLINE CuStatus multiply(const cmx_gemm_task *task) {
  const cmx_kernels *kernels = cmx_kernels_for(cmx_dtype_part(task->a.dtype));
  const bool small =
      (kCmxArithmeticTypes >> task->a.dtype & 1) && task->out.cols > 1 &&
      cmx_max(task->a.cols, cmx_max(task->out.rows, task->out.cols)) <= kCmxSmallProduct;
  if (!small) return cmx_blas_gemm(task) ? kCuOk : kernels->gemm(task);
  kernels->small_gemm(task);
  return kCuOk;
}

CuStatus cmx_cpu_gemm(const cmx_gemm_task *task) {
  if (task->batch == NULL) return multiply(task);
  for (int64_t i = 0; i < task->batch->count; i++) {
    const cmx_gemm_task member = cmx_batch_member(task, i);
    CMX_TRY(multiply(&member));
  }
  return kCuOk;
}
