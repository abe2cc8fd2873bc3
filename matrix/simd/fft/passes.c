// The butterflies and passes of the Stockham FFT, and Bluestein's algorithm.
#include "matrix/simd/fft/passes.h"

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

// Four transforms of four points, twice, with the 16th roots of unity between them.
CMX_INLINE void dft_16(cvec x[16]) {
  const real c = (real)0.92387953251128675613, s = (real)0.38268343236508977173,
             h = (real)M_SQRT1_2;
  const real roots[10][2] = {
      [1] = {c, -s}, [2] = {h, -h}, [3] = {s, -c}, [6] = {-h, -h}, [9] = {-c, s}};
  cvec y[4][4];
  UNROLLED for (int j = 0; j < 4; j++) {
    dft_4(&x[j], &x[j + 4], &x[j + 8], &x[j + 12]);
    UNROLLED for (int k = 0; k < 4; k++) {
      const cvec z = x[j + 4 * k], root = {vec_splat(roots[j * k][0]), vec_splat(roots[j * k][1])};
      y[k][j] = j * k == 0 ? z : j * k == 4 ? times_minus_i(z) : times(z, root);
    }
  }
  UNROLLED for (int k = 0; k < 4; k++) {
    dft_4(&y[k][0], &y[k][1], &y[k][2], &y[k][3]);
    UNROLLED for (int j = 0; j < 4; j++) x[k + 4 * j] = y[k][j];
  }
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
  if (kHasRadix16 && radix == 16) {
    dft_16(x);
  } else if (radix == 8) {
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

// One pass splits `run` transforms of radix * rest points into transforms of `rest` points.
typedef struct {
  const fft_plan *plan;
  int64_t rest, run;
  int64_t root_step;  // between the plan's roots that are the roots of radix * rest
  planes to, from;
} pass;

// Returns *at, and advances it. The empty assembly stops the compiler from keeping a pointer for
// each point of a butterfly, which would spill, and take longer to set up than a short pass takes
// to run.
CMX_INLINE int64_t next(int64_t *at, int64_t step) {
  __asm__("" : "+r"(*at));
  *at += step;
  return *at - step;
}

// Point p of sequence i is at p * run + i, and a vector holds one point of several sequences.
CMX_INLINE void run_interleaved(int radix, pass s) {
  const int64_t step = s.root_step;
  const planes roots = s.plan->roots;
  for (int64_t p = 0; p < s.rest; p++) {
    FOR_EACH_VECTOR(0, s.run, {
      cvec x[kMaxRadix];
      int64_t from = i + s.run * p, to = i + s.run * radix * p, root = p * step;
      UNROLLED for (int j = 0; j < radix; j++) x[j] =
          load_points(s.from, next(&from, s.run * s.rest), count);
      dft(radix, x, s.plan);
      UNROLLED for (int k = 0; k < radix; k++) {
        if (k > 0 && p > 0) x[k] = times(x[k], splat_point(roots, next(&root, p * step)));
        store_points(s.to, next(&to, s.run), count, x[k]);
      }
    });
  }
}

// The same arithmetic where each sequence is contiguous, and a vector holds neighbouring points.
CMX_INLINE void run_contiguous(int radix, pass s) {
  const planes twiddles = contiguous_twiddles(s.plan, radix * s.rest);
  for (int64_t q = 0; q < s.run; q++) {
    FOR_EACH_VECTOR(0, s.rest, {
      cvec x[kMaxRadix];
      int64_t from = i + s.rest * radix * q, to = i + s.rest * q, twiddle = i;
      UNROLLED for (int j = 0; j < radix; j++) x[j] =
          load_points(s.from, next(&from, s.rest), count);
      dft(radix, x, s.plan);
      UNROLLED for (int k = 0; k < radix; k++) {
        if (k > 0) x[k] = times(x[k], load_points(twiddles, next(&twiddle, s.rest), count));
        store_points(s.to, next(&to, s.rest * s.run), count, x[k]);
      }
    });
  }
}

#define DEFINE_PASS(layout)                             \
  static void layout##_pass(int radix, const pass *s) { \
    if (kHasRadix16 && radix == 16) {                   \
      run_##layout(16, *s);                             \
      return;                                           \
    }                                                   \
    switch (radix) {                                    \
      case 2: run_##layout(2, *s); break;               \
      case 3: run_##layout(3, *s); break;               \
      case 4: run_##layout(4, *s); break;               \
      case 5: run_##layout(5, *s); break;               \
      case 8: run_##layout(8, *s); break;               \
      default: run_##layout(radix, *s);                 \
    }                                                   \
  }
DEFINE_PASS(interleaved)
DEFINE_PASS(contiguous)

CMX_INLINE void interleave_tiles(real *to, const real *from, int64_t run, int64_t length,
                                 int64_t height) {
  FOR_EACH_VECTOR(0, length, {
    vec tile[kLanes];
    int64_t source = i, target = i * run;
    UNROLLED for (int r = 0; r < kLanes; r++) tile[r] =
        r < height ? vec_load(from + next(&source, length), count, 0) : vec_splat(0);
    vec_transpose(tile);
    UNROLLED for (int p = 0; p < kLanes; p++) {
      if (p < count) vec_store(to + next(&target, run), height, tile[p]);
    }
  });
}

// Transposes `run` contiguous sequences of `length` points.
static void interleave(real *to, const real *from, int64_t run, int64_t length) {
  FOR_EACH_VECTOR(0, run, interleave_tiles(to + i, from + i * length, run, length, count););
}

static void swap_planes(planes *a, planes *b) {
  const planes first = *a;
  *a = *b, *b = first;
}

void CMX_SIMD(fft_padded)(const fft_plan *plan, int64_t width, planes *data, planes *spare) {
  int64_t left = plan->padded, run = width;
  const uint8_t *radix = plan->radices;
  for (; width == 1 && radix < plan->radices + plan->contiguous_passes; run *= *radix++) {
    left /= *radix;
    contiguous_pass(*radix, &(pass){plan, left, run, run, *spare, *data});
    swap_planes(data, spare);
  }
  if (run > width) {
    interleave(spare->re, data->re, run, left);
    interleave(spare->im, data->im, run, left);
    swap_planes(data, spare);
  }
  for (; left > 1; run *= *radix++) {
    left /= *radix;
    interleaved_pass(*radix,
                     &(pass){plan, left, run, width == 1 ? run : run / kLanes, *spare, *data});
    swap_planes(data, spare);
  }
}

// ---- Bluestein's convolution ----

static void multiply_points(planes data, int64_t width, planes factors, int64_t n) {
  FOR_EACH_VECTOR(0, n * width, {
    const cvec factor =
        width == 1 ? load_points(factors, i, count) : splat_point(factors, i / kLanes);
    store_points(data, i, count, times(load_points(data, i, count), factor));
  });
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
