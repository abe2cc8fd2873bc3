// The steps by which gemm.c carries out a plan. Each leaves its status in the route.
#pragma once

#include "cudamatrix/cuda/gemm/planner.h"
#include "cudamatrix/cuda/vendor/route.h"

// fused-gemm.c: repacks the operands as the plan says, and launches its kernel.
void cmx_route_fused_kernel(cmx_route *route, const cmx_gemm_plan *plan, const cmx_fused_task *task,
                            const cmx_gemm_task *first);

// cublas-routes.c: kCmxByAlignedCublas, kCmxByInt8Cublas and kCmxByWidenedCublas.
void cmx_route_aligned(cmx_route *route, const cmx_gemm_shape *shape, const cmx_gemm_plan *plan,
                       const cmx_gemm_task *task);
void cmx_route_int8(cmx_route *route, const cmx_gemm_plan *plan, const cmx_gemm_task *task);
void cmx_route_widened(cmx_route *route, const cmx_gemm_task *task);

// vendor/cublas.c: one call of cuBLAS, in which half mode runs as TF32. It gives kCuErrorType,
// having done nothing, if cuBLAS does not support the case.
CuStatus cmx_cublas_gemm(cmx_queue queue, const cmx_cuda_target *target, const cmx_gemm_task *task,
                         bool uses_cublaslt);
