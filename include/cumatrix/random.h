/* Random values, from Philox4x32-10. Half and bfloat16 get float's values, rounded, so that a
 * uniform half may be 0.
 *
 * A value depends only on the seed, the number of fills since seeding, the element type and the
 * element's place in row-major order: not on the stride, the thread count or the device. (Normal
 * values agree across devices to rounding.) Refused and empty fills are not counted. */
#ifndef CUMATRIX_RANDOM_H_
#define CUMATRIX_RANDOM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Restarts the process's generator, which begins with seed 0, and makes the calling thread use
 * it. Threads that share it get different values, in the order in which their calls arrive. */
void CuRand_Seed(uint64_t seed);

/* Gives the calling thread a generator of its own, which other threads do not disturb. */
void CuRand_SeedThread(uint64_t seed);

/* Fills v from the standard normal distribution. */
CuStatus CuVector_SetRandn(CuVector v);

/* Fills m from the standard normal distribution. */
CuStatus CuMatrix_SetRandn(CuMatrix m);

/* Fills v uniformly from (0, 1]. */
CuStatus CuVector_SetRandUniform(CuVector v);

/* Fills m uniformly from (0, 1]. */
CuStatus CuMatrix_SetRandUniform(CuMatrix m);

/* m += scale * z, with z as CuMatrix_SetRandn would fill m. */
CuStatus CuRand_AddGaussNoise(CuMatrix m, double scale);

/* states[r, c] = 1 with probability probs[r, c], else 0; NaN stays. states may be probs. */
CuStatus CuRand_BinarizeProbs(CuMatrix states, CuMatrix probs);

/* *index = i with probability v[i] / sum(v). No element may be negative, and the sum is finite and
 * above 0. v is float or double. It counts as one fill, and waits for a GPU. A refused call gives
 * -1. */
CuStatus CuVector_RandCategorical(CuVector v, int64_t *index);

CUMATRIX_END_API

#endif /* CUMATRIX_RANDOM_H_ */
