/* Exponentials, logarithms and powers of each element, in any floating type.
 *
 * Operands go together as in arithmetic.h, and an Apply form works in place. Special values give
 * what C's exp, log and pow give, with no error: the log of a negative number is NaN. An
 * exponential below 2^-125 (2^-1021 in double) may be flushed to 0. */
#ifndef CUMATRIX_POWER_H_
#define CUMATRIX_POWER_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* dst[r, c] = exp(src[r, c]). */
CuStatus CuMatrix_Exp(CuMatrix dst, CuMatrix src);

/* m[r, c] = exp(m[r, c]). */
CuStatus CuMatrix_ApplyExp(CuMatrix m);

/* v[i] = exp(v[i]). */
CuStatus CuVector_ApplyExp(CuVector v);

/* dst[r, c] = exp(src[r, c] held within [lower, upper]), where lower <= upper. */
CuStatus CuMatrix_ExpLimited(CuMatrix dst, CuMatrix src, double lower, double upper);

/* CuMatrix_ExpLimited in place. */
CuStatus CuMatrix_ApplyExpLimited(CuMatrix m, double lower, double upper);

/* With x = src[r, c], dst[r, c] = exp(x) if x < 0, else 1 + x. */
CuStatus CuMatrix_ExpSpecial(CuMatrix dst, CuMatrix src);

/* CuMatrix_ExpSpecial in place. */
CuStatus CuMatrix_ApplyExpSpecial(CuMatrix m);

/* dst[r, c] = log(src[r, c]), the natural logarithm. */
CuStatus CuMatrix_Log(CuMatrix dst, CuMatrix src);

/* m[r, c] = log(m[r, c]). */
CuStatus CuMatrix_ApplyLog(CuMatrix m);

/* v[i] = log(v[i]). */
CuStatus CuVector_ApplyLog(CuVector v);

/* dst[i] = src[i]^power, with the power rounded to the element type. The powers 2, 1, 0.5, -0.5 and
 * -1 are the quickest. */
CuStatus CuVector_Pow(CuVector dst, CuVector src, double power);

/* dst[r, c] = src[r, c]^power, as CuVector_Pow. */
CuStatus CuMatrix_Pow(CuMatrix dst, CuMatrix src, double power);

/* CuVector_Pow in place. */
CuStatus CuVector_ApplyPow(CuVector v, double power);

/* CuMatrix_Pow in place. */
CuStatus CuMatrix_ApplyPow(CuMatrix m, double power);

/* dst[r, c] = |src[r, c]|^power; with `include_sign`, negated where src[r, c] < 0. */
CuStatus CuMatrix_PowAbs(CuMatrix dst, CuMatrix src, double power, bool include_sign);

/* CuMatrix_PowAbs in place. */
CuStatus CuMatrix_ApplyPowAbs(CuMatrix m, double power, bool include_sign);

/* v[i] = |v[i]|. */
CuStatus CuVector_ApplyAbs(CuVector v);

/* m[r, c] = |m[r, c]|. */
CuStatus CuMatrix_ApplyAbs(CuMatrix m);

CUMATRIX_END_API

#endif /* CUMATRIX_POWER_H_ */
