// Reads and writes Kaldi's tokens and single numbers. In binary, a number is preceded by a byte
// that gives its width.
#include <inttypes.h>

#include "util/formats/formats.h"
#include "util/formats/words.h"
#include "util/text.h"

CuStatus cmx_check_token(const char *token, const char *name) {
  CMX_TRY(cmx_require_pointer(token, name));
  size_t length = 0;
  while (cmx_belongs_in_token((unsigned char)token[length])) length++;
  if (length > kCmxMaxTokenLength)
    return cmx_fail(kCuErrorArgument, "a %s is longer than the limit of %d bytes", name,
                    kCmxMaxTokenLength);
  if (length > 0 && token[length] == '\0') return kCuOk;
  return cmx_fail(
      kCuErrorArgument,
      "a %s cannot be empty, or have a space or control character as there is after '%.*s'", name,
      (int)cmx_min((int64_t)length, 100), token);
}

CuStatus cmx_unexpected_byte(int c, const char *wanted) {
  if (c == EOF) return cmx_malformed("the input ends where %s was wanted", wanted);
  if (c >= ' ' && c < 0x7f) return cmx_malformed("found '%c' where %s was wanted", c, wanted);
  return cmx_malformed("found the byte 0x%02x where %s was wanted", c, wanted);
}

// A space after the token is consumed, but a line end is not, because the next reader may need it.
CuStatus cmx_read_token(cmx_input *in, char token[kCmxMaxTokenLength + 1]) {
  int length = 0;
  while (length < kCmxMaxTokenLength && cmx_belongs_in_token(cmx_peek(in)))
    token[length++] = (char)cmx_get(in);
  token[length] = '\0';
  const int next = cmx_peek(in);
  if (length == 0) return cmx_unexpected_byte(next, "a token");
  if (cmx_belongs_in_token(next))
    return cmx_malformed("a token is longer than the limit of %d bytes", length);
  if (next != EOF && !cmx_is_space(next))
    return cmx_unexpected_byte(next, "the space after a token");
  cmx_accept(in, ' ');
  return kCuOk;
}

static CuStatus read_number_word(cmx_input *in, char word[kCmxMaxWordLength + 1],
                                 const char *wanted) {
  CMX_TRY(cmx_next_word(in, word));
  return word[0] != '\0' ? kCuOk : cmx_unexpected_byte(cmx_peek(in), wanted);
}

CuStatus cmx_read_integer(cmx_input *in, bool binary, int64_t *x) {
  if (!binary) {
    char word[kCmxMaxWordLength + 1];
    CMX_TRY(read_number_word(in, word, "an integer"));
    return cmx_parse_int(word, x)
               ? kCuOk
               : cmx_malformed("found '%.60s' where an integer was wanted", word);
  }
  const int tag = cmx_peek(in);
  const bool is_unsigned = tag > INT8_MAX;
  const int width = is_unsigned ? 256 - tag : tag;
  if (width != 1 && width != 2 && width != 4 && width != 8)
    return cmx_unexpected_byte(tag, "an integer");
  uint64_t bits = 0;
  cmx_get(in);
  CMX_TRY(cmx_read_exactly(in, &bits, (size_t)width));
  if (is_unsigned && bits > INT64_MAX)
    return cmx_malformed("%" PRIu64 " does not fit an int64", bits);
  const uint64_t sign = is_unsigned ? 0 : UINT64_C(1) << (8 * width - 1);
  *x = (int64_t)((bits ^ sign) - sign);
  return kCuOk;
}

CuStatus cmx_read_int32(cmx_input *in, bool binary, int32_t *x) {
  int64_t wide = 0;
  CMX_TRY(cmx_read_integer(in, binary, &wide));
  if (wide < INT32_MIN || wide > INT32_MAX)
    return cmx_malformed("%" PRId64 " does not fit an int32", wide);
  *x = (int32_t)wide;
  return kCuOk;
}

CuStatus cmx_read_real(cmx_input *in, bool binary, CuDtype t, double *x) {
  if (!binary) {
    char word[kCmxMaxWordLength + 1];
    CMX_TRY(read_number_word(in, word, "a real number"));
    return cmx_parse_number(word, t, x);
  }
  const int width = cmx_peek(in);
  if (width != sizeof(float) && width != sizeof(double))
    return cmx_unexpected_byte(width, "a real number of 4 or 8 bytes");
  double wide = 0;
  float narrow = 0;
  cmx_get(in);
  CMX_TRY(cmx_read_exactly(in, width == sizeof wide ? (void *)&wide : &narrow, (size_t)width));
  *x = width == sizeof wide ? wide : narrow;
  return kCuOk;
}

void cmx_write_integer(cmx_output *out, CuFileFlags flags, int64_t x, int width) {
  if (flags & kCuFileText) {
    cmx_put_integer(out, x);
    cmx_put_text(out, " ");
  } else {
    cmx_put(out, &(int8_t){(int8_t)width}, 1);
    cmx_put(out, &x, (size_t)abs(width));
  }
}

void cmx_write_real(cmx_output *out, CuFileFlags flags, double x, CuDtype t) {
  const int8_t width = (int8_t)cmx_dtype_size(t);
  if (flags & kCuFileText) {
    cmx_put_number(out, x, t, flags & kCuFileExact);
  } else {
    cmx_put(out, &width, 1);
    cmx_put(out, t == kCuFloat ? (const void *)&(float){(float)x} : &x, (size_t)width);
  }
}
