// The two CPU kernels of attention, and the piece of work that they take.
//
// A kernel returns whether all its results are finite. They are not if a score or a sum overflowed,
// or if a masked key or value is not finite. The task is then recomputed by the double build of the
// tiled kernel, in which a value whose weight is zero has no effect.
#pragma once

#include "base/task/attention.h"
#include "matrix/simd/number.h"

enum { kIsFallback = CMX_REAL_BITS == 64 };

// Some heads of some queries of one sequence. No result depends on how a task is cut into pieces.
typedef struct {
  const cmx_attention_task *task;
  cmx_sequence sequence;
  cmx_interval heads, rows;
} attention_piece;

// The scratch memory of one thread. Each kernel asserts that this is enough.
enum { kWorkspaceBytes = (kIsFallback ? 704 : 512) << 10 };

// For many queries. A piece has one head, and up to kMaxBlocks blocks of queries.
enum { kBlockVectors = 2, kBlockQueries = kBlockVectors * kLanes, kMaxBlocks = 8 };
enum { kMaxTiledColumns = 2048 };  // the bound on blocks * (key_dim + value_dim)
bool CMX_SIMD(attend_tiled)(const attention_piece *p, void *workspace);

// For few queries, in the float build only. The heads must be at least one vector wide. A piece has
// whole groups of heads or a part of one group, and at most kMaxStreamedRows heads times queries.
enum { kMaxStreamedRows = 128 };
bool CMX_SIMD(attend_streaming)(const attention_piece *p, void *workspace);

// Returns the keys that any of these queries attends to.
CMX_INLINE cmx_interval keys_visible_to(const attention_piece *p, cmx_interval rows) {
  return (cmx_interval){cmx_visible_keys(p->task, &p->sequence, rows.first).first,
                        cmx_visible_keys(p->task, &p->sequence, rows.end - 1).end};
}

// Returns a query's bias from one of its sequence's keys on.
CMX_INLINE span bias_from(const cmx_attention_task *t, int64_t head, int64_t row, int64_t key) {
  return span_of_row(&t->bias, cmx_bias_row(t, head, row), key);
}

// The number that is subtracted from the scores before the exponential.
CMX_INLINE vec softmax_base(vec row_max) { return pick(row_max == -INFINITY, 0, row_max); }
