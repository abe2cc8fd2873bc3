/* Rotary position embedding (RoPE), for the queries and keys of attention. */
#ifndef CUMATRIX_ROTARY_H_
#define CUMATRIX_ROTARY_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Zero selects the default, which is shown in brackets. */
typedef struct CuRotaryOptions {
  int64_t heads; /* divides the columns into equal heads [1] */
  /* How many columns at the start of each head are rotated [all of them]. It must be even. The
   * other columns are copied. */
  int64_t rotary_dim;
  double base; /* sets the frequencies, and must be at least 1 [10000] */
  /* Pair i is columns 2i and 2i + 1 of its head, as in GPT-J. By default it is columns i and
   * i + rotary_dim / 2, as in GPT-NeoX and in Hugging Face's Llama. */
  bool interleaved;
  int64_t reserved[8];
} CuRotaryOptions;

/* Rotates pair i of each head in row r of src by the angle a = positions[r] * base^(-2i /
 * rotary_dim), so that (x, y) becomes (x cos a - y sin a, x sin a + y cos a). `options` may be
 * NULL.
 *
 * dst and src are both float, both half or both bfloat16, and may be the same matrix. `positions`
 * is an int32 vector on their device. It is read when the call runs, so one graph can serve every
 * step of a decoder. Negated positions undo the rotation, and give the backward pass.
 *
 * The angles are reduced in double, so a position of 2^24 is as accurate as a small one. If queries
 * and keys are adjacent columns of one matrix, a single call can rotate all of their heads. */
CuStatus CuMatrix_RotaryEmbedding(CuMatrix dst, CuMatrix src, CuVector positions,
                                  const CuRotaryOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_ROTARY_H_ */
