#include "cumatrix/product.h"

#include "cudamatrix/submit.h"

CuStatus CuMatrix_AddMatMat(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                            CuTranspose tb, double beta) {
  const cmx_task task = {.primitive = kCmxGemm,
                         .out = cmx_matrix("c", &c),
                         .a = cmx_matrix_op("a", &a, ta),
                         .b = cmx_matrix_op("b", &b, tb),
                         .alpha = alpha,
                         .beta = beta};
  return cmx_submit(__func__, &task);
}

CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta) {
  const cmx_task task = {.primitive = kCmxDiagProduct,
                         .out = cmx_vector("v", &v),
                         .a = cmx_matrix_op("a", &a, ta),
                         .b = cmx_matrix_op("b", &b, tb),
                         .alpha = alpha,
                         .beta = beta};
  return cmx_submit(__func__, &task);
}
