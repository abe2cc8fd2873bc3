// A node becomes a fused task only when it is joined to another. Alone it keeps its own kernel.
#include "cudamatrix/graph/fuse.h"

#include <stdlib.h>

#include "base/gemm.h"

typedef struct {
  cmx_step step;
  cmx_view views[1 + kCmxStepInputs];  // the output first
} loose_step;

static bool is_real(CuDtype t) { return kCmxArithmeticTypes >> t & 1; }

// A fill is a multiple of an absent input, which reads as 1. Transposed inputs need their own
// tiles.
static bool as_step(const cmx_node *node, loose_step *s) {
  const cmx_task *task = &node->task;
  *s = (loose_step){
      {kCmxMapScale, task->primitive == kCmxCopy ? 1 : task->alpha, task->beta, 0, true},
      {task->out, task->a}};
  if (task->primitive == kCmxMap) {
    s->step.formula = task->variant;
    if (!cmx_map_is_simple(task->variant)) return false;
    memcpy(s->views, task->list, (size_t)task->listed * sizeof *task->list);
  } else if (task->primitive != kCmxFill && task->primitive != kCmxCopy) {
    return false;
  }
  for (const cmx_view *v = s->views; v <= s->views + kCmxStepInputs; v++) {
    const bool turned = v->rows > 1 && v->cols > 1 && v->col_step != 1;
    if (cmx_view_is_present(v) && (turned || v->dtype != s->views->dtype)) return false;
  }
  return is_real(s->views->dtype);
}

static bool is_plain_product(const cmx_task *task) {
  return task->primitive == kCmxGemm && task->gemm.batch == NULL && !task->gemm.symmetric &&
         is_real(task->out.dtype);
}

static CuStatus append_views(cmx_node *group, const cmx_view *views, int count) {
  cmx_view *grown = realloc(group->views, (size_t)(group->task.listed + count) * sizeof *grown);
  if (grown == NULL) return cmx_no_memory();
  memcpy(grown + group->task.listed, views, (size_t)count * sizeof *grown);
  group->task.list = group->views = grown;
  group->task.listed += count;
  return kCuOk;
}

static CuStatus append_product(cmx_node *group, const cmx_task *product) {
  CMX_TRY(append_views(group, (const cmx_view[]){product->a, product->b}, 2));
  group->fusion->products++;
  return kCuOk;
}

static CuStatus append_step(cmx_node *group, loose_step s) {
  cmx_fusion *fusion = group->fusion;
  const cmx_view *before = fusion->steps > 0 ? cmx_step_operands(&group->task, fusion->steps - 1)
                           : fusion->products > 0 ? &group->task.out
                                                  : NULL;
  for (int k = 0; k < kCmxStepInputs && before != NULL; k++)
    s.step.chained |= (unsigned)cmx_same_elements(&s.views[1 + k], before) << k;
  CMX_TRY(append_views(group, s.views, CMX_COUNT(s.views)));
  fusion->step[fusion->steps++] = s.step;
  return kCuOk;
}

static CuStatus make_group(cmx_node *node) {
  if (node->fusion != NULL) return kCuOk;
  const cmx_task alone = node->task;
  loose_step s;
  const bool is_step = as_step(node, &s);
  node->fusion = calloc(1, sizeof *node->fusion);
  if (node->fusion == NULL) return cmx_no_memory();
  node->fusion->stores_sum = true;
  node->task = (cmx_task){kCmxFused,
                          alone.variant,
                          .out = is_step ? s.views[0] : alone.out,
                          .alpha = alone.alpha,
                          .beta = alone.beta,
                          .fusion = node->fusion};
  return is_step ? append_step(node, s) : append_product(node, &alone);
}

static bool has_only_products(const cmx_node *group) {
  return group->fusion != NULL ? group->fusion->steps == 0 : is_plain_product(&group->task);
}

bool cmx_can_add_product(const cmx_node *group, const cmx_node *later) {
  const cmx_task *first = &group->task, *next = &later->task;
  return has_only_products(group) && is_plain_product(next) && next->beta == 1 &&
         next->alpha == first->alpha && next->variant == first->variant &&
         cmx_same_elements(&next->out, &first->out) &&
         (group->fusion == NULL || group->fusion->products < kCmxMostProducts);
}

CuStatus cmx_add_product(cmx_node *group, const cmx_node *later) {
  CMX_TRY(make_group(group));
  return append_product(group, &later->task);
}

bool cmx_accumulates(const cmx_node *group) {
  return has_only_products(group) && group->task.beta == 1;
}

bool cmx_can_fold_fill(const cmx_node *group, const cmx_node *fill) {
  loose_step s;
  if (!as_step(fill, &s)) return false;
  const bool is_multiple =
      s.step.formula == kCmxMapScale ||
      (s.step.formula == kCmxMapCombine && s.step.beta == 0 && !cmx_view_is_present(&s.views[2]));
  return is_multiple && cmx_same_elements(&s.views[0], &group->task.out) &&
         !cmx_views_overlap(&s.views[0], &s.views[1]);
}

CuStatus cmx_fold_fill(cmx_node *group, const cmx_node *fill) {
  loose_step s;
  as_step(fill, &s);
  group->task.beta = 0;
  if (s.step.alpha == 0 && !cmx_view_is_present(&s.views[1])) return kCuOk;
  CMX_TRY(make_group(group));
  s.step = (cmx_step){kCmxMapCombine, s.step.alpha, 1, 0, true};
  s.views[2] = s.views[0];
  return append_step(group, s);
}

// One thread does all that is done to an element, but a product's factors are read by many.
static bool may_share(cmx_node *group, const cmx_view *v, bool written) {
  const int64_t factors = group->fusion != NULL ? cmx_step_place(group->fusion, 0) : 0;
  for (int64_t i = 0; i < kCmxFixedOperands + group->task.listed; i++) {
    const cmx_access access = cmx_node_access(group, i);
    if (access.how == 0 || !(written || (access.how & kCmxWrites))) continue;
    const bool is_factor = group->task.primitive == kCmxGemm
                               ? i > 0
                               : i >= kCmxFixedOperands && i < kCmxFixedOperands + factors;
    if (cmx_views_overlap(access.view, v) && (is_factor || !cmx_same_elements(access.view, v)))
      return false;
  }
  return true;
}

bool cmx_can_add_step(cmx_node *group, const cmx_node *later) {
  loose_step first, next;
  const cmx_view *shape = &group->task.out;
  if (group->fusion == NULL && !is_plain_product(&group->task)) {
    if (!as_step(group, &first)) return false;
    shape = first.views;
  }
  if (!as_step(later, &next) || (group->fusion != NULL && group->fusion->steps == kCmxMostSteps) ||
      next.views->rows != shape->rows || next.views->cols != shape->cols ||
      next.views->dtype != shape->dtype)
    return false;
  for (int k = 0; k <= kCmxStepInputs; k++) {
    if (!may_share(group, &next.views[k], k == 0)) return false;
  }
  return true;
}

CuStatus cmx_add_step(cmx_node *group, const cmx_node *later) {
  loose_step s;
  as_step(later, &s);
  CMX_TRY(make_group(group));
  return append_step(group, s);
}
