/* The version and build configuration of the library. */
#ifndef CUMATRIX_VERSION_H_
#define CUMATRIX_VERSION_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

#define CUMATRIX_VERSION "0.3.0"

/* Returns the version of the library at run time, which may be later than CUMATRIX_VERSION. */
const char *CuBuild_Version(void);

/* Returns the CUDA toolkit version and the architectures of this build, such as "13.0 for sm_80
 * sm_90", or NULL in a build without CUDA. */
const char *CuBuild_Cuda(void);

/* Returns the linker flags of this build's BLAS, such as "-lopenblas", or NULL if it has none. */
const char *CuBuild_Blas(void);

/* Returns the linker flags of this build's LAPACKE, or NULL if it has none. Factorisations on the
 * host need LAPACKE. */
const char *CuBuild_Lapack(void);

CUMATRIX_END_API

#endif /* CUMATRIX_VERSION_H_ */
