/* Limits and comparisons on each element, in any floating type.
 *
 * Operands go together as in arithmetic.h. Scalars are first rounded to the type computed in. A NaN
 * element stays NaN, and so does one that meets a NaN limit. */
#ifndef CUMATRIX_COMPARE_H_
#define CUMATRIX_COMPARE_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst[i] = max(src[i], limit). */
CuStatus CuVector_Floor(CuVector dst, CuVector src, double limit);

/* dst[r, c] = max(src[r, c], limit). With limit 0 this is the ReLU. */
CuStatus CuMatrix_Floor(CuMatrix dst, CuMatrix src, double limit);

/* CuVector_Floor in place. */
CuStatus CuVector_ApplyFloor(CuVector v, double limit);

/* CuMatrix_Floor in place. */
CuStatus CuMatrix_ApplyFloor(CuMatrix m, double limit);

/* dst[i] = min(src[i], limit). */
CuStatus CuVector_Ceiling(CuVector dst, CuVector src, double limit);

/* dst[r, c] = min(src[r, c], limit). */
CuStatus CuMatrix_Ceiling(CuMatrix dst, CuMatrix src, double limit);

/* CuVector_Ceiling in place. */
CuStatus CuVector_ApplyCeiling(CuVector v, double limit);

/* CuMatrix_Ceiling in place. */
CuStatus CuMatrix_ApplyCeiling(CuMatrix m, double limit);

/* CuVector_Floor that also waits for, and gives, the number of elements below the limit. A refused
 * call gives -1, here and in the next two. */
CuStatus CuVector_FloorWithCount(CuVector dst, CuVector src, double limit, int64_t *count);

/* CuVector_Ceiling that also waits for, and gives, the number of elements above the limit. */
CuStatus CuVector_CeilingWithCount(CuVector dst, CuVector src, double limit, int64_t *count);

/* v[i] = max(v[i], limits[i]). Unless `count` is NULL, it waits for, and gives, the number of
 * elements that were below their limits. */
CuStatus CuVector_ApplyFloorVec(CuVector v, CuVector limits, int64_t *count);

/* m[r, c] = max(m[r, c], a[r, c]): Kaldi's Max with a matrix. */
CuStatus CuMatrix_MaxElements(CuMatrix m, CuMatrix a);

/* m[r, c] = min(m[r, c], a[r, c]): Kaldi's Min with a matrix. */
CuStatus CuMatrix_MinElements(CuMatrix m, CuMatrix a);

/* dst = src, except that elements nearer to 0 than epsilon, which is above 0, become -epsilon if
 * they are negative and epsilon otherwise. */
CuStatus CuVector_EnsureNonzero(CuVector dst, CuVector src, double epsilon);

/* CuVector_EnsureNonzero for matrices. */
CuStatus CuMatrix_EnsureNonzero(CuMatrix dst, CuMatrix src, double epsilon);

/* dst[r, c] = 1 if src[r, c] > 0, else 0. */
CuStatus CuMatrix_Heaviside(CuMatrix dst, CuMatrix src);

/* CuMatrix_Heaviside in place. */
CuStatus CuMatrix_ApplyHeaviside(CuMatrix m);

/* Elements equal to `original` become `changed`. Nothing is equal to NaN. */
CuStatus CuVector_ReplaceValue(CuVector v, double original, double changed);

/* mask[r, c] = 1 if a[r, c] == b[r, c], else 0, also where either is NaN. */
CuStatus CuMatrix_EqualElementMask(CuMatrix mask, CuMatrix a, CuMatrix b);

CUMATRIX_END_API

#endif /* CUMATRIX_COMPARE_H_ */
