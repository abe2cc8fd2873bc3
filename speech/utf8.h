// Makes any bytes valid UTF-8.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// A stray byte becomes a replacement character of three bytes.
enum { kUtf8MaxGrowth = 3 };

// Returns the length of the character that `text` starts with or, if that is malformed, of its
// longest valid start. The range of the second byte rules out overlong forms, surrogates and values
// above U+10FFFF.
static inline size_t utf8_scan(const uint8_t *text, bool *is_valid) {
  const uint8_t lead = text[0];
  const size_t length = lead < 0x80   ? 1
                        : lead < 0xC2 ? 0
                        : lead < 0xE0 ? 2
                        : lead < 0xF0 ? 3
                        : lead < 0xF5 ? 4
                                      : 0;
  uint8_t low = lead == 0xE0   ? 0xA0
                : lead == 0xF0 ? 0x90
                               : 0x80,
          high = lead == 0xED   ? 0x9F
                 : lead == 0xF4 ? 0x8F
                                : 0xBF;
  size_t n = 1;
  for (; n < length && text[n] >= low && text[n] <= high; n++) low = 0x80, high = 0xBF;
  *is_valid = n == length;
  return n;
}

// Copies a string, with U+FFFD for each malformed sequence. `to` needs room for
// kUtf8MaxGrowth * strlen(from) + 1 bytes.
static inline void utf8_repair(char *to, const char *from) {
  while (*from != '\0') {
    bool is_valid;
    const size_t n = utf8_scan((const uint8_t *)from, &is_valid);
    to = is_valid ? mempcpy(to, from, n) : stpcpy(to, "\xEF\xBF\xBD");
    from += n;
  }
  *to = '\0';
}
