// Converts Philox's output bits to values. Both back ends use this, so a seed gives the same values
// on every device.
//
// The key is the seed, and the counter is (group, fill). One counter gives 16 bytes: the group of 4
// floats or 2 doubles at that position in row-major order. Normal values come from pairs of uniform
// ones by the Box-Muller transform: the first gives the radius, and the results are the sine and
// then the cosine.
#pragma once

#include "base/task/primitives.h"

// Values near 0 keep all 32 bits, because the tails of the normal distribution come from them.
CMX_SHARED float cmx_uniform_float(uint32_t bits) { return (float)bits * 0x1p-32F + 0x1p-33F; }

CMX_SHARED double cmx_uniform_double(uint32_t high, uint32_t low) {
  return (double)(int64_t)(((uint64_t)high << 21 | low >> 11) + 1) * 0x1p-53;
}

CMX_SHARED bool cmx_draws_normal(cmx_random_form form) {
  return form == kCmxNormal || form == kCmxAddNoise;
}
