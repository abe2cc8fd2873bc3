// Builds fused tasks from nodes. A node becomes a fused task only when another joins it; until then
// it keeps its own kernel.
#include "cudamatrix/graph/fuse.h"

#include "base/allocate.h"
#include "base/task/weights.h"

static bool is_real(CuDtype t) { return kCmxArithmeticTypes >> t & 1; }

// Returns NULL if nothing has been fused with the node.
static cmx_fused_task *fusion_of(const cmx_node *node) {
  return node->task.primitive == kCmxFused ? node->storage : NULL;
}

typedef struct {
  cmx_step_with_views as_given;
  int types;      // the types in which the step can be computed
  bool converts;  // if so it cannot follow products, whose kernels have no spare registers
} candidate;

// A transposed input cannot be fused, because it needs its own tiling. Only float converts quickly
// to and from the 16-bit types.
static bool as_step(cmx_task task, candidate *c) {
  const cmx_primitive_rules *rules = cmx_rules_of(task);
  const cmx_view *views = c->as_given.views;
  *c = (candidate){0};
  if (rules->as_step == NULL || !rules->as_step(task, &c->as_given)) return false;
  int seen = 0;
  for (const cmx_view *v = views; v <= views + kCmxStepInputs; v++) {
    if (cmx_view_is_transposed(v)) return false;
    if (cmx_view_is_present(v)) seen |= 1 << v->dtype;
  }
  c->converts = seen != 1 << views->dtype;
  if (cmx_dtype_is_16bit(views->dtype) && !(c->as_given.step.copies && c->converts)) {
    c->converts = false, c->types = 1 << views->dtype;  // its float inputs need no converting
    return true;
  }
  c->types = (c->as_given.step.copies ? seen : 1 << views->dtype) &
             (seen & ~kCmxArithmeticTypes ? 1 << kCuFloat : kCmxArithmeticTypes);
  return c->types != 0 && !(seen & ~kCmxFloatingTypes);
}

static bool is_plain_product(cmx_task task) {
  return task.primitive == kCmxGemm && task.gemm->batch == NULL && !task.gemm->symmetric &&
         (is_real(task.gemm->out.dtype) || cmx_view_is_prepacked(&task.gemm->b));
}

bool cmx_can_fuse(cmx_task task) {
  return is_plain_product(task) || as_step(task, &(candidate){0});
}

// ---- Appending to a group of fused nodes ----

static CuStatus append_views(cmx_node *group, const cmx_view *views, int count) {
  const size_t bytes = (size_t)(group->view_count + count) * sizeof *views;
  cmx_view *grown = group->uses_buffer ? group->views : cmx_realloc(group->views, bytes);
  if (grown == NULL) return cmx_no_memory();
  memcpy(grown + group->view_count, views, (size_t)count * sizeof *grown);
  group->views = grown;
  group->view_count += count;
  fusion_of(group)->operands = (cmx_operands){grown, group->view_count};
  return kCuOk;
}

static CuStatus append_product(cmx_node *group, const cmx_gemm_task *product) {
  CMX_TRY(append_views(group, (const cmx_view[]){product->a, product->b}, 2));
  fusion_of(group)->products++;
  return kCuOk;
}

static CuStatus append_step(cmx_node *group, cmx_step_with_views s) {
  cmx_fused_task *fusion = fusion_of(group);
  const cmx_view *before = fusion->steps > 0      ? cmx_step_operands(fusion, fusion->steps - 1)
                           : fusion->products > 0 ? cmx_fused_sum(fusion)
                                                  : NULL;
  if (before != NULL && before->dtype != cmx_fused_sum(fusion)->dtype)
    before = NULL;  // the registers hold the value before its conversion
  for (int k = 0; k < kCmxStepInputs && before != NULL; k++)
    s.step.chained |= (unsigned)cmx_same_elements(&s.views[1 + k], before) << k;
  s.step.stores = true;
  CMX_TRY(append_views(group, s.views, CMX_COUNT(s.views)));
  fusion->step[fusion->steps++] = s.step;
  return kCuOk;
}

// Turns a node into a fused task. If it is a converting copy, it is computed in one of `types`.
static CuStatus make_group(cmx_node *node, int types) {
  if (fusion_of(node) != NULL) return kCuOk;
  candidate c;
  const bool is_step = as_step(node->task, &c);
  const cmx_view *typical = c.as_given.views + !((c.types & types) >> c.as_given.views->dtype & 1);
  const cmx_gemm_task first = is_step ? (cmx_gemm_task){.out = *typical} : *node->task.gemm;
  cmx_fused_task *fusion =
      node->uses_buffer ? node->storage : cmx_realloc(node->storage, sizeof *fusion);
  if (fusion == NULL) return cmx_no_memory();
  *fusion = (cmx_fused_task){.mode = first.mode,
                             .alpha = first.alpha,
                             .beta = first.beta,
                             .taps = first.taps,
                             .stores_sum = true};
  node->storage = fusion;
  node->task = CMX_TASK(fusion);
  node->view_count = 0;
  CMX_TRY(append_views(node, &first.out, 1));
  return is_step ? append_step(node, c.as_given) : append_product(node, &first);
}

// ---- Products ----

// Returns whether the group has only products so far, and if so sets *first to the first.
static bool has_only_products(const cmx_node *group, cmx_gemm_task *first) {
  const cmx_fused_task *fusion = fusion_of(group);
  if (fusion != NULL ? fusion->steps > 0 : !is_plain_product(group->task)) return false;
  *first = fusion != NULL ? cmx_fused_product(fusion, 0) : *group->task.gemm;
  return true;
}

