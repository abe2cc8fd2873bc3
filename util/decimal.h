// Numbers as text, the same in every locale.
#pragma once

#include "base/task/dtype.h"

typedef enum { kCmxIsNumber, kCmxNotNumber, kCmxTooLarge } cmx_reading;

// Reads the whole of `text`, a decimal number, inf or nan, rounded once to float or double.
cmx_reading cmx_parse_decimal(const char *text, CuDtype t, double *value);

// Reads whatever strtod does.
bool cmx_parse_double(const char *text, double *value);

enum { kCmxNumberSize = 40 };

// Writes as "%.*g" does, and returns the length.
int cmx_format_digits(char text[kCmxNumberSize], double value, int digits);

// Writes a value of the real type `t` with few digits, but enough to read back the same.
int cmx_format_number(char text[kCmxNumberSize], double value, CuDtype t);
