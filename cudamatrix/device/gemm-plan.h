// How a GPU runs a matrix product, as cuda/gemm/planner.c decides it. The type stands here so that
// the profile and the tests can use it in any build.
#pragma once

#include "base/common.h"

CMX_BEGIN_C

typedef enum {
  kCmxNoKernel,
  // The library's fused GEMM kernels, which also run the steps that follow the products.
  kCmxByMma,
  kCmxByWgmma,
  kCmxByWgmma16Bit,
  kCmxBySgemm,
  kCmxByDirectConv,
  kCmxBySkinny,
  // The library's kernels for products that are bound by memory bandwidth.
  kCmxByGemv,
  kCmxByGer,
  // One call of cuBLAS on the operands as they are.
  kCmxByCublas,
  kCmxByCublasLt,
  // cuBLAS on copies of the operands: aligned, in the layout that int8 needs, or in float.
  kCmxByAlignedCublas,
  kCmxByInt8Cublas,
  kCmxByWidenedCublas,
  // Smaller products, each with its own plan: those of a fused task in turn, one product by all of
  // its B operands side by side, or the members of a batch in turn.
  kCmxByUnfusing,
  kCmxByStacking,
  kCmxByUnbatching,
  kCmxGemmKernelCount
} cmx_gemm_kernel;

// How a fused GEMM kernel holds operand B, and so how it multiplies.
typedef enum {
  kCmxNoMethod,
  // Split precision: each float is a high and a low half, and three products of halves are added
  // (Ootomo and Yokota, arXiv:2203.03341).
  kCmxFp16x3,
  kCmxFp16,
  kCmxBf16,
  kCmxInt8,  // widened to half as it is loaded
  // Each float is three bfloat16s, which hold it exactly, and six products are added: see
  // cuda/gemm/bf16x6.cuh.
  kCmxBf16x6,
  // These two read plain floats with any strides.
  kCmxFp32,
  kCmxFp32AsFp16,
  kCmxGemmMethodCount
} cmx_gemm_method;

typedef struct {
  cmx_gemm_kernel kernel;
  int tile_m, tile_n;  // the part of the result that a block computes
  int slices;          // sliced-K: how many warps of a block share each sum
  int split_k;         // how many blocks of a cluster share each sum
  cmx_gemm_method method;
  bool swaps;  // the kernel computes C' = B' A', so that it is the smaller operand that is repacked
  bool multicasts;  // clusters of two blocks take tiles in one column, and share the loads of B
  bool repacks_a, repacks_b, repacks_c;  // into scratch memory
} cmx_gemm_plan;

// The plan of the calling thread's latest product.
extern __thread cmx_gemm_plan cmx_last_gemm_plan;

// For tests and for refitting the planner. If its kernel is set, each product takes this plan or
// fails. The planner fills in the repacking, and the method if that is not set.
extern cmx_gemm_plan cmx_forced_gemm_plan;

// For tests: a product takes a plan that repacks its operands, if it has one, however small it is.
extern bool cmx_always_repack;

// Writes a description such as "wgmma fp16x3 128x128 split-K=2 pack=B".
void cmx_describe_gemm_plan(char *text, size_t size, const cmx_gemm_plan *plan);

CMX_END_C