bool cmx_can_add_product(const cmx_node *group, const cmx_node *later) {
  cmx_gemm_task first;
  if (!is_plain_product(later->task) || !has_only_products(group, &first)) return false;
  const cmx_gemm_task *next = later->task.gemm;
  return next->beta == 1 && next->alpha == first.alpha && next->mode == first.mode &&
         next->taps.count == 0 && first.taps.count == 0 &&
         cmx_same_elements(&next->out, &first.out) &&
         (fusion_of(group) == NULL || fusion_of(group)->products < kCmxMaxProducts);
}

CuStatus cmx_add_product(cmx_node *group, const cmx_node *later) {
  CMX_TRY(make_group(group, kCmxArithmeticTypes));
  return append_product(group, later->task.gemm);
}

bool cmx_accumulates(const cmx_node *group) {
  cmx_gemm_task first;
  return has_only_products(group, &first) && first.beta == 1;
}

bool cmx_can_fold_fill(const cmx_node *group, const cmx_node *fill) {
  candidate c;
  if (!as_step(fill->task, &c) || c.converts) return false;
  const cmx_step_with_views *s = &c.as_given;
  const bool is_multiple =
      s->step.formula == kCmxMapScale || (s->step.formula == kCmxMapCombine && s->step.beta == 0 &&
                                          !cmx_view_is_present(&s->views[2]));
  return is_multiple && cmx_same_elements(&s->views[0], cmx_first_operand(group->task)) &&
         !cmx_views_overlap(&s->views[0], &s->views[1]);
}

CuStatus cmx_fold_fill(cmx_node *group, const cmx_node *fill) {
  candidate c;
  as_step(fill->task, &c);
  cmx_step_with_views *s = &c.as_given;
  cmx_task_space *kept = group->storage;
  *(group->task.primitive == kCmxFused ? &kept->fused.beta : &kept->gemm.beta) = 0;
  if (s->step.alpha == 0 && !cmx_view_is_present(&s->views[1])) return kCuOk;
  CMX_TRY(make_group(group, c.types));
  s->step = (cmx_step){kCmxMapCombine, .alpha = s->step.alpha, .beta = 1};
  s->views[2] = s->views[0];
  return append_step(group, *s);
}

// ---- Steps ----

static bool is_a_or_b(const cmx_node *group, const cmx_view *operand) {
  const cmx_fused_task *fusion = fusion_of(group);
  if (fusion == NULL) return group->task.primitive == kCmxGemm && operand != &group->task.gemm->out;
  return operand > cmx_fused_sum(fusion) && operand < cmx_step_operands(fusion, 0);
}

// One thread does all the steps for an element, but many threads read a product's A and B.
static bool may_write(const cmx_node *group, const cmx_view *v) {
  const cmx_fused_task *fusion = fusion_of(group);
  if (fusion != NULL && fusion->steps > 0 &&
      cmx_same_elements(cmx_step_operands(fusion, fusion->steps - 1), v))
    return true;  // the last step already writes it
  CMX_FOR_EACH_OPERAND(used, cmx_operands_of(group->task)) {
    if (cmx_may_overlap(used, v) && (is_a_or_b(group, used) || !cmx_same_elements(used, v)) &&
        cmx_views_overlap(used, v))
      return false;
  }
  return true;
}

static bool is_disjoint_or_same(const cmx_view *a, const cmx_view *b) {
  return !cmx_may_overlap(a, b) || cmx_same_elements(a, b) || !cmx_views_overlap(a, b);
}

static bool may_read(const cmx_node *group, const cmx_view *v) {
  const cmx_fused_task *fusion = fusion_of(group);
  for (int s = 0; fusion != NULL && s < fusion->steps; s++) {
    if (!is_disjoint_or_same(cmx_step_operands(fusion, s), v)) return false;
  }
  return is_disjoint_or_same(cmx_first_operand(group->task), v);
}

static bool takes_step(const cmx_node *group, const candidate *next) {
  const cmx_fused_task *fusion = fusion_of(group);
  const bool has_products = fusion != NULL ? fusion->products > 0 : is_plain_product(group->task);
  if (fusion == NULL && !has_products) {
    candidate first;
    return as_step(group->task, &first) && (first.types & next->types);
  }
  return (fusion == NULL || fusion->steps < kCmxMaxSteps) && !(has_products && next->converts) &&
         (next->types >> cmx_first_operand(group->task)->dtype & 1);
}

bool cmx_can_add_step(const cmx_node *group, const cmx_node *later) {
  candidate next;
  const cmx_view *out = next.as_given.views, *shape = cmx_task_subject(group->task);
  if (!as_step(later->task, &next) || out->rows != shape->rows || out->cols != shape->cols ||
      !takes_step(group, &next))
    return false;
  for (const cmx_view *in = out + 1; in <= out + kCmxStepInputs; in++) {
    if (cmx_view_is_present(in) && !cmx_same_elements(in, out) && !may_read(group, in))
      return false;
  }
  return may_write(group, out);
}

CuStatus cmx_add_step(cmx_node *group, const cmx_node *later) {
  candidate next;
  as_step(later->task, &next);
  CMX_TRY(make_group(group, next.types));
  return append_step(group, next.as_given);
}
