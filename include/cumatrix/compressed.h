/* A matrix held as 8- or 16-bit codes, on the host or a GPU: for activations that wait for the
 * backward pass. The compressed formats of files are another thing, in files.h. */
#ifndef CUMATRIX_COMPRESSED_H_
#define CUMATRIX_COMPRESSED_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* The values are Kaldi's. */
typedef int32_t CuCodeType;
enum { kCuCodeInt8 = 1, kCuCodeUint8 = 2, kCuCodeInt16 = 3, kCuCodeUint16 = 4 };

/* Read the public fields freely. As with a CuMatrix, a copy of the struct names the same memory. */
typedef struct CuCompressedMatrix {
  int64_t rows;
  int64_t cols;
  double range; /* the value of the largest code */
  CuCodeType code_type;
  bool saturates;
  CuMatrix private_codes;
  uint64_t private_reserved[4];
} CuCompressedMatrix;

/* Makes *c empty. Its codes will be steps of `range` over the largest code. A value beyond them
 * takes the nearest if `saturates`, and otherwise wraps round. A range of 0, for kCuCodeUint8 only,
 * keeps just whether a value is above 0, and gives back 1 or 0. The old *c is not read. */
CuStatus CuCompressedMatrix_Init(CuCompressedMatrix *c, CuCodeType code_type, double range,
                                 bool saturates);

/* Releases the codes and sets *c to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuCompressedMatrix_Free(CuCompressedMatrix *c);

/* Stores a float or double m, on m's device. Ties round to even, and NaN becomes 0. */
CuStatus CuCompressedMatrix_CopyFromMat(CuCompressedMatrix *c, CuMatrix m);

/* m = what c holds, for m of its shape and on its device. */
CuStatus CuCompressedMatrix_CopyToMat(CuMatrix m, CuCompressedMatrix c);

CUMATRIX_END_API

#endif /* CUMATRIX_COMPRESSED_H_ */
