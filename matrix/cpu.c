#include "matrix/cpu.h"

#include "matrix/kernels.h"

CuStatus cmx_cpu_run(const cmx_task *task) {
  switch (task->primitive) {
    case kCmxFill: cmx_cpu_fill(task); return kCuOk;
    case kCmxCopy: cmx_cpu_copy(task); return kCuOk;
    case kCmxMap: cmx_kernels_for(task->a.dtype)->map(task); return kCuOk;
    case kCmxRandom: cmx_cpu_random(task); return kCuOk;
    case kCmxReduce: cmx_kernels_for(task->a.dtype)->reduce(task); return kCuOk;
    case kCmxSoftmax: return cmx_kernels_for(task->a.dtype)->softmax(task);
    case kCmxDiagProduct: return cmx_kernels_for(task->a.dtype)->diag_product(task);
    case kCmxVerify: cmx_cpu_verify(task); return kCuOk;
    default: return cmx_cpu_gemm(task);
  }
}
