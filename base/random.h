// From Philox's bits to values, shared so that a seed means the same on every device.
//
// The key is the seed, and the counter is (group, fill). One counter gives 16 bytes: the group of
// 4 floats or 2 doubles at that place in row-major order.
#pragma once

#include "base/task.h"

CMX_SHARED void cmx_sincos_turns_float(float turns, float *sine, float *cosine) {
#ifdef __CUDA_ARCH__
  sincospif(2 * turns, sine, cosine);
#else
  const float angle = (float)(2 * M_PI) * (turns > 0.5F ? turns - 1 : turns);
  *sine = sinf(angle);
  *cosine = cosf(angle);
#endif
}

CMX_SHARED void cmx_sincos_turns_double(double turns, double *sine, double *cosine) {
#ifdef __CUDA_ARCH__
  sincospi(2 * turns, sine, cosine);
#else
  const double angle = 2 * M_PI * (turns > 0.5 ? turns - 1 : turns);
  *sine = sin(angle);
  *cosine = cos(angle);
#endif
}

// Normal values come from pairs of uniform ones by the Box-Muller transform.
CMX_SHARED void cmx_random_floats(float values[4], const uint32_t bits[4], int distribution) {
  // All 32 bits count near 0, which is where the normal distribution gets its tails from.
  for (int i = 0; i < 4; i++) values[i] = (float)bits[i] * 0x1p-32F + 0x1p-33F;
  if (distribution == kCmxUniform) return;
  for (int i = 0; i < 4; i += 2) {
    const float radius = sqrtf(-2 * logf(values[i]));
    cmx_sincos_turns_float(values[i + 1], &values[i], &values[i + 1]);
    values[i] *= radius;
    values[i + 1] *= radius;
  }
}

CMX_SHARED void cmx_random_doubles(double values[2], const uint32_t bits[4], int distribution) {
  values[0] = (double)(((uint64_t)bits[0] << 21 | bits[1] >> 11) + 1) * 0x1p-53;
  values[1] = (double)(((uint64_t)bits[2] << 21 | bits[3] >> 11) + 1) * 0x1p-53;
  if (distribution == kCmxUniform) return;
  const double radius = sqrt(-2 * log(values[0]));
  cmx_sincos_turns_double(values[1], &values[0], &values[1]);
  values[0] *= radius;
  values[1] *= radius;
}
