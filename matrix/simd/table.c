#include "matrix/simd/simd.h"

#define ENTRY(name) .name = CMX_SIMD(name),

const cmx_kernels CMX_SIMD(kernels) = {CMX_SIMD_KERNELS(ENTRY) ENTRY(copy_block) ENTRY(run_steps)
                                           ENTRY(small_gemm)};
