// Reports the library's version and how it was built.
#include "cumatrix/version.h"

#include <stddef.h>

#include "config.h"

const char *CuBuild_Version(void) { return CUMATRIX_VERSION; }
const char *CuBuild_Cuda(void) { return CMX_CUDA_DESCRIPTION; }
const char *CuBuild_Blas(void) { return CMX_BLAS_DESCRIPTION; }

const char *CuBuild_Lapack(void) { return CMX_LAPACK_DESCRIPTION; }
