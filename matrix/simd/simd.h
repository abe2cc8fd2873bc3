// This compilation's kernels, as matrix/kernels.h describes them.
#pragma once

#include "matrix/kernels.h"
#include "matrix/simd/span.h"

void CMX_SIMD(copy_block)(const cmx_view *to, const cmx_view *from);
void CMX_SIMD(map)(const cmx_task *task);
void CMX_SIMD(reduce)(const cmx_task *task);
CuStatus CMX_SIMD(softmax)(const cmx_task *task);
CuStatus CMX_SIMD(diag_product)(const cmx_task *task);
CuStatus CMX_SIMD(gemm)(const cmx_task *task);
void CMX_SIMD(small_gemm)(const cmx_task *task);

// One run of a reduction, on the calling thread. A formula with one input ignores b.
double CMX_SIMD(reduce_run)(cmx_reduction formula, const span *a, const span *b, int64_t n,
                            real alpha);

static inline CuStatus cmx_no_workspace(void) {
  return cmx_fail(kCuErrorOutOfMemory, "there is no host memory for the workspace");
}
