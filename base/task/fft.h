// What the back ends share of Fourier transforms.
//
// A real transform of 2n points is a complex one of n, from whose results Z[k] and Z[n - k] each
// X[k] is then untangled. With a = Z[k], b = conj(Z[n - k]) and r = -i exp(-i pi k / n),
//
//   X[k] = (a + b + r (a - b)) / 2,   X[n - k] = conj(a + b - r (a - b)) / 2.
//
// The inverse first goes from X to Z by the same formula, with conj(r) and no halving. At k = 0
// both take the sum and the difference of the two parts.
#pragma once

#include "base/task/primitives.h"

// Element n of the k-th orthonormal DCT-II basis vector of that length.
CMX_SHARED double cmx_cosine_at(int64_t k, int64_t n, int64_t length) {
  // The angle is brought within a right angle in integers, which keeps it exact.
  const int64_t steps = k * (2 * n + 1) % (4 * length), folded = cmx_min(steps, 4 * length - steps);
  const double quarters = (double)(length - folded) / (double)length;
  return sqrt((k > 0 ? 2 : 1) / (double)length) * sin(M_PI_2 * quarters);
}
