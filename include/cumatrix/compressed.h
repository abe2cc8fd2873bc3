/* A matrix quantised to 8-bit or 16-bit integer codes, on the host or a GPU. It saves memory for
 * activations that are kept for the backward pass. It is unrelated to the compressed file formats
 * of files.h. */
#ifndef CUMATRIX_COMPRESSED_H_
#define CUMATRIX_COMPRESSED_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* The integer type of the codes. The constants have the same values as Kaldi's. */
typedef int32_t CuCodeType;
enum { kCuCodeInt8 = 1, kCuCodeUint8 = 2, kCuCodeInt16 = 3, kCuCodeUint16 = 4 };

/* The public fields may be read. As with a CuMatrix, a copy of the struct refers to the same
 * memory. */
typedef struct CuCompressedMatrix {
  int64_t rows;
  int64_t cols;
  double range; /* the value that the largest code represents */
  CuCodeType code_type;
  bool saturates;
  CuMatrix private_codes;
  uint64_t private_reserved[4];
} CuCompressedMatrix;

/* Initialises *c as an empty matrix, without reading its previous contents. The quantisation step
 * is `range` divided by the largest code. A value outside the range is clamped if `saturates` is
 * true, and wraps around otherwise.
 *
 * A range of 0 is allowed only with kCuCodeUint8. It stores just whether each value is positive,
 * and decodes to 1 or 0. */
CuStatus CuCompressedMatrix_Init(CuCompressedMatrix *c, CuCodeType code_type, double range,
                                 bool saturates);

/* Releases the codes and sets *c to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuCompressedMatrix_Free(CuCompressedMatrix *c);

/* Quantises the float or double matrix m into *c, on m's device. Ties round to even, and NaN
 * becomes 0. */
CuStatus CuCompressedMatrix_CopyFromMat(CuCompressedMatrix *c, CuMatrix m);

/* Decodes c into m, which must have the same shape and device. */
CuStatus CuCompressedMatrix_CopyToMat(CuMatrix m, CuCompressedMatrix c);

CUMATRIX_END_API

#endif /* CUMATRIX_COMPRESSED_H_ */
