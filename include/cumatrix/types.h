/* The objects, and the values that describe them.
 *
 * CuVector and CuMatrix are small descriptors, passed by value. Read their public fields freely;
 * change them only through the library. `{0}` is a valid empty float object. An object either owns
 * its memory (from Init or Resize) or is a view of memory owned elsewhere. Assigning the struct
 * copies no elements: both copies name one object, to be freed once.
 *
 * docs/rules.md gives the rules that every operation keeps. */
#ifndef CUMATRIX_TYPES_H_
#define CUMATRIX_TYPES_H_

#include "cumatrix/error.h"

CUMATRIX_BEGIN_API

/* Element types. The floating ones are float, double, half and bfloat16. Calls on the last two
 * compute in float and round once, and a vector that serves each of their rows or columns may be
 * float. docs/types.md says which calls take which. A complex element is its real part followed by
 * its imaginary part. */
typedef int32_t CuDtype;
enum {
  kCuFloat = 0,
  kCuDouble = 1,
  kCuHalf = 2, /* IEEE binary16 */
  kCuBFloat16 = 3,
  kCuInt8 = 4,
  kCuInt32 = 5,
  kCuComplexInt8 = 6,
  kCuComplexFloat = 7,
  kCuComplexDouble = 8,
  kCuInt16 = 9 /* for samples of audio: copies, files and features.h take it */
};

/* Bytes in one element; 0 if `t` is not a type. */
int64_t CuDtype_Size(CuDtype t);

/* "float", "double", "half", "bfloat16", "int8", "int32", "complex-int8", "complex-float",
 * "complex-double" or "int16"; "unknown" if `t` is not a type. */
const char *CuDtype_Name(CuDtype t);

/* Where memory lives: kCuHost, or CuDevice_Gpu(n). */
typedef int32_t CuDevice;
enum { kCuHost = 0 };

/* Whether a matrix operand is used as it is or transposed. The docs write op(A) for the result. */
typedef int32_t CuTranspose;
enum { kCuNoTrans = 0, kCuTrans = 1, kCuConjTrans = 2 /* only where a function says so */ };

/* A complex scalar. */
typedef struct CuComplex {
  double re, im;
} CuComplex;

/* How InitOn and Resize set memory up. Combine the flags with |. */
typedef uint32_t CuInitFlags;
enum {
  kCuSetZero = 0,            /* every element is zero */
  kCuUndefined = 1,          /* elements are left unset */
  kCuCopyData = 2,           /* Resize keeps the elements that are in both shapes */
  kCuStrideEqualNumCols = 4, /* rows get no padding */
  kCuPinned = 8              /* host memory is page-locked, if a GPU is in use, for Async copies */
};

/* Element i is at data[i * stride]. */
typedef struct CuVector {
  void *data;
  int64_t dim;
  int64_t stride; /* in elements */
  CuDtype dtype;
  CuDevice device;
  uint64_t private_handle;
  uint32_t private_flags;
  uint32_t private_reserved[5];
} CuVector;

/* Row-major: element (r, c) is at data[r * stride + c]. */
typedef struct CuMatrix {
  void *data;
  int64_t rows;
  int64_t cols;
  int64_t stride; /* in elements, at least cols */
  CuDtype dtype;
  CuDevice device;
  uint64_t private_handle;
  uint32_t private_flags;
  uint32_t private_reserved[3];
} CuMatrix;

/* A symmetric and a lower-triangular matrix. packed.h describes them. */
typedef struct CuSpMatrix {
  CuMatrix full;
} CuSpMatrix;

typedef struct CuTpMatrix {
  CuMatrix full;
} CuTpMatrix;

/* A matrix in compressed rows, for sparse.h. Row r has the entries from row_starts[r] up to
 * row_starts[r + 1], in ascending columns. Only the elements of `values` may be changed. */
typedef struct CuSparseMatrix {
  int64_t rows;
  int64_t cols;
  CuVector values;     /* its dim, dtype and device are the matrix's */
  CuVector row_starts; /* int32, read-only */
  CuVector columns;    /* int32, read-only */
  uint64_t private_reserved[6];
} CuSparseMatrix;

CUMATRIX_END_API

#endif /* CUMATRIX_TYPES_H_ */
