// Checks at compile time that the public structs keep their layouts. Programs are compiled against
// these sizes and offsets, so they can never change.
#include <stddef.h>

#include "cumatrix/cumatrix.h"

#define FROZEN(type, field, offset) \
  _Static_assert(offsetof(type, field) == (offset), #field " moved")
_Static_assert(sizeof(CuVector) == 64 && sizeof(CuMatrix) == 64, "an object changed size");
FROZEN(CuVector, data, 0);
FROZEN(CuVector, dim, 8);
FROZEN(CuVector, stride, 16);
FROZEN(CuVector, dtype, 24);
FROZEN(CuVector, device, 28);
FROZEN(CuMatrix, data, 0);
FROZEN(CuMatrix, rows, 8);
FROZEN(CuMatrix, cols, 16);
FROZEN(CuMatrix, stride, 24);
FROZEN(CuMatrix, dtype, 32);
FROZEN(CuMatrix, device, 36);
_Static_assert(sizeof(CuDeviceProperties) == 384 && sizeof(CuMemoryUsage) == 128 &&
                   sizeof(CuDifference) == 64 && sizeof(CuProfileEntry) == 128,
               "a report changed size");
_Static_assert(sizeof(CuSparseMatrix) == 256 && sizeof(CuCompressedMatrix) == 128 &&
                   sizeof(CuFile) == 40 && sizeof(CuGraph) == 32 && sizeof(CuGraphStats) == 128,
               "an object changed size");
