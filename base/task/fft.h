// The parts of Fourier transforms that both back ends share.
//
// A real FFT of 2n points is a complex FFT of n points, followed by a split step that finds X[k]
// from Z[k] and Z[n - k]. With a = Z[k], b = conj(Z[n - k]) and r = -i exp(-i pi k / n),
//
//   X[k] = (a + b + r (a - b)) / 2,   X[n - k] = conj(a + b - r (a - b)) / 2.
//
// The inverse first goes from X to Z by the same formula, with conj(r) and no halving. At k = 0,
// both directions take the sum and the difference of the real and imaginary parts.
#pragma once

#include "base/task/primitives.h"

// Element n of the k-th orthonormal DCT-II basis vector of that length.
CMX_SHARED double cmx_cosine_at(int64_t k, int64_t n, int64_t length) {
  // The range reduction to [-pi / 2, pi / 2] is done in integers, so it is exact.
  const int64_t steps = k * (2 * n + 1) % (4 * length), folded = cmx_min(steps, 4 * length - steps);
  const double quarters = (double)(length - folded) / (double)length;
  return sqrt((k > 0 ? 2 : 1) / (double)length) * sin(M_PI_2 * quarters);
}
