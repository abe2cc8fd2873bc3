// This compilation's kernels, as matrix/kernels.h describes them.
#pragma once

#include "matrix/kernels.h"
#include "matrix/simd/span.h"

void CMX_SIMD(copy_block)(const cmx_view *to, const cmx_view *from);
CuStatus CMX_SIMD(map)(const cmx_task *task);
int64_t CMX_SIMD(run_steps)(const cmx_task *task, cmx_block block);
CuStatus CMX_SIMD(random)(const cmx_task *task);
CuStatus CMX_SIMD(reduce)(const cmx_task *task);
CuStatus CMX_SIMD(pool)(const cmx_task *task);
CuStatus CMX_SIMD(rank)(const cmx_task *task);
CuStatus CMX_SIMD(normalize)(const cmx_task *task);
CuStatus CMX_SIMD(gather_rows)(const cmx_task *task);
CuStatus CMX_SIMD(gather_columns)(const cmx_task *task);
CuStatus CMX_SIMD(scatter_rows)(const cmx_task *task);
CuStatus CMX_SIMD(softmax)(const cmx_task *task);
CuStatus CMX_SIMD(diag_product)(const cmx_task *task);
CuStatus CMX_SIMD(sparse)(const cmx_task *task);
CuStatus CMX_SIMD(gemm)(const cmx_task *task);
void CMX_SIMD(small_gemm)(const cmx_task *task);

typedef struct {
  span a, b, out;  // the last two have no data where the formula does not take them
  real alpha, beta;
  int64_t diagonal;  // its place in the run, for a formula that marks it
} reduce_operands;

// The total of one run of a reduction, on the calling thread.
double CMX_SIMD(reduce_run)(cmx_reduction formula, const reduce_operands *operands, int64_t n);

static inline CuStatus cmx_no_workspace(void) {
  return cmx_fail(kCuErrorOutOfMemory, "there is no host memory for the workspace");
}
