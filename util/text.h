// Small helpers for text that people have typed or saved from an editor.
#pragma once

#include <string.h>

#include "base/error.h"

// Returns false unless all of `text` is an integer that fits.
bool cmx_parse_int(const char *text, int64_t *value);

static inline bool cmx_is_space(int c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
static inline bool cmx_is_digit(int c) { return c >= '0' && c <= '9'; }

static inline char *cmx_skip_byte_order_mark(char *text) {
  return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

// Cuts the white space from both ends, in place.
char *cmx_trim(char *text);
