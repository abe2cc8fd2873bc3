// Chooses how a fused task runs.
#include "cudamatrix/cuda/gemm/gemm.h"

// A time-delay layer multiplies shifted views of one input by narrow weights, and cuBLAS is slow
// with each. Gives how many rows after the first product's input the last one's starts, or 0 if the
// task is not of that kind.
static int64_t span_of_shifts(const cmx_fused_task *task) {
  enum { kNarrow = 256 };
  const cmx_view *first = cmx_fused_a_and_b(task, 0), *out = cmx_fused_sum(task);
  const int64_t row_bytes = first->row_step * cmx_dtype_size(first->dtype);
  if (task->beta != 0 || out->cols > kNarrow || first->cols < 4 * out->cols ||
      first->col_step != 1 || first->row_step < first->cols)
    return 0;
  int64_t span = 0;
  for (int i = 1; i < task->products; i++) {
    const cmx_view *a = cmx_fused_a_and_b(task, i);
    const int64_t offset = (int64_t)((uintptr_t)a->data - (uintptr_t)first->data);
    if (a->cols != first->cols || a->row_step != first->row_step || a->col_step != 1 ||
        offset % row_bytes != 0 || offset / row_bytes <= span)
      return 0;
    span = offset / row_bytes;
  }
  return 8 * span <= first->rows ? span : 0;
}

// One product of the whole input with all the weights side by side, and then a shifted sum.
static CuStatus multiply_stacked(cmx_queue queue, const cmx_cuda_target *target,
                                 const cmx_fused_task *task, int64_t span) {
  const cmx_view out = *cmx_fused_sum(task);
  cmx_route route = {.queue = queue, .target = target};
  cmx_gemm_task all = cmx_fused_product(task, 0);
  const int64_t size = cmx_dtype_size(out.dtype), width = task->products * out.cols;
  all.a.rows += span;
  all.b = cmx_route_scratch(&route, all.a.cols, width, out.dtype, true);
  all.out = cmx_route_scratch(&route, all.a.rows, width, out.dtype, false);
  cmx_view parts[kCmxMaxProducts];
  for (int i = 0; i < task->products; i++) {
    const cmx_view *factors = cmx_fused_a_and_b(task, i);
    const int64_t shift = (factors[0].data - all.a.data) / (all.a.row_step * size);
    parts[i] = cmx_view_block(&all.out, (cmx_block){shift, out.rows, i * out.cols, out.cols});
    cmx_route_copy(&route,
                   cmx_view_block(&all.b, (cmx_block){0, all.b.rows, i * out.cols, out.cols}),
                   factors[1]);
  }
  if (cmx_route_runs(&route)) route.status = cmx_cuda_gemm(queue, target, &all);
  for (int i = 1; i < task->products && cmx_route_runs(&route); i++) {
    const cmx_map_task sum = CMX_MAP_TASK(Combine, 1, 1, out, i == 1 ? parts[0] : out, parts[i]);
    cmx_route_launched(&route, cmx_cuda_map(target, &sum));
  }
  return cmx_route_end(&route);
}

static bool has_plain_factors(const cmx_cuda_target *target, const cmx_fused_task *task) {
  for (int i = 0; i < task->products; i++) {
    const cmx_view *factors = cmx_fused_a_and_b(task, i);
    if (cmx_needs_widening(target, &factors[0], &factors[1])) return false;
  }
  return true;
}

static CuStatus multiply_all(cmx_queue queue, const cmx_cuda_target *target,
                             const cmx_fused_task *task) {
  const int64_t span = has_plain_factors(target, task) ? span_of_shifts(task) : 0;
  if (span > 0) {
    const CuStatus status = multiply_stacked(queue, target, task, span);
    if (status != kCuErrorOutOfMemory) return status;
  }
  for (int i = 0; i < task->products; i++) {
    const cmx_gemm_task product = cmx_fused_product(task, i);
    CMX_TRY(cmx_cuda_gemm(queue, target, &product));
  }
  return kCuOk;
}

CuStatus cmx_cuda_fused(cmx_queue queue, const cmx_cuda_target *target,
                        const cmx_fused_task *task) {
  if (task->products > 0) {
    CuStatus status = kCuOk;
    if (cmx_cuda_try_layer(queue, target, task, &status)) return status;
    CMX_TRY(multiply_all(queue, target, task));
  }
  return task->steps > 0 ? cmx_cuda_launched(queue, cmx_cuda_steps(target, task)) : kCuOk;
}
