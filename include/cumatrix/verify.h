/* Functions for checking results, in any element type and on any device. They are written to be
 * simple rather than fast. */
#ifndef CUMATRIX_VERIFY_H_
#define CUMATRIX_VERIFY_H_

#include <stdio.h>

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Fills m with pseudo-random values that depend only on `seed`, the type and the element's position
 * in row-major order. Integer types get values from -128 to 127. The other types get values from -1
 * to 1 that use every bit of their precision. The generator of random.h does not advance. */
CuStatus CuMatrix_SetPattern(CuMatrix m, uint64_t seed);

/* c = alpha * op(a) * op(b) + beta * c, computed in double with the textbook loop on the operands'
 * device. The three matrices may have any types, but c must be complex if any other argument is.
 * The result is converted to c's type as a copy would convert it, so a double or complex-double c
 * keeps the most precision. kCuConjTrans is allowed. */
CuStatus CuMatrix_AddMatMatReference(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta,
                                     CuMatrix b, CuTranspose tb, CuComplex beta);

/* The error of a matrix x relative to a reference r. */
typedef struct CuDifference {
  double absolute;  /* the largest |x - r| */
  double relative;  /* the largest |x - r| / |r| */
  double frobenius; /* the Frobenius norm of x - r, divided by that of r */
  double reserved[5];
} CuDifference;

/* Compares m with `reference`, which must have the same shape and device but may have any type. The
 * call waits for the GPU.
 *
 * No result is ever NaN, so a bad matrix cannot slip through a comparison with a tolerance. All
 * three results are infinite if either matrix contains a NaN, if one has an infinity that the other
 * lacks, or if the call is rejected. `relative` is infinite if some r is 0 where x is not. Both
 * ratios are infinite if the reference is all zeros, which catches a reference that was never
 * computed. */
CuStatus CuMatrix_Difference(CuMatrix m, CuMatrix reference, CuDifference *difference);

/* Writes m as text in square brackets, one row per line, with enough digits to read back the same
 * values. The decimal separator is a full stop in every locale. A complex element is written like
 * 1-2i. */
CuStatus CuMatrix_Print(CuMatrix m, FILE *file);

CUMATRIX_END_API

#endif /* CUMATRIX_VERIFY_H_ */
