// Attention: chooses a kernel for each sequence, and divides the work among the threads.
#include <stdatomic.h>

#include "base/host-pool.h"
#include "base/parallel.h"
#include "matrix/simd/attention/kernels.h"

// The tiled kernel takes as long for one query as for a block, so it pays only for a block that is
// over half full.
static bool streams(const cmx_attention_task *t, int64_t queries) {
  return !kIsFallback && queries <= kBlockQueries * 9 / 16 && t->keys.rows > 0 &&
         cmx_min(cmx_key_dim(t), cmx_value_dim(t)) >= kLanes;
}

// In the units of cmx_parallel_for: one for each element of the cache that is read, and one for
// every four multiplications.
static int64_t cost_of(const cmx_attention_task *t) {
  double cost = 0;
  for (int64_t s = 0; s < t->sequences; s++) {
    const cmx_sequence sequence = cmx_sequence_at(t, s);
    const int64_t keys = cmx_min(cmx_length_of(sequence.keys), t->left + t->right) + 1,
                  rows = cmx_length_of(sequence.queries) * cmx_heads_in_group(t);
    cost += (double)keys * (double)(t->keys.cols + t->values.cols) * (1 + (double)rows / 4);
  }
  return (int64_t)fmin(0x1p60, cost);
}

typedef struct {
  int64_t heads, rows;
} piece_size;

// Pieces are as large as the kernels allow, unless the threads would then have too few of them.
static piece_size size_of_pieces(const cmx_attention_task *t, int64_t queries, int64_t workers) {
  if (streams(t, queries)) {
    const int64_t group = cmx_heads_in_group(t), max_heads = kMaxStreamedRows / queries,
                  pieces = cmx_max(cmx_ceil_div(workers, t->sequences),
                                   cmx_ceil_div(t->heads, max_heads)),
                  heads = cmx_ceil_div(t->heads, pieces);
    return (piece_size){heads > group ? heads / group * group : heads, queries};
  }
  // A mask makes these pieces unequal, so each thread needs several.
  const int64_t wanted = workers > 1 ? 4 * workers : 1,
                blocks = cmx_ceil_div(queries, kBlockQueries),
                fit = kMaxTiledColumns / cmx_max(1, cmx_key_dim(t) + cmx_value_dim(t)),
                pieces = cmx_max(cmx_ceil_div(wanted, t->sequences * t->heads),
                                 cmx_ceil_div(blocks, cmx_min(fit, kMaxBlocks)));
  return (piece_size){1, cmx_ceil_div(blocks, pieces) * kBlockQueries};
}

static bool attend(const attention_piece *p, void *workspace) {
#if CMX_REAL_BITS == 32
  if (streams(p->task, cmx_length_of(p->sequence.queries)))
    return CMX_SIMD(attend_streaming)(p, workspace);
#endif
  return CMX_SIMD(attend_tiled)(p, workspace);
}

typedef struct {
  const cmx_attention_task *task;
  int64_t workers;
  char *workspaces;
  _Atomic int64_t next_piece;
  atomic_bool needs_fallback;
} job;

// The pieces are numbered by sequence, then head, then row. No piece crosses the end of a band,
// which is a whole number of groups of heads.
static void work(void *context, int64_t worker, CMX_UNUSED int64_t last_worker) {
  job *j = context;
  const cmx_attention_task *t = j->task;
  int64_t taken = j->next_piece++, before = 0;
  for (int64_t s = 0; s < t->sequences; s++) {
    const cmx_sequence sequence = cmx_sequence_at(t, s);
    const int64_t queries = cmx_length_of(sequence.queries);
    if (queries == 0) continue;
    const piece_size size = size_of_pieces(t, queries, j->workers);
    const int64_t band = cmx_max(size.heads, cmx_heads_in_group(t)),
                  in_band = cmx_ceil_div(band, size.heads),
                  in_head = cmx_ceil_div(queries, size.rows),
                  pieces = cmx_ceil_div(t->heads, band) * in_band * in_head;
    for (; taken < before + pieces; taken = j->next_piece++) {
      const int64_t i = (taken - before) / in_head, band_start = i / in_band * band,
                    head = band_start + i % in_band * size.heads,
                    row = sequence.queries.first + (taken - before) % in_head * size.rows;
      const attention_piece p = {
          t,
          sequence,
          {head, cmx_min(head + size.heads, cmx_min(band_start + band, t->heads))},
          {row, cmx_min(row + size.rows, sequence.queries.end)}};
      if (!attend(&p, j->workspaces + worker * kWorkspaceBytes) && !kIsFallback)
        j->needs_fallback = true;
      if (j->needs_fallback) return;
    }
    before += pieces;
  }
}

CuStatus CMX_SIMD(attention)(const cmx_attention_task *task) {
  const int64_t cost = cost_of(task), workers = cmx_parallel_threads(cost),
                bytes = workers * kWorkspaceBytes;
  job j = {.task = task, .workers = workers};
  void *allocation = cmx_host_allocate(bytes, false, &j.workspaces);
  if (allocation == NULL) return cmx_no_workspace();
  cmx_parallel_for(workers, cost, work, &j);
  cmx_host_release(allocation, bytes);
  return j.needs_fallback ? cmx_kernels_for(kCuDouble)->attention(task) : kCuOk;
}
