/* Random numbers from the Philox4x32-10 generator. Half and bfloat16 get the float values rounded
 * to their type, so a uniform half value can be 0.
 *
 * A value depends only on the seed, the number of fills since seeding, the element type and the
 * element's position in row-major order. It does not depend on the stride, the thread count or the
 * device, except that normally distributed values agree across devices only up to rounding.
 * Rejected and empty fills are not counted. */
#ifndef CUMATRIX_RANDOM_H_
#define CUMATRIX_RANDOM_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Reseeds the process's generator, whose initial seed is 0, and makes the calling thread use it.
 * Threads that share this generator get different values, in the order in which their calls
 * arrive. */
void CuRand_Seed(uint64_t seed);

/* Gives the calling thread its own generator, which other threads do not affect. */
void CuRand_SeedThread(uint64_t seed);

/* Fills v from the standard normal distribution. */
CuStatus CuVector_SetRandn(CuVector v);

/* Fills m from the standard normal distribution. */
CuStatus CuMatrix_SetRandn(CuMatrix m);

/* Fills v uniformly from (0, 1]. */
CuStatus CuVector_SetRandUniform(CuVector v);

/* Fills m uniformly from (0, 1]. */
CuStatus CuMatrix_SetRandUniform(CuMatrix m);

/* m += scale * z, where z holds the values that CuMatrix_SetRandn would put in m. */
CuStatus CuRand_AddGaussNoise(CuMatrix m, double scale);

/* states[r, c] = 1 with probability probs[r, c], else 0. A NaN probability gives NaN. `states` may
 * be the same matrix as `probs`. */
CuStatus CuRand_BinarizeProbs(CuMatrix states, CuMatrix probs);

/* Sets *index to i with probability v[i] / sum(v). v must be float or double, its elements must be
 * non-negative, and their sum must be finite and positive. The call counts as one fill, and waits
 * for the GPU. If the call is rejected, *index is -1. */
CuStatus CuVector_RandCategorical(CuVector v, int64_t *index);

CUMATRIX_END_API

#endif /* CUMATRIX_RANDOM_H_ */
