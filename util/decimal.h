// Converts numbers to and from text, independently of the locale.
#pragma once

#include "base/task/dtype.h"

typedef enum { kCmxIsNumber, kCmxNotNumber, kCmxTooLarge } cmx_parse_result;

// Parses all of `text` as a decimal number, inf or nan. The result is correctly rounded to float or
// double.
cmx_parse_result cmx_parse_decimal(const char *text, CuDtype t, double *value);

// Accepts every form that strtod does.
bool cmx_parse_double(const char *text, double *value);

enum { kCmxNumberSize = 40 };

// Writes as "%.*g" does, and returns the length.
int cmx_format_digits(char text[kCmxNumberSize], double value, int digits);

// Writes a value of the real type `t` with few digits, but enough for it to read back exactly.
int cmx_format_number(char text[kCmxNumberSize], double value, CuDtype t);
