// Words and numbers in the text formats.
#pragma once

#include "util/decimal.h"
#include "util/input.h"

enum { kCmxMaxWordLength = 1023 };

// Reads up to white space, a bracket, a comma or a semicolon.
CuStatus cmx_read_word(cmx_input *in, char word[kCmxMaxWordLength + 1]);

// The same, after skipping white space.
static inline CuStatus cmx_next_word(cmx_input *in, char word[kCmxMaxWordLength + 1]) {
  cmx_skip_space(in);
  return cmx_read_word(in, word);
}

// Rounds to float or double.
CuStatus cmx_parse_number(const char *word, CuDtype t, double *x);

// Appends a number as float or double.
CuStatus cmx_append_number(const char *word, CuDtype t, cmx_bytes *values);

// Checks that a finished row is as long as the earlier ones, and counts it.
CuStatus cmx_add_row(int64_t length, int64_t *rows, int64_t *cols);
