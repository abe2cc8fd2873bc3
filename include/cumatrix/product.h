/* Products of float or double matrices.
 *
 * The operands share one type and device, and the output overlaps no input. As in the BLAS,
 * beta = 0 does not read the old output, and alpha = 0 does not read the inputs. */
#ifndef CUMATRIX_PRODUCT_H_
#define CUMATRIX_PRODUCT_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* c = alpha * op(a) * op(b) + beta * c. Float products are computed in true float, never TF32. */
CuStatus CuMatrix_AddMatMat(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                            CuTranspose tb, double beta);

/* v = alpha * diag(op(a) * op(b)) + beta * v, without forming the product. For v of length n,
 * op(a) is n x k and op(b) is k x n. */
CuStatus CuVector_AddDiagMatMat(CuVector v, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                                CuTranspose tb, double beta);

CUMATRIX_END_API

#endif /* CUMATRIX_PRODUCT_H_ */
