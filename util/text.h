// Reading text as people write and save it.
#pragma once

#include "base/dtype.h"
#include "base/error.h"

// Each takes the whole of `text` or returns false. They ignore the locale.
bool cmx_parse_bool(const char *text, bool *value);
bool cmx_parse_int(const char *text, int64_t *value);
bool cmx_parse_double(const char *text, double *value);

// Writes a value of the real type `t` with few digits, but enough to read back the same, and with a
// full stop in every locale.
enum { kCmxNumberSize = 40 };
void cmx_format_number(char text[kCmxNumberSize], double value, CuDtype t);

// Cuts the white space from both ends, in place.
char *cmx_trim(char *text);

// Reads a file of at most `max_bytes` into a string that the caller frees. A byte-order mark is
// dropped and every line ends with '\n' alone.
CuStatus cmx_read_text_file(const char *path, size_t max_bytes, char **text);
