#include "matrix/simd/simd.h"

const cmx_kernels CMX_SIMD(kernels) = {
    .copy_block = CMX_SIMD(copy_block),
    .run_steps = CMX_SIMD(run_steps),
    .run =
        {
            [kCmxMap] = CMX_SIMD(map),
            [kCmxRandom] = CMX_SIMD(random),
            [kCmxReduce] = CMX_SIMD(reduce),
            [kCmxPool] = CMX_SIMD(pool),
            [kCmxRank] = CMX_SIMD(rank),
            [kCmxSoftmax] = CMX_SIMD(softmax),
            [kCmxNormalize] = CMX_SIMD(normalize),
            [kCmxGatherRows] = CMX_SIMD(gather_rows),
            [kCmxGatherColumns] = CMX_SIMD(gather_columns),
            [kCmxScatter] = CMX_SIMD(scatter_rows),
            [kCmxDiagProduct] = CMX_SIMD(diag_product),
            [kCmxSparse] = CMX_SIMD(sparse),
            [kCmxGemm] = CMX_SIMD(gemm),
        },
    .small_gemm = CMX_SIMD(small_gemm),
};
