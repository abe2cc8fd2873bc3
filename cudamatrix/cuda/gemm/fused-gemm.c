// Brings a task's operands into the form that a fused GEMM kernel reads, and launches the kernel.
#include "config.h"
#include "cudamatrix/cuda/gemm/gemm.h"

static cmx_view aligned_copy(cmx_route *route, const cmx_view *a) {
  cmx_view copy =
      cmx_route_scratch(route, a->rows, cmx_round_up(a->cols, kCmxTileK), a->dtype, false);
  copy.cols = a->cols;
  cmx_route_copy(route, copy, *a);
  return copy;
}

// A plain B becomes weights in the method's format, and int8 weights become half ones.
static cmx_view prepacked_copy(cmx_route *route, const cmx_view *b, cmx_gemm_method method) {
  cmx_weights_task task = {.from = *b, .stores = true};
  task.to =
      cmx_view_tight(NULL, b->rows, b->cols, method == kCmxFp16x3 ? kCuFloat : kCuHalf, b->device);
  task.to.flags = kCmxPrepacked;
  task.to.row_step = cmx_weights_row_step(&task.to);
  task.to.data = cmx_route_scratch(route, 1, cmx_weights_bytes(&task.to), kCuInt8, false).data;
  if (cmx_route_runs(route)) {
    cmx_route_launched(route, b->dtype == kCuInt8
                                  ? cmx_cuda_widen_weights(route->target, &task.to, b)
                                  : cmx_cuda_weights(route->target, &task));
  }
  return task.to;
}

static cmx_gemm_launcher *const kLaunchers[] = {[kCmxByMma] = cmx_cuda_gemm_by_mma,
#ifdef CMX_HAVE_WGMMA
                                                [kCmxByWgmma] = cmx_cuda_gemm_by_wgmma,
#endif
                                                [kCmxBySgemm] = cmx_cuda_gemm_by_sgemm,
                                                [kCmxByDirectConv] = cmx_cuda_convolve_directly};

void cmx_route_fused_kernel(cmx_route *route, const cmx_gemm_plan *plan,
                            const cmx_fused_task *task) {
  const cmx_view *out = cmx_fused_sum(task), *first = cmx_fused_a_and_b(task, 0);
  const int64_t groups = cmx_max(1, task->taps.groups);
  cmx_fused_gemm gemm = {
      (int)out->rows,
      (int)out->cols,
      task->products,
      .method = plan->method == kCmxInt8 && plan->repacks_b ? kCmxFp16 : plan->method,
      .b_is_constant = cmx_view_is_prepacked(&first[1]) && !plan->repacks_b,
      .taps = task->taps,
      .channels = (int)(first->cols / groups),
      .group_n = (int)(out->cols / groups)};
  for (int p = 0; p < task->products; p++) {
    cmx_view a = cmx_fused_a_and_b(task, p)[0],
             b = cmx_view_transposed(cmx_fused_a_and_b(task, p)[1]);
    if (plan->repacks_b) b = prepacked_copy(route, &b, gemm.method);
    if (plan->repacks_a && !cmx_has_aligned_rows(&a)) a = aligned_copy(route, &a);
    gemm.of[p] = (cmx_product){a,
                               cmx_operand_b_of(&b, gemm.method),
                               (int)b.cols,
                               (int)cmx_ceil_div(b.cols, kCmxTileK),
                               cmx_has_aligned_rows(&a),
                               cmx_has_whole_vectors(&b)};
    gemm.k_tiles += gemm.of[p].k_tiles;
  }
  if (plan->kernel == kCmxByWgmma && task->taps.count > 0)
    gemm.k_tiles = gemm.of[0].k_tiles = cmx_wgmma_k_tiles_of_taps(task->taps.count, gemm.channels);
  if (cmx_route_runs(route))
    cmx_route_launched(route, kLaunchers[plan->kernel](route->target, &gemm, plan, task));
}
