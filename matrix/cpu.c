#include "matrix/cpu.h"

#include "matrix/blocks.h"
#include "matrix/kernels.h"

CMX_INLINE CuStatus run_as(CuDtype t, const cmx_task *task) {
  return cmx_kernels_for(t)->run[task->primitive](task);
}

// A map with no input has the instruction set's widest stores. memset has better ones for zeros.
static CuStatus fill(const cmx_task *task) {
  const cmx_view *out = &task->out;
  if (out->rows * out->cols > kCmxBlockElements && task->alpha != 0 && out->col_step == 1 &&
      (kCmxArithmeticTypes >> out->dtype & 1)) {
    const cmx_view operands[2] = {*out};
    return run_as(out->dtype, &(cmx_task){kCmxMap, kCmxMapScale, .alpha = task->alpha,
                                          .list = operands, .listed = 2, .lead = out});
  }
  cmx_cpu_fill(task);
  return kCuOk;
}

static CuStatus run_indexed(const cmx_task *task) {
  if (task->index.kind == kCmxCells) return cmx_cpu_elements(task);
  CMX_TRY(run_as(task->a.dtype, task));
  return cmx_cpu_check_indexes(task);
}

CuStatus cmx_cpu_run(const cmx_task *task) {
  switch (task->primitive) {
    case kCmxFill: return fill(task);
    case kCmxCount: cmx_cpu_count(task); return kCuOk;
    case kCmxCopy: cmx_cpu_copy(task); return kCuOk;
    case kCmxTriangle: cmx_cpu_triangle(task); return kCuOk;
    case kCmxRandom: return run_as(task->out.dtype, task);
    case kCmxVerify: cmx_cpu_verify(task); return kCuOk;
    case kCmxElements: return cmx_cpu_elements(task);
    case kCmxSparse: return cmx_cpu_sparse(task);
    case kCmxFactorise: return cmx_cpu_factorise(task);
    case kCmxCode: cmx_cpu_code(task); return kCuOk;
    case kCmxGemm: return cmx_cpu_gemm(task);
    case kCmxFused: return cmx_cpu_fused(task);
    case kCmxMap:
      return run_as(cmx_map_needs_double(task->variant) ? kCuDouble : task->lead->dtype, task);
    case kCmxPool:
    case kCmxGatherRows:
    case kCmxGatherColumns:
    case kCmxScatter: return run_indexed(task);
    default: return run_as(task->a.dtype == kCuInt32 ? kCuDouble : task->a.dtype, task);
  }
}
