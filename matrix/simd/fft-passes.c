// The butterflies and passes of the Stockham FFT, and Bluestein's algorithm.
#include "matrix/simd/fft-passes.h"

enum { kMaxRadix = 31 };

// ---- Butterflies ----

CMX_INLINE cvec times_minus_i(cvec a) { return (cvec){a.im, -a.re}; }

CMX_INLINE void dft_4(cvec *a, cvec *b, cvec *c, cvec *d) {
  const cvec even = plus(*a, *c), odd = plus(*b, *d), rest = minus(*a, *c),
             rotated = times_minus_i(minus(*b, *d));
  *a = plus(even, odd), *b = plus(rest, rotated), *c = minus(even, odd), *d = minus(rest, rotated);
}

CMX_INLINE void dft_8(cvec x[8]) {
  const vec root = vec_splat((real)M_SQRT1_2);
  cvec even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
  dft_4(&even[0], &even[1], &even[2], &even[3]);
  dft_4(&odd[0], &odd[1], &odd[2], &odd[3]);
  odd[1] = (cvec){root * (odd[1].re + odd[1].im), root * (odd[1].im - odd[1].re)};
  odd[2] = times_minus_i(odd[2]);
  odd[3] = (cvec){root * (odd[3].im - odd[3].re), -root * (odd[3].re + odd[3].im)};
  UNROLLED for (int k = 0; k < 4; k++) x[k] = plus(even[k], odd[k]),
                                       x[k + 4] = minus(even[k], odd[k]);
}

// Points j and radix - j share a cosine and a sine, and so do results k and radix - k.
CMX_INLINE void dft_odd(int radix, cvec *x, const fft_plan *plan) {
  const int64_t step = plan->padded / radix;
  const cvec first = x[0];
  cvec sums[kMaxRadix / 2 + 1], differences[kMaxRadix / 2 + 1];
  for (int j = 1; j <= radix / 2; j++) {
    sums[j] = plus(x[j], x[radix - j]), differences[j] = minus(x[j], x[radix - j]);
    x[0] = plus(x[0], sums[j]);
  }
  for (int k = 1; k <= radix / 2; k++) {
    cvec shared = first, opposed = {0};
    for (int j = 1; j <= radix / 2; j++) {
      const cvec w = splat_point(plan->roots, j * k % radix * step);
      shared = (cvec){shared.re + w.re * sums[j].re, shared.im + w.re * sums[j].im};
      opposed =
          (cvec){opposed.re - w.im * differences[j].im, opposed.im + w.im * differences[j].re};
    }
    x[k] = plus(shared, opposed), x[radix - k] = minus(shared, opposed);
  }
}

CMX_INLINE void dft(int radix, cvec *x, const fft_plan *plan) {
  if (radix == 8) {
    dft_8(x);
  } else if (radix == 4) {
    dft_4(&x[0], &x[1], &x[2], &x[3]);
  } else if (radix == 2) {
    const cvec sum = plus(x[0], x[1]);
    x[1] = minus(x[0], x[1]), x[0] = sum;
  } else {
    dft_odd(radix, x, plan);
  }
}

// ---- Passes ----

// One pass splits `run` interleaved transforms of radix * rest points into transforms of `rest`
// points.
typedef struct {
  const fft_plan *plan;
  int64_t rest, run;
  planes to, from;
} pass;

CMX_INLINE void run_pass(int radix, pass s) {
  // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the radix divides the length
  const int64_t step = s.plan->padded / (radix * s.rest);
  const planes roots = s.plan->roots;
  for (int64_t p = 0; p < s.rest; p++) {
    FOR_EACH_VECTOR(0, s.run, {
      cvec x[kMaxRadix];
      UNROLLED for (int j = 0; j < radix; j++) x[j] =
          load_points(s.from, i + s.run * (p + s.rest * j), count);
      dft(radix, x, s.plan);
      UNROLLED for (int k = 0; k < radix; k++) {
        if (k > 0 && p > 0) x[k] = times(x[k], splat_point(roots, p * k * step));
        store_points(s.to, i + s.run * (radix * p + k), count, x[k]);
      }
    });
  }
}

