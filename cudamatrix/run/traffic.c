// Counts a task's flops and memory traffic for the profile. Most tasks pass once over each operand,
// as their rules say. The special cases here use only part of an operand, or have rules that
// overstate their accesses to keep the optimiser safe.
#include "base/allocate.h"
#include "base/task/attention.h"
#include "base/task/fusion.h"
#include "base/task/gemm.h"
#include "base/task/index.h"
#include "cudamatrix/device/gpu.h"
#include "cudamatrix/primitives/rules.h"
#include "cudamatrix/run/measure.h"

static double bytes_of(const cmx_view *v, int64_t rows, int64_t cols) {
  return cmx_view_is_present(v) ? (double)rows * (double)cols * (double)cmx_dtype_size(v->dtype)
                                : 0;
}

static double whole(const cmx_view *v) { return bytes_of(v, v->rows, v->cols); }

// An operand that several steps read, or that several write, is counted once.
static double one_pass(cmx_task task) {
  const cmx_operands operands = cmx_operands_of(task);
  double bytes = 0;
  CMX_FOR_EACH_OPERAND(v, operands) {
    unsigned how = cmx_task_access(task, v);
    for (const cmx_view *earlier = operands.at; earlier < v; earlier++) {
      if (cmx_same_elements(earlier, v)) how &= ~(unsigned)cmx_task_access(task, earlier);
    }
    bytes += __builtin_popcount(how) * whole(v);
  }
  return bytes;
}

// ---- Indexes ----

// Copies a list of indexes from a GPU to the host, if necessary. The caller frees *copy.
static CuStatus bring_to_host(cmx_view *list, void **copy) {
  if (!cmx_view_is_present(list) || cmx_view_is_empty(list) || list->device == kCuHost)
    return kCuOk;
  cmx_queue queue;
  CMX_TRY(cmx_thread_queue(list->device, &queue));
  CMX_TRY(cmx_check_may_wait(queue));
  if ((*copy = cmx_malloc((size_t)whole(list))) == NULL) return cmx_no_memory();
  const cmx_view on_gpu = *list;
  *list = cmx_view_tight(*copy, list->rows, list->cols, list->dtype, kCuHost);
  CMX_TRY(cmx_gpu->transfer(queue, list, &on_gpu));
  return cmx_gpu->synchronize(queue);
}

typedef struct {
  int64_t sources;  // the rows, columns or elements that the entries select
  int64_t targets;  // the entries that write a result
} pick_count;

static pick_count count_picks(cmx_indexes indexes, cmx_update update) {
  pick_count count = {0, 0};
  for (int64_t i = 0; i < indexes.count; i++) {
    const cmx_entry e = cmx_entry_at(&indexes, i);
    if (e.validity == kCmxIndexValid)
      count.sources += indexes.form.kind == kCmxRanges ? e.second - e.first : 1;
    count.targets += !cmx_skips_target(e.validity, update);
  }
  return count;
}

// These return the bytes of that many rows or columns, limited to the size of the matrix.
static double rows_of(const cmx_view *v, int64_t rows) {
  return bytes_of(v, cmx_min(rows, v->rows), v->cols);
}
static double cols_of(const cmx_view *v, int64_t cols) {
  return bytes_of(v, v->rows, cmx_min(cols, v->cols));
}

static void count_move(CuProfileNode *node, const cmx_move_task *t) {
  const int passes = t->update == kCmxSet ? 1 : 2;
  node->bytes = whole(&t->indexes);
  if (t->index.kind == kCmxShifts || t->index.kind == kCmxTiles) {
    node->bytes += passes * whole(&t->to) + rows_of(&t->from, t->index.limit - t->index.lowest);
    return;
  }
  const pick_count n = count_picks(CMX_INDEXES_OF(t), t->update);
  if (t->form == kCmxScatter) {
    const double moved = rows_of(&t->from, n.sources);
    node->bytes += moved + passes * fmin(moved, whole(&t->to));
    node->entries = t->from.rows * t->from.cols;
  } else if (t->form == kCmxGatherRows) {
    node->bytes += rows_of(&t->from, n.sources) + passes * rows_of(&t->to, n.targets);
  } else {
    node->bytes += cols_of(&t->from, n.sources) + passes * cols_of(&t->to, n.targets);
  }
}

static void count_pool(CuProfileNode *node, const cmx_pool_task *t) {
  const pick_count n = t->index.kind == kCmxGroups ? (pick_count){t->in.cols, t->out.cols}
                                                   : count_picks(CMX_INDEXES_OF(t), kCmxSet);
  node->bytes = whole(&t->indexes) + cols_of(&t->in, n.sources) + cols_of(&t->out, n.targets);
  node->entries = t->in.rows * n.sources;
}

