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

// A step of 0 means that all the members share the operand.
static cmx_operand_b planes_of(cmx_route *route, const cmx_view *v, int members, int64_t step) {
  if (step == 0) members = 1;
  const int64_t row_bytes = kCmxPlaneK * sizeof(uint16_t),
                plane_bytes = members * cmx_round_up(v->rows, kCmxPanel) * row_bytes;
  const cmx_view memory =
      cmx_route_scratch(route, cmx_ceil_div(v->cols, kCmxPlaneK), 3 * plane_bytes, kCuInt8, false);
  const cmx_operand_b planes = {memory.data, row_bytes, 3 * plane_bytes, plane_bytes, NULL};
  if (cmx_route_runs(route))
    cmx_route_launched(route, cmx_cuda_split_into_planes(route->target, &planes, v, members, step));
  return planes;
}

static cmx_product prepared(cmx_route *route, const cmx_gemm_plan *plan, const cmx_fused_gemm *gemm,
                            const cmx_view *a_and_b) {
  cmx_view a = a_and_b[0], b = cmx_view_transposed(a_and_b[1]), *loaded = plan->swaps ? &b : &a;
  const bool is_bf16x6 = plan->method == kCmxBf16x6;
  const int tile_k = plan->kernel == kCmxByWgmma ? cmx_wgmma_tile_k(plan->method) : kCmxTileK;
  cmx_product p = {.k = (int)b.cols, .k_tiles = (int)cmx_ceil_div(b.cols, tile_k)};
  if (is_bf16x6) {
    p.planes = plan->swaps ? planes_of(route, &a, gemm->members, gemm->a_step)
                           : planes_of(route, &b, gemm->members, gemm->b_step);
  } else if (plan->repacks_b) {
    b = prepacked_copy(route, &b, gemm->method);
  }
  if ((plan->swaps ? plan->repacks_b : plan->repacks_a) && !cmx_has_aligned_rows(loaded))
    *loaded = aligned_copy(route, loaded);
  p.a = a, p.b = cmx_operand_b_of(&b, is_bf16x6 ? kCmxFp32 : gemm->method);
  p.a_is_aligned = cmx_has_aligned_rows(&a), p.b_is_aligned = cmx_has_whole_vectors(&b);
  return p;
}

static cmx_gemm_launcher *const kLaunchers[] = {
    [kCmxBySkinny] = cmx_cuda_skinny_gemm,  [kCmxByMma] = cmx_cuda_gemm_by_mma,
#ifdef CMX_HAVE_WGMMA
    [kCmxByWgmma] = cmx_cuda_gemm_by_wgmma, [kCmxByWgmma16Bit] = cmx_cuda_gemm_by_wgmma_16bit,
#endif
    [kCmxBySgemm] = cmx_cuda_gemm_by_sgemm, [kCmxByDirectConv] = cmx_cuda_convolve_directly};

void cmx_route_fused_kernel(cmx_route *route, const cmx_gemm_plan *plan, const cmx_fused_task *task,
                            const cmx_gemm_task *first) {
  const int64_t groups = cmx_max(1, task->taps.groups);
  const bool widens = plan->method == kCmxInt8 && plan->repacks_b;
  cmx_fused_gemm gemm = {(int)first->out.rows,
                         (int)first->out.cols,
                         task->products,
                         .method = widens ? kCmxFp16 : plan->method,
                         .b_is_constant = cmx_view_is_prepacked(&first->b) && !plan->repacks_b,
                         .taps = task->taps,
                         .channels = (int)(first->a.cols / groups),
                         .group_n = (int)(first->out.cols / groups),
                         .is_symmetric = first->symmetric,
                         .members = 1};
  if (first->batch != NULL) {
    const cmx_batch *batch = first->batch;
    const int64_t stride = first->out.row_step;
    gemm.members = (int)batch->count, gemm.a_step = batch->a.step, gemm.b_step = batch->b.step;
    gemm.c_row_step = (int)(batch->out.step / stride),
    gemm.c_col_step = (int)(batch->out.step % stride);
  }
  for (int p = 0; p < task->products; p++) {
    gemm.of[p] = prepared(route, plan, &gemm, cmx_fused_a_and_b(task, p));
    gemm.k_tiles += gemm.of[p].k_tiles;
  }
  if (plan->kernel == kCmxByWgmma && task->taps.count > 0)
    gemm.k_tiles = gemm.of[0].k_tiles = cmx_wgmma_k_tiles_of_taps(task->taps.count, gemm.channels);
  if (cmx_route_runs(route))
    cmx_route_launched(route, kLaunchers[plan->kernel](route->target, &gemm, plan, task));
}
