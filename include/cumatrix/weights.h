/* Constant weights, prepacked once for the product y = x * m' and stored in float or a smaller
 * format. docs/gemm.md explains how to choose a format, and gives the error bounds. */
#ifndef CUMATRIX_WEIGHTS_H_
#define CUMATRIX_WEIGHTS_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

typedef int32_t CuWeightFormat;
enum {
  /* 4 bytes per weight. A GPU may store each weight as two half values, which keep at least 22
   * significant bits. */
  kCuWeightsFloat = 0,
  /* 2 bytes per weight, with 11 significant bits and no limit on the range. A GPU also rounds x to
   * 11 bits. */
  kCuWeightsHalf = 1,
  /* 2 bytes per weight, with 8 significant bits. A product may also round x to bfloat16. */
  kCuWeightsBFloat16 = 2,
  /* 1 byte per weight, and one scale for each row. A product may also quantise x. The CPU rotates
   * the rows before it rounds them, so that outliers cost little precision. */
  kCuWeightsInt8 = 3
};

/* The public fields may be read. As with a CuMatrix, a copy of the struct refers to the same
 * memory. The weights are immutable, so any number of threads and streams may use them at once. */
typedef struct CuWeights {
  int64_t rows;  /* the number of outputs */
  int64_t cols;  /* the number of inputs */
  int64_t bytes; /* the memory that the weights occupy */
  CuWeightFormat format;
  CuDevice device;
  CuVector private_storage;
  uint64_t private_reserved[4];
} CuWeights;

/* Initialises *w with a prepacked copy of m, on m's device; m may be freed afterwards. m has one
 * row for each output, as in Kaldi and PyTorch, and may be float, double, half or bfloat16. For
 * int8, every value must be finite as a float, and the error message names the row of one that is
 * not.
 *
 * On a GPU the call waits until *w is ready. It cannot be recorded in a graph. The previous
 * contents of *w are not read, and on failure it is set to `{0}`. */
CuStatus CuWeights_Init(CuWeights *w, CuMatrix m, CuWeightFormat f);

/* Releases the memory and sets *w to `{0}`. Freeing `{0}` does nothing. */
CuStatus CuWeights_Free(CuWeights *w);

/* Unpacks the values of w into m, which must have the same shape and device. m may be float,
 * double, half or bfloat16. */
CuStatus CuWeights_CopyToMat(CuMatrix m, CuWeights w);

/* Row r of dst = row indexes[r] of w, or zeros if the index is negative. The values are those of
 * CuWeights_CopyToMat, and dst may have any of its types. `indexes` is an int32 vector, and index.h
 * explains what happens to an index that is out of range. With this call, a model whose input and
 * output embeddings are tied stores them only once. */
CuStatus CuMatrix_CopyRowsFromWeights(CuMatrix dst, CuWeights w, CuVector indexes);

/* y = alpha * x * m' + beta * y, where w holds m. Whatever the format of w, x may be float,
 * half or bfloat16. y is float or has the type of x, and must not overlap x. The math mode does not
 * apply.
 *
 * y is not read if beta is 0, and x is not read if alpha is 0. With int8 weights, an infinity or
 * NaN in a row of x may make that whole row of y NaN. */
CuStatus CuMatrix_AddMatWeights(CuMatrix y, double alpha, CuMatrix x, CuWeights w, double beta);

CUMATRIX_END_API

#endif /* CUMATRIX_WEIGHTS_H_ */