static void count_elements(CuProfileNode *node, const cmx_elements_task *t) {
  const int passes = t->form == kCmxAddToElement || t->form == kCmxCrossEntropy ? 2 : 1;
  const int64_t picked = count_picks(CMX_INDEXES_OF(t), kCmxSet).sources;
  node->bytes = whole(&t->indexes) + passes * bytes_of(&t->matrix, 1, picked) +
                cols_of(&t->out, picked) + cols_of(&t->weights, picked);
}

static void count_weights(CuProfileNode *node, const cmx_weights_task *t) {
  if (!cmx_view_is_present(&t->indexes)) return;
  const pick_count n = count_picks(CMX_INDEXES_OF(t), kCmxSet);
  node->bytes = whole(&t->indexes) + rows_of(&t->from, n.sources) + rows_of(&t->to, n.targets);
}

// Only the keys that some query attends to are read, which may be a small part of a KV cache.
static void count_attention(CuProfileNode *node, const cmx_attention_task *t) {
  int64_t queries = 0, keys = 0, pairs = 0;
  node->terms = 0;
  for (int64_t i = 0; i < t->sequences; i++) {
    const cmx_sequence s = cmx_sequence_at(t, i);
    node->terms = cmx_max(node->terms, cmx_length_of(s.keys));
    if (cmx_length_of(s.queries) == 0) continue;
    queries += cmx_length_of(s.queries);
    keys += cmx_length_of(s.keys) - cmx_visible_keys(t, &s, s.queries.first).first;
    for (int64_t row = s.queries.first; row < s.queries.end; row++)
      pairs += cmx_max(0, cmx_length_of(cmx_visible_keys(t, &s, row)));
  }
  node->batch = t->sequences;
  node->heads = t->heads;
  node->flops = 2 * (double)pairs * (double)(t->queries.cols + t->out.cols);
  node->bytes = rows_of(&t->out, queries) + rows_of(&t->queries, queries) +
                rows_of(&t->keys, keys) + rows_of(&t->values, keys) +
                bytes_of(&t->bias, t->bias.rows / t->queries.rows, pairs) +
                bytes_of(&t->key_rows, 1, keys) + whole(&t->query_ranges) + whole(&t->indexes);
}

// If the indexes cannot be copied from the GPU, as during a stream capture, the node reports no
// bytes.
static void count_indexed(CuProfileNode *node, cmx_task task) {
  cmx_task_space on_host;
  memcpy(&on_host, task.any, cmx_task_size(task));
  cmx_view *indexes = task.primitive == kCmxMove       ? &on_host.move.indexes
                      : task.primitive == kCmxPool     ? &on_host.pool.indexes
                      : task.primitive == kCmxElements ? &on_host.elements.indexes
                      : task.primitive == kCmxWeights  ? &on_host.weights.indexes
                                                       : &on_host.attention.indexes;
  void *copies[2] = {NULL, NULL};
  cmx_failure own;  // keeps the cause of the task's own error
  cmx_save_failure(&own, kCuErrorRange);
  CuStatus status = bring_to_host(indexes, &copies[0]);
  if (status == kCuOk && task.primitive == kCmxAttention)
    status = bring_to_host(&on_host.attention.query_ranges, &copies[1]);
  if (status != kCuOk) {
    node->bytes = 0;
    cmx_restore_failure(&own);
  } else if (task.primitive == kCmxMove) {
    count_move(node, &on_host.move);
  } else if (task.primitive == kCmxPool) {
    count_pool(node, &on_host.pool);
  } else if (task.primitive == kCmxElements) {
    count_elements(node, &on_host.elements);
  } else if (task.primitive == kCmxWeights) {
    count_weights(node, &on_host.weights);
  } else {
    count_attention(node, &on_host.attention);
  }
  free(copies[0]);
  free(copies[1]);
}

// ---- Products ----

// A convolution whose stride is longer than its filter skips some rows.
static double skipped_by_taps(const cmx_view *out, const cmx_view *a, cmx_taps taps) {
  return taps.count > 0 ? whole(a) - rows_of(a, out->rows * taps.count) : 0;
}

// An operand that all the products of a batch share is read once.
static double repeats_in(const cmx_members *members, int64_t count) {
  int64_t repeats = members->list == NULL && members->step == 0 ? count - 1 : 0;
  for (int64_t i = 1; i < count && members->list != NULL; i++)
    repeats += members->list[i].data == members->list[i - 1].data;
  return (double)repeats;
}

