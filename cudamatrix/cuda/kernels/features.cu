// The filterbank's steps around the FFT: cutting audio into windowed frames, and weighted sums over
// bands of each row. Neighbouring frames and bands share most of their inputs, and both kernels
// rely on the cache for that reuse.
#include "base/task/features.h"
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

constexpr int kFramesInBlock = 4;

// A warp makes one frame. sample(i) gives the frame's i-th sample.
template <class Sample>
__device__ void make_frame(const cmx_frames_task &task, int64_t frame, Sample sample) {
  const int n = int(task.window.cols), padded = int(task.out.cols);
  const float *window = reinterpret_cast<const float *>(task.window.data);
  float *out = reinterpret_cast<float *>(task.out.data) + frame * task.out.row_step;
  float mean = 0, energy = 0;
  if (task.removes_mean) {
#pragma unroll 4
    for (int i = threadIdx.x; i < n; i += kWarp) mean += sample(i);
    mean = warp_sum(mean) / float(n);
  }
#pragma unroll 4
  for (int i = threadIdx.x; i < padded; i += kWarp) {
    float y = 0;
    if (i < n) {
      const float now = sample(i) - mean, before = sample(max(i - 1, 0)) - mean;
      y = __fmul_rn(fmaf(-task.preemphasis, before, now), window[i]);
      const float counted = task.raw_energy ? now : y;
      energy = fmaf(counted, counted, energy);
    }
    out[i] = y;
  }
  energy = warp_sum(energy);
  if (threadIdx.x == 0) cmx_store_log_energy(&task, frame, energy);
}

template <class T>
__global__ void make_frames(const __grid_constant__ cmx_frames_task task) {
  grid_dependency_wait();
  const int64_t frame = int64_t(blockIdx.x) * kFramesInBlock + threadIdx.y,
                first = task.first + frame * task.shift;
  if (frame >= task.out.rows) return;
  if (first < 0 || first + task.window.cols > task.samples.cols || task.samples.col_step != 1)
    return make_frame(task, frame, [&](int i) { return cmx_frame_sample(&task, frame, i); });
  const T *samples = reinterpret_cast<const T *>(task.samples.data) + first;
  if (!cmx_view_is_present(&task.noise))
    return make_frame(task, frame, [&](int i) { return float(samples[i]); });
  const float *noise = reinterpret_cast<const float *>(cmx_view_at(&task.noise, frame, 0));
  make_frame(task, frame, [&](int i) { return float(samples[i]) + task.dither * noise[i]; });
}

// A thread computes one band for several rows, so that it loads each weight once for all of them.
struct SumBands {
  static constexpr int kRows = 4;
  cmx_bands_task task;

  __device__ void operator()(Spot s) const {
    const cmx_band band = cmx_band_at(&task, s.col);
    const float *weights =
        reinterpret_cast<const float *>(task.weights.data) + s.col * task.weights.row_step;
    const float *in[kRows];
    float sums[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const int64_t row = cmx_min(s.row * kRows + r, task.in.rows - 1);
      in[r] = reinterpret_cast<const float *>(task.in.data) + row * task.in.row_step + band.first;
    }
#pragma unroll 4
    for (int k = 0; k < int(band.count); k++) {
      const float weight = weights[k * task.weights.col_step];
#pragma unroll
      for (int r = 0; r < kRows; r++) sums[r] = fmaf(weight, in[r][k], sums[r]);
    }
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      const int64_t row = s.row * kRows + r;
      if (task.takes_log) sums[r] = logf(sums[r] < FLT_EPSILON ? FLT_EPSILON : sums[r]);
      if (row < task.out.rows)
        reinterpret_cast<float *>(task.out.data)[row * task.out.row_step + s.col] = sums[r];
    }
  }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_frames(const Target *target, const cmx_frames_task *task) {
  return launch(*target, {cmx_ceil_div(task->out.rows, kFramesInBlock), {kWarp, kFramesInBlock}},
                task->samples.dtype == kCuInt16 ? make_frames<int16_t> : make_frames<float>, *task);
}

cudaError_t cmx_cuda_bands(const Target *target, const cmx_bands_task *task) {
  cmx_view groups = task->out;
  groups.rows = cmx_ceil_div(groups.rows, SumBands::kRows);
  return for_each_pack<1>(*target, groups, SumBands{*task});
}
