/* Scaled dot-product attention, forward pass only. As in FlashAttention, the softmax is computed
 * online and the matrix of scores is never stored. */
#ifndef CUMATRIX_ATTENTION_H_
#define CUMATRIX_ATTENTION_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Zero selects the default for each field: one sequence, one head, and no masking. */
typedef struct CuAttentionOptions {
  /* The number of heads. The columns are divided equally among them, with at most 256 for each. */
  int64_t heads;
  /* The number of sequences, up to 16384. Without ranges, the rows are divided equally among
   * them. */
  int64_t sequences;
  /* Multiplies the dot products. The default is 1 / sqrt(the number of key columns in a head). */
  double scale;

  /* The causal mask and the context window are aligned to the bottom right: the last query of a
   * sequence has the position of its last key, and the earlier queries count back from there. */
  bool causal;           /* a query attends to no key after its own position */
  int64_t left_context;  /* the most keys visible before a query's position; 0 means no limit */
  int64_t right_context; /* the most keys visible after a query's position; 0 means no limit */

  /* The rows of each sequence, as int32 ranges (see index.h) on the operands' device. The ranges
   * are read when the call runs, so one graph can serve a growing KV cache. `key_ranges` may be
   * given alone, and then determines the number of sequences. Output rows that are in no query
   * range are left unchanged.
   *
   * A sequence with an out-of-bounds range is skipped and reported, as index.h describes.
   * Overlapping query ranges are reported in the same way. Their sequences are skipped, and other
   * sequences may be skipped too. */
  CuMatrix query_ranges;
  CuMatrix key_ranges;

  /* An optional matrix that is added to the scaled dot products. A bias of -inf masks a key. The
   * type's lowest finite value also masks a key, unless the query has no other keys.
   *
   * The bias is float or has the operands' type. It has either one row for each query, or one such
   * block of rows for each head in turn. Its columns correspond to the keys of the query's own
   * sequence, so a key range that is longer than the bias is wide is out of bounds. */
  CuMatrix bias;
  int64_t reserved[8];
} CuAttentionOptions;

/* For each head and sequence, out = softmax(scale * queries * keys' + bias) * values, where the
 * softmax runs along the rows. A query whose keys are all masked gives zeros. `options` may be
 * NULL.
 *
 * The operands must be all float, all half or all bfloat16, and `out` must not overlap an input.
 * Float operands get full float accuracy in every math mode, even on tensor cores. With 16-bit
 * operands, a GPU also rounds the softmax probabilities to that type.
 *
 * A masked key or value never affects the result, whatever it contains. A row is recomputed in
 * double, which is slower, if its scores overflow or if it encounters an infinity or NaN, even a
 * masked one. */
CuStatus CuMatrix_Attention(CuMatrix out, CuMatrix queries, CuMatrix keys, CuMatrix values,
                            const CuAttentionOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_ATTENTION_H_ */
