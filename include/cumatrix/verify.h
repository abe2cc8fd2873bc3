/* Checking results, in any element type and on any device. These calls are plain, not fast. */
#ifndef CUMATRIX_VERIFY_H_
#define CUMATRIX_VERIFY_H_

#include <stdio.h>

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Fills m with scattered values that depend only on `seed`, the type and the element's place in
 * row-major order. They run from -128 to 127 in the integer types, and from -1 to 1 in the others,
 * where they use every bit of the type. The random generator is not disturbed. */
CuStatus CuMatrix_SetPattern(CuMatrix m, uint64_t seed);

/* c = alpha * op(a) * op(b) + beta * c by the textbook loop, in double, on the operands' device.
 * The three may have any types, but c is complex if anything else is. The result is converted as by
 * a copy, so a double or complex-double c keeps the most of it. kCuConjTrans is allowed. */
CuStatus CuMatrix_AddMatMatReference(CuMatrix c, CuComplex alpha, CuMatrix a, CuTranspose ta,
                                     CuMatrix b, CuTranspose tb, CuComplex beta);

/* How far a matrix x is from a reference r. */
typedef struct CuDifference {
  double absolute;  /* the largest |x - r| */
  double relative;  /* the largest |x - r| / |r| */
  double frobenius; /* the Frobenius norm of x - r over that of r */
  double reserved[5];
} CuDifference;

/* Measures m against `reference`, which has its shape and device and any type. It waits for a GPU.
 *
 * No figure is ever NaN, so none slips through a comparison. All three are infinite if either
 * matrix holds a NaN, or an infinity that the other lacks, or if the call is refused. `relative` is
 * infinite if some r is 0 where x is not. Both ratios are infinite if the reference has nothing but
 * zeros, as one that was never computed does. */
CuStatus CuMatrix_Difference(CuMatrix m, CuMatrix reference, CuDifference *difference);

/* Writes m as text, a row to a line between square brackets, with enough digits to read back the
 * same and a full stop in every locale. A complex element reads 1-2i. */
CuStatus CuMatrix_Print(CuMatrix m, FILE *file);

CUMATRIX_END_API

#endif /* CUMATRIX_VERIFY_H_ */
