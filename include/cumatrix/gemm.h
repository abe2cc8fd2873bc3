/* General matrix multiplication (GEMM) in every element type. docs/gemm.md gives the error bounds,
 * and docs/performance.md gives the speeds.
 *
 *   a and b          c                  accumulation
 *   float            float              float, or as the math mode allows
 *   double           double             double
 *   half             half or float      float
 *   bfloat16         bfloat16 or float  float
 *   int8             int32              exact
 *   int8             float              at least as accurate as float
 *   complex-int8     complex-float      at least as accurate as float
 *   complex-float    complex-float      float
 *   complex-double   complex-double     double
 *
 * Any size, stride and offset works. The operands must be on the same device, and c must not
 * overlap either input. As in the BLAS, c is not read if beta is 0, and the inputs are not read if
 * alpha is 0. These functions also accept kCuConjTrans, which means kCuTrans for a real type.
 *
 * For an int32 c, alpha and beta must be integers that fit in int32. A result that does not fit
 * wraps modulo 2^32. With alpha = 1 and beta = 0, that can happen only if the inner dimension K
 * exceeds 131071. */
#ifndef CUMATRIX_GEMM_H_
#define CUMATRIX_GEMM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* How much accuracy a product may trade for speed. A mode allows lower precision but does not force
 * it. A more accurate mode is used on the CPU, on a GPU that lacks the hardware, and at sizes where
 * the requested mode would be slower.
 *
 * In kCuMathFull, a data-centre GPU multiplies large float matrices on its tensor cores, with each
 * float split exactly into three bfloat16s. That keeps float's range and error bound, and usually
 * has less error than FP32 instructions do, but the last bits differ from theirs. While a thread's
 * mode is kCuMathFp32, that mode also stands in for kCuMathFull in its float products. */
typedef int32_t CuMathMode;
enum {
  kCuMathDefault = 0,  /* the thread's mode for float operands, otherwise kCuMathFull */
  kCuMathFull = 1,     /* full precision, as in the table above */
  kCuMathTf32 = 2,     /* float operands are reduced to 11 significant bits */
  kCuMathHalf = 3,     /* float operands are rounded to half, so |x| must be below 65520 */
  kCuMathSplit = 4,    /* each float is split into two halves: near-float accuracy, any range */
  kCuMathHalfSums = 5, /* half operands, with sums, alpha and beta in half; per call only */
  kCuMathFp32 = 6 /* float operands are multiplied by FP32 instructions, never on tensor cores */
};

/* Sets the calling thread's mode for float products. kCuMathDefault restores the initial mode. The
 * initial mode comes from the options of CuDevice_RegisterDeviceOptions if one was given, then from
 * the environment variable CUMATRIX_MATH_MODE (fp32, tf32, half or split), and is otherwise
 * kCuMathFull. */
CuStatus CuDevice_SetMathMode(CuMathMode mode);

/* Returns the calling thread's math mode. */
CuMathMode CuDevice_MathMode(void);

/* c = alpha * op(a) * op(b) + beta * c. */
CuStatus CuMatrix_AddMatMat(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                            CuTranspose tb, double beta);

/* Like CuMatrix_AddMatMat, with an explicit math mode. alpha and beta may be complex if c is. */
CuStatus CuMatrix_AddMatMatEx(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                              CuTranspose tb, CuComplex beta, CuMathMode mode);

/* Applies CuMatrix_AddMatMat to c[i], a[i] and b[i] for each i below `count`. The matrices within
 * each array must have the same shape, stride, type and device. No c[i] may overlap another output
 * or any input. */
CuStatus CuMatrix_AddMatMatBatched(const CuMatrix *c, double alpha, const CuMatrix *a,
                                   CuTranspose ta, const CuMatrix *b, CuTranspose tb, double beta,
                                   int64_t count);

/* Evenly spaced blocks of one matrix, for a strided batch. Block i is `rows` x `cols`, and starts
 * at (i * row_step, i * col_step) in `whole`. If both steps are 0, the whole batch uses the same
 * block. */
typedef struct CuBlocks {
  CuMatrix whole;
  int64_t rows, cols;
  int64_t row_step, col_step;
} CuBlocks;

/* Like CuMatrix_AddMatMatBatched, on the first `count` blocks of each operand. Checking the
 * arguments takes the same time for any number of blocks. The bounding rectangle of c's blocks must
 * not overlap the bounding rectangle of either input's blocks. */
CuStatus CuMatrix_AddMatMatStrided(CuBlocks c, double alpha, CuBlocks a, CuTranspose ta, CuBlocks b,
                                   CuTranspose tb, double beta, int64_t count);

CUMATRIX_END_API

#endif /* CUMATRIX_GEMM_H_ */
