// Batched GEMM: many products of one shape. The task describes the first product, and this file
// checks the others.
#include <inttypes.h>

#include "base/allocate.h"
#include "cudamatrix/operand/view-tree.h"
#include "cudamatrix/ops/gemm/gemm.h"

static CuStatus check_count(int64_t count) {
  return count >= 0 ? kCuOk : cmx_fail(kCuErrorArgument, "the count is negative");
}

// ---- Lists ----

static CuStatus check_like_first(const char *name, const CuMatrix *first, const CuMatrix *m) {
  if (m->rows == first->rows && m->cols == first->cols && m->stride == first->stride &&
      m->dtype == first->dtype && m->device == first->device) {
    return kCuOk;
  }
  return cmx_fail(kCuErrorShape, "%s differs from the first in shape, stride, type or device",
                  name);
}

static CuStatus check_members(const cmx_gemm_task *first, const cmx_batch *batch, CuTranspose ta,
                              CuTranspose tb) {
  const CuMatrix *c = batch->out.list, *a = batch->a.list, *b = batch->b.list;
  for (int64_t i = 0; i < batch->count; i++) {
    const cmx_gemm_task member =
        cmx_gemm_of(&c[i], first->alpha, &a[i], ta, &b[i], tb, first->beta);
    CuStatus status = cmx_check(&member);
    if (status == kCuOk) status = check_like_first("c", c, &c[i]);
    if (status == kCuOk) status = check_like_first("a", a, &a[i]);
    if (status == kCuOk) status = check_like_first("b", b, &b[i]);
    if (status != kCuOk) return cmx_fail(status, "in product %" PRId64 ", %s", i, cmx_cause());
  }
  return kCuOk;
}

static cmx_view output_at(const void *list, int64_t i) {
  return cmx_matrix("c", (const CuMatrix *)list + i);
}

typedef struct {
  const CuMatrix *list;
  cmx_view_tree tree;
  int64_t *found;
} outputs;

static CuStatus check_no_overlap(const outputs *c, const char *name, const CuMatrix *list,
                                 int64_t i) {
  const cmx_view v = cmx_matrix(name, &list[i]);
  const int64_t count = cmx_view_tree_search(&c->tree, &v, c->found);
  for (const int64_t *near = c->found; near < c->found + count; near++) {
    const cmx_view out = output_at(c->list, *near);
    if ((list == c->list && *near == i) || !cmx_views_overlap(&out, &v)) continue;
    return cmx_fail(kCuErrorOverlap, "c[%" PRId64 "] overlaps %s[%" PRId64 "]", *near, name, i);
  }
  return kCuOk;
}

static CuStatus search_for_overlaps(outputs *c, const cmx_batch *batch) {
  CMX_TRY(cmx_view_tree_create(&c->tree, batch->count, output_at, c->list));
  if (c->found == NULL) return cmx_no_memory();
  for (int64_t i = 0; i < batch->count; i++) cmx_view_tree_show(&c->tree, i, true);
  for (int64_t i = 0; i < batch->count; i++) {
    CMX_TRY(check_no_overlap(c, "c", batch->out.list, i));
    CMX_TRY(check_no_overlap(c, "a", batch->a.list, i));
    CMX_TRY(check_no_overlap(c, "b", batch->b.list, i));
  }
  return kCuOk;
}

static CuStatus check_outputs_disjoint(const cmx_batch *batch) {
  outputs c = {batch->out.list, .found = cmx_calloc((size_t)batch->count, sizeof(int64_t))};
  const CuStatus status = search_for_overlaps(&c, batch);
  cmx_view_tree_free(&c.tree);
  free(c.found);
  return status;
}

static CuStatus multiply_lists(cmx_gemm_task *task, const cmx_batch *batch, CuTranspose ta,
                               CuTranspose tb) {
  CMX_TRY(check_count(batch->count));
  if (batch->count == 0) return kCuOk;
  CMX_TRY(cmx_require_pointer(batch->out.list, "c"));
  CMX_TRY(cmx_require_pointer(batch->a.list, "a"));
  CMX_TRY(cmx_require_pointer(batch->b.list, "b"));
  *task =
      cmx_gemm_of(batch->out.list, task->alpha, batch->a.list, ta, batch->b.list, tb, task->beta);
  task->batch = batch;
  CMX_TRY(check_members(task, batch, ta, tb));
  if (!cmx_view_is_empty(&task->out)) CMX_TRY(check_outputs_disjoint(batch));
  return cmx_execute(task);
}

