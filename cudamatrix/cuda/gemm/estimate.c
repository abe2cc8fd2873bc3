// How long cuBLAS would take over a product.
#include "cudamatrix/cuda/gemm/gemm.h"

// The estimates are an H100's, like those of cmx_pass_seconds.
static const double kBytesPerSecond = 2.5e12;

static bool all_aligned(const cmx_gemm_task *t, int64_t bytes) {
  return cmx_is_aligned(&t->a, bytes) && cmx_is_aligned(&t->b, bytes) &&
         cmx_is_aligned(&t->out, bytes);
}

bool cmx_tf32_is_crosswise(const cmx_gemm_task *t) {
  return t->mode == kCuMathTf32 && cmx_cuda_gpu_of(t->a.device)->capability == 90 &&
         cmx_blas_layout_of(&t->a).transposed && !cmx_blas_layout_of(&t->b).transposed;
}

// In 10^12 operations a second.
static double cublas_rate(const cmx_gemm_task *t) {
  const bool aligned = all_aligned(t, 16);
  const bool along_sum =
      !cmx_blas_layout_of(&t->a).transposed && cmx_blas_layout_of(&t->b).transposed;
  switch (t->a.dtype) {
    case kCuHalf:
    case kCuBFloat16:
      return aligned ? 680 : all_aligned(t, 4) ? 220 : t->mode == kCuMathHalfSums ? 140 : 100;
    case kCuInt8: return t->out.dtype == kCuFloat ? 35 : aligned && along_sum ? 1400 : 128;
    case kCuComplexInt8: return 50.0 / 4;
    default:
      if (t->mode != kCuMathTf32 && t->mode != kCuMathHalf) return 50;
      return !aligned ? 100 : cmx_tf32_is_crosswise(t) ? 220 : 350;
  }
}

double cmx_cublas_seconds(const cmx_gemm_task *t) {
  const double operations = 2 * (double)t->out.rows * (double)t->out.cols * (double)t->a.cols;
  const double bytes =
      cmx_bytes_of(&t->a) + cmx_bytes_of(&t->b) + cmx_bytes_of(&t->out) * (t->beta != 0 ? 2 : 1);
  // The slow int8 kernels do not share a sum among blocks, so few outputs are no quicker than many.
  const double rate = cublas_rate(t),
               seconds_a_term = cmx_is_integer_gemm(t) && rate < 1000 ? 30e-9 : 0;
  return kCmxProductSeconds + fmax(fmax(operations / rate / 1e12, bytes / kBytesPerSecond),
                                   seconds_a_term * (double)t->a.cols);
}
