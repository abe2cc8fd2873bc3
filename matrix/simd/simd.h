// Declares the kernels of one instruction set and precision. matrix/kernels.h describes them.
#pragma once

#include "matrix/kernels.h"
#include "matrix/simd/span.h"

void CMX_SIMD(fill_run)(void *to, int64_t n, double value);
void CMX_SIMD(map_run)(cmx_map formula, void *out, const void *const in[kCmxStepInputs], int64_t n,
                       double alpha, double beta);
double CMX_SIMD(sum_run)(const void *a, int64_t n);
double CMX_SIMD(dot_run)(const void *a, const void *b, int64_t n);
void CMX_SIMD(softmax_run)(void *out, const void *in, int64_t n);
void CMX_SIMD(copy_block)(const cmx_view *to, const cmx_view *from);
int64_t CMX_SIMD(run_steps)(const cmx_fused_task *task, cmx_block block);
CuStatus CMX_SIMD(small_gemm)(const cmx_gemm_task *task);
CuStatus CMX_SIMD(dot_gemm)(const cmx_gemm_task *task);
CuStatus CMX_SIMD(fused_gemm)(const cmx_fused_task *task, bool with_steps, int64_t *finished_cols);
CuStatus CMX_SIMD(convolve_small_groups)(const cmx_gemm_task *task);
bool CMX_SIMD(small_eigen)(const cmx_factorise_task *task);
bool CMX_SIMD(uses_dot_products)(CuDtype t);

#define DECLARE(name) CuStatus CMX_SIMD(name)(const cmx_##name##_task *task);
CMX_SIMD_KERNELS(DECLARE)
#undef DECLARE

typedef struct {
  span a, b, out;  // the last two have no data where the formula does not take them
  real alpha, beta;
  int64_t diagonal;  // the diagonal's position in the run, for formulas that use the identity
} reduce_operands;

// Reduces one run of elements on the calling thread.
double CMX_SIMD(reduce_run)(cmx_reduction formula, const reduce_operands *operands, int64_t n);

static inline CuStatus cmx_no_workspace(void) {
  return cmx_fail(kCuErrorOutOfMemory, "there is no host memory for the workspace");
}
