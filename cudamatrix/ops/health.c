// Tests that a GPU still computes, by comparing a small product with the host's.
#include "cudamatrix/ops/compose.h"

enum { kSide = 50, kInner = 100 };

// `operands` holds A above B, on the host. `product` gets A * B' there.
static CuStatus multiply_on(CuDevice d, CuMatrix operands, CuMatrix product) {
  const CuMatrix both = cmx_temporary_on(d, 2 * kSide, kInner, kCuFloat),
                 result = cmx_temporary_on(d, kSide, kSide, kCuFloat);
  CMX_TRY(CuMatrix_CopyFromMat(both, operands, kCuNoTrans));
  CMX_TRY(cmx_multiply(result, 1, CuMatrix_RowRange(both, 0, kSide), kCuNoTrans,
                       CuMatrix_RowRange(both, kSide, kSide), kCuTrans, 0));
  return CuMatrix_CopyFromMat(product, result, kCuNoTrans);
}

static CuStatus check_health(void) {
  const CuMatrix operands = cmx_temporary(2 * kSide, kInner),
                 expected = cmx_temporary(kSide, kSide), actual = cmx_temporary(kSide, kSide);
  CuDifference error;
  CMX_TRY(CuMatrix_SetPattern(operands, 0));
  CMX_TRY(multiply_on(kCuHost, operands, expected));
  CMX_TRY(multiply_on(CuDevice_Selected(), operands, actual));
  CMX_TRY(CuMatrix_Difference(actual, expected, &error));
  if (error.frobenius <= 0.01) return kCuOk;
  return cmx_fail(kCuErrorCuda,
                  "the device's product differs from the host's by a relative error of %g",
                  error.frobenius);
}

// Without arguments, temporaries are float and on the host.
CuStatus CuDevice_CheckGpuHealth(void) { return CMX_COMPOSE(check_health(), kCmxNoArguments); }
