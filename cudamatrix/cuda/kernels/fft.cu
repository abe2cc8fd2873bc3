// FFTs of short rows whose length is a power of two, in one pass over global memory. cuFFT would
// need a second pass to give Kaldi's packing. A thread holds eight points, evenly spaced along its
// row. Between the passes of the Stockham algorithm, threads exchange points through shared memory.
#include "base/task/fft.h"
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {
namespace {

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;

  __device__ Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  __device__ Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  __device__ Complex operator*(Complex z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  __device__ Complex times_minus_i() const { return {im, -re}; }

  // exp(-i pi x)
  __device__ static Complex root(T x) {
    Complex w;
    sincospi(-x, &w.im, &w.re);
    return w;
  }
};

// ---- Points in a task's rows ----

template <class T>
struct Rows {
  Operand<T, 2> out, in;
  int64_t count, points;
  cmx_fft_form form;
  bool forward;

  explicit Rows(const cmx_fft_task &task)
      : out(task.out),
        in(task.in),
        count(task.in.rows),
        points(task.in.cols / 2),
        form(task.form),
        forward(task.forward) {}

  __device__ Complex<T> load(int64_t row, int64_t k) const {
    return bit_cast<Complex<T>>(in.load({row, 2 * k, 2}));
  }

  __device__ void store(int64_t row, int64_t k, Complex<T> z) const {
    if (form != kCmxPowerFft) return out.store({row, 2 * k, 2}, {z.re, z.im});
    *out.at(row, k) = z.re * z.re + (k > 0 ? z.im * z.im : 0);
    if (k == 0) *out.at(row, points) = z.im * z.im;
  }

  // See base/task/fft.h. `mirror` is point n - k, and w is exp(-i pi k / n).
  __device__ Complex<T> untangled(Complex<T> a, Complex<T> mirror, Complex<T> w,
                                  bool is_first) const {
    if (is_first) return {a.re + a.im, a.re - a.im};
    const Complex<T> b = {mirror.re, -mirror.im}, r = {w.im, forward ? -w.re : w.re},
                     x = a + b + r * (a - b);
    return forward ? Complex<T>{x.re / 2, x.im / 2} : x;
  }
};

// ---- Butterflies, on every kStep-th of a thread's points ----

constexpr int kPoints = 8;

template <int kRadix, int kStep, class T>
__device__ void dft(Complex<T> *x) {
  if constexpr (kRadix > 1) {
    constexpr int kHalf = kRadix / 2;
    Complex<T> result[kRadix];
    dft<kHalf, 2 * kStep>(x);
    dft<kHalf, 2 * kStep>(x + kStep);
#pragma unroll
    for (int k = 0; k < kHalf; k++) {
      const int eighths = k * 8 / kRadix;
      Complex<T> odd = x[(2 * k + 1) * kStep];
      if (eighths & 1) odd = {T(M_SQRT1_2) * (odd.re + odd.im), T(M_SQRT1_2) * (odd.im - odd.re)};
      if (eighths & 2) odd = odd.times_minus_i();
      result[k] = x[2 * k * kStep] + odd, result[k + kHalf] = x[2 * k * kStep] - odd;
    }
#pragma unroll
    for (int k = 0; k < kRadix; k++) x[k * kStep] = result[k];
  }
}

// ---- One row ----

constexpr int kThreads = 256;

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
        Complex<T> w[kRadix];
        w[1] = Complex<T>::root(T(index_of(b) % kDone) * (T(2) / (kDone * kRadix)));
#pragma unroll
        for (int r = 1; r < kRadix; r++) {
          if (r > 1) w[r] = w[r / 2] * w[r - r / 2];
          x[b + r * kStep] = x[b + r * kStep] * w[r];
        }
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

  // The inverse transform is the forward one with the real and imaginary parts swapped before and
  // after it.
  __device__ void swap_re_im() {
#pragma unroll
    for (Complex<T> &z : x) z = {z.im, z.re};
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

template <class T, int kLength = kCmxMinOwnFft>
cudaError_t launch_for_length(const Target &target, const Rows<T> &rows) {
  if constexpr (kLength < kCmxMaxOwnFft) {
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

cudaError_t cmx_cuda_own_fft(const Target *target, const cmx_fft_task *task) {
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
