/* Scaled dot-product attention, forward only. The scores are never stored. */
#ifndef CUMATRIX_ATTENTION_H_
#define CUMATRIX_ATTENTION_H_

#include "cumatrix/types.h"

CUMATRIX_BEGIN_API

/* Zero means the usual: one sequence and one head, in which each query sees every key. */
typedef struct CuAttentionOptions {
  int64_t heads;     /* they share the columns equally, with at most 256 each */
  int64_t sequences; /* up to 16384; without ranges they share the rows equally */
  double scale;      /* of the dot products; usually 1 / sqrt(a head's columns of keys) */

  /* A sequence's last query stands at its last key, and the others before it in turn. */
  bool causal;           /* a query sees no key after its own */
  int64_t left_context;  /* it sees at most this many before its own; 0 sets no limit */
  int64_t right_context; /* likewise after */

  /* Each sequence's rows, as the int32 ranges of index.h, on the operands' device. They are read as
   * the call runs, so one graph can serve a cache that grows. `key_ranges` may be given alone, and
   * then says how many sequences there are. Rows in no range of queries are left alone. A range
   * that is out of bounds skips its sequence, as index.h says. Ranges of queries that overlap are
   * reported in the same way; they are skipped, and other sequences may be too. */
  CuMatrix query_ranges;
  CuMatrix key_ranges;

  /* Added to the scaled dot products; -inf hides a key. A type's lowest finite value serves as a
   * mask too, unless a query has no other keys. The bias has the operands' type, or is float. It
   * has a row for each query, or those rows for one head after another. Its columns are the keys of
   * the query's own sequence, and a range that is longer is out of bounds. */
  CuMatrix bias;
  int64_t reserved[8];
} CuAttentionOptions;

/* In each head and sequence, out = softmax(scale * queries * keys' + bias) * values, with the
 * softmax along rows. A query that sees no key gives zeros. `options` may be NULL.
 *
 * The operands are all float, all half or all bfloat16, and out overlaps none. Float has float's
 * accuracy, on tensor cores too, whatever the math mode. In 16 bits a GPU rounds the softmax's
 * weights to that type too. A hidden key or value has no effect, whatever it holds. A row that
 * meets an infinity or NaN, even a hidden one, or whose scores overflow, is recomputed in double,
 * which is slower. */
CuStatus CuMatrix_Attention(CuMatrix out, CuMatrix queries, CuMatrix keys, CuMatrix values,
                            const CuAttentionOptions *options);

CUMATRIX_END_API

#endif /* CUMATRIX_ATTENTION_H_ */
