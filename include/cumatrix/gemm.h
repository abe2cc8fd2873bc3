/* The matrix product, in every element type. docs/gemm.md gives the error bounds, and
 * docs/performance.md the speeds.
 *
 *   a and b          c                  the sums are
 *   float            float              float, or as the math mode says
 *   double           double             double
 *   half             half or float      float
 *   bfloat16         bfloat16 or float  float
 *   int8             int32              exact
 *   int8             float              at least as accurate as float
 *   complex-int8     complex-float      at least as accurate as float
 *   complex-float    complex-float      float
 *   complex-double   complex-double     double
 *
 * Any size, stride and offset works. The operands share one device, and c overlaps neither input.
 * As in the BLAS, beta = 0 does not read the old c, and alpha = 0 does not read the inputs. These
 * calls also take kCuConjTrans, which for a real type is kCuTrans.
 *
 * For an int32 c, alpha and beta must be integers that fit in int32. A result that does not fit
 * wraps round modulo 2^32; with alpha = 1 and beta = 0 that takes over 131071 terms. */
#ifndef CUMATRIX_GEMM_H_
#define CUMATRIX_GEMM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* How much accuracy a product may give up for speed. A mode is a permission: on the CPU, on a GPU
 * without the hardware, and at sizes where it would be slower, a more accurate one runs. */
typedef int32_t CuMathMode;
enum {
  kCuMathDefault = 0, /* the thread's mode for float operands, else kCuMathFull */
  kCuMathFull = 1,    /* the table above: true float */
  kCuMathTf32 = 2,    /* float operands cut to 11 significant bits */
  kCuMathHalf = 3,    /* float operands rounded to half, so they must be below 65520 in size */
  kCuMathSplit = 4,   /* float operands as two halves each: near-float accuracy, any range */
  kCuMathHalfSums = 5 /* half operands, with sums, alpha and beta in half; for one call only */
};

/* Sets the calling thread's mode for float products, which starts as kCuMathFull unless
 * CuDevice_RegisterDeviceOptions has another, or else CUMATRIX_MATH_MODE in the environment is
 * tf32, half or split. kCuMathDefault goes back to that. */
CuStatus CuDevice_SetMathMode(CuMathMode mode);

/* The calling thread's mode. */
CuMathMode CuDevice_MathMode(void);

/* c = alpha * op(a) * op(b) + beta * c. */
CuStatus CuMatrix_AddMatMat(CuMatrix c, double alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                            CuTranspose tb, double beta);

/* CuMatrix_AddMatMat in a given mode, with scalars that may be complex if c is. */
CuStatus CuMatrix_AddMatMatEx(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta, CuMatrix b,
                              CuTranspose tb, CuComplex beta, CuMathMode mode);

/* CuMatrix_AddMatMat on c[i], a[i] and b[i], for each i below `count`. The matrices of a list share
 * one shape, stride, type and device. No c overlaps another, or any input. */
CuStatus CuMatrix_AddMatMatBatched(const CuMatrix *c, double alpha, const CuMatrix *a,
                                   CuTranspose ta, const CuMatrix *b, CuTranspose tb, double beta,
                                   int64_t count);

/* Evenly spaced blocks of one matrix. Block i is `rows` x `cols`, and starts at
 * (i * row_step, i * col_step) in `whole`. With both steps 0, every block is the same one. */
typedef struct CuBlocks {
  CuMatrix whole;
  int64_t rows, cols;
  int64_t row_step, col_step;
} CuBlocks;

/* CuMatrix_AddMatMatBatched on the first `count` blocks of each operand. It takes no longer to
 * check for many blocks than for one. The rectangle that c's blocks span overlaps neither of the
 * rectangles that the inputs' blocks span. */
CuStatus CuMatrix_AddMatMatStrided(CuBlocks c, double alpha, CuBlocks a, CuTranspose ta, CuBlocks b,
                                   CuTranspose tb, double beta, int64_t count);

CUMATRIX_END_API

#endif /* CUMATRIX_GEMM_H_ */
