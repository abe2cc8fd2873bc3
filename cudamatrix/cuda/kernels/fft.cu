// FFTs of short rows whose length is a power of two, in one pass over global memory. cuFFT would
// need a second pass to give Kaldi's packing. A thread holds eight points, evenly spaced along its
// row. Between the passes of the Stockham algorithm, threads exchange points through shared memory.
#include "cudamatrix/cuda/kernels/fft.cuh"

namespace cmx {
namespace {

// ---- One row ----

constexpr int kThreads = 256, kPoints = 8;

template <class T, int kLength>
struct Row {
  static constexpr int kTeam = kLength / kPoints;
  static constexpr int kPaddedLength = kLength + kLength / 16;  // padded against bank conflicts

  Complex<T> *shared;
  int thread;
  Complex<T> x[kPoints];

  __device__ int index_of(int i) const { return thread + i * kTeam; }
  __device__ Complex<T> &at(int k) const { return shared[k + k / 16]; }
  __device__ static void sync() { kTeam <= kWarp ? __syncwarp() : __syncthreads(); }

  // Runs the remaining passes, given that sub-transforms of kDone points are complete.
  template <int kDone>
  __device__ void run_passes() {
    constexpr int kRadix = kLength / kDone < kPoints ? kLength / kDone : kPoints,
                  kStep = kPoints / kRadix;
#pragma unroll
    for (int b = 0; b < kStep; b++) {
      if constexpr (kDone > 1) {
        const T angle = T(index_of(b) % kDone) * (T(2) / (kDone * kRadix));
        apply_twiddles<kRadix, kStep>(x + b, Complex<T>::root(angle));
      }
      dft<kRadix, kStep>(x + b);
    }
    if constexpr (kDone * kRadix < kLength) {
      sync();
#pragma unroll
      for (int r = 0; r < kPoints; r++)
        at((thread / kDone * kPoints + r) * kDone + thread % kDone) = x[r];
      sync();
#pragma unroll
      for (int i = 0; i < kPoints; i++) x[i] = at(index_of(i));
      run_passes<kDone * kRadix>();
    }
  }

  __device__ void untangle(const Rows<T> &rows) {
    // The cosine and sine of pi / 8, and the cosine of pi / 4.
    constexpr T kCos = 0.92387953251128675613, kSin = 0.38268343236508977173, kRoot = M_SQRT1_2;
    const Complex<T> kTwiddles[] = {{1, 0}, {kCos, -kSin}, {kRoot, -kRoot}, {kSin, -kCos}};
    const Complex<T> first = Complex<T>::root(T(thread) / kLength);
    sync();
#pragma unroll
    for (int i = 0; i < kPoints; i++) at(index_of(i)) = x[i];
    sync();
#pragma unroll
    for (int i = 0; i < kPoints; i++) {
      const Complex<T> w = first * kTwiddles[i % 4];
      x[i] = rows.untangled(x[i], at((kLength - index_of(i)) % kLength),
                            i < 4 ? w : w.times_minus_i(), index_of(i) == 0);
    }
  }

  __device__ void swap_re_im() {
#pragma unroll
    for (Complex<T> &z : x) z = z.swapped();
  }
};

template <class T, int kLength>
__global__ __launch_bounds__(kThreads) void transform_rows(const __grid_constant__ Rows<T> rows) {
  using R = Row<T, kLength>;
  __shared__ Complex<T> buffers[kThreads / R::kTeam][R::kPaddedLength];
  grid_dependency_wait();
  const int64_t row = int64_t(blockIdx.x) * (kThreads / R::kTeam) + threadIdx.x / R::kTeam;
  R r = {buffers[threadIdx.x / R::kTeam], int(threadIdx.x % R::kTeam), {}};
  if (row < rows.count) {
#pragma unroll
    for (int i = 0; i < kPoints; i++) r.x[i] = rows.load(row, r.index_of(i));
  }
  if (!rows.forward && rows.form != kCmxComplexFft) r.untangle(rows);
  if (!rows.forward) r.swap_re_im();
  r.template run_passes<1>();
  if (!rows.forward) r.swap_re_im();
  if (rows.forward && rows.form != kCmxComplexFft) r.untangle(rows);
  if (row >= rows.count) return;
#pragma unroll
  for (int i = 0; i < kPoints; i++) rows.store(row, r.index_of(i), r.x[i]);
}

template <class T, int kLength = kCmxMinPowerOfTwoFft>
cudaError_t launch_for_length(const Target &target, const Rows<T> &rows) {
  if constexpr (kLength < kCmxMaxPowerOfTwoFft) {
    if (rows.points > kLength) return launch_for_length<T, 2 * kLength>(target, rows);
  }
  return launch(target, {cmx_ceil_div(rows.count, kThreads * kPoints / kLength), kThreads},
                transform_rows<T, kLength>, rows);
}

// ---- The real-transform step for cuFFT's lengths, and the DCT's basis ----

template <class T>
struct Untangle {
  Rows<T> rows;

  __device__ void operator()(Spot s) const {
    const int64_t k = s.col / 2, n = rows.points;
    const auto w = Complex<T>::root(T(double(k) / double(n)));
    rows.store(s.row, k,
               rows.untangled(rows.load(s.row, k), rows.load(s.row, k > 0 ? n - k : 0), w, k == 0));
  }
};

struct Cosines {
  cmx_view out;

  __device__ void operator()(Spot s) const {
    cmx_view_set(&out, s.row, s.col, cmx_cosine_at(s.row, s.col, out.cols));
  }
};

}  // namespace
}  // namespace cmx

using namespace cmx;

cudaError_t cmx_cuda_power_of_two_fft(const Target *target, const cmx_fft_task *task) {
  return with_real(task->in.dtype, [&](auto real) {
    return launch_for_length(*target, Rows<decltype(real)>(*task));
  });
}

cudaError_t cmx_cuda_untangle(const Target *target, const cmx_fft_task *task) {
  return with_real(task->in.dtype, [&](auto real) {
    using T = decltype(real);
    return for_each_pack<2>(*target, task->in, Untangle<T>{Rows<T>(*task)});
  });
}

cudaError_t cmx_cuda_cosines(const Target *target, const cmx_cosines_task *task) {
  return for_each_pack<1>(*target, task->out, Cosines{task->out});
}
