// Fast conversion between numbers and decimal text. strtod and printf are exact for any number, but
// slow. Most numbers in a file have few digits and a small exponent, and for those one
// multiplication or division in double gives the same result.
#include "util/decimal.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { kExactPowers = 22, kMaxFastDigits = 9 };
static const double kPowersOfTen[kExactPowers + 1] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static double times_power_of_ten(double x, int64_t power) {
  return power >= 0 ? x * kPowersOfTen[power] : x / kPowersOfTen[-power];
}

static uint64_t bits_of(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

// Returns the thread's previous locale. This cannot fail, because the C locale is static in glibc
// and musl.
static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }
static void leave_c_locale(locale_t earlier) { freelocale(uselocale(earlier)); }

static cmx_parse_result parse_with_strtod(const char *text, CuDtype t, double *value) {
  char *end = NULL;
  const locale_t earlier = enter_c_locale();
  errno = 0;
  *value = t == kCuFloat ? strtof(text, &end) : strtod(text, &end);
  const bool overflowed = errno == ERANGE && isinf(*value);
  leave_c_locale(earlier);
  return end == text || *end != '\0' ? kCmxNotNumber : overflowed ? kCmxTooLarge : kCmxIsNumber;
}

bool cmx_parse_double(const char *text, double *value) {
  return parse_with_strtod(text, kCuDouble, value) == kCmxIsNumber;
}

// Appends the digits at *text to *number, which may wrap round, and returns how many there were.
static int64_t take_digits(const char **text, uint64_t *number) {
  const char *start = *text, *p = start;
  for (; *p >= '0' && *p <= '9'; p++) *number = *number * 10 + (uint64_t)(*p - '0');
  *text = p;
  return p - start;
}

static bool take_sign(const char **text) {
  const bool negative = **text == '-';
  *text += negative || **text == '+';
  return negative;
}

// Rounding to double and then to float is wrong only if the double lies exactly halfway between two
// floats.
static bool is_between_floats(double x) { return (bits_of(x) & 0x1fffffff) == 0x10000000; }

cmx_parse_result cmx_parse_decimal(const char *text, CuDtype t, double *value) {
  const char *p = text;
  const bool negative = take_sign(&p);
  uint64_t significand = 0, exponent = 0;
  int64_t digits = take_digits(&p, &significand), power = 0, exponent_digits = 0;
  if (*p == '.') {
    p++;
    power = -take_digits(&p, &significand);
    digits -= power;
  }
  if (digits == 0) {
    const bool named = !strcasecmp(p, "inf") || !strcasecmp(p, "infinity") || !strcasecmp(p, "nan");
    return named ? parse_with_strtod(text, t, value) : kCmxNotNumber;
  }
  if (*p == 'e' || *p == 'E') {
    p++;
    const bool is_negative_exponent = take_sign(&p);
    exponent_digits = take_digits(&p, &exponent);
    if (exponent_digits == 0) return kCmxNotNumber;
    power += (is_negative_exponent ? -1 : 1) * (int64_t)(exponent % 1000);
  }
  if (*p != '\0') return kCmxNotNumber;
  if (digits > 15 || exponent_digits > 3 || llabs(power) > kExactPowers) {
    return parse_with_strtod(text, t, value);
  }
  const double x = times_power_of_ten((double)(int64_t)significand, power);
  if (t == kCuFloat && is_between_floats(x)) return parse_with_strtod(text, t, value);
  *value = (t == kCuFloat ? (float)x : x) * (1 - 2 * negative);
  return kCmxIsNumber;
}

// Finds the first `digits` significant digits of a positive number, and its decimal exponent. It
// returns false if the scaling is not exact enough to decide the last digit.
static bool round_quickly(double magnitude, int digits, uint32_t *leading, int *power) {
  const int binary_power = (int)(bits_of(magnitude) >> 52) - 1023;
  *power = (int)((binary_power + 4096) * INT64_C(1233) / 4096) - 1233;  // right, or one too low
  if (digits > kMaxFastDigits || abs(digits - 1 - *power) >= kExactPowers) return false;
  *power += times_power_of_ten(magnitude, digits - 1 - *power) >= kPowersOfTen[digits];
  const double scaled = times_power_of_ten(magnitude, digits - 1 - *power);
  *leading = (uint32_t)(scaled + 0.5);  // NOLINT(bugprone-incorrect-roundings): ties fail below
  return fabs(scaled - *leading) < 0.49999 && *leading < kPowersOfTen[digits] &&
         scaled >= kPowersOfTen[digits - 1];
}

// Writes `digits` digits with a decimal point after the first `whole`, and drops the fraction's
// trailing zeros.
static char *put_digits(char *p, uint32_t number, int digits, int whole) {
  for (int i = digits - 1; i >= 0; i--, number /= 10)
    p[i + (i >= whole)] = (char)('0' + number % 10);
  p[whole] = '.';
  char *last = p + digits;
  while (*last == '0') last--;
  return *last == '.' ? last : last + 1;
}

int cmx_format_digits(char text[kCmxNumberSize], double value, int digits) {
  uint32_t leading = 0;
  int power = 0;
  if (value != 0 && !round_quickly(fabs(value), digits, &leading, &power)) {
    const locale_t earlier = enter_c_locale();
    const int length = snprintf(text, kCmxNumberSize, "%.*g", digits, value);
    leave_c_locale(earlier);
    return length;
  }
  text[0] = '-';
  char *p = text + (signbit(value) != 0);
  if (power < -4 || power >= digits) {
    p = put_digits(p, leading, digits, 1);
    *p++ = 'e';
    *p++ = power < 0 ? '-' : '+';
    p = put_digits(p, (uint32_t)abs(power), 2, 2);
  } else {
    const int zeros = power < 0 ? -power : 0;
    p = put_digits(p, leading, digits + zeros, power + zeros + 1);
  }
  *p = '\0';
  return (int)(p - text);
}

int cmx_format_number(char text[kCmxNumberSize], double value, CuDtype t) {
  if (isnan(value)) return cmx_format_digits(text, fabs(value), 1);
  const bool wide = t == kCuDouble || t == kCuInt32;
  for (int digits = wide ? 15 : 6;; digits++) {
    const int length = cmx_format_digits(text, value, digits);
    double read = 0;
    union {
      double d;
      float f;
      int32_t i;
      uint16_t h;
    } element;
    cmx_parse_decimal(text, wide ? kCuDouble : kCuFloat, &read);
    cmx_store_real(&element, t, read);
    if (cmx_load_real(&element, t) == value || digits == 17) return length;
  }
}
