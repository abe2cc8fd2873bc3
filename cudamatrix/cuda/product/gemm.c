// Chooses between a direct call of cuBLAS and a route through scratch memory.
#include "cudamatrix/cuda/product/gemm.h"

// The estimates are an H100's, like those of cmx_pass_seconds.
static const double kProductSeconds = 6e-6, kBytesPerSecond = 2.5e12;

// A route must promise to take no more than this share of the time.
static const double kWorthwhile = 0.85;

static bool has_integer_factors(const cmx_task *t) { return cmx_dtype_part(t->a.dtype) == kCuInt8; }

static bool all_aligned(const cmx_task *t, int64_t bytes) {
  return cmx_is_aligned(&t->a, bytes) && cmx_is_aligned(&t->b, bytes) &&
         cmx_is_aligned(&t->out, bytes);
}

bool cmx_tf32_is_crosswise(const cmx_task *t) {
  return t->variant == kCuMathTf32 && cmx_cuda_gpu_of(t->a.device)->capability == 90 &&
         cmx_blas_layout_of(&t->a).transposed && !cmx_blas_layout_of(&t->b).transposed;
}

// In 10^12 operations a second.
static double cublas_rate(const cmx_task *t) {
  const bool aligned = all_aligned(t, 16);
  const bool along_sum =
      !cmx_blas_layout_of(&t->a).transposed && cmx_blas_layout_of(&t->b).transposed;
  switch (t->a.dtype) {
    case kCuHalf:
    case kCuBFloat16:
      return aligned ? 680 : all_aligned(t, 4) ? 220 : t->variant == kCuMathHalfSums ? 140 : 100;
    case kCuInt8: return t->out.dtype == kCuFloat ? 35 : aligned && along_sum ? 1400 : 128;
    case kCuComplexInt8: return 50.0 / 4;
    default:
      if (t->variant != kCuMathTf32 && t->variant != kCuMathHalf) return 50;
      return !aligned ? 100 : cmx_tf32_is_crosswise(t) ? 220 : 350;
  }
}

double cmx_cublas_seconds(const cmx_task *t) {
  const double operations = 2 * (double)t->out.rows * (double)t->out.cols * (double)t->a.cols;
  const double bytes =
      cmx_bytes_of(&t->a) + cmx_bytes_of(&t->b) + cmx_bytes_of(&t->out) * (t->beta != 0 ? 2 : 1);
  // The slow int8 kernels do not share a sum among blocks, so few outputs are no quicker than many.
  const double rate = cublas_rate(t),
               seconds_a_term = has_integer_factors(t) && rate < 1000 ? 30e-9 : 0;
  return kProductSeconds + fmax(fmax(operations / rate / 1e12, bytes / kBytesPerSecond),
                                seconds_a_term * (double)t->a.cols);
}

typedef void (*route_steps)(cmx_route *route, const cmx_task *task);

// NULL if nothing could beat cuBLAS.
static route_steps route_for(CuDevice gpu, const cmx_task *t) {
  const int capability = cmx_cuda_gpu_of(gpu)->capability;
  // Only the data-centre GPUs are enough faster in half than in float to afford three products.
  const bool can_split =
      capability == 70 || capability == 80 || capability == 90 || capability / 10 == 10;
  if (has_integer_factors(t)) return cmx_route_integer;
  if (t->a.dtype == kCuHalf || t->a.dtype == kCuBFloat16) return cmx_route_aligned;
  if (t->variant == kCuMathSplit) return can_split ? cmx_route_split : NULL;
  if (t->variant == kCuMathHalf) return capability >= 70 ? cmx_route_aligned : NULL;
  return t->variant == kCuMathTf32 && capability >= 80 ? cmx_route_aligned : NULL;
}

// cuBLAS wants int8 on 4-byte boundaries. For int32 sums that goes for both ends of every row, with
// one exception, and it is slow to refuse. It does not say what an overflow of those sums does.
static bool may_go_direct(const cmx_task *t) {
  if (!has_integer_factors(t)) return true;
  if (((uintptr_t)t->a.data | (uintptr_t)t->b.data) % 4 != 0) return false;
  if (t->out.dtype != kCuInt32) return true;
  const cmx_blas_layout a = cmx_blas_layout_of(&t->a);
  const bool exception =
      a.transposed && a.leading % 4 == 0 && !cmx_blas_layout_of(&t->b).transposed;
  return (cmx_is_aligned(&t->a, 4) || exception) && cmx_is_aligned(&t->b, 4) && t->alpha == 1 &&
         t->beta == 0 && t->a.cols <= kCmxMostIntegerTerms;
}

static bool pays(route_steps way, const cmx_task *t) {
  if (way == NULL || cmx_always_repack) return way != NULL;
  const double direct = cmx_cublas_seconds(t);
  if (kWorthwhile * direct < kProductSeconds + cmx_pass_seconds(0)) return false;
  cmx_route estimate = {.queue.gpu = t->a.device, .estimating = true};
  way(&estimate, t);
  return estimate.seconds < kWorthwhile * direct;
}

static CuStatus follow(route_steps way, cmx_queue queue, const cmx_cuda_target *target,
                       const cmx_task *t) {
  cmx_route route = {.queue = queue, .target = target};
  way(&route, t);
  return cmx_route_end(&route);
}

// Each way stands in for the other: when cuBLAS refuses the case, or there is no room for scratch.
static CuStatus multiply(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *t) {
  const route_steps way = route_for(queue.gpu, t);
  if (!may_go_direct(t)) return follow(way, queue, target, t);
  if (pays(way, t)) {
    const CuStatus status = follow(way, queue, target, t);
    return status == kCuErrorOutOfMemory ? cmx_cublas_gemm(queue, target, t) : status;
  }
  const CuStatus status = cmx_cublas_gemm(queue, target, t);
  return status == kCuErrorType && way != NULL ? follow(way, queue, target, t) : status;
}

// cuBLAS cannot see the addresses in a list, and may assume that they are aligned.
static bool may_go_together(const cmx_task *t) {
  if (t->gemm.batch->out.list == NULL && !has_integer_factors(t)) return true;
  uintptr_t addresses = 0;
  for (int64_t i = 0; i < t->gemm.batch->count; i++) {
    const cmx_task member = cmx_batch_member(t, i);
    addresses |= (uintptr_t)member.out.data | (uintptr_t)member.a.data | (uintptr_t)member.b.data;
  }
  return addresses % 16 == 0 && may_go_direct(t);
}

CuStatus cmx_cuda_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *task) {
  if (task->gemm.batch == NULL) return multiply(queue, target, task);
  if (task->gemm.batch->count > 1 && may_go_together(task) &&
      !pays(route_for(queue.gpu, task), task)) {
    const CuStatus status = cmx_cublas_gemm(queue, target, task);
    if (status != kCuErrorType) return status;
  }
  for (int64_t i = 0; i < task->gemm.batch->count; i++) {
    const cmx_task member = cmx_batch_member(task, i);
    CMX_TRY(multiply(queue, target, &member));
  }
  return kCuOk;
}
