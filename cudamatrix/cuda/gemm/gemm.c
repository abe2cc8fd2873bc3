// Runs a product or a fused task on a GPU: it asks the planner for a plan, and carries that out.
#include "cudamatrix/cuda/gemm/gemm.h"

#include "base/task/map.h"

// NOLINTBEGIN(misc-no-recursion): the smaller products of a plan are planned in their turn.

static CuStatus run(cmx_route *outer, const cmx_fused_task *task, const cmx_gemm_task *first,
                    const cmx_gemm_plan *forced);

static void multiply(cmx_route *route, const cmx_gemm_task *task) {
  const cmx_fused_task alone = cmx_fused_alone(task);
  if (cmx_route_runs(route)) route->status = run(route, &alone, task, NULL);
}

// ---- Plans that need no file of their own ----

static void multiply_by_vector(cmx_route *route, const cmx_gemm_task *t) {
  const cmx_diag_product_task dots = cmx_gemv_as_diagonal(t);
  cmx_route_launched(route, cmx_cuda_diag_product(route->target, &dots));
}

static void add_outer_product(cmx_route *route, const cmx_gemm_task *t) {
  const cmx_map_task outer = CMX_MAP_TASK(AddProduct, t->alpha, 1, t->out, t->a, t->b, t->out);
  cmx_route_launched(route, cmx_cuda_map(route->target, &outer));
}

// One product of the whole input with every B side by side, and then a sum of shifted blocks.
static void multiply_stacked(cmx_route *route, const cmx_fused_task *task) {
  const cmx_view out = *cmx_fused_sum(task);
  cmx_gemm_task all = cmx_fused_product(task, 0);
  const int64_t size = cmx_dtype_size(out.dtype), width = task->products * out.cols;
  all.a.rows += cmx_span_of_shifts(task);
  all.b = cmx_route_scratch(route, all.a.cols, width, out.dtype, true);
  all.out = cmx_route_scratch(route, all.a.rows, width, out.dtype, false);
  cmx_view parts[kCmxMaxProducts];
  for (int i = 0; i < task->products; i++) {
    const cmx_view *a = cmx_fused_a_and_b(task, i);
    const int64_t shift = (a->data - all.a.data) / (all.a.row_step * size);
    parts[i] = cmx_view_block(&all.out, (cmx_block){shift, out.rows, i * out.cols, out.cols});
    cmx_route_copy(
        route, cmx_view_block(&all.b, (cmx_block){0, all.b.rows, i * out.cols, out.cols}), a[1]);
  }
  multiply(route, &all);
  for (int i = 1; i < task->products && cmx_route_runs(route); i++) {
    const cmx_map_task sum = CMX_MAP_TASK(Combine, 1, 1, out, i == 1 ? parts[0] : out, parts[i]);
    cmx_route_launched(route, cmx_cuda_map(route->target, &sum));
  }
}

static void multiply_in_turn(cmx_route *route, const cmx_fused_task *task,
                             const cmx_gemm_task *first) {
  const int64_t count = first->batch != NULL ? first->batch->count : task->products;
  for (int64_t i = 0; i < count && cmx_route_runs(route); i++) {
    const cmx_gemm_task one =
        first->batch != NULL ? cmx_batch_member(first, i) : cmx_fused_product(task, (int)i);
    multiply(route, &one);
  }
}

// ---- Following a plan ----

static void follow(cmx_route *route, const cmx_gemm_shape *shape, const cmx_gemm_plan *plan,
                   const cmx_fused_task *task, const cmx_gemm_task *first) {
  switch (plan->kernel) {
    case kCmxByGemv: multiply_by_vector(route, first); break;
    case kCmxByGer: add_outer_product(route, first); break;
    case kCmxByCublas:
    case kCmxByCublasLt:
      route->status =
          cmx_cublas_gemm(route->queue, route->target, first, plan->kernel == kCmxByCublasLt);
      break;
    case kCmxByAlignedCublas: cmx_route_aligned(route, shape, plan, first); break;
    case kCmxByInt8Cublas: cmx_route_int8(route, plan, first); break;
    case kCmxByWidenedCublas: cmx_route_widened(route, first); break;
    case kCmxByStacking: multiply_stacked(route, task); break;
    case kCmxByUnfusing:
    case kCmxByUnbatching: multiply_in_turn(route, task, first); break;
    default: cmx_route_fused_kernel(route, plan, task, first); return;
  }
  if (task->steps > 0 && cmx_route_runs(route))
    cmx_route_launched(route, cmx_cuda_steps(route->target, task));
}

