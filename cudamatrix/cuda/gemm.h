// Matrix products on a GPU, whose context must be current.
//
// cuBLAS does the multiplying, but it is fast only in some layouts. A route is a way to a
// product through operands repacked into scratch memory. To learn what a route would cost, it is
// first rehearsed: its steps then only add up their estimated times.
#pragma once

#include "base/gemm.h"
#include "cudamatrix/cuda/runtime.h"

enum { kCmxMostScratch = 8 };

// The progress along a route. Once a step has failed, the rest do nothing.
typedef struct {
  cmx_queue queue;
  const cmx_cuda_target *target;
  bool rehearsal;
  double seconds;
  CuStatus status;
  int scratch_count;
  void *scratch[kCmxMostScratch];
} cmx_journey;

// A route takes all its scratch before it writes the output.
void cmx_route_aligned(cmx_journey *j, const cmx_task *task);
void cmx_route_integer(cmx_journey *j, const cmx_task *task);
void cmx_route_split(cmx_journey *j, const cmx_task *task);

// More terms than this could overflow the int32 sums of an int8 product, if it is complex.
enum { kCmxMostIntegerTerms = 1 << 15 };

// Whether a matrix's rows, as they are stored, start and end on multiples of `bytes`.
static inline bool cmx_is_aligned(const cmx_view *v, int64_t bytes) {
  const cmx_blas_layout layout = cmx_blas_layout_of(v);
  const int64_t elements = layout.leading | (layout.transposed ? v->rows : v->cols);
  return ((int64_t)(uintptr_t)v->data | elements * cmx_dtype_size(v->dtype)) % bytes == 0;
}

static inline double cmx_bytes_of(const cmx_view *v) {
  return (double)(v->rows * v->cols * cmx_dtype_size(v->dtype));
}

// Hopper is slow in TF32 if neither factor is contiguous along the sum.
bool cmx_tf32_is_crosswise(const cmx_task *task);

// Estimates.
double cmx_pass_seconds(double bytes);
double cmx_cublas_seconds(const cmx_task *task);

// Any product, a product that is worth cuBLAS's while, and a fused task.
CuStatus cmx_cuda_multiply(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *task);
CuStatus cmx_cuda_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *task);
CuStatus cmx_cuda_fused(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *task);

// One call of cuBLAS, in which half mode runs as TF32. It gives kCuErrorType, having done nothing,
// if cuBLAS does not support the case.
CuStatus cmx_cublas_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_task *task);
