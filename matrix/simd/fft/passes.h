// The complex FFT of several sequences at once, by the Stockham algorithm, which needs no bit
// reversal. The sequences are interleaved, so a vector holds one point of each, and no pass needs
// shuffles. A single sequence stays contiguous until its first passes have split it into enough
// sequences to interleave. The arithmetic is the same either way, and so is the rounding.
#pragma once

#include "matrix/simd/simd.h"

// The real and imaginary parts are stored in separate arrays.
typedef struct {
  real *re, *im;
} planes;

// The odd number of extra cache lines keeps planes of power-of-two length out of the same cache
// sets.
static inline int64_t plane_size(int64_t points) { return cmx_round_up(points, 64) + 5 * 16; }

static inline planes take_planes(real **memory, int64_t points) {
  const planes p = {*memory, *memory + plane_size(points)};
  *memory += 2 * plane_size(points);
  return p;
}

static inline void clear_points(planes data, int64_t first, int64_t end) {
  memset(data.re + first, 0, (size_t)(end - first) * sizeof(real));
  memset(data.im + first, 0, (size_t)(end - first) * sizeof(real));
}

typedef struct {
  vec re, im;
} cvec;

CMX_INLINE cvec load_points(planes p, int64_t i, int64_t count) {
  return (cvec){vec_load(p.re + i, count, 0), vec_load(p.im + i, count, 0)};
}

CMX_INLINE void store_points(planes p, int64_t i, int64_t count, cvec z) {
  vec_store(p.re + i, count, z.re);
  vec_store(p.im + i, count, z.im);
}

CMX_INLINE cvec splat_point(planes p, int64_t i) {
  return (cvec){vec_splat(p.re[i]), vec_splat(p.im[i])};
}
CMX_INLINE cvec plus(cvec a, cvec b) { return (cvec){a.re + b.re, a.im + b.im}; }
CMX_INLINE cvec minus(cvec a, cvec b) { return (cvec){a.re - b.re, a.im - b.im}; }

CMX_INLINE cvec times(cvec a, cvec b) {
  return (cvec){vec_multiply_add(a.re, b.re, -(a.im * b.im)),
                vec_multiply_add(a.re, b.im, a.im * b.re)};
}

// The inverse FFT is the forward one with the real and imaginary parts exchanged before and after.
CMX_INLINE planes exchanged(planes p) { return (planes){p.im, p.re}; }

enum { kMaxRadix = 31, kMaxPasses = 64 };

// With 16 lanes, one pass of this radix makes enough sequences to fill a vector.
enum { kHasRadix16 = kLanes == 16 };

// A length with a prime factor above kMaxRadix uses Bluestein's algorithm: a convolution whose
// length is a larger power of two.
typedef struct {
  int64_t n, padded;      // the same unless there is a convolution
  planes roots;           // the `padded` roots of unity
  planes chirp, filter;   // for the convolution: n and `padded` points
  planes half_roots;      // for the split step of a real FFT: see base/task/fft.h
  planes twiddles;        // for the contiguous passes
  int contiguous_passes;  // of a single sequence
  uint8_t radices[kMaxPasses];
  bool is_kept;
  void *allocation;
  int64_t bytes;
} fft_plan;

// Returns the twiddle factors of the contiguous pass over sequences of `length` points. They are a
// matrix with a row for each of a butterfly's results but the first.
static inline planes contiguous_twiddles(const fft_plan *plan, int64_t length) {
  return (planes){plan->twiddles.re + plan->padded - length,
                  plan->twiddles.im + plan->padded - length};
}

int64_t CMX_SIMD(fft_padded_length)(int64_t n);

// Returns a plan for n complex points, or NULL if there is no memory.
const fft_plan *CMX_SIMD(fft_acquire_plan)(int64_t n, bool for_one_sequence, bool for_reals);
void CMX_SIMD(fft_release_plan)(const fft_plan *plan);

// Transforms `width` sequences, which is 1 or kLanes. Each buffer has `padded` points for each
// sequence, and the call may swap the two buffers.
void CMX_SIMD(fft_forward)(const fft_plan *plan, int64_t width, planes *data, planes *spare);

// The same for sequences of `padded` points, with no convolution.
void CMX_SIMD(fft_padded)(const fft_plan *plan, int64_t width, planes *data, planes *spare);
