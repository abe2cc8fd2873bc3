// The element types, and the one definition of each conversion between them.
#pragma once

#include <math.h>
#include <string.h>

#include "base/common.h"
#include "cumatrix/types.h"

enum { kCmxDtypeCount = kCuInt16 + 1 };

// Sets of types, with one bit for each type.
enum {
  kCmxArithmeticTypes = 1 << kCuFloat | 1 << kCuDouble,
  kCmx16BitTypes = 1 << kCuHalf | 1 << kCuBFloat16,
  kCmxFloatingTypes = kCmxArithmeticTypes | kCmx16BitTypes,
  kCmxActivationTypes = 1 << kCuFloat | kCmx16BitTypes,
  kCmxIntegerTypes = 1 << kCuInt8 | 1 << kCuInt16 | 1 << kCuInt32,
  kCmxIndexType = 1 << kCuInt32,
};

CMX_SHARED bool cmx_dtype_is_valid(CuDtype t) { return t >= 0 && t < kCmxDtypeCount; }
CMX_SHARED bool cmx_dtype_is_complex(CuDtype t) {
  return t >= kCuComplexInt8 && t <= kCuComplexDouble;
}
CMX_SHARED bool cmx_dtype_is_16bit(CuDtype t) { return t == kCuHalf || t == kCuBFloat16; }
CMX_SHARED bool cmx_dtype_is_integer(CuDtype t) { return kCmxIntegerTypes >> t & 1; }

CMX_SHARED int64_t cmx_dtype_size(CuDtype t) {
  switch (t) {
    case kCuInt8: return 1;
    case kCuHalf:
    case kCuBFloat16:
    case kCuInt16:
    case kCuComplexInt8: return 2;
    case kCuFloat:
    case kCuInt32: return 4;
    case kCuDouble:
    case kCuComplexFloat: return 8;
    default: return 16;
  }
}

// Returns the type of the real part.
CMX_SHARED CuDtype cmx_dtype_part(CuDtype t) {
  switch (t) {
    case kCuComplexInt8: return kCuInt8;
    case kCuComplexFloat: return kCuFloat;
    case kCuComplexDouble: return kCuDouble;
    default: return t;
  }
}

// Returns the type in which arithmetic on a floating type is done.
CMX_SHARED CuDtype cmx_dtype_widened(CuDtype t) { return cmx_dtype_is_16bit(t) ? kCuFloat : t; }

// Half and bfloat16 differ only in how they divide 15 bits between exponent and fraction.
enum { kCmxHalfFraction = 10, kCmxBFloat16Fraction = 7 };

CMX_SHARED int cmx_fraction_bits(CuDtype t) {
  return t == kCuHalf ? kCmxHalfFraction : kCmxBFloat16Fraction;
}

CMX_SHARED double cmx_power_of_two(int exponent) {
  const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

CMX_SHARED double cmx_decode_16(uint16_t bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int field = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  double magnitude = fraction == 0 ? INFINITY : NAN;
  if (field <= 2 * bias) {
    const int significand = field == 0 ? 2 * fraction : fraction + (1 << fraction_bits);
    magnitude = significand * cmx_power_of_two(field - bias - fraction_bits);
  }
  return bits & 0x8000 ? -magnitude : magnitude;
}

// Rounds directly from double. Going through float would round some values twice.
CMX_SHARED uint16_t cmx_encode_16(double x, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  const int sign = (int)(bits >> 48) & 0x8000;
  const int exponent = (int)cmx_max((int)(bits >> 52 & 0x7ff) - 1023, 1 - bias);
  if (isnan(x)) return 0x7fff;
  if (exponent > bias) return (uint16_t)(sign | infinity);
  // A significand that rounds up to the next power of two carries into the exponent field.
  const int significand = (int)rint(fabs(x) * cmx_power_of_two(fraction_bits - exponent));
  return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

static inline bool cmx_is_int32(double x) {
  return x >= INT32_MIN && x <= INT32_MAX && x == trunc(x);
}

CMX_SHARED double cmx_saturate(double x, double low, double high) {
  return isnan(x) ? 0 : x < low ? low : x > high ? high : rint(x);
}

// Reads an element of a real type. Every such value is exact in double.
CMX_SHARED double cmx_load_real(const void *from, CuDtype t) {
  switch (t) {
    case kCuFloat: return *(const float *)from;
    case kCuHalf: return cmx_decode_16(*(const uint16_t *)from, kCmxHalfFraction);
    case kCuBFloat16: return cmx_decode_16(*(const uint16_t *)from, kCmxBFloat16Fraction);
    case kCuInt8: return *(const int8_t *)from;
    case kCuInt16: return *(const int16_t *)from;
    case kCuInt32: return *(const int32_t *)from;
    default: return *(const double *)from;
  }
}

CMX_SHARED void cmx_store_real(void *to, CuDtype t, double x) {
  switch (t) {
    case kCuFloat: *(float *)to = (float)x; break;
    case kCuHalf: *(uint16_t *)to = cmx_encode_16(x, kCmxHalfFraction); break;
    case kCuBFloat16: *(uint16_t *)to = cmx_encode_16(x, kCmxBFloat16Fraction); break;
    case kCuInt8: *(int8_t *)to = (int8_t)cmx_saturate(x, INT8_MIN, INT8_MAX); break;
    case kCuInt16: *(int16_t *)to = (int16_t)cmx_saturate(x, INT16_MIN, INT16_MAX); break;
    case kCuInt32: *(int32_t *)to = (int32_t)cmx_saturate(x, INT32_MIN, INT32_MAX); break;
    default: *(double *)to = x; break;
  }
}

// Converts one element. A complex source needs a complex destination.
CMX_SHARED void cmx_convert(void *to, CuDtype to_type, const void *from, CuDtype from_type) {
  const CuDtype to_part = cmx_dtype_part(to_type);
  const CuDtype from_part = cmx_dtype_part(from_type);
  cmx_store_real(to, to_part, cmx_load_real(from, from_part));
  if (!cmx_dtype_is_complex(to_type)) return;
  double imaginary = 0;
  if (cmx_dtype_is_complex(from_type)) {
    imaginary = cmx_load_real((const char *)from + cmx_dtype_size(from_part), from_part);
  }
  cmx_store_real((char *)to + cmx_dtype_size(to_part), to_part, imaginary);
}

// Sixteen bytes, filled with copies of one element.
typedef struct {
  uint64_t words[2];
} cmx_pattern;

static inline cmx_pattern cmx_pattern_of(double x, CuDtype t) {
  union {
    uint16_t halves[8];
    int32_t integers[4];
    float floats[4];
    double doubles[2];
    uint64_t words[2];
  } element = {{0}};
  cmx_convert(&element, t, &x, kCuDouble);
  const int64_t size = cmx_dtype_size(t);
  uint64_t word;
  memcpy(&word, &element, sizeof word);
  for (int64_t bits = 8 * size; bits < 64; bits *= 2) word |= word << bits;
  const cmx_pattern pattern = {{word, size == 16 ? 0 : word}};
  return pattern;
}