// A plan can fail before it writes the result: scratch memory may be short, a partitioned GPU may
// refuse a cluster, and cuBLAS may not support the case. This narrows the shape to other plans.
static bool rule_out(cmx_gemm_shape *shape, const cmx_gemm_plan *plan, const cmx_route *failed) {
  if (plan->kernel == kCmxByUnfusing || plan->kernel == kCmxByUnbatching) return false;
  if (failed->error == cudaErrorInvalidClusterSize && shape->hopper) {
    shape->hopper = false;
  } else if (failed->status != kCuErrorOutOfMemory && failed->status != kCuErrorType) {
    return false;
  } else if (plan->kernel == kCmxByStacking) {
    shape->suits_stacking = false;
  } else {
    shape->excluded |= 1U << plan->kernel;
  }
  return true;
}

// Only the direct convolution takes a batch of sequences whole.
static CuStatus run_each_sequence(cmx_route *outer, const cmx_fused_task *task,
                                  const cmx_gemm_plan *forced) {
  for (int i = 0; i < task->taps.sequences; i++) {
    cmx_view views[kCmxMaxFusedOperands];
    const cmx_fused_task sequence = cmx_fused_sequence(task, i, views);
    const cmx_gemm_task product = cmx_fused_product(&sequence, 0);
    CMX_TRY(run(outer, &sequence, &product, forced));
  }
  return kCuOk;
}

static CuStatus run(cmx_route *outer, const cmx_fused_task *task, const cmx_gemm_task *first,
                    const cmx_gemm_plan *forced) {
  cmx_gemm_shape shape;
  cmx_find_gemm_shape(&shape, outer->target, task, first);
  cmx_gemm_plan plan =
      forced != NULL ? cmx_choose_gemm_plan(&shape, forced) : cmx_plan_gemm(&shape);
  if (plan.kernel == kCmxNoKernel)
    return cmx_fail(kCuErrorArgument, "the product cannot take the plan that is forced");
  for (;;) {
    if (task->taps.sequences > 1 && plan.kernel != kCmxByDirectConv)
      return run_each_sequence(outer, task, forced);
    cmx_route route = {.queue = outer->queue, .target = outer->target};
    follow(&route, &shape, &plan, task, first);
    cmx_last_gemm_plan = plan;
    if (cmx_route_end(&route) == kCuOk || forced != NULL || !rule_out(&shape, &plan, &route))
      return route.status;
    plan = cmx_plan_gemm(&shape);
    if (plan.kernel == kCmxNoKernel) return route.status;
  }
}

// NOLINTEND(misc-no-recursion)

static CuStatus start(cmx_route route, const cmx_fused_task *task, const cmx_gemm_task *first) {
  const cmx_gemm_plan *forced = &cmx_forced_gemm_plan;
  return run(&route, task, first, forced->kernel != kCmxNoKernel ? forced : NULL);
}

// Gives the step between a list's matrices, and says whether that is the same all along.
static bool find_step(cmx_members *members, int64_t count, int64_t element_bytes) {
  const CuMatrix *list = members->list;
  const intptr_t bytes = (intptr_t)list[count > 1].data - (intptr_t)list[0].data;
  *members = (cmx_members){NULL, bytes / element_bytes};
  for (int64_t i = 1; i < count; i++) {
    if ((intptr_t)list[i].data - (intptr_t)list[i - 1].data != bytes) return false;
  }
  return bytes >= 0 && bytes % element_bytes == 0;
}

// A list of evenly spaced matrices is quicker as a strided batch.
static bool make_strided(cmx_batch *batch, const cmx_gemm_task *t) {
  *batch = *t->batch;
  return batch->out.list != NULL &&
         find_step(&batch->out, batch->count, cmx_dtype_size(t->out.dtype)) &&
         find_step(&batch->a, batch->count, cmx_dtype_size(t->a.dtype)) &&
         find_step(&batch->b, batch->count, cmx_dtype_size(t->b.dtype));
}

// Computing one triangle saves nothing unless the whole result would more than fill the GPU. A
// smaller result needs a deep split-K, which cuBLAS has in GEMM but not in SYRK.
static bool gains_from_symmetry(const cmx_cuda_gpu *gpu, const cmx_view *out) {
  const bool has_own_kernels = out->dtype == kCuFloat;
  const int64_t side = cmx_ceil_div(out->rows, has_own_kernels ? 128 : 64);
  return side * side * (has_own_kernels ? kCmxMaxSplitK : 1) > gpu->processors;
}

CuStatus cmx_cuda_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_gemm_task *task) {
  cmx_gemm_task first = *task;
  first.symmetric = task->symmetric && gains_from_symmetry(target->gpu, &task->out);
  cmx_batch strided;
  if (task->batch != NULL && make_strided(&strided, task)) first.batch = &strided;
  const cmx_fused_task alone = cmx_fused_alone(task);
  return start((cmx_route){.queue = queue, .target = target}, &alone, &first);
}

CuStatus cmx_cuda_fused(cmx_queue queue, const cmx_cuda_target *target,
                        const cmx_fused_task *task) {
  if (task->products == 0) return cmx_cuda_launched(queue, cmx_cuda_steps(target, task));
  const cmx_gemm_task first = cmx_fused_product(task, 0);
  return start((cmx_route){.queue = queue, .target = target}, task, &first);
}
