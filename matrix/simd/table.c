#include "matrix/simd/simd.h"

const cmx_kernels CMX_SIMD(kernels) = {
    .copy_block = CMX_SIMD(copy_block),
    .map = CMX_SIMD(map),
    .reduce = CMX_SIMD(reduce),
    .softmax = CMX_SIMD(softmax),
    .diag_product = CMX_SIMD(diag_product),
    .gemm = CMX_SIMD(gemm),
    .small_gemm = CMX_SIMD(small_gemm),
};