// Returns 0 if n has no factor that is small enough.
static int radix_for(int64_t n) {
  if (n % 2 == 0) return n % 8 == 0 && n % 32 != 16 ? 8 : n % 4 == 0 ? 4 : 2;
  for (int radix = 3; radix <= kMaxRadix; radix += 2) {
    if (n % radix == 0) return radix;
  }
  return 0;
}

// Transforms `run` interleaved sequences of `left` points.
static void run_passes(const fft_plan *plan, int64_t left, int64_t run, planes *data,
                       planes *spare) {
  while (left > 1) {
    const int radix = radix_for(left);
    const pass s = {plan, left / radix, run, *spare, *data};
    switch (radix) {
      case 2: run_pass(2, s); break;
      case 3: run_pass(3, s); break;
      case 4: run_pass(4, s); break;
      case 5: run_pass(5, s); break;
      case 8: run_pass(8, s); break;
      default: run_pass(radix, s);
    }
    *data = s.to, *spare = s.from;
    left = s.rest, run *= radix;
  }
}

// Multiplies a matrix with kLanes columns by its twiddle factors, and transposes it.
static void twiddle_and_transpose(planes to, planes from, planes twiddles, int64_t rows) {
  FOR_EACH_VECTOR(0, rows, {
    vec re[kLanes], im[kLanes];
    UNROLLED for (int64_t r = 0; r < kLanes; r++) {
      const int64_t at = (i + r) * kLanes;
      const cvec z = r < count
                         ? times(load_points(from, at, kLanes), load_points(twiddles, at, kLanes))
                         : (cvec){0};
      re[r] = z.re, im[r] = z.im;
    }
    vec_transpose(re);
    UNROLLED for (int c = 0; c < kLanes; c++) vec_store(to.re + c * rows + i, count, re[c]);
    vec_transpose(im);
    UNROLLED for (int c = 0; c < kLanes; c++) vec_store(to.im + c * rows + i, count, im[c]);
  });
}

// The first passes over one sequence would not fill their vectors. So the four-step algorithm
// treats it as a matrix with kLanes columns, and transforms first the columns and then the rows.
void CMX_SIMD(fft_padded)(const fft_plan *plan, int64_t width, planes *data, planes *spare) {
  if (width > 1 || plan->lane_twiddles.re == NULL) {
    run_passes(plan, plan->padded, width, data, spare);
    return;
  }
  const int64_t rows = plan->padded / kLanes;
  run_passes(plan, rows, kLanes, data, spare);
  const planes columns = *data;
  twiddle_and_transpose(*spare, columns, plan->lane_twiddles, rows);
  *data = *spare, *spare = columns;
  run_passes(plan, kLanes, rows, data, spare);
}

// ---- Bluestein's convolution ----

static void multiply_points(planes data, int64_t width, planes factors, int64_t n) {
  for (int64_t k = 0; k < n; k++) {
    FOR_EACH_VECTOR(
        k * width, (k + 1) * width,
        store_points(data, i, count, times(load_points(data, i, count), splat_point(factors, k))););
  }
}

void CMX_SIMD(fft_forward)(const fft_plan *plan, int64_t width, planes *data, planes *spare) {
  if (plan->padded == plan->n) {
    CMX_SIMD(fft_padded)(plan, width, data, spare);
    return;
  }
  multiply_points(*data, width, plan->chirp, plan->n);
  clear_points(*data, plan->n * width, plan->padded * width);
  CMX_SIMD(fft_padded)(plan, width, data, spare);
  multiply_points(*data, width, plan->filter, plan->padded);
  *data = exchanged(*data);
  CMX_SIMD(fft_padded)(plan, width, data, spare);
  *data = exchanged(*data);
  multiply_points(*data, width, plan->chirp, plan->n);
}

int64_t CMX_SIMD(fft_padded_length)(int64_t n) {
  int64_t left = n, padded = 1;
  while (left > 1 && radix_for(left) > 0) left /= radix_for(left);
  while (left > 1 && padded < 2 * n - 1) padded *= 2;
  return left > 1 ? padded : n;
}