CuStatus CuMatrix_AddMatMatBatched(const CuMatrix *c, double alpha, const CuMatrix *a,
                                   CuTranspose ta, const CuMatrix *b, CuTranspose tb, double beta,
                                   int64_t count) {
  const cmx_batch batch = {count, {.list = c}, {.list = a}, {.list = b}};
  cmx_gemm_task task = {.alpha = alpha, .beta = beta};
  return CMX_OPERATION(__func__, &task, multiply_lists(&task, &batch, ta, tb));
}

// ---- Evenly spaced blocks ----

static bool fits(int64_t size, int64_t step, int64_t count, int64_t room) {
  return size >= 0 && step >= 0 && size <= room && (step == 0 || count - 1 <= (room - size) / step);
}

typedef struct {
  CuMatrix first;
  cmx_view span;  // from the first block's corner to the last one's
  int64_t step;
} run_of_blocks;

static CuStatus locate(const char *name, const CuBlocks *blocks, int64_t count,
                       run_of_blocks *run) {
  run->span = cmx_matrix(name, &blocks->whole);
  CMX_TRY(cmx_check_operand(&run->span));
  if (!fits(blocks->rows, blocks->row_step, count, run->span.rows) ||
      !fits(blocks->cols, blocks->col_step, count, run->span.cols)) {
    return cmx_fail(kCuErrorRange,
                    "%" PRId64 " blocks of %" PRId64 "x%" PRId64 ", (%" PRId64 ", %" PRId64
                    ") apart, do not fit in %s, which is %" PRId64 "x%" PRId64,
                    count, blocks->rows, blocks->cols, blocks->row_step, blocks->col_step, name,
                    run->span.rows, run->span.cols);
  }
  run->first = blocks->whole;
  run->first.rows = blocks->rows;
  run->first.cols = blocks->cols;
  run->span.rows = blocks->rows + (count - 1) * blocks->row_step;
  run->span.cols = blocks->cols + (count - 1) * blocks->col_step;
  run->step = count > 1 ? blocks->row_step * blocks->whole.stride + blocks->col_step : 0;
  return kCuOk;
}

static CuStatus multiply_blocks(cmx_gemm_task *task, const CuBlocks blocks[3], CuTranspose ta,
                                CuTranspose tb, int64_t count) {
  CMX_TRY(check_count(count));
  if (count == 0) return kCuOk;
  run_of_blocks c, a, b;
  CMX_TRY(locate("c", &blocks[0], count, &c));
  CMX_TRY(locate("a", &blocks[1], count, &a));
  CMX_TRY(locate("b", &blocks[2], count, &b));
  *task = cmx_gemm_of(&c.first, task->alpha, &a.first, ta, &b.first, tb, task->beta);
  if (count > 1 && blocks[0].row_step < c.first.rows && blocks[0].col_step < c.first.cols) {
    return cmx_fail(kCuErrorOverlap, "the blocks of c overlap each other");
  }
  if (cmx_views_overlap(&c.span, &a.span) || cmx_views_overlap(&c.span, &b.span)) {
    return cmx_fail(kCuErrorOverlap, "c overlaps an input");
  }
  cmx_gemm_task all = *task;
  all.batch = &(cmx_batch){count, {.step = c.step}, {.step = a.step}, {.step = b.step}};
  return cmx_execute(&all);
}

CuStatus CuMatrix_AddMatMatStrided(CuBlocks c, double alpha, CuBlocks a, CuTranspose ta, CuBlocks b,
                                   CuTranspose tb, double beta, int64_t count) {
  cmx_gemm_task task = {.alpha = alpha, .beta = beta};
  return CMX_OPERATION(__func__, &task,
                       multiply_blocks(&task, (CuBlocks[]){c, a, b}, ta, tb, count));
}
