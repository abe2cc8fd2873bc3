// The kernels of split mode, which gemm-routes.c describes.
#include <cuda_fp16.h>

#include "cudamatrix/cuda/runs.cuh"

namespace cmx {
namespace {

// A line's peak is the exponent field of its largest finite element. Scaling by 2^shift brings that
// element just below 2^15, the top of half's range.
__device__ int shift_for(uint32_t peak) { return 127 + 14 - int(peak); }

__device__ uint32_t exponent_field(float x) {
  return isfinite(x) ? __float_as_uint(x) >> 23 & 0xff : 0;
}

constexpr int kPeakThreads = 128, kPeakRows = 16;

// The maximum does not depend on the order, so atomics keep the result repeatable.
__global__ __launch_bounds__(kPeakThreads) void find_peaks(uint32_t *peaks, Rows<float> from,
                                                           bool of_rows, unsigned tiles_across) {
  await_earlier_work();
  const int64_t first_row = int64_t(blockIdx.x / tiles_across) * kPeakRows;
  const int64_t col = (int64_t(blockIdx.x % tiles_across) * kPeakThreads + threadIdx.x) * 4;
  uint32_t down[4] = {};
#pragma unroll 4
  for (int64_t row = first_row; row < first_row + kPeakRows; row++) {
    const Pack<float> x = from.load(row, col);
    uint32_t along = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      down[i] = max(down[i], exponent_field(x.at[i]));
      along = max(along, exponent_field(x.at[i]));
    }
    if (!of_rows) continue;
#pragma unroll
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      along = max(along, __shfl_xor_sync(~0U, along, distance));
    if (threadIdx.x % kWarp == 0 && along > 0) atomicMax(peaks + row, along);
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (!of_rows && down[i] > 0 && down[i] > __ldcg(peaks + col + i))
      atomicMax(peaks + col + i, down[i]);
  }
}

struct Split {
  Rows<__half> high, low;
  Rows<float> from;
  Rows<uint32_t> peaks;
  bool of_rows;

  __device__ void operator()(Spot s) const {
    constexpr float kLeastHalf = 0x1p-24F;
    const auto x = from.load<8>(s.row, s.col);
    const auto peak = of_rows ? pack_of<uint32_t, 8>(peaks.data[s.row]) : peaks.load<8>(0, s.col);
    Pack<__half> h, l;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const float scaled = ldexpf(x.at[i], shift_for(peak.at[i]));
      // Only zero may become zero, or its product with an infinity would be NaN.
      h.at[i] =
          x.at[i] != 0 && fabsf(scaled) < kLeastHalf ? copysignf(kLeastHalf, x.at[i]) : scaled;
      l.at[i] = (scaled - float(h.at[i])) * kCmxLowScale;
    }
    high.store(s.row, s.col, h);
    low.store(s.row, s.col, l);
  }
};

struct Joined {
  Rows<float> old, main, corrections;
  Rows<uint32_t> row_peaks, col_peaks;
  float alpha, beta;

  __device__ Pack<float> operator()(int64_t row, int64_t col) const {
    const Pack<float> sum = main.load(row, col), correction = corrections.load(row, col);
    const Pack<uint32_t> peak = col_peaks.load(0, col);
    const int row_shift = shift_for(row_peaks.data[row]);
    Pack<float> result = beta != 0 ? old.load(row, col) : Pack<float>{};
#pragma unroll
    for (int i = 0; i < 4; i++) {
      // An infinity has no low half, so there the correction is NaN and means nothing.
      const float whole =
          isfinite(sum.at[i]) ? sum.at[i] + correction.at[i] / kCmxLowScale : sum.at[i];
      result.at[i] =
          alpha * ldexpf(whole, -row_shift - shift_for(peak.at[i])) + beta * result.at[i];
    }
    return result;
  }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_split(const Target *target, const cmx_split_factor *to, const cmx_view *from,
                           bool of_rows) {
  const Rows<uint32_t> peaks(to->peaks);
  CMX_CUDA_TRY(cudaMemsetAsync(peaks.data, 0, peaks.cols * sizeof(uint32_t), target->stream));
  const int64_t across = cmx_ceil_div(from->cols, 4 * kPeakThreads);
  CMX_CUDA_TRY(launch(*target, {cmx_ceil_div(from->rows, kPeakRows) * across, kPeakThreads},
                      find_peaks, peaks.data, Rows<float>(*from), of_rows, unsigned(across)));
  return for_each_pack<8>(
      *target, to->high,
      Split{Rows<__half>(to->high), Rows<__half>(to->low), Rows<float>(*from), peaks, of_rows});
}

cudaError_t cmx_cuda_join(const Target *target, const cmx_gemm_task *task,
                          const cmx_split_sums *sums) {
  return write_runs<float>(
      *target, task->out,
      Joined{Rows<float>(task->out), Rows<float>(sums->main), Rows<float>(sums->corrections),
             Rows<uint32_t>(sums->row_peaks), Rows<uint32_t>(sums->col_peaks), float(task->alpha),
             float(task->beta)});
}
