// Forces a plan on the GPU's products, and checks that it ran.
#pragma once

#include "config.h"
#include "cudamatrix/device/gemm-plan.h"
#include "tests/harness.h"
#ifdef CMX_HAVE_CUDA
#include "cudamatrix/cuda/gemm/gemm.h"
#endif

// Whether the selected GPU, in this build, has the plan's kernel, clusters and shared memory.
static inline bool gpu_has_plan(CMX_UNUSED cmx_gemm_plan plan) {
#ifdef CMX_HAVE_CUDA
  if (!CuDevice_Enabled()) return false;
  const cmx_cuda_gpu *gpu = cmx_cuda_gpu_of(CuDevice_Selected());
  const bool needs_wgmma = plan.kernel == kCmxByWgmma || plan.kernel == kCmxByWgmma16Bit;
#ifdef CMX_HAVE_WGMMA
  if (needs_wgmma) return gpu->capability == 90 && gpu->architecture == 90;
#endif
  plan.method = kCmxFp32;
  const int bytes =
      plan.kernel == kCmxBySgemm ? kCmxSgemmBytes : cmx_mma_memory_for(&plan, INT32_MAX).total;
  return !needs_wgmma && bytes <= gpu->shared_bytes &&
         gpu->architecture >= (plan.split_k > 1 ? 90 : 80);
#else
  return false;
#endif
}

static inline bool gpu_emulates_fp32(void) {
#ifdef CMX_HAVE_CUDA
  if (CuDevice_Enabled()) return cmx_emulates_fp32(cmx_cuda_gpu_of(CuDevice_Selected()));
#endif
  return false;
}

static inline void force_plan(cmx_gemm_plan plan) {
  cmx_forced_gemm_plan = plan;
  cmx_last_gemm_plan = (cmx_gemm_plan){0};
}

// Also ends the forcing.
static inline void check_that_the_plan_ran(void) {
  const cmx_gemm_plan wanted = cmx_forced_gemm_plan, ran = cmx_last_gemm_plan;
  cmx_forced_gemm_plan = (cmx_gemm_plan){0};
  CHECK(wanted.kernel == kCmxNoKernel ||
        (memcmp(&wanted, &ran, offsetof(cmx_gemm_plan, method)) == 0 && wanted.swaps == ran.swaps &&
         wanted.multicasts == ran.multicasts &&
         (wanted.method == kCmxNoMethod || wanted.method == ran.method)));
}

// For a test's message.
static inline const char *last_plan(void) {
  static char text[64];
  cmx_describe_gemm_plan(text, sizeof text, &cmx_last_gemm_plan);
  return text;
}
