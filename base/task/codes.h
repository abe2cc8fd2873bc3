// Converts between values and the integer codes of a CuCompressedMatrix.
#pragma once

#include "base/task/primitives.h"
#include "cumatrix/compressed.h"

static inline cmx_coding cmx_coding_of(CuCodeType t, double range, bool saturates) {
  const int32_t count = t >= kCuCodeInt16 ? 1 << 16 : 1 << 8;
  const int32_t lowest = t == kCuCodeInt8 || t == kCuCodeInt16 ? -count / 2 : 0;
  const double highest = lowest + count - 1;
  const cmx_coding coding = {range == 0 ? 1 : range / highest, range == 0 ? 0 : highest / range,
                             lowest, count, saturates};
  return coding;
}

// The caller keeps the low 8 or 16 bits. The arithmetic is in double, which holds any float
// exactly.
CMX_SHARED int32_t cmx_encode(const cmx_coding *c, double x) {
  if (c->per_unit == 0) return x > 0;
  const double low = c->saturates ? c->lowest : INT32_MIN,
               high = c->saturates ? c->lowest + c->count - 1 : INT32_MAX;
  const double steps = x * c->per_unit, held = steps < low ? low : steps > high ? high : steps;
  const double rounder = 0x1.8p52;  // baseline x86-64 has no instruction for rint
  return x == x ? (int32_t)(held + rounder - rounder) : 0;
}

CMX_SHARED double cmx_decode(const cmx_coding *c, int32_t bits) {
  return c->step * (((bits - c->lowest) & (c->count - 1)) + c->lowest);
}
