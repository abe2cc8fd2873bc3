// Matrix products on a GPU, whose context must be current.
#pragma once

#include "cudamatrix/cuda/gemm/layer.h"
#include "cudamatrix/cuda/vendor/route.h"

// Does the task in one of our own kernels. It gives false, having done nothing, where none can or
// cuBLAS is the better way. A convolution on its own is always done.
bool cmx_cuda_try_layer(cmx_queue queue, const cmx_cuda_target *target, const cmx_fused_task *task,
                        CuStatus *status);

// cuBLAS is fast only in some layouts. These are the routes to those.
void cmx_route_aligned(cmx_route *route, const cmx_gemm_task *task);
void cmx_route_integer(cmx_route *route, const cmx_gemm_task *task);

// Float weights that are not split are a plain matrix to cuBLAS, for a float x. It can take others
// only by this route, which works in float.
void cmx_route_widened(cmx_route *route, const cmx_gemm_task *task);

static inline bool cmx_needs_widening(const cmx_cuda_target *target, const cmx_view *a,
                                      const cmx_view *b) {
  return cmx_view_is_prepacked(b) &&
         (a->dtype != kCuFloat || cmx_method_of_weights(target, b->dtype) != kCmxInFloat);
}

// More terms than this could overflow the int32 sums of an int8 product, if it is complex.
enum { kCmxMaxIntegerTerms = 1 << 15 };

// Hopper is slow in TF32 if neither factor is contiguous along the sum.
bool cmx_tf32_is_crosswise(const cmx_gemm_task *task);

static inline bool cmx_is_integer_gemm(const cmx_gemm_task *t) {
  return cmx_dtype_part(t->a.dtype) == kCuInt8;
}

// An estimate, and the least that it can be.
static const double kCmxProductSeconds = 6e-6;
double cmx_cublas_seconds(const cmx_gemm_task *task);

// One call of cuBLAS, in which half mode runs as TF32. It gives kCuErrorType, having done nothing,
// if cuBLAS does not support the case.
CuStatus cmx_cublas_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_gemm_task *task);
