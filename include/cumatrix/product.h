/* Products other than gemm.h's, of float or double operands.
 *
 * The operands share one type and device, and the output overlaps no input. As in the BLAS,
 * beta = 0 does not read the old output, and alpha = 0 does not read the inputs. The thread's math
 * mode applies only where a function says so. */
#ifndef CUMATRIX_PRODUCT_H_
#define CUMATRIX_PRODUCT_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* v = alpha * op(a) * x + beta * v. */
CuStatus CuVector_AddMatVec(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuVector x,
                            double beta);

/* m[r, c] += alpha * x[r] * y[c]. */
CuStatus CuMatrix_AddVecVec(CuMatrix m, double alpha, CuVector x, CuVector y);

/* The lower triangle of m, with the diagonal, = that of alpha * op(a) * op(a)' + beta * m, in the
 * thread's math mode. The upper triangle may be overwritten, where Kaldi keeps it. */
CuStatus CuMatrix_SymAddMat2(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, double beta);

/* m = alpha * op(a) * op(b) * op(c) + beta * m, bracketed whichever way is cheaper, in the thread's
 * math mode. */
CuStatus CuMatrix_AddMatMatMat(CuMatrix m, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                               CuTranspose tb, CuMatrix c, CuTranspose tc, double beta);

/* v = alpha * diag(op(a) * op(b)) + beta * v, without forming the product. For v of length n,
 * op(a) is n x k and op(b) is k x n. */
CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta);

/* v = alpha * diag(op(a) * op(a)') + beta * v: the squared norms of the rows of op(a). */
CuStatus CuVector_AddDiagMat2(CuVector v, double alpha, CuMatrix a, CuTranspose ta, double beta);

/* *result = x' * a * y. It waits for a GPU. */
CuStatus CuVector_VecMatVec(CuVector x, CuMatrix a, CuVector y, double *result);

/* *trace = the trace of a * op(b), without forming the product. It waits for a GPU. */
CuStatus CuMatrix_TraceMatMat(CuMatrix a, CuMatrix b, CuTranspose tb, double *trace);

/* *trace = the trace of op(a) * op(b) * op(c), through one product. It waits for a GPU. */
CuStatus CuMatrix_TraceMatMatMat(CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb, CuMatrix c,
                                 CuTranspose tc, double *trace);

/* The same for four matrices, through two products. */
CuStatus CuMatrix_TraceMatMatMatMat(CuMatrix a, CuTranspose ta, CuMatrix b, CuTranspose tb,
                                    CuMatrix c, CuTranspose tc, CuMatrix d, CuTranspose td,
                                    double *trace);

CUMATRIX_END_API

#endif /* CUMATRIX_PRODUCT_H_ */
