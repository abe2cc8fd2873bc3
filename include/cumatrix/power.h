/* Elementwise exponentials, logarithms and powers, in any floating-point type.
 *
 * The operands follow the rules of arithmetic.h, and the Apply functions work in place. Special
 * values give the same results as C's exp, log and pow, and are not errors; for example, the
 * logarithm of a negative number is NaN. An exponential below 2^-125 (2^-1021 in double) may be
 * flushed to 0. */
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

/* dst[r, c] = exp(src[r, c] clamped to [lower, upper]). lower must not exceed upper. */
CuStatus CuMatrix_ExpLimited(CuMatrix dst, CuMatrix src, double lower, double upper);

/* The in-place form of CuMatrix_ExpLimited. */
CuStatus CuMatrix_ApplyExpLimited(CuMatrix m, double lower, double upper);

/* With x = src[r, c], dst[r, c] = exp(x) if x < 0, else 1 + x. */
CuStatus CuMatrix_ExpSpecial(CuMatrix dst, CuMatrix src);

/* The in-place form of CuMatrix_ExpSpecial. */
CuStatus CuMatrix_ApplyExpSpecial(CuMatrix m);

/* dst[r, c] = log(src[r, c]), the natural logarithm. */
CuStatus CuMatrix_Log(CuMatrix dst, CuMatrix src);

/* m[r, c] = log(m[r, c]). */
CuStatus CuMatrix_ApplyLog(CuMatrix m);

/* v[i] = log(v[i]). */
CuStatus CuVector_ApplyLog(CuVector v);

/* dst[i] = src[i]^power, with the power rounded to the element type. The powers 2, 1, 0.5, -0.5 and
 * -1 are the fastest. */
CuStatus CuVector_Pow(CuVector dst, CuVector src, double power);

/* dst[r, c] = src[r, c]^power, computed as in CuVector_Pow. */
CuStatus CuMatrix_Pow(CuMatrix dst, CuMatrix src, double power);

/* The in-place form of CuVector_Pow. */
CuStatus CuVector_ApplyPow(CuVector v, double power);

/* The in-place form of CuMatrix_Pow. */
CuStatus CuMatrix_ApplyPow(CuMatrix m, double power);

/* dst[r, c] = |src[r, c]|^power. With `include_sign`, the result is negated where src[r, c] < 0. */
CuStatus CuMatrix_PowAbs(CuMatrix dst, CuMatrix src, double power, bool include_sign);

/* The in-place form of CuMatrix_PowAbs. */
CuStatus CuMatrix_ApplyPowAbs(CuMatrix m, double power, bool include_sign);

/* v[i] = |v[i]|. */
CuStatus CuVector_ApplyAbs(CuVector v);

/* m[r, c] = |m[r, c]|. */
CuStatus CuMatrix_ApplyAbs(CuMatrix m);

CUMATRIX_END_API

#endif /* CUMATRIX_POWER_H_ */
