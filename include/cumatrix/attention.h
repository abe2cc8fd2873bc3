/* Scaled dot-product attention, forward pass only. As in FlashAttention, the softmax is computed
 * online and the matrix of scores is never stored. */
#ifndef CUMATRIX_ATTENTION_H_
#define CUMATRIX_ATTENTION_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Zero selects the default for each field: one sequence, one head, and no masking. */
typedef struct CuAttentionOptions {
  /* The number of heads. The columns of the queries and of `out` are divided equally among them,
   * with at most 256 for each. */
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
   * The bias is float or has the keys' type. It has either one row for each query, or one such
   * block of rows for each head in turn. Its columns correspond to the keys of the query's own
   * sequence, so a key range that is longer than the bias is wide is out of bounds. */
  CuMatrix bias;

  /* For grouped-query attention: the number of heads in the keys and the values. It must divide
   * `heads`, which is its default. Query head h uses key head h / (heads / key_heads), so the
   * queries have heads / key_heads times the columns of the keys, and `out` has that many times the
   * columns of the values. */
  int64_t key_heads;

  /* An optional int32 table on the operands' device: key i is row key_rows[i] of the keys and the
   * values. `key_ranges`, or the equal division into sequences, then refers to entries of the table
   * rather than to rows. So sequences can share rows of a KV cache, and reordering beams only
   * permutes the table. The entries are read when the call runs.
   *
   * An entry that is not a row of the keys, such as -1, masks its key. If the entry is within a
   * query's context, it is also reported as index.h describes. Entries outside every key range may
   * hold anything. The CuVector itself need only last until the call returns. */
  const CuVector *key_rows;
  int64_t reserved[6];
} CuAttentionOptions;

/* For each head and sequence, out = softmax(scale * queries * keys' + bias) * values, where the
 * softmax runs along the rows. A query whose keys are all masked gives zeros. `options` may be
 * NULL.
 *
 * The keys and the values have one type: float, half or bfloat16. The queries have that type or are
 * float, and `out` has the queries' type or is float. `out` must not overlap an input.
 *
 * Float queries get full float accuracy in every math mode, even on tensor cores. With 16-bit
 * queries, the softmax probabilities may be rounded to that type. With bfloat16 queries, a CPU may
 * use AVX-512 BF16 (see cpu.h), which treats subnormal numbers as 0.
 *
 * A masked key or value never affects the result, whatever it contains. A row is recomputed in
 * double, which is slower, if its scores overflow or if it encounters an infinity or NaN, even a
 * masked one. */
CuStatus CuMatrix_Attention(CuMatrix out, CuMatrix queries, CuMatrix keys, CuMatrix values,
                            const CuAttentionOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_ATTENTION_H_ */
