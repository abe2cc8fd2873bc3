/* The vector and matrix structs, and the constants that describe them.
 *
 * CuVector and CuMatrix are small descriptors that are passed by value. You may read their public
 * fields, but must change them only through the library. `{0}` is a valid empty float object. An
 * object either owns its memory (after Init or Resize) or is a view of memory that is owned
 * elsewhere. Assigning the struct copies no elements: both copies refer to the same object, which
 * must be freed only once.
 *
 * In these headers, a' is the transpose of a, and op(a) is a or a' as a CuTranspose argument
 * selects. "The call waits for the GPU" means that a call on GPU operands blocks until its result
 * is ready. docs/rules.md gives the rules that every operation follows. */
#ifndef CUMATRIX_TYPES_H_
#define CUMATRIX_TYPES_H_

#include "cumatrix/error.h"

CUMATRIX_BEGIN_API

/* Element types. docs/types.md lists which functions support which types.
 *
 * The floating-point types are float, double, half and bfloat16. The compute type is double for
 * double, and float for the other three: a call on half or bfloat16 computes in float and rounds
 * once. A vector that is broadcast over the rows or columns of a 16-bit matrix may be float. A
 * complex element is stored as its real part followed by its imaginary part. */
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
  kCuInt16 = 9 /* for audio samples; supported by copies, files, features.h and resample.h */
};

/* Returns the size of one element in bytes, or 0 if `t` is not a valid type. */
int64_t CuDtype_Size(CuDtype t);

/* Returns "float", "double", "half", "bfloat16", "int8", "int32", "complex-int8", "complex-float",
 * "complex-double" or "int16", or "unknown" if `t` is not a valid type. */
const char *CuDtype_Name(CuDtype t);

/* The location of an object's memory: kCuHost or CuDevice_Gpu(n). */
typedef int32_t CuDevice;
enum { kCuHost = 0 };

/* Whether a matrix operand is used as stored or transposed. The documentation writes the result as
 * op(a). */
typedef int32_t CuTranspose;
enum { kCuNoTrans = 0, kCuTrans = 1, kCuConjTrans = 2 /* only where a function says so */ };

/* A complex scalar. */
typedef struct CuComplex {
  double re, im;
} CuComplex;

/* Flags that control how InitOn and Resize set up memory, combined with |. */
typedef uint32_t CuInitFlags;
enum {
  kCuSetZero = 0,            /* every element is zero */
  kCuUndefined = 1,          /* the elements are left uninitialised */
  kCuCopyData = 2,           /* Resize keeps the elements that are in both shapes */
  kCuStrideEqualNumCols = 4, /* rows get no padding */
  kCuPinned = 8              /* page-lock host memory for Async copies, if a GPU is in use */
};

/* A strided vector. Element i is at data[i * stride]. */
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

/* A row-major matrix. Element (r, c) is at data[r * stride + c]. */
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

/* A symmetric matrix and a lower-triangular matrix. packed.h describes both. */
typedef struct CuSpMatrix {
  CuMatrix full;
} CuSpMatrix;

typedef struct CuTpMatrix {
  CuMatrix full;
} CuTpMatrix;

/* A matrix in compressed sparse row (CSR) format; see sparse.h. Row r has the entries from
 * row_starts[r] up to but not including row_starts[r + 1], sorted by column. Only the elements of
 * `values` may be modified. */
typedef struct CuSparseMatrix {
  int64_t rows;
  int64_t cols;
  CuVector values;     /* also gives the matrix's number of entries, type and device */
  CuVector row_starts; /* int32, read-only */
  CuVector columns;    /* int32, read-only */
  uint64_t private_reserved[6];
} CuSparseMatrix;

CUMATRIX_END_API

#endif /* CUMATRIX_TYPES_H_ */
