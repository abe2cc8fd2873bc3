// The case table's Fourier transforms, with references that follow the definition of the DFT.
#pragma once

#include <complex.h>

#include "tests/cases/rows.h"

static const char *const kDirections[] = {"forward", "inverse", NULL};

// A vector is a column, and a matrix has a sequence in each row.
#define LENGTH(k) (c->operands[k].form.vector ? M(k).rows : M(k).cols)
#define POSITION (c->operands[x->operand].form.vector ? ROW : COL)
#define REAL_AT(k, t) (c->operands[k].form.vector ? EL(k, t) : AT(k, ROW, t))

typedef enum { kReals, kPairs, kPacked } sequence;

// Bin f of the DFT of operand k, with this sign in the exponent. The error allowed is relative to
// the sequence's 2-norm.
static inline long double complex dft_at(cell *x, const call *c, int k, sequence kind, int64_t f,
                                         int sign) {
  const int64_t n = kind == kPairs ? LENGTH(k) / 2 : LENGTH(k),
                count = kind == kReals ? n : LENGTH(k) / 2;
  const long double angle = sign * 2 * acosl(-1) * f / n, twiddle_re = cosl(angle),
                    twiddle_im = sinl(angle);
  long double re = 0, im = 0, squares = 0, w_re = 1, w_im = 0;
  for (int64_t t = 0; t < count; t++) {
    if (t % 1024 == 0) {  // the recurrence would drift on a long row
      const long double start = sign * 2 * acosl(-1) * (f * t % n) / n;
      w_re = cosl(start), w_im = sinl(start);
    }
    long double a = REAL_AT(k, kind == kReals ? t : 2 * t),
                b = kind == kReals ? 0 : REAL_AT(k, 2 * t + 1);
    if (kind == kPacked && t > 0) a *= 2, b *= 2;  // for the conjugate, which is not stored
    squares += a * a + b * b;
    if (kind == kPacked && t == 0) a += f % 2 ? -b : b;
    re += a * w_re - b * w_im, im += a * w_im + b * w_re;
    const long double next_re = w_re * twiddle_re - w_im * twiddle_im;
    w_im = w_re * twiddle_im + w_im * twiddle_re, w_re = next_re;
  }
  x->magnitude = sqrtl(squares);
  return re + I * im;
}

static inline long double part_of(long double complex z, int64_t place) {
  return place % 2 ? cimagl(z) : creall(z);
}

REFERENCE(complex_fft) {
  return part_of(dft_at(x, c, 0, kPairs, POSITION / 2, VARIANT ? 1 : -1), POSITION);
}

REFERENCE(real_fft) {
  if (VARIANT) return creall(dft_at(x, c, 0, kPacked, POSITION, 1));
  if (POSITION == 1) return creall(dft_at(x, c, 0, kReals, LENGTH(0) / 2, -1));
  return part_of(dft_at(x, c, 0, kReals, POSITION / 2, -1), POSITION);
}

REFERENCE(fft_power) {
  const long double modulus = cabsl(dft_at(x, c, 1, kReals, POSITION, -1));
  x->magnitude *= modulus + x->magnitude / 1024;
  return modulus * modulus;
}

REFERENCE(power_spectrum) {
  const int64_t n = LENGTH(1) / 2;
  if (n == 0) return 0;
  if (POSITION % n == 0) return powl(REAL_AT(1, POSITION / n), 2);
  return powl(REAL_AT(1, 2 * POSITION), 2) + powl(REAL_AT(1, 2 * POSITION + 1), 2);
}

REFERENCE(cosine) {
  const long double width = (long double)M(0).cols;
  TERM(1 / sqrtl(width));
  return sqrtl((ROW > 0 ? 2 : 1) / width) * cosl(acosl(-1) * ROW * (COL + 0.5L) / width);
}

// clang-format off
#define FFT_ROWS(X)                                                                                \
  X(ComplexFft, "+2V #spreads-nan", kDirections, 16, 20, complex_fft(x, c),                        \
    CuVector_ComplexFft(V(0), !VARIANT))                                                           \
  X(ComplexFftPerRow, "+Rx2V #spreads-nan", kDirections, 16, 20, complex_fft(x, c),                \
    CuMatrix_ComplexFftPerRow(M(0), !VARIANT))                                                     \
  X(RealFft, "+2V #spreads-nan", kDirections, 16, 22.5, real_fft(x, c),                            \
    CuVector_RealFft(V(0), !VARIANT))                                                              \
  X(RealFftPerRow, "+Rx2V #spreads-nan", kDirections, 16, 22.5, real_fft(x, c),                    \
    CuMatrix_RealFftPerRow(M(0), !VARIANT))                                                        \
  X(RealFftPowerPerRow, ">RxE Rx2V #spreads-nan", NULL, 32, 24, fft_power(x, c),                   \
    CuMatrix_RealFftPowerPerRow(M(0), M(1)))                                                       \
  X(ComputePowerSpectrum, ">E 2V", NULL, 2, 1.5, power_spectrum(x, c),                             \
    CuVector_ComputePowerSpectrum(V(0), V(1)))                                                     \
  X(ComputePowerSpectrumPerRow, ">RxE Rx2V", NULL, 2, 1.5, power_spectrum(x, c),                   \
    CuMatrix_ComputePowerSpectrumPerRow(M(0), M(1)))                                               \
  X(ComputeDctMatrix, ">KxC #any-shape", NULL, 4, 0, cosine(x, c),                                 \
    CuMatrix_ComputeDctMatrix(M(0)))
// clang-format on
