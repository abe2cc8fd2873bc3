#include "cudamatrix/device/gemm-plan.h"

#include <stdio.h>

__thread cmx_gemm_plan cmx_last_gemm_plan;
cmx_gemm_plan cmx_forced_gemm_plan;
bool cmx_always_repack;

void cmx_describe_gemm_plan(char *text, size_t size, const cmx_gemm_plan *p) {
  static const char *const kKernels[kCmxGemmKernelCount] = {
      "",       "mma",    "wgmma",   "wgmma-16bit", "sgemm",    "direct",
      "skinny", "gemv",   "ger",     "cuBLAS",      "cuBLASLt", "cuBLAS",
      "cuBLAS", "cuBLAS", "unfused", "stacked",     "unbatched"};
  static const char *const kMethods[kCmxGemmMethodCount] = {"",      " fp16x3", " fp16", " bf16",
                                                            " int8", " bf16x6", " fp32", " fp16"};
  char tile[32] = "", split[32] = "";
  if (p->tile_m > 0) snprintf(tile, sizeof tile, " %dx%d", p->tile_m, p->tile_n);
  if (p->slices * p->split_k > 1)
    snprintf(split, sizeof split, p->slices > 1 ? " split-K=%dx%d" : " split-K=%d", p->split_k,
             p->slices);
  snprintf(text, size, "%s%s%s%s%s%s%s%s%s", kKernels[p->kernel], kMethods[p->method], tile, split,
           p->multicasts ? " multicast" : "",
           p->repacks_a || p->repacks_b || p->repacks_c ? " pack=" : "", p->repacks_a ? "A" : "",
           p->repacks_b ? "B" : "", p->repacks_c ? "C" : "");
}
