// Reads the words of the text formats, and parses them as numbers.
#include "util/formats/words.h"

#include <inttypes.h>

CuStatus cmx_read_word(cmx_input *in, char word[kCmxMaxWordLength + 1]) {
  static const bool kEndsWord[256] = {
      [' '] = 1, ['\t'] = 1, ['\n'] = 1, ['\r'] = 1, ['['] = 1, [']'] = 1, [','] = 1, [';'] = 1};
  int length = 0;
  for (int c = cmx_peek(in); c != EOF && !kEndsWord[c]; c = cmx_peek(in)) {
    if (c == 0) return cmx_malformed("there is a zero byte in the text");
    if (length == kCmxMaxWordLength)
      return cmx_malformed("a word is longer than the limit of %d bytes", length);
    word[length++] = (char)cmx_get(in);
  }
  word[length] = '\0';
  return kCuOk;
}

CuStatus cmx_parse_number(const char *word, CuDtype t, double *x) {
  switch (cmx_parse_decimal(word, t, x)) {
    case kCmxNotNumber: return cmx_malformed("'%.60s' is not a number", word);
    case kCmxTooLarge: return cmx_malformed("%.60s is too large for a %s", word, CuDtype_Name(t));
    case kCmxIsNumber: break;
  }
  return kCuOk;
}

CuStatus cmx_append_number(const char *word, CuDtype t, cmx_bytes *values) {
  double x = 0;
  CMX_TRY(cmx_parse_number(word, t, &x));
  return t == kCuFloat ? cmx_bytes_append(values, &(float){(float)x}, sizeof(float))
                       : cmx_bytes_append(values, &x, sizeof x);
}

CuStatus cmx_add_row(int64_t length, int64_t *rows, int64_t *cols) {
  if (*rows > 0 && length != *cols) {
    return cmx_malformed("the row's length is %" PRId64 ", but the first row's is %" PRId64, length,
                         *cols);
  }
  *cols = length;
  ++*rows;
  return kCuOk;
}
