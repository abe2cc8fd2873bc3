// A quick test that a GPU still computes.
#include "cudamatrix/ops/norm.h"

enum { kSide = 50, kTerms = 100 };

static CuStatus multiply_on(CuDevice d, const cmx_view *factors, const cmx_view *product) {
  cmx_view there;
  CuStatus status = cmx_stage(&there, factors, kCuFloat, d);
  if (status == kCuOk) {
    cmx_gemm_task multiply = {
        .out = cmx_view_tight(NULL, kSide, kSide, kCuFloat, d),
        .a = cmx_view_block(&there, (cmx_block){0, kSide, 0, kTerms}),
        .b = cmx_view_transposed(cmx_view_block(&there, (cmx_block){kSide, kSide, 0, kTerms})),
        .mode = kCuMathFull,
        .alpha = 1};
    cmx_copy_task fetch = {.to = *product};
    status = cmx_in_two_steps(CMX_TASK(&multiply), &multiply.out, CMX_TASK(&fetch), &fetch.from);
  }
  return cmx_release_scratch(&there, status);
}

static CuStatus compare_products(const cmx_view *factors, const cmx_view *products) {
  const cmx_view ours = cmx_view_block(products, (cmx_block){0, kSide, 0, kSide});
  const cmx_view theirs = cmx_view_block(products, (cmx_block){kSide, kSide, 0, kSide});
  double distance = 0, size = 0;
  CMX_TRY(cmx_execute(&(cmx_verify_task){.out = *factors, .form = kCmxVerifyPattern}));
  CMX_TRY(multiply_on(kCuHost, factors, &ours));
  CMX_TRY(multiply_on(CuDevice_Selected(), factors, &theirs));
  CMX_TRY(cmx_distance_between(&distance, &ours, &theirs));
  CMX_TRY(cmx_two_norm_of(&size, &ours));
  if (distance <= 0.01 * size) return kCuOk;
  return cmx_fail(kCuErrorCuda, "the device's product is off by %g of the host's", distance / size);
}

static CuStatus check_health(void) {
  cmx_view space;
  CMX_TRY(cmx_create_scratch(&space, 2 * kSide, kTerms + kSide, kCuFloat, kCuHost));
  const cmx_view factors = cmx_view_block(&space, (cmx_block){0, 2 * kSide, 0, kTerms});
  const cmx_view products = cmx_view_block(&space, (cmx_block){0, 2 * kSide, kTerms, kSide});
  return cmx_release_scratch(&space, compare_products(&factors, &products));
}

CuStatus CuDevice_CheckGpuHealth(void) { return cmx_report(__func__, check_health()); }
