// The table of kernels for one instruction set and precision.
#include "matrix/simd/simd.h"

#define ENTRY(name) .name = CMX_SIMD(name),
// clang-format off
#define OTHER_KERNELS(X)                                                            \
  X(fill_run) X(map_run) X(sum_run) X(dot_run) X(softmax_run)                       \
  X(copy_block) X(run_steps) X(small_gemm) X(dot_gemm) X(fused_gemm)    \
  X(convolve_small_groups) X(small_eigen) X(uses_dot_products)
// clang-format on

const cmx_kernels CMX_SIMD(kernels) = {CMX_SIMD_KERNELS(ENTRY) OTHER_KERNELS(ENTRY)};
