/* Elementwise clamping and comparison, in any floating-point type.
 *
 * The operands follow the rules of arithmetic.h. Scalar arguments are first rounded to the compute
 * type. The result is NaN wherever the element or the limit is NaN. */
#ifndef CUMATRIX_COMPARE_H_
#define CUMATRIX_COMPARE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst[i] = max(src[i], limit). */
CuStatus CuVector_Floor(CuVector dst, CuVector src, double limit);

/* dst[r, c] = max(src[r, c], limit). With limit 0 this is the ReLU. */
CuStatus CuMatrix_Floor(CuMatrix dst, CuMatrix src, double limit);

/* The in-place form of CuVector_Floor. */
CuStatus CuVector_ApplyFloor(CuVector v, double limit);

/* The in-place form of CuMatrix_Floor. */
CuStatus CuMatrix_ApplyFloor(CuMatrix m, double limit);

/* dst[i] = min(src[i], limit). */
CuStatus CuVector_Ceiling(CuVector dst, CuVector src, double limit);

/* dst[r, c] = min(src[r, c], limit). */
CuStatus CuMatrix_Ceiling(CuMatrix dst, CuMatrix src, double limit);

/* The in-place form of CuVector_Ceiling. */
CuStatus CuVector_ApplyCeiling(CuVector v, double limit);

/* The in-place form of CuMatrix_Ceiling. */
CuStatus CuMatrix_ApplyCeiling(CuMatrix m, double limit);

/* Like CuVector_Floor, and also sets *count to the number of elements that were below the limit.
 * The call waits for the GPU. If the call is rejected, *count is -1; the same holds for the next
 * two functions. */
CuStatus CuVector_FloorWithCount(CuVector dst, CuVector src, double limit, int64_t *count);

/* Like CuVector_Ceiling, and also sets *count to the number of elements that were above the limit.
 * The call waits for the GPU. */
CuStatus CuVector_CeilingWithCount(CuVector dst, CuVector src, double limit, int64_t *count);

/* v[i] = max(v[i], limits[i]). If `count` is not NULL, the call waits for the GPU and sets *count
 * to the number of elements that were below their limits. */
CuStatus CuVector_ApplyFloorVec(CuVector v, CuVector limits, int64_t *count);

/* m[r, c] = max(m[r, c], a[r, c]). This is the overload of Kaldi's Max that takes a matrix. */
CuStatus CuMatrix_MaxElements(CuMatrix m, CuMatrix a);

/* m[r, c] = min(m[r, c], a[r, c]). This is the overload of Kaldi's Min that takes a matrix. */
CuStatus CuMatrix_MinElements(CuMatrix m, CuMatrix a);

/* dst = src, except that an element whose absolute value is below epsilon becomes -epsilon if it is
 * negative, and epsilon otherwise. epsilon must be positive. */
CuStatus CuVector_EnsureNonzero(CuVector dst, CuVector src, double epsilon);

/* Like CuVector_EnsureNonzero, for a matrix. */
CuStatus CuMatrix_EnsureNonzero(CuMatrix dst, CuMatrix src, double epsilon);

/* dst[r, c] = 1 if src[r, c] > 0, else 0. */
CuStatus CuMatrix_Heaviside(CuMatrix dst, CuMatrix src);

/* The in-place form of CuMatrix_Heaviside. */
CuStatus CuMatrix_ApplyHeaviside(CuMatrix m);

/* Replaces every element that equals `original` with `changed`. NaN never compares equal. */
CuStatus CuVector_ReplaceValue(CuVector v, double original, double changed);

/* mask[r, c] = 1 if a[r, c] == b[r, c], else 0. The mask is 0 where either element is NaN. */
CuStatus CuMatrix_EqualElementMask(CuMatrix mask, CuMatrix a, CuMatrix b);

CUMATRIX_END_API

#endif /* CUMATRIX_COMPARE_H_ */
