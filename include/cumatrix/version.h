/* What this copy of the library is. */
#ifndef CUMATRIX_VERSION_H_
#define CUMATRIX_VERSION_H_

#include "cumatrix/api.h"

CUMATRIX_BEGIN_API

#define CUMATRIX_VERSION "0.2.0"

/* The version of the library that is running, which may be later than CUMATRIX_VERSION. */
const char *CuBuild_Version(void);

/* The CUDA toolkit and architectures built in, such as "13.0 for sm_80 sm_90"; NULL if none. */
const char *CuBuild_Cuda(void);

/* The linker flags of the BLAS built in, such as "-lopenblas"; NULL if none. */
const char *CuBuild_Blas(void);

/* The same for LAPACKE, without which there are no factorisations on the host. */
const char *CuBuild_Lapack(void);

CUMATRIX_END_API

#endif /* CUMATRIX_VERSION_H_ */
