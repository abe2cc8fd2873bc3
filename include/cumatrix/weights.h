/* Constant weights, laid out once for the product y = x * m', in float or a smaller format.
 * docs/gemm.md helps to choose a format, and gives the error bounds. */
#ifndef CUMATRIX_WEIGHTS_H_
#define CUMATRIX_WEIGHTS_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

typedef int32_t CuWeightFormat;
enum {
  kCuWeightsFloat = 0,    /* 4 bytes each. A GPU may hold two halves: 22 bits or more. */
  kCuWeightsHalf = 1,     /* 2 bytes: 11 significant bits, in any range. A GPU rounds x too. */
  kCuWeightsBFloat16 = 2, /* 2 bytes: 8 significant bits. A product may round x likewise. */
  kCuWeightsInt8 = 3      /* 1 byte, and a scale for each row. A product may quantise x too. */
};

/* Read the public fields freely. As with a CuMatrix, a copy of the struct names the same memory. It
 * never changes, so any threads and streams may use it at once. */
typedef struct CuWeights {
  int64_t rows;  /* outputs */
  int64_t cols;  /* inputs */
  int64_t bytes; /* of memory that it holds */
  CuWeightFormat format;
  CuDevice device;
  CuVector private_storage;
  uint64_t private_reserved[4];
} CuWeights;

/* Makes *w a copy of m, on m's device; m may then go. m has a row for each output, as Kaldi and
 * PyTorch store it, and is float, double, half or bfloat16. For int8, a row with a value that is
 * not finite in float is refused by its number. On a GPU this waits until *w is ready. It cannot be
 * recorded. The old *w is not read, and after a failure it is `{0}`. */
CuStatus CuWeights_Init(CuWeights *w, CuMatrix m, CuWeightFormat f);

/* Releases the memory and sets *w to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuWeights_Free(CuWeights *w);

/* m = the values that w holds, for a float, double, half or bfloat16 m of its shape and device. */
CuStatus CuWeights_CopyToMat(CuMatrix m, CuWeights w);

/* y = alpha * x * m' + beta * y, where w holds m. x and y are both float, both half or both
 * bfloat16, whatever w's format, and do not overlap. The math mode does not apply. beta = 0 does
 * not read the old y, and alpha = 0 does not read x. With int8 weights, an infinity or NaN in a row
 * of x may make all of that row of y NaN. */
CuStatus CuMatrix_AddMatWeights(CuMatrix y, double alpha, CuMatrix x, CuWeights w, double beta);

CUMATRIX_END_API

#endif /* CUMATRIX_WEIGHTS_H_ */