static void count_gemm(CuProfileNode *node, const cmx_gemm_task *t) {
  if (t->symmetric) {
    const int passes = cmx_is_zero(cmx_beta_of(t)) ? 1 : 2;
    node->bytes = whole(&t->a) + passes * bytes_of(&t->out, t->out.rows, t->out.rows + 1) / 2;
  }
  node->bytes -= skipped_by_taps(&t->out, &t->a, t->taps);
  if (t->batch == NULL) return;
  node->batch = t->batch->count;
  node->flops *= (double)node->batch;
  node->bytes = (double)node->batch *
                    (__builtin_popcount(cmx_task_access(CMX_TASK(t), &t->out)) * whole(&t->out)) +
                ((double)node->batch - repeats_in(&t->batch->a, node->batch)) * whole(&t->a) +
                ((double)node->batch - repeats_in(&t->batch->b, node->batch)) * whole(&t->b);
}

// Each entry reads one row of the dense operand.
static void count_sparse(CuProfileNode *node, const cmx_sparse_task *t) {
  const bool multiplies = cmx_view_is_present(&t->dense);
  node->entries = t->columns.cols;
  node->bytes = (multiplies && t->beta != 0 ? 2 : 1) * whole(&t->out) + whole(&t->starts) +
                whole(&t->columns);
  if (t->form >= kCmxSparseListPairs) return;
  node->bytes += whole(&t->values) + rows_of(&t->dense, node->entries) + whole(&t->out_starts) +
                 whole(&t->out_columns);
}

// ---- Other primitives ----

static double triangle_bytes(const cmx_triangle_task *t) {
  const cmx_view *m = &t->matrix;
  const int64_t side = cmx_min(m->rows, m->cols);
  return (t->mirrors ? 2 : 1) * (bytes_of(m, side, m->cols) - bytes_of(m, side, side + 1) / 2);
}

// The rules say that a map updates its sums, but it reads only those that accumulate.
static double unread_sums(const cmx_map_task *t) {
  const cmx_arity arity = cmx_arity_of(t->formula);
  double bytes = 0;
  CMX_FOR_EACH_OPERAND(v, ((cmx_operands){t->operands.at + arity.outputs, arity.sums})) {
    if (!(v->flags & kCmxAccumulates)) bytes += whole(v);
  }
  return bytes;
}

static double unread_samples(const cmx_frames_task *t) {
  const int64_t framed = (t->out.rows - 1) * cmx_min(t->shift, t->window.cols) + t->window.cols;
  return whole(&t->samples) - cols_of(&t->samples, framed);
}

static void correct(CuProfileNode *node, cmx_task task) {
  switch (task.primitive) {
    case kCmxGemm: count_gemm(node, task.gemm); break;
    case kCmxSparse: count_sparse(node, task.sparse); break;
    case kCmxTriangle: node->bytes = triangle_bytes(task.triangle); break;
    case kCmxMap: node->bytes -= unread_sums(task.map); break;
    case kCmxFrames: node->bytes -= unread_samples(task.frames); break;
    case kCmxVerify:
      node->bytes -= task.verify->form == kCmxVerifyProduct ? 0 : whole(&task.verify->out);
      break;
    case kCmxCount: node->bytes -= task.count->adds ? 0 : whole(&task.count->out); break;
    case kCmxRank:
      node->bytes -= whole(&task.rank->ids) + whole(&task.rank->values);
      node->entries = task.rank->ids.rows * task.rank->ids.cols;
      break;
    case kCmxNormalize:
      if (task.normalize->form == kCmxNormalizeBackward)
        node->bytes =
            whole(&task.normalize->out) + whole(&task.normalize->x) + whole(&task.normalize->g);
      break;
    case kCmxFused:
      if (task.fused->products > 0)
        node->bytes -= skipped_by_taps(cmx_fused_sum(task.fused), cmx_fused_a_and_b(task.fused, 0),
                                       task.fused->taps);
      break;
    default: break;
  }
}

void cmx_count_traffic(CuProfileNode *node, cmx_task task) {
  const cmx_primitive_rules *rules = cmx_rules_of(task);
  const cmx_view *subject = cmx_task_subject(task);
  const cmx_arithmetic work =
      rules->arithmetic != NULL ? rules->arithmetic(task) : (cmx_arithmetic){0};
  node->rows = subject->rows;
  node->cols = subject->cols;
  node->dtype = subject->dtype;
  node->device = subject->device;
  node->terms = work.k;
  node->flops = work.flops;
  node->bytes = one_pass(task);
  (cmx_takes_indexes(task) ? count_indexed : correct)(node, task);
}
