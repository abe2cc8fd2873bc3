/* Matrix-vector products, outer products, traces and the other products that gemm.h does not cover,
 * in float and double.
 *
 * The operands must have the same type and device, and the output must not overlap an input. As in
 * the BLAS, the output is not read if beta is 0, and the inputs are not read if alpha is 0. The
 * thread's math mode applies only where a function says so. */
#ifndef CUMATRIX_PRODUCT_H_
#define CUMATRIX_PRODUCT_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* v = alpha * op(a) * x + beta * v. */
CuStatus CuVector_AddMatVec(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                            double beta);

/* m[r, c] += alpha * x[r] * y[c]. */
CuStatus CuMatrix_AddVecVec(CuMatrix m, double alpha, CuVector x, CuVector y);

/* Sets the lower triangle of m, including the diagonal, to that of
 * alpha * op(a) * op(a)' + beta * m, using the thread's math mode. Unlike in Kaldi, the upper
 * triangle may be overwritten. */
CuStatus CuMatrix_SymAddMat2(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, double beta);

/* m = alpha * op(a) * op(b) * op(c) + beta * m, using the thread's math mode. The two products are
 * done in whichever order is cheaper. */
CuStatus CuMatrix_AddMatMatMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                               CuTranspose tb, CuMatrix c, CuTranspose tc, double beta);

/* v = alpha * diag(op(a) * op(b)) + beta * v, without forming the product. For v of length n,
 * op(a) is n x k and op(b) is k x n. */
CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta);

/* v = alpha * diag(op(a) * op(a)') + beta * v: the squared norms of the rows of op(a). */
CuStatus CuVector_AddDiagMat2(CuVector v, double alpha, CuMatrix a, CuTranspose ta, double beta);

/* *result = x' * a * y. The call waits for the GPU. */
CuStatus CuVector_VecMatVec(CuVector x, CuMatrix a, CuVector y, double *result);

/* *trace = the trace of a * op(b), without forming the product. The call waits for the GPU. */
CuStatus CuMatrix_TraceMatMat(CuMatrix a, CuMatrix b, CuTranspose tb, double *trace);

/* *trace = the trace of op(a) * op(b) * op(c), which takes one matrix product. The call waits for
 * the GPU. */
CuStatus CuMatrix_TraceMatMatMat(CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb, CuMatrix c,
                                 CuTranspose tc, double *trace);

/* *trace = the trace of op(a) * op(b) * op(c) * op(d), which takes two matrix products. The call
 * waits for the GPU. */
CuStatus CuMatrix_TraceMatMatMatMat(CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb,
                                    CuMatrix c, CuTranspose tc, CuMatrix d, CuTranspose td,
                                    double *trace);

CUMATRIX_END_API

#endif /* CUMATRIX_PRODUCT_H_ */
