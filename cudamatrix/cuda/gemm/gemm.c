// Chooses among our own kernels, a direct call of cuBLAS and a route through scratch memory.
#include "cudamatrix/cuda/gemm/gemm.h"

#include "base/task/map.h"

// A route must promise to take no more than this share of the time.
static const double kWorthwhile = 0.85;

typedef void (*route_steps)(cmx_route *route, const cmx_gemm_task *task);

// NULL if nothing could beat cuBLAS.
static route_steps route_for(CuDevice gpu, const cmx_gemm_task *t) {
  const int capability = cmx_cuda_gpu_of(gpu)->capability;
  if (cmx_is_integer_gemm(t)) return cmx_route_integer;
  if (t->a.dtype == kCuHalf || t->a.dtype == kCuBFloat16) return cmx_route_aligned;
  if (t->mode == kCuMathHalf) return capability >= 70 ? cmx_route_aligned : NULL;
  return t->mode == kCuMathTf32 && capability >= 80 ? cmx_route_aligned : NULL;
}

// cuBLAS wants int8 on 4-byte boundaries. For int32 sums that goes for both ends of every row, with
// one exception, and it is slow to refuse. It does not say what an overflow of those sums does.
static bool may_go_direct(const cmx_gemm_task *t) {
  if (!cmx_is_integer_gemm(t)) return true;
  if (((uintptr_t)t->a.data | (uintptr_t)t->b.data) % 4 != 0) return false;
  if (t->out.dtype != kCuInt32) return true;
  const cmx_blas_layout a = cmx_blas_layout_of(&t->a);
  const bool exception =
      a.transposed && a.leading % 4 == 0 && !cmx_blas_layout_of(&t->b).transposed;
  return (cmx_is_aligned(&t->a, 4) || exception) && cmx_is_aligned(&t->b, 4) && t->alpha == 1 &&
         t->beta == 0 && t->a.cols <= kCmxMaxIntegerTerms;
}

static bool pays(route_steps way, const cmx_gemm_task *t) {
  if (way == NULL || cmx_always_repack) return way != NULL;
  const double direct = cmx_cublas_seconds(t);
  if (kWorthwhile * direct < kCmxProductSeconds + cmx_pass_seconds(0)) return false;
  cmx_route estimate = {.queue.gpu = t->a.device, .estimating = true};
  way(&estimate, t);
  return estimate.seconds < kWorthwhile * direct;
}

static CuStatus follow(route_steps way, cmx_queue queue, const cmx_cuda_target *target,
                       const cmx_gemm_task *t) {
  cmx_route route = {.queue = queue, .target = target};
  way(&route, t);
  return cmx_route_end(&route);
}

static bool try_layer(cmx_queue queue, const cmx_cuda_target *target, const cmx_gemm_task *t,
                      CuStatus *status) {
  const cmx_fused_task alone = cmx_fused_alone(t);
  return cmx_cuda_try_layer(queue, target, &alone, status);
}

// Each way stands in for the other: when cuBLAS refuses the case, or there is no room for scratch.
static CuStatus multiply(cmx_queue queue, const cmx_cuda_target *target, const cmx_gemm_task *t) {
  CuStatus status = kCuOk;
  if (cmx_blas_routine_for(t) == kCmxBlasGemm && try_layer(queue, target, t, &status))
    return status;
  const route_steps way = route_for(queue.gpu, t);
  if (!may_go_direct(t)) return follow(way, queue, target, t);
  if (pays(way, t)) {
    status = follow(way, queue, target, t);
    return status == kCuErrorOutOfMemory ? cmx_cublas_gemm(queue, target, t) : status;
  }
  status = cmx_cublas_gemm(queue, target, t);
  return status == kCuErrorType && way != NULL ? follow(way, queue, target, t) : status;
}

// cuBLAS cannot see the addresses in a list, and may assume that they are aligned.
static bool may_go_together(const cmx_gemm_task *t) {
  if (t->batch->out.list == NULL && !cmx_is_integer_gemm(t)) return true;
  uintptr_t addresses = 0;
  for (int64_t i = 0; i < t->batch->count; i++) {
    const cmx_gemm_task member = cmx_batch_member(t, i);
    addresses |= (uintptr_t)member.out.data | (uintptr_t)member.a.data | (uintptr_t)member.b.data;
  }
  return addresses % 16 == 0 && may_go_direct(t);
}

static bool is_quicker_apart(const cmx_cuda_target *target, const cmx_gemm_task *t) {
  if (t->mode != kCuMathSplit) return pays(route_for(t->a.device, t), t);
  return cmx_splits_floats(target) && cmx_cublas_seconds(t) > 5 * kCmxProductSeconds;
}

static CuStatus multiply_all(cmx_queue queue, const cmx_cuda_target *target,
                             const cmx_gemm_task *task) {
  if (task->batch == NULL) return multiply(queue, target, task);
  if (task->batch->count > 1 && may_go_together(task) && !is_quicker_apart(target, task)) {
    const CuStatus status = cmx_cublas_gemm(queue, target, task);
    if (status != kCuErrorType) return status;
  }
  for (int64_t i = 0; i < task->batch->count; i++) {
    const cmx_gemm_task member = cmx_batch_member(task, i);
    CMX_TRY(multiply(queue, target, &member));
  }
  return kCuOk;
}

// A matrix times a vector, and a sum with an outer product, are bound by the memory. Our own
// kernels come nearer to its speed than cuBLAS's.
CuStatus cmx_cuda_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_gemm_task *task) {
  if (task->taps.count > 0 || cmx_needs_widening(target, &task->a, &task->b)) {
    CuStatus status = kCuOk;
    return try_layer(queue, target, task, &status) ? status
                                                   : follow(cmx_route_widened, queue, target, task);
  }
  const cmx_blas_routine routine = cmx_blas_routine_for(task);
  if (routine == kCmxBlasGemv && task->a.col_step == 1 && task->b.row_step == 1) {
    cmx_diag_product_task dots = {.out = cmx_view_transposed(task->out),
                                  .a = task->a,
                                  .b = task->b,
                                  .alpha = task->alpha,
                                  .beta = task->beta};
    dots.b.cols = task->a.rows;
    dots.b.col_step = 0;
    return cmx_cuda_launched(queue, cmx_cuda_diag_product(target, &dots));
  }
  if (routine != kCmxBlasGer) return multiply_all(queue, target, task);
  const cmx_map_task outer =
      CMX_MAP_TASK(AddProduct, task->alpha, 1, task->out, task->a, task->b, task->out);
  return cmx_cuda_launched(queue, cmx_cuda_map(target, &outer));
}
