// What the FFT kernels share: complex arithmetic, access to a task's rows, and butterflies.
#pragma once

#include "base/task/fft.h"
#include "cudamatrix/cuda/kernels/common/pack.cuh"

namespace cmx {

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;

  __device__ Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  __device__ Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  __device__ Complex operator*(Complex z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  __device__ Complex operator*(T x) const { return {re * x, im * x}; }
  __device__ Complex times_minus_i() const { return {im, -re}; }

  // The inverse transform is the forward one with this before and after it.
  __device__ Complex swapped() const { return {im, re}; }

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

// ---- Butterflies ----

// Transforms 2, 4 or 8 points, which are kStep apart.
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

// Multiplies point r of a butterfly by w^r.
template <int kRadix, int kStep, class T>
__device__ void apply_twiddles(Complex<T> *x, Complex<T> w) {
  Complex<T> powers[kRadix];
#pragma unroll
  for (int r = 1; r < kRadix; r++) {
    powers[r] = r > 1 ? powers[r / 2] * powers[r - r / 2] : w;
    x[r * kStep] = x[r * kStep] * powers[r];
  }
}

}  // namespace cmx
